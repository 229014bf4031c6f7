"""A problem's rates at given sizes, within the limits that hold for every formula."""

from dataclasses import asdict, dataclass, replace
from decimal import Decimal, localcontext

from dpcli.core.errors import check_choice
from dpcli.core.models import Model
from dpcli.rates.formulas import GUESSING, THEORIES, Theory, lower_bound_is_unproved
from dpcli.rates.sizes import Sizes, Symbols, symbols
from dpcli.rates.terms import ARITHMETIC, UNKNOWN, Term, as_float, largest, overruled

ABOVE_ONE = (
    "The rates are proved for α ≤ 1. Above it, local rates take α in place of α² "
    "and never fall below the rate without privacy."
)
DEPENDENT = (
    "T rows of correlation ρ are worth T′ = T/(1 + (T − 1)ρ) independent ones, at most 1/ρ. "
    "This is our result, not the papers'."
)
NO_BETTER_THAN_GUESSING = "The formula exceeds the error of guessing, which is given in its place."
UNPROVED = (
    "The lower bound is proved only for nα² ≳ s·ln(ed) and s ≥ 16·ln(d)/3, which these sizes miss."
)


@dataclass(frozen=True)
class Rate:
    """A rate beside an estimate. `formula` is the term in force."""

    formula: str
    rate: float
    regime: str
    log10_boundary: float | None
    notes: tuple[str, ...]
    target_only: float | None
    with_sources: float | None


@dataclass(frozen=True)
class Entry:
    """One model's rate in full. A value that lacks one of its numbers is NaN."""

    model: Model
    rate: Term
    boundary: str | None
    log10_boundary: Decimal
    # What is shown beside the rate: lower_bound, target_only, with_sources.
    beside: dict[str, Term]
    notes: tuple[str, ...]


def minimax_rate(problem: str, model: Model, sizes: Sizes) -> Rate | None:
    """The rate of one model, or None where it has none. With no sparsity given, s is d."""
    sparsity = sizes.dim if sizes.sparsity is None else max(1, min(sizes.sparsity, sizes.dim))
    entry = look_up(problem, symbols(**asdict(replace(sizes, sparsity=sparsity)))).get(model)
    if entry is None or entry.rate.value.is_nan():
        return None
    beside = {name: as_float(term.value) for name, term in entry.beside.items()}
    return Rate(
        formula=entry.rate.in_force,
        rate=float(entry.rate.value),
        regime=entry.rate.regime,
        log10_boundary=as_float(entry.log10_boundary),
        notes=tuple(note for note in entry.notes if note != UNPROVED),
        target_only=beside.get("target_only"),
        with_sources=beside.get("with_sources"),
    )


def look_up(problem: str, x: Symbols) -> dict[Model, Entry]:
    """An entry for each model that has a rate."""
    with localcontext(ARITHMETIC):
        theory = THEORIES[check_choice("PROBLEM", problem, THEORIES)](x)
        return {model: _entry(theory, model, x) for model in theory.rates}


def _entry(theory: Theory, model: Model, x: Symbols) -> Entry:
    user_level = model is Model.USER_LDP
    extended = model.is_local and x.above_one

    def limited(term: Term) -> Term:
        if extended:
            term = replace(
                term, formula=x.local_formula(term.formula), part=x.local_formula(term.in_force)
            )
            if term.value < theory.rates[Model.NONE].value:
                term = overruled(term, theory.rates[Model.NONE])
        if x.rho and model is Model.ITEM_LDP:
            # Its noise keeps falling with T, and the sampling error does not.
            term = largest(theory.rates[Model.NONE], term)
        return overruled(term, theory.guess) if term.value > theory.guess.value else term

    rate = limited(theory.rates[model])
    beside = {
        "lower_bound": theory.lower_bound if user_level else None,
        "target_only": theory.target_only,
        "with_sources": theory.with_sources,
    }
    notes = list(theory.notes.get(model, ()))
    if beside["lower_bound"] and lower_bound_is_unproved(x):
        notes.append(UNPROVED)
    if extended:
        notes.append(ABOVE_ONE)
    if rate.regime == GUESSING:
        notes.append(NO_BETTER_THAN_GUESSING)
    boundary, log10_boundary = theory.boundary if user_level else None, theory.log10_boundary
    if x.rho:
        notes.append(DEPENDENT)
        if boundary and not log10_boundary < -x.rho.log10():
            boundary, log10_boundary = "1/ρ", -x.rho.log10()
    return Entry(
        model,
        rate,
        boundary=boundary and x.local_formula(boundary),
        log10_boundary=log10_boundary if user_level else UNKNOWN,
        beside={name: limited(term) for name, term in beside.items() if term},
        notes=tuple(notes),
    )
