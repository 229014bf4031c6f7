"""`rate`: look up minimax rates. Reads no data. Only a plan loads numpy."""

from dataclasses import replace
from typing import Any

from dpcli.core.bounds import BoundsOption
from dpcli.core.errors import UsageError
from dpcli.core.models import Model, parse_model
from dpcli.core.progress import Progress
from dpcli.rates.cover import cover_bounds
from dpcli.rates.lookup import look_up
from dpcli.rates.meaning import meaning_of_alpha, protected_unit
from dpcli.rates.options import parse_sizes
from dpcli.rates.report import RateReport, bound_figure, model_rate
from dpcli.rates.sizes import symbols

Size = float | str | None


def rate(
    problem: str = "mean",
    *,
    users: Size = None,
    rows_per_user: Size = None,
    alpha: Size = None,
    epsilon: Size = None,
    delta: Size = None,
    dim: Size = None,
    ball: str | None = None,
    sparsity: Size = None,
    smoothness: Size = None,
    points_per_curve: Size = None,
    shift: Size = None,
    model: str | None = None,
    error: Size = None,
    bounds: BoundsOption = None,
    spread: Size = None,
    progress: Progress | None = None,
) -> RateReport:
    """The minimax rate of each model that has one. A rate that lacks a number is a formula.

    With `error`, also the least `users` or `alpha`, whichever is left out, that reaches it.
    """
    if alpha is not None and epsilon is not None:
        raise UsageError("alpha and epsilon are two names for one budget. Give one of them.")
    sizes = parse_sizes(
        problem,
        {
            "users": users,
            "rows_per_user": rows_per_user,
            "alpha": epsilon if alpha is None else alpha,
            "delta": delta,
            "dim": dim,
            "ball": ball,
            "sparsity": sparsity,
            "smoothness": smoothness,
            "points_per_curve": points_per_curve,
            "shift": shift,
        },
    )
    chosen = None if model is None else parse_model(model)
    if error is not None:
        from dpcli.evidence.goal import parse_goal
        from dpcli.evidence.planning import plan_study

        plan, notes = plan_study(
            parse_goal(problem, sizes, chosen, error, bounds, spread), progress
        )
        rows = sizes["rows_per_user"] or 1
        report = _rates(problem, sizes | {"rows_per_user": rows, plan.unknown: plan.value}, chosen)
        return replace(report, plan=plan, notes=(*notes, *report.notes))
    if bounds is not None or spread is not None:
        flag = "--spread" if bounds is None else "--bounds"
        raise UsageError(f"{flag} is for planning a study. Add --error, or drop it.")
    return _cover(sizes, chosen) if problem == "cover" else _rates(problem, sizes, chosen)


def _rates(problem: str, sizes: dict[str, Any], chosen: Model | None) -> RateReport:
    entries = look_up(problem, symbols(**sizes))
    models = _models(problem, list(entries), chosen)
    return RateReport(
        problem,
        sizes,
        rates=tuple(model_rate(entries[model]) for model in models),
        meaning=_meaning(problem, sizes, models),
        notes=tuple(dict.fromkeys(note for model in models for note in entries[model].notes)),
    )


def _cover(sizes: dict[str, Any], chosen: Model | None) -> RateReport:
    models = _models("cover", [Model.USER_LDP], chosen)
    given = symbols(**sizes)
    lower, upper = cover_bounds(given, sparse="sparsity" in sizes)
    above_one = "The bounds are proved for α ≤ 1. Above it they take α in place of α²."
    return RateReport(
        "cover",
        sizes,
        bounds=(bound_figure("lower", lower), bound_figure("upper", upper)),
        meaning=_meaning("cover", sizes, models),
        notes=(above_one,) if given.above_one else (),
    )


def _models(problem: str, known: list[Model], chosen: Model | None) -> list[Model]:
    if chosen is None:
        return known
    if chosen not in known:
        raise UsageError(
            f"{problem} has no known rate under --model {chosen}.\n"
            f"Leave out --model, or choose from {', '.join(known)}."
        )
    return [chosen]


def _meaning(problem: str, sizes: dict[str, Any], models: list[Model]) -> str | None:
    if sizes["alpha"] is None or models == [Model.NONE]:
        return None
    # Local protocols have no use for δ.
    delta = 0 if all(model.is_local for model in models) else sizes.get("delta", 0)
    return meaning_of_alpha(sizes["alpha"], delta, protected_unit(problem, models))
