"""From what an estimator found to a release: the promise, the sizes and the rate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dpcli.core.models import Model
from dpcli.core.notes import SWAMPED, Note, Stage, warning
from dpcli.core.queries import Setting
from dpcli.core.release import Caution, Estimate, Minimax, Release
from dpcli.rates.lookup import minimax_rate
from dpcli.rates.sizes import Sizes
from dpcli.statistics.common import Common

if TYPE_CHECKING:
    from dpcli.estimators.primitives.fit import Fit

SEEDED = warning(
    "seeded", "not private, because --seed makes the noise predictable. Use it for tests only."
)


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What is particular to one statistic's release."""

    method: str
    estimand: str
    estimates: Sequence[Estimate] = ()
    minimax: Minimax | None
    stages: Sequence[Stage]
    notes: Sequence[Note]
    afterword: Sequence[Note] = ()  # follows the notes on the promise
    record: Callable[..., Release] = Release  # given its own fields already, if it has any


def make_release(common: Common, setting: Setting, draft: Draft) -> Release:
    budget, unit = common.budget, common.protection.unit
    users, rows = users_and_rows(common, setting)
    notes = [*([] if common.seed is None else [SEEDED]), *draft.notes, *_promise_notes(common)]
    notes += draft.afterword
    return draft.record(
        command=common.command,
        model=common.model.value,
        method=draft.method,
        alpha=None if budget is None else float(budget.alpha),
        delta=0 if budget is None or not budget.delta else float(budget.delta),
        private=budget is not None and common.seed is None,
        protects=unit.words if budget and unit else "nothing",
        estimand=draft.estimand,
        users=users,
        rows_per_user=int(rows) if rows is not None and rows == int(rows) else rows,
        sites=len(setting.party_sizes) if common.model == Model.FEDERATED else None,
        unit="user" if common.by_user or common.users_are_sites else "row",
        estimates=list(draft.estimates),
        minimax=draft.minimax,
        steps=list(map(str, draft.stages)),
        notes=list(map(str, notes)),
        warnings=[Caution(note.code, note.text) for note in notes if note.is_warning],
    )


def users_and_rows(common: Common, setting: Setting) -> tuple[int, float | None]:
    """Where a row is protected, its id is too. So rows are counted, unless users are the sites."""
    sizes = setting.party_sizes
    if common.users_are_sites:
        import numpy as np

        return len(sizes), common.rows_per_user or float(np.median(sizes))
    return int(sizes.sum()), common.rows_per_user or setting.rows_per_unit


def rate_beside(
    problem: str, common: Common, setting: Setting, scale: float | None, **sizes: Any
) -> Minimax | None:
    """The rate for this run. `scale` turns its root into the data's units: half of the range."""
    users, rows = users_and_rows(common, setting)
    if common.model == Model.FEDERATED and not common.users_are_sites:
        users, rows = len(setting.party_sizes), float(setting.party_sizes.mean())
    elif not common.by_user and not common.users_are_sites:
        rows = 1
    budget = common.budget
    alpha, delta = (None, 0) if budget is None else (float(budget.alpha), float(budget.delta))
    found = minimax_rate(problem, common.model, Sizes(users, rows or 1, alpha, delta, **sizes))
    if found is None:
        return None
    return Minimax(
        formula=found.formula,
        rate=found.rate,
        rmse=None if scale is None else math.sqrt(found.rate) * scale,
        regime=found.regime,
        target_only=found.target_only,
        with_sources=found.with_sources,
        notes=list(found.notes),
    )


def _promise_notes(common: Common) -> list[Note]:
    if common.budget is None:
        return [
            Note(
                "not-private",
                "Not private: no noise was added. The interval is for sampling error.",
            )
        ]
    if common.by_user:
        several = Note("several-sites", "A user found at several sites spends α at each.")
        return [several] if common.site_col else []
    text = "Only single rows are protected: a person with T rows spends Tα"
    if common.rows_per_user:
        text += f", which is {common.rows_per_user * float(common.budget.alpha):g} here"
    return [Note("rows-only", f"{text}.")]


def mean_estimand(common: Common) -> str:
    if not common.by_user:
        return "mean of the rows"
    return "mean of the users' means" + (", a user at each site" if common.site_col else "")


def fit_notes(common: Common, fits: Sequence["Fit"]) -> list[Note]:
    units = "users" if common.by_user else "rows"
    window = Note(
        "window",
        f"{units.capitalize()} outside the window count as its edge. If rare extreme {units} "
        "matter, quote the worst case or use --method direct.",
    )
    return [SWAMPED] * any(fit.swamped for fit in fits) + [window] * any(fit.window for fit in fits)
