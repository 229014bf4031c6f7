"""The command lines that are audited, each with data that makes it take its own path.

At a site or a curator, the changing unit jumps between far extremes, beside a crowd that stays.
Under a local model every user changes, between two forms that lie close enough for a window to be
found: one answer says no more about a far value than about a near one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpcli.core.models import Model
from dpcli.estimators.density import BINS
from dpcli.evidence.stand_in import numbered, site_names
from dpcli.evidence.whole_run import SITES
from dpcli.privacy.mechanisms.mechanism import FAR

LOCAL, CENTRAL, FEDERATED = (Model.USER_LDP,), (Model.USER_CDP,), (Model.FEDERATED,)
TRUSTED = CENTRAL + FEDERATED
PRIVATE = tuple(model for model in Model if model != Model.NONE)

MANY_ROWS = {"bounds": "-1:1", "rows_per_user": 2500}
NO_BOUNDS: dict[str, Any] = {}


@dataclass(frozen=True)
class Subject:
    """A unit is a number, a row or several rows."""

    command: str
    columns: Sequence[str]
    near: tuple[ArrayLike, ArrayLike]  # the two forms of a local user; and, mixed, the crowd
    far: tuple[ArrayLike | None, ArrayLike]  # None: the unit is not there, under add-remove
    label: str = ""
    own: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=lambda: {"bounds": "-1:1"})
    models: tuple[Model, ...] = LOCAL + TRUSTED
    rounds: int = 1  # with fewer, a simpler method ran
    effort: float = 1  # multiplies the share of trials
    gaussian: bool = False  # whether it is given the audit's δ

    def but(self, label: str, **changes: Any) -> "Subject":
        return replace(self, label=f"{self.label} {label}".strip(), **changes)

    def by(self, method: str, **changes: Any) -> "Subject":
        return self.but(method, own=self.own | {"method": method}, **changes)


def subjects() -> list[Subject]:
    return [*_scalar(), *_vector(), *_sparse(), *_density(), *_across_sites()]


def _scalar() -> list[Subject]:
    mean = Subject("mean", ["x"], (0.2995, 0.3005), (-FAR, FAR))
    apart, removed = (0.27, 0.33), mean.but("removed", far=(None, FAR), models=CENTRAL)
    return [
        mean.by("direct", near=(-FAR, FAR), models=PRIVATE),
        removed.by("direct"),
        removed.by("adaptive", rounds=3),
        mean.by("adaptive", rounds=3),
        mean.by("two-stage", near=apart, options=MANY_ROWS, rounds=2),
        mean.by("vote", near=(-0.5, 0.5), options=MANY_ROWS),
        mean.but("no bounds", options=NO_BOUNDS, rounds=3),
    ]


def _vector() -> list[Subject]:
    centre, far = np.array([0.3, -0.2, 0.1, 0]), np.full(4, FAR)
    box = Subject("mean", numbered("x", 4), (centre - 0.001, centre + 0.001), (-far, far), "box")
    ball = replace(box, label="ball", own={"ball": "l2", "radius": 1}, options=NO_BOUNDS)
    apart, many_rows = (centre - 0.03, centre + 0.03), {"rows_per_user": 2500}
    return [
        box.by("direct", near=box.far),
        ball.by("direct", near=box.far, gaussian=True),
        box.by("adaptive", rounds=3, effort=0.5),
        ball.by("two-stage", near=apart, options=many_rows, rounds=2),
    ]


def _sparse() -> list[Subject]:
    entry, far = np.eye(16)[3], FAR * np.eye(16)[3]
    near = (0.55 * entry, 0.65 * entry)
    wide = Subject("sparse-mean", numbered("x", 16), near, (-far, far), own={"sparsity": 1})
    pair = ([-FAR, -FAR], [FAR, FAR])
    keys = {"key_col": "key", "keys": numbered("k", 16)}
    long = Subject("sparse-mean", [], ([3, 1], [5, 1]), ([3, FAR], [5, FAR]), "keys", keys, {})
    return [
        wide.by("direct", near=wide.far, models=LOCAL, effort=0.5),
        # A sum spreads its budget over the columns, so all of a few must change for it to show.
        wide.by("direct", columns=numbered("x", 2), near=pair, far=pair, models=TRUSTED),
        wide.by("adaptive", options=MANY_ROWS, rounds=2, effort=0.5),
        wide.by("vote", near=(-0.6 * entry, 0.6 * entry), options=MANY_ROWS, effort=0.5),
        long,
        wide.but("no bounds", options=NO_BOUNDS, models=LOCAL, rounds=5, effort=0.5),
    ]


def _density() -> list[Subject]:
    near, far = ([8000, 1], [8320, 1]), ([0, FAR], [BINS - 1, FAR])
    binned = Subject("density", ["x"], near, far, options=MANY_ROWS, rounds=2, effort=0.5)
    rows = {"near": (0.2, 0.4), "far": (-FAR, FAR), "options": NO_BOUNDS}
    return [binned, binned.but("no bounds", models=LOCAL + CENTRAL, rounds=3, **rows)]


def _across_sites() -> list[Subject]:
    target = {"target": site_names(SITES)[0]}
    mean = Subject("mean", ["x"], (0.2, 0.4), (-FAR, FAR), "target", target, models=FEDERATED)
    near, far = ([-0.5, -0.2], [0.5, 0.2]), ([FAR, -FAR], [FAR, FAR])
    line = Subject("regress", ["x", "y"], near, far, own={"value_col": "y"}, models=TRUSTED)
    odds, ones = {"family": "logistic", "population": True}, ([-0.5, 0], [0.5, 1])
    # A sparse fit on fewer features would have no need to screen them.
    features, zeros = numbered("x", 6), [0] * 4
    wide = {
        "columns": [*features, "y"],
        "near": ([-0.5, 0.5, *zeros, -0.2], [0.5, 0.5, *zeros, 0.2]),
        "far": ([FAR, 0, *zeros, -FAR], [FAR, 0, *zeros, FAR]),
    }
    # A subject's two points are protected together.
    flat = [([[-0.5, height], [0.5, height]]) for height in (0.1, 0.2, -FAR, FAR)]
    curve = Subject("curve", ["t", "y"], (flat[0], flat[1]), (flat[2], flat[3]), models=TRUSTED)
    return [
        mean,
        line,
        line.but("logistic", own=line.own | odds, near=ones, models=CENTRAL, rounds=4, effort=0.3),
        line.but("target", own=line.own | target, models=FEDERATED, gaussian=True),
        line.but(
            "sparse",
            own=line.own | {"sparsity": 1, "feature_col": features},
            rounds=2,
            effort=0.5,
            **wide,
        ),
        replace(curve, own={"time_col": "t"}, effort=0.3),
    ]
