"""The audits from a file to its release. The observer sees what is printed, and the exit status."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dpcli.core.budget import Budget
from dpcli.core.errors import FileError, UsageError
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
TRUSTED = (Model.ITEM_CDP, Model.USER_CDP, Model.FEDERATED)
USUAL_MODELS = (Model.USER_LDP, *TRUSTED)
USUAL_CHANGES = (Change.VALUE, Change.BLANK, Change.ABSENT)


@dataclass(frozen=True)
class Call:
    """A command with its keywords, on the columns that `files.py` writes.

    It is audited under each of `models` that the statistic has, with each of `changes`.
    The model None leaves `--model` and `--neighbours` out.
    """

    command: str
    options: dict[str, Any]  # beside those of `_statistic`, which they may replace
    label: str = ""
    models: tuple[Model | None, ...] = USUAL_MODELS
    changes: tuple[Change, ...] = USUAL_CHANGES
    crowd: Crowd = field(default_factory=Crowd)
    effort: float = 1  # multiplies the share of trials
    too_small: bool = False  # a refusal is the path that it audits


CURATOR, LOCAL, SITES, DEFAULT = (Model.USER_CDP,), (Model.USER_LDP,), (Model.FEDERATED,), (None,)
SAME_UNITS, ROWS, ABSENT = (Change.VALUE, Change.BLANK), (Change.ROWS,), (Change.ABSENT,)
X = {"value_col": "x"}
DIRECT = X | {"method": "direct", "rows_per_user": 3}
BY, SMALL = {"by": "g=a,b,rare"}, Crowd(60)
UNBOUNDED, HEAVY = X | {"bounds": None, "where": "x>0"}, Crowd(40, rows=2000)
KEYED = X | {"key_col": "g", "keys": ["a", "b", "c"]}
DENSITY = X | {"points": 3, "terms": 3, "quantile": 0.5}
CURVE, LINE = X | {"time_col": "t", "points": 3, "terms": 4}, X | {"feature_col": "y"}
CALLS = [
    Call("mean", X),
    Call("mean", X, "", (Model.ITEM_LDP,), (Change.BLANK,), SMALL),
    Call("mean", X, "", LOCAL + CURATOR, ROWS, SMALL),
    Call("mean", UNBOUNDED, "too small to search", LOCAL + CURATOR, crowd=Crowd(8), too_small=True),
    Call("mean", X | {"bounds": None}, "no bounds", CURATOR, crowd=Crowd(5000)),
    Call(
        "mean", X | {"site_col": None}, "users as sites", (Model.FEDERATED,), SAME_UNITS, Crowd(40)
    ),
    Call("mean", X | {"target": "site0"}, "target", SITES),
    Call("mean", DIRECT, "direct", CURATOR, ABSENT, effort=TO_SEE_NOISE),
    # Around 0, the noise of the count adds nothing to that of the sum.
    Call("mean", DIRECT, "direct", CURATOR, (Change.VALUE,), Crowd(centre=0), TO_SEE_NOISE),
    Call("mean", DIRECT, "direct", LOCAL, (Change.VALUE,), Crowd(0), TO_SEE_NOISE),
    Call("mean", X | BY, "by group", LOCAL + CURATOR, crowd=SMALL),
    Call("mean", X | {"where": "x>0"}, "filtered", LOCAL + CURATOR, crowd=SMALL),
    Call("count", BY | {"where": "x>0", "bounds": None}, crowd=SMALL),
    Call("count", {"by": "g", "bounds": None, "delta": 1e-6}, "chosen keys", CURATOR, crowd=SMALL),
    # A local sum or quantile takes many rounds, so it is run with one change only.
    Call("sum", X | BY, "", TRUSTED, crowd=SMALL),
    Call("sum", X | BY, "", LOCAL, (Change.VALUE,), SMALL),
    Call("histogram", X | {"bins": 3}, crowd=SMALL),
    Call("quantile", X | BY, "", TRUSTED, crowd=SMALL),
    Call("quantile", X | BY, "", LOCAL, (Change.VALUE,), SMALL),
    Call("sd", X | BY, "", TRUSTED, crowd=SMALL),
    Call("variance", X, "", TRUSTED, crowd=SMALL),
    Call("variance", X, "", LOCAL, (Change.VALUE,), SMALL),
    Call("ratio", X | {"per_user": True}, "", CURATOR + SITES, crowd=SMALL),
    Call("ratio", X | {"per": "y"}, "of two columns", (Model.ITEM_CDP,), crowd=SMALL),
    Call("correlation", {"value_col": ["x", "y"]}, "", TRUSTED, crowd=SMALL),
    Call("sparse-mean", KEYED),
    Call("density", DENSITY),
    Call("density", DENSITY, "", LOCAL, ROWS, SMALL),
    Call("curve", CURVE),
    Call("curve", CURVE, "one user's many rows", DEFAULT, ABSENT, HEAVY),
    Call("regress", LINE),
    Call("regress", LINE, "one user's many rows", DEFAULT, ABSENT, HEAVY),
]


def file_cases(budget: Budget) -> Iterator[Case]:
    for call in CALLS:
        for model in call.models:
            for change in call.changes:
                if _is_promised(call, model, change):
                    delta = Fraction(repr(call.options.get("delta", 0)))
                    yield _case(call, model, change, Budget(budget.alpha, delta))


def _is_promised(call: Call, model: Model | None, change: Change) -> bool:
    if model is None:
        return True
    # Under a local model it is public who is in the table.
    hidden = model.is_trusted or change != Change.ABSENT
    return hidden and model in STATISTICS[call.command].models


def _case(call: Call, model: Model | None, change: Change, budget: Budget) -> Case:
    @cache
    def table(coin: int, seeded: bool) -> tuple[Job, Common, Units]:
        # Only with a seed does the reader put the units in an order that repeats.
        statistic = _statistic(call, model, change, budget, 0 if seeded else None)
        return _read(statistic, neighbouring_files(call.crowd, change, statistic.common())[coin])

    def play(coins: Ints, seed: int | None, halved: bool) -> Heard:
        relay = answer_with_half_noise if halved else None
        try:
            job, common, units = table(int(coins[0]), seed is not None)
            release = run_job(job, replace(common, seed=seed), units, relay=relay)
        except (FileError, UsageError) as error:
            said = dict(printed_clues(str(error), "the error"))
            return Heard({"the exit status": error.status} | said, refused=not call.too_small)
        return Heard({"the exit status": 0} | dict(printed_clues(release.to_dict())))

    name = f"file: {call.command} {call.label}".strip() + f", {model or 'default model'}, {change}"
    return Case(name, budget, 1, SHARE * call.effort, play)


def _statistic(
    call: Call, model: Model | None, change: Change, budget: Budget, seed: int | None
) -> Statistic[Any]:
    neighbours = Neighbours.ADD_REMOVE if change == Change.ABSENT else Neighbours.REPLACE
    options: dict[str, Any] = {
        "model": model,
        "alpha": budget.alpha,
        "neighbours": model and neighbours,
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
