"""A report for one combination of sizes, and for several."""

from typing import Any

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.rates.cover import cover_bounds
from dpcli.rates.lookup import look_up
from dpcli.rates.meaning import meaning_of_alpha, protected_unit
from dpcli.rates.report import RateReport, bound_figure, model_rate
from dpcli.rates.sizes import symbols
from dpcli.rates.transition import free_from


def joined(cases: list[RateReport], sizes: dict[str, Any]) -> RateReport:
    return RateReport(
        cases[0].problem,
        sizes,
        rates=tuple(row for case in cases for row in case.rates),
        meaning=cases[0].meaning if len({case.meaning for case in cases}) == 1 else None,
        notes=tuple(dict.fromkeys(note for case in cases for note in case.notes)),
        cases=tuple(cases),
    )


def rates_of(problem: str, sizes: dict[str, Any], chosen: Model | None) -> RateReport:
    given = symbols(**sizes)
    entries, free = look_up(problem, given), free_from(problem, given)
    models = _models(problem, list(entries), chosen)
    return RateReport(
        problem,
        sizes,
        rates=tuple(model_rate(entries[model], free.get(model)) for model in models),
        meaning=_meaning(problem, sizes, models),
        notes=tuple(dict.fromkeys(note for model in models for note in entries[model].notes)),
    )


def cover_of(sizes: dict[str, Any], chosen: Model | None) -> RateReport:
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
