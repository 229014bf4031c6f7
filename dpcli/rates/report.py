"""The record that `rate` returns and prints."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from dpcli.core.models import Model
from dpcli.core.release import SCHEMA
from dpcli.core.shown import Shown
from dpcli.rates.cover import Bound
from dpcli.rates.lookup import Entry
from dpcli.rates.options import STUDY
from dpcli.rates.terms import Term, as_float, log10
from dpcli.rates.transition import FreeFrom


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
    free_from: FreeFrom | None = None  # under a trusted model

    def to_dict(self) -> dict[str, Any]:
        record = asdict(self) | {"model": self.model.value}
        del record["beside"]
        return record | {figure.name: figure.value for figure in self.beside}


@dataclass(frozen=True)
class Plan:
    """A study of one column's mean, and its RMSE. Errors are in the column's units."""

    unknown: str | None  # "users" or "alpha", if the least that reaches `error` was asked for
    value: float | None
    method: str
    error: float | None
    expected_error: float  # from the non-private mean; at most about `error`
    bounds: tuple[float, float]
    spread: float | None
    row_spread: float | None = None
    sampling_error: float | None = None  # of the non-private mean, where a spread gives it

    @property
    def total_error(self) -> float | None:
        """From the population's mean."""
        sampling = self.sampling_error
        return None if sampling is None else math.hypot(self.expected_error, sampling)

    def outcome(self) -> dict[str, Any]:
        names = ("method", "expected_error", "sampling_error", "total_error")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class RateReport(Shown):
    """A row for each model in `rates`; for `cover`, the two `bounds` in its place.

    Where lists were given, `cases` has a report for each combination, and `rates` all their rows.
    """

    problem: str
    sizes: dict[str, Any]  # by the names of `Sizes`; None where a number was left out
    rates: tuple[ModelRate, ...] = ()
    bounds: tuple[Figure, ...] = ()
    meaning: str | None = None
    notes: tuple[str, ...] = ()
    plan: Plan | None = None
    cases: tuple["RateReport", ...] = ()

    @property
    def each(self) -> tuple["RateReport", ...]:
        return self.cases or (self,)

    @property
    def listed(self) -> list[str]:
        """The sizes that take several values."""
        return [name for name, size in self.sizes.items() if isinstance(size, list)]

    @property
    def solved(self) -> dict[str, float | None] | None:
        """{"users": N} or {"alpha": A}, if an error was asked for."""
        return {self.plan.unknown: self.plan.value} if self.plan and self.plan.unknown else None

    @property
    def expected_error(self) -> float | None:
        return self.plan.expected_error if self.plan else None

    @property
    def missing(self) -> list[str]:
        """The sizes that were left out."""
        return [name for name, size in self.each[0].sizes.items() if size is None]

    @property
    def lower(self) -> float | None:
        return self.bounds[0].value if self.bounds else None

    @property
    def upper(self) -> float | None:
        return self.bounds[1].value if self.bounds else None

    def study(self) -> dict[str, Any]:
        """n, T and α, as JSON holds them."""
        return {name: _finite(self.sizes[name]) for name in STUDY}

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        record: dict[str, Any] = {"schema": SCHEMA, "command": "rate", "problem": self.problem}
        record |= {name: _finite(size) for name, size in self.sizes.items()}
        if self.rates:
            record["rates"] = [
                rate.to_dict() | case.study() | (case.plan.outcome() if case.plan else {})
                for case in self.each
                for rate in case.rates
            ]
        found = [case._findings() for case in self.each]
        record |= {k: [each[k] for each in found] for k in found[0]} if self.cases else found[0]
        if plan := self.each[0].plan:
            record |= {"error": plan.error, "bounds": list(plan.bounds)}
            record |= {"row_spread": plan.row_spread}
        return record | {"meaning": self.meaning, "notes": list(self.notes)}

    def csv(self) -> tuple[list[str], list[list[Any]]]:
        rows = [row for case in self.each for row in case._rows(several=bool(self.cases))]
        for row in rows:
            row |= {f"free_from_{k}": each for k, each in (row.pop("free_from", 0) or {}).items()}
        names = dict.fromkeys(name for row in rows for name in row)
        header = sorted(names, key=lambda name: name.startswith("free_from"))
        return header, [[row.get(name) for name in header] for row in rows]

    def _rows(self, several: bool) -> list[dict[str, Any]]:
        rows = [row.to_dict() for row in self.rates] or [
            {"bound": bound.name, "formula": bound.formula, "value": bound.value}
            | {"log10_value": bound.log10, "radius": bound.radius}
            for bound in self.bounds
        ]
        after: dict[str, Any] = {f"solved_{k}": value for k, value in (self.solved or {}).items()}
        if self.plan:
            after |= self.plan.outcome()
        return [(self.study() if several else {}) | row | after for row in rows]

    def _findings(self) -> dict[str, Any]:
        """The fields of which each combination has its own."""
        record: dict[str, Any] = {}
        for bound in self.bounds:
            record |= {
                bound.name: bound.value,
                f"log10_{bound.name}": bound.log10,
                f"{bound.name}_radius": bound.radius,
                f"{bound.name}_formula": bound.formula,
            }
        if self.plan:
            record |= {"solved": self.solved} if self.solved else {}
            record |= self.plan.outcome() | {"spread": self.plan.spread}
        return record


def _finite(size: Any) -> Any:
    """JSON has no infinity, so T = ∞ is the text "inf"."""
    if isinstance(size, list):
        return list(map(_finite, size))
    return "inf" if size == math.inf else size


def model_rate(entry: Entry, free_from: FreeFrom | None = None) -> ModelRate:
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
        free_from=free_from,
    )


def _figure(name: str, term: Term) -> Figure:
    return Figure(name, term.formula, as_float(term.value), log10(term.value))


def bound_figure(name: str, bound: Bound) -> Figure:
    value, radius = bound.value, bound.radius
    return Figure(
        name, bound.formula, as_float(value), log10(value), as_float(radius), log10(radius)
    )
