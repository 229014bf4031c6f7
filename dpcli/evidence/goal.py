"""What a plan of `rate` asks for, checked."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dpcli.core.bounds import Bounds, BoundsOption, parse_bounds
from dpcli.core.budget import parse_budget
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.models import Model
from dpcli.core.options import flag
from dpcli.evidence.expected_error import Scenario
from dpcli.rates.meaning import USER_LEVEL
from dpcli.rates.options import parse_list, parse_number

# More users than there are people; and as many rows for each.
MOST_USERS = MOST_ROWS = 10**10
PLANNED_METHODS = ("auto", "direct", "adaptive", "two-stage")


@dataclass(frozen=True)
class Goal:
    """Errors and spreads are in the column's units."""

    known: Scenario  # its field `unknown` holds a stand-in
    unknown: str | None  # "users" or "alpha", to be solved for `error`
    bounds: Bounds
    rows_per_user: float
    correlation: float
    error: float | None = None
    spread: float | None = None  # of the protected units' values
    row_spread: float | None = None

    @property
    def unit(self) -> float:
        """What 1 is, for bounds of -1:1, in the column's units."""
        return self.bounds.width / 2

    @property
    def kept_share(self) -> float:
        """The share of a row's variance that is left in a user's mean."""
        return self.correlation + (1 - self.correlation) / self.rows_per_user

    def scenario(self, size: float | None) -> Scenario:
        if size is None:
            return self.known
        if self.unknown == "users":
            return replace(self.known, users=round(size))
        return replace(self.known, alpha=size)

    def sampling_error(self, users: float) -> float | None:
        if self.spread is None:
            return None
        left = 1 if self.known.model in USER_LEVEL else self.kept_share
        return self.spread * math.sqrt(left / users)


def parse_goals(
    problem: str,
    sizes: dict[str, Any],
    model: Model | None,
    bounds: BoundsOption,
    method: Any,
    **amounts: float | str | None,
) -> list[Goal]:
    """One for each method. The `amounts` are `error`, `spread` and `row_spread`."""
    given = {name: parse_number(name, each) for name, each in amounts.items() if each is not None}
    if problem != "mean" or sizes["dim"] != 1:
        raise UsageError("A plan is for the mean of one column. For others, try dpcli simulate.")
    unknown = _unknown(sizes, "error" in given)
    if model is None or model == Model.NONE:
        raise UsageError("A plan needs a private --model, such as --model user-ldp.")
    rows = sizes["rows_per_user"] or 1
    goal = Goal(
        _known(model, sizes), unknown, _range(bounds, given), rows, sizes["correlation"], **given
    )
    goal = _with_spread(goal)
    return [
        replace(goal, known=replace(goal.known, method=each)) for each in _methods(goal, method)
    ]


def _unknown(sizes: dict[str, Any], solves: bool) -> str | None:
    left_out = [name for name in ("users", "alpha") if sizes[name] is None]
    if solves and len(left_out) != 1:
        raise UsageError("--error solves for -n or for --alpha. Give one, and leave out the other.")
    if left_out and not solves:
        raise UsageError(
            "A plan gives the expected error from -n, --alpha, --bounds and --model.\n"
            "Add --error to solve for -n or --alpha instead."
        )
    return left_out[0] if solves else None


def _range(bounds: BoundsOption, amounts: dict[str, float]) -> Bounds:
    declared = parse_bounds(bounds)
    if declared.default is None or declared.by_column or declared.dated:
        raise UsageError("A plan needs the column's range, as --bounds LO:HI.")
    for name, number in amounts.items():
        if number > declared.default.width / 2:
            raise UsageError(
                f"{flag(name)} {number:g} is more than half the width of --bounds, and no value "
                f"lies that far from their middle. Lower {flag(name)}, or check the bounds."
            )
    return declared.default


def _known(model: Model, sizes: dict[str, Any]) -> Scenario:
    users, rows, delta = sizes["users"] or 1, sizes["rows_per_user"] or 1, sizes["delta"]
    units, rows_a_unit = (1, rows) if model in USER_LEVEL else (rows, 1)
    if users > MOST_USERS or units > MOST_ROWS:
        raise UsageError("A plan takes -n and -T up to 1e10. Lower the one that is larger.")
    if delta and model.is_local:
        raise UsageError(f"--model {model} has no use for --delta. Drop it.")
    alpha = float(parse_budget(sizes["alpha"] or 1).alpha)
    return Scenario(model, users, units, alpha, delta, rows_a_unit)


def _with_spread(goal: Goal) -> Goal:
    if goal.row_spread is None:
        if goal.correlation:
            raise UsageError("--correlation changes a plan only with --row-spread. Add that.")
        return goal
    if goal.spread is not None:
        raise UsageError("--spread follows from --row-spread, -T and --correlation. Drop one.")
    left = goal.kept_share if goal.known.model in USER_LEVEL else 1
    return replace(goal, spread=goal.row_spread * math.sqrt(left))


def _methods(goal: Goal, typed: Any) -> list[str]:
    if typed is None:
        return ["direct" if goal.spread is None else "adaptive"]
    methods = parse_list(typed, partial(check_choice, "--method", known=PLANNED_METHODS))
    if goal.spread is None and methods != ["direct"]:
        raise UsageError(
            "Only the error of --method direct is the same for all data. "
            "Add --spread or --row-spread."
        )
    return methods
