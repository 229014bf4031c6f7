"""What `rate --error` asks for, checked."""

from dataclasses import dataclass, replace
from typing import Any

from dpcli.core.bounds import Bounds, BoundsOption, parse_bounds
from dpcli.core.budget import parse_budget
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.evidence.expected_error import Scenario
from dpcli.rates.meaning import USER_LEVEL
from dpcli.rates.options import parse_number

# More users than there are people; and as many rows for each.
MOST_USERS = MOST_ROWS = 10**10


@dataclass(frozen=True)
class Goal:
    """`error` and `spread` are in the column's units."""

    known: Scenario  # its field `unknown` holds a stand-in
    unknown: str  # "users" or "alpha"
    error: float
    bounds: Bounds
    spread: float | None

    @property
    def unit(self) -> float:
        """What 1 is, for bounds of -1:1, in the column's units."""
        return self.bounds.width / 2

    def scenario(self, size: float) -> Scenario:
        if self.unknown == "users":
            return replace(self.known, users=round(size))
        return replace(self.known, alpha=size)


def parse_goal(
    problem: str,
    sizes: dict[str, Any],
    model: Model | None,
    error: float | str,
    bounds: BoundsOption,
    spread: float | str | None,
) -> Goal:
    if problem != "mean" or sizes["dim"] != 1:
        raise UsageError("--error plans the mean of one column. For others, try dpcli simulate.")
    if model is None or model == Model.NONE:
        raise UsageError("--error needs a private --model, such as --model user-ldp.")
    left_out = [name for name in ("users", "alpha") if sizes[name] is None]
    if len(left_out) != 1:
        raise UsageError("--error solves for -n or for --alpha. Give one, and leave out the other.")
    declared = parse_bounds(bounds)
    if declared.default is None or declared.by_column or declared.dated:
        raise UsageError("--error needs the column's range, such as --bounds 0:100.")
    goal = Goal(
        _known(model, sizes),
        left_out[0],
        parse_number("error", error),
        declared.default,
        None if spread is None else parse_number("spread", spread),
    )
    for flag, number in (("--error", goal.error), ("--spread", goal.spread or 0)):
        if number > goal.unit:
            raise UsageError(
                f"{flag} {number:g} is more than half the width of --bounds, and no value lies "
                f"that far from their middle. Lower {flag}, or check the bounds."
            )
    return goal


def _known(model: Model, sizes: dict[str, Any]) -> Scenario:
    users, delta = sizes["users"] or 1, sizes["delta"]
    rows = 1 if model in USER_LEVEL else sizes["rows_per_user"] or 1
    if users > MOST_USERS or rows > MOST_ROWS:
        raise UsageError("--error plans for -n and -T up to 1e10. Lower the one that is larger.")
    if delta and model.is_local:
        raise UsageError(f"--model {model} has no use for --delta. Drop it.")
    return Scenario(model, users, rows, float(parse_budget(sizes["alpha"] or 1).alpha), delta)
