"""The audits from a file to its release. The observer sees what is printed, and nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dpcli.core.budget import Budget
from dpcli.core.models import Model
from dpcli.core.protection import Neighbours
from dpcli.core.records import Units
from dpcli.core.units import Ints
from dpcli.evidence.case import Case, Heard
from dpcli.evidence.clues import printed_clues
from dpcli.evidence.files import Change, Crowd, neighbouring_files
from dpcli.evidence.half_noise import answer_with_half_noise
from dpcli.run.engine import read, run_job
from dpcli.statistics import STATISTICS
from dpcli.statistics.common import Common
from dpcli.statistics.job import Job
from dpcli.statistics.statistic import Statistic

# Of `--trials`. The default then gives 56 runs, which at α = 1 show any exact field that differs.
SHARE = 0.00056
# A release that holds one noisy number shows half of its noise in this many times as many runs.
TO_SEE_NOISE = 20
USUAL_MODELS = (Model.USER_LDP, Model.ITEM_CDP, Model.USER_CDP, Model.FEDERATED)


@dataclass(frozen=True)
class Call:
    """A command with its keywords, on the columns that `files.py` writes.

    It is audited under each of `models` that the statistic has, with each of `changes`.
    """

    command: str
    options: dict[str, Any]  # beside those of `_statistic`, which they may replace
    label: str = ""
    models: tuple[Model, ...] = USUAL_MODELS
    changes: tuple[Change, ...] = tuple(Change)
    crowd: Crowd = field(default_factory=Crowd)
    effort: float = 1  # multiplies the share of trials


CURATOR = (Model.USER_CDP,)
X = {"value_col": "x"}
DIRECT = X | {"method": "direct", "rows_per_user": 3}
BY, SMALL = {"by": "g=a,b,rare"}, Crowd(60)
CALLS = [
    Call("mean", X),
    Call("mean", X | {"bounds": None}, "no bounds", CURATOR, crowd=Crowd(5000)),
    Call("mean", X | {"site_col": None}, "users as sites", (Model.FEDERATED,), crowd=Crowd(40)),
    Call("mean", X | {"target": "site0"}, "target", (Model.FEDERATED,)),
    Call("mean", DIRECT, "direct", CURATOR, (Change.ABSENT,), effort=TO_SEE_NOISE),
    # Around 0, the noise of the count adds nothing to that of the sum.
    Call("mean", DIRECT, "direct", CURATOR, (Change.VALUE,), Crowd(centre=0), TO_SEE_NOISE),
    Call("mean", DIRECT, "direct", (Model.USER_LDP,), crowd=Crowd(0), effort=TO_SEE_NOISE),
    Call("mean", X | BY, "by group", (Model.USER_LDP, *CURATOR), crowd=SMALL),
    Call("mean", X | {"where": "x>0"}, "filtered", (Model.USER_LDP, *CURATOR), crowd=SMALL),
    Call("count", BY | {"where": "x>0", "bounds": None}, crowd=SMALL),
    Call("count", {"by": "g", "bounds": None, "delta": 1e-6}, "chosen keys", CURATOR, crowd=SMALL),
    Call("sum", X | BY, crowd=SMALL),
    Call("histogram", X | {"bins": 3}, crowd=SMALL),
    Call("quantile", X | BY, crowd=SMALL),
    Call("sparse-mean", X | {"key_col": "g", "keys": ["a", "b", "c"]}),
    Call("density", X | {"points": 3, "terms": 3, "quantile": 0.5}),
    Call("curve", X | {"time_col": "t", "points": 3, "terms": 4}),
    Call("regress", X | {"feature_col": "y"}),
]


def file_cases(budget: Budget) -> Iterator[Case]:
    for call in CALLS:
        for model in call.models:
            for change in call.changes:
                # Under a local model it is public who takes part, and who has a value.
                promised = model.is_trusted or change == Change.VALUE
                if promised and model in STATISTICS[call.command].models:
                    delta = Fraction(repr(call.options.get("delta", 0)))
                    yield _case(call, model, change, Budget(budget.alpha, delta))


def _case(call: Call, model: Model, change: Change, budget: Budget) -> Case:
    @lru_cache(maxsize=1)
    def tables(seeded: bool) -> list[tuple[Job, Common, Units]]:
        # Only with a seed does the reader put the units in an order that repeats.
        statistic = _statistic(call, model, change, budget, 0 if seeded else None)
        return [
            _read(statistic, text)
            for text in neighbouring_files(call.crowd, change, statistic.common())
        ]

    def play(coins: Ints, seed: int | None, halved: bool) -> Heard:
        job, common, units = tables(seed is not None)[coins[0]]
        relay = answer_with_half_noise if halved else None
        release = run_job(job, replace(common, seed=seed), units, relay=relay)
        return Heard(dict(printed_clues(release.to_dict())))

    name = f"file: {call.command} {call.label}".strip() + f", {model}, {change}"
    return Case(name, budget, 1, SHARE * call.effort, play)


def _statistic(
    call: Call, model: Model, change: Change, budget: Budget, seed: int | None
) -> Statistic[Any]:
    options: dict[str, Any] = {
        "model": model,
        "alpha": budget.alpha,
        "neighbours": Neighbours.ADD_REMOVE if change == Change.ABSENT else Neighbours.REPLACE,
        "user_col": "id",
        "site_col": "site" if model == Model.FEDERATED else None,
        "bounds": "-1:1",
        "seed": seed,
    }
    return STATISTICS[call.command](**options | call.options)


def _read(statistic: Statistic[Any], text: str) -> tuple[Job, Common, Units]:
    with TemporaryDirectory(prefix="dpcli-audit-") as folder:
        path = Path(folder, "table.csv")
        path.write_text(text, encoding="utf-8")
        return read(statistic, path)
