"""The record that `rate` returns and prints."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from dpcli.core.models import Model
from dpcli.core.release import SCHEMA
from dpcli.core.shown import Shown
from dpcli.rates.cover import Bound
from dpcli.rates.lookup import Entry
from dpcli.rates.terms import Term, as_float, log10


@dataclass(frozen=True)
class Figure:
    """A formula and its value, which is None if a number is missing and 0 below 5e-324."""

    name: str
    formula: str
    value: float | None
    log10: float | None
    radius: float | None = None  # of a `cover` bound: the r at which it is best
    log10_radius: float | None = None


@dataclass(frozen=True)
class ModelRate:
    """One model's rate. `formula` is the whole formula, and `term` the part of it in force."""

    model: Model
    formula: str
    rate: float | None
    regime: str | None
    log10_boundary: float | None
    term: str | None
    log10_rate: float | None
    boundary_formula: str | None
    beside: tuple[Figure, ...]  # lower_bound; or target_only and with_sources

    def to_dict(self) -> dict[str, Any]:
        record = asdict(self) | {"model": self.model.value}
        del record["beside"]
        return record | {figure.name: figure.value for figure in self.beside}


@dataclass(frozen=True)
class Plan:
    """The least study whose mean has the wanted RMSE. Errors are in the column's units."""

    unknown: str  # "users" or "alpha"
    value: float
    method: str
    error: float
    expected_error: float  # below `error` where no study of this method comes closer to it
    bounds: tuple[float, float]
    spread: float | None


@dataclass(frozen=True)
class RateReport(Shown):
    """A row for each model in `rates`; for `cover`, the two `bounds` in its place."""

    problem: str
    sizes: dict[str, Any]  # by the names of `Sizes`; None where a number was left out
    rates: tuple[ModelRate, ...] = ()
    bounds: tuple[Figure, ...] = ()
    meaning: str | None = None
    notes: tuple[str, ...] = ()
    plan: Plan | None = None

    @property
    def solved(self) -> dict[str, float] | None:
        """{"users": N} or {"alpha": A}, if an error was asked for."""
        return None if self.plan is None else {self.plan.unknown: self.plan.value}

    @property
    def missing(self) -> list[str]:
        """The sizes that were left out."""
        return [name for name, size in self.sizes.items() if size is None]

    @property
    def lower(self) -> float | None:
        return self.bounds[0].value if self.bounds else None

    @property
    def upper(self) -> float | None:
        return self.bounds[1].value if self.bounds else None

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints. JSON has no infinity, so T = ∞ is the text "inf"."""
        record: dict[str, Any] = {"schema": SCHEMA, "command": "rate", "problem": self.problem}
        record |= {name: "inf" if size == math.inf else size for name, size in self.sizes.items()}
        if self.rates:
            record["rates"] = [rate.to_dict() for rate in self.rates]
        for bound in self.bounds:
            record |= {
                bound.name: bound.value,
                f"log10_{bound.name}": bound.log10,
                f"{bound.name}_radius": bound.radius,
                f"{bound.name}_formula": bound.formula,
            }
        if plan := self.plan:
            record |= {"solved": self.solved, "method": plan.method, "error": plan.error}
            record |= {"expected_error": plan.expected_error}
            record |= {"bounds": list(plan.bounds), "spread": plan.spread}
        return record | {"meaning": self.meaning, "notes": list(self.notes)}

    def csv(self) -> tuple[list[str], list[list[Any]]]:
        solved = {f"solved_{name}": value for name, value in (self.solved or {}).items()}
        rows = [row.to_dict() | solved for row in self.rates] or [
            {"bound": bound.name, "formula": bound.formula, "value": bound.value}
            | {"log10_value": bound.log10, "radius": bound.radius}
            for bound in self.bounds
        ]
        header = list(dict.fromkeys(name for row in rows for name in row))
        return header, [[row.get(name) for name in header] for row in rows]


def model_rate(entry: Entry) -> ModelRate:
    known = not entry.rate.value.is_nan()
    return ModelRate(
        model=entry.model,
        formula=entry.rate.formula,
        rate=as_float(entry.rate.value),
        regime=entry.rate.regime if known else None,
        log10_boundary=as_float(entry.log10_boundary),
        term=entry.rate.in_force if known else None,
        log10_rate=log10(entry.rate.value),
        boundary_formula=entry.boundary,
        beside=tuple(_figure(name, term) for name, term in entry.beside.items()),
    )


def _figure(name: str, term: Term) -> Figure:
    return Figure(name, term.formula, as_float(term.value), log10(term.value))


def bound_figure(name: str, bound: Bound) -> Figure:
    value, radius = bound.value, bound.radius
    return Figure(
        name, bound.formula, as_float(value), log10(value), as_float(radius), log10(radius)
    )
