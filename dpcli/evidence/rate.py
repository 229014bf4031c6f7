"""`rate`: look up minimax rates. Reads no data. Only a plan loads numpy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from dpcli.core.bounds import BoundsOption
from dpcli.core.errors import UsageError
from dpcli.core.models import Model, parse_model
from dpcli.core.progress import Progress
from dpcli.rates.cases import cover_of, joined, rates_of
from dpcli.rates.options import STUDY, parse_list, parse_number, parse_sizes
from dpcli.rates.report import RateReport

Size = float | str | None


def rate(
    problem: str = "mean",
    *,
    users: Size | Sequence[float] = None,
    rows_per_user: Size | Sequence[float] = None,
    alpha: Size | Sequence[float] = None,
    epsilon: Size | Sequence[float] = None,
    delta: Size = None,
    dim: Size = None,
    ball: str | None = None,
    sparsity: Size = None,
    smoothness: Size = None,
    points_per_curve: Size = None,
    shift: Size = None,
    correlation: Size = None,
    model: str | None = None,
    error: Size = None,
    bounds: BoundsOption = None,
    spread: Size = None,
    row_spread: Size = None,
    method: str | Sequence[str] | None = None,
    progress: Progress | None = None,
) -> RateReport:
    """The minimax rate of each model that has one. A rate that lacks a number is a formula.

    With `bounds`, also the error that `mean` will have. With `error` too, the least `users` or
    `alpha`, whichever is left out, that reaches it.
    """
    if alpha is not None and epsilon is not None:
        raise UsageError("alpha and epsilon are two names for one budget. Give one of them.")
    study = zip(STUDY, (users, rows_per_user, epsilon if alpha is None else alpha), strict=True)
    lists = {
        name: parse_list(typed, partial(parse_number, name))
        for name, typed in study
        if typed is not None
    }
    fixed = {
        "delta": delta,
        "dim": dim,
        "ball": ball,
        "sparsity": sparsity,
        "smoothness": smoothness,
        "points_per_curve": points_per_curve,
        "shift": shift,
        "correlation": correlation,
    }
    grid = [
        parse_sizes(problem, dict(zip(lists, values, strict=True)) | fixed)
        for values in product(*lists.values())
    ]
    chosen = None if model is None else parse_model(model)
    wishes = {"error": error, "bounds": bounds, "spread": spread, "row_spread": row_spread}
    if method is None and all(wish is None for wish in wishes.values()):
        cases = [
            cover_of(x, chosen) if problem == "cover" else rates_of(problem, x, chosen)
            for x in grid
        ]
    else:
        cases = _planned(problem, grid, chosen, wishes | {"method": method}, progress)
    if len(cases) == 1:
        return cases[0]
    return joined(cases, grid[0] | {name: each for name, each in lists.items() if len(each) > 1})


def _planned(
    problem: str,
    grid: list[dict[str, Any]],
    chosen: Model | None,
    wishes: dict[str, Any],
    progress: Progress | None,
) -> list[RateReport]:
    from dpcli.evidence.goal import parse_goals
    from dpcli.evidence.planning import plan_study

    goals = [
        (sizes, goal) for sizes in grid for goal in parse_goals(problem, sizes, chosen, **wishes)
    ]
    cases: list[RateReport] = []

    def advance(share: float) -> None:
        if progress:
            progress((len(cases) + share) / len(goals))

    for sizes, goal in goals:
        plan, notes = plan_study(goal, advance)
        solved = {plan.unknown: plan.value} if plan.unknown else {}
        report = rates_of(problem, sizes | {"rows_per_user": goal.rows_per_user} | solved, chosen)
        cases.append(replace(report, plan=plan, notes=(*notes, *report.notes)))
    return cases
