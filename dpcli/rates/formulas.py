"""The minimax rates as published: squared error, data in [-1, 1], no constants or logarithms.

Every function here runs under `terms.ARITHMETIC`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal

from dpcli.core.models import Model
from dpcli.rates.sizes import Symbols
from dpcli.rates.terms import UNKNOWN, Term, exp, largest, smallest

SAMPLING = "sampling"
PRIVACY = "privacy"
SMALL_T = "small T"
LARGE_T = "large T"
GUESSING = "guessing"

ONE = Decimal(1)
# Below this, e^x − 1 and ln(1 + x) equal x to a float's precision, and 40 digits would lose x.
NEGLIGIBLE = Decimal("1e-20")


@dataclass(frozen=True)
class Theory:
    """What is known of one problem."""

    rates: dict[Model, Term]
    guess: Term = field(default=Term("1", ONE, GUESSING))
    # Of `user-ldp`: the T at which more rows stop helping, and a lower bound on the rate.
    boundary: str | None = None
    log10_boundary: Decimal = UNKNOWN
    lower_bound: Term | None = None
    # Of the transfer problems, whose rate is the smaller of the two.
    target_only: Term | None = None
    with_sources: Term | None = None
    notes: dict[Model, tuple[str, ...]] = field(default_factory=dict)


def mean(x: Symbols) -> Theory:
    n, T, d, information = x.n, x.T, x.d, x.information
    scalar = d == 1

    def times_d(power: int, denominator: str, value: Decimal, regime: str) -> Term:
        numerator = "1" if scalar else ("d", "d²", "d³")[power - 1]
        return Term(f"{numerator}/({denominator})", d**power / value, regime)

    sampling = times_d(1, "nT", n * T, SAMPLING)
    local_power = 1 + x.on_box
    central_power = (1 if x.has_delta else 2) + x.on_box
    per_d = "nα²" if scalar else "nα²/d"
    rates = {
        Model.NONE: sampling,
        Model.ITEM_LDP: times_d(local_power, "nTα²", information * T, PRIVACY),
        Model.USER_LDP: largest(
            times_d(local_power, "nTα²", information * T, SMALL_T),
            Term(f"e^(−{per_d})", exp(-information / d), LARGE_T),
        ),
    }
    trusted = {
        Model.ITEM_CDP: ("n²T²α²", (n * T * x.alpha) ** 2),
        Model.USER_CDP: ("n²Tα²", (n * x.alpha) ** 2 * T),
        Model.FEDERATED: ("nT²α²", n * (T * x.alpha) ** 2),
    }
    for model, (denominator, value) in trusted.items():
        rates[model] = largest(sampling, times_d(central_power, denominator, value, PRIVACY))

    standard_form = (
        f"Central and federated rates for vectors are the standard form for "
        f"δ {'>' if x.has_delta else '='} 0, not a result of the cited papers."
    )
    notes: dict[Model, tuple[str, ...]] = {}
    if not scalar:
        notes = dict.fromkeys(trusted, (standard_form,))
    if not scalar and not x.on_box:
        notes[Model.NONE] = (
            "d/(nT) is for coordinates of unit variance; inside the unit ball it is 1/(nT).",
        )
    return Theory(
        rates,
        guess=Term("d", d, GUESSING) if x.on_box and not scalar else Term("1", ONE, GUESSING),
        boundary=f"e^({per_d})",
        log10_boundary=_log10_of_exp(information / d),
        notes=notes,
    )


def sparse_mean(x: Symbols) -> Theory:
    n, T, d, s, information = x.n, x.T, x.d, x.s, x.information
    every_coordinate = s * d / (information * T)
    sparse_floor = Term("e^(−nα²/s)", exp(-information / s), LARGE_T)
    log_factor = (d / s).ln()
    if log_factor < 1:
        log_factor = ONE
    rates = {
        Model.NONE: Term("s·max(1, ln(d/s))/(nT)", s * log_factor / (n * T), SAMPLING),
        Model.ITEM_LDP: Term("sd/(nTα²)", every_coordinate, PRIVACY),
        Model.USER_LDP: smallest(
            largest(Term("s/T", s / T, SMALL_T), sparse_floor),
            largest(
                Term("sd/(nTα²)", every_coordinate, SMALL_T),
                Term("e^(−nα²/d)", exp(-information / d), LARGE_T),
            ),
        ),
    }
    growth = _expm1(_log1p(d / information) / T)
    lower_bound = Term(
        "s·min(1/T, (1 + d/(nα²))^(1/T) − 1)", s * (1 / T if growth > 1 / T else growth), SMALL_T
    )
    boundary, exponent = "e^(nα²/s) if d ≥ nα², else e^(nα²/d)", UNKNOWN
    notes = []
    if d >= information:
        boundary, exponent = "e^(nα²/s)", information / s
    elif d < information:
        boundary, exponent = "e^(nα²/d)", information / d
        if s < d:
            notes.append(
                "With d < nα², user-ldp only pauses at the boundary: "
                "it then falls as s/T until T is about e^(nα²/s)."
            )
    return Theory(
        rates,
        guess=Term("s", s, GUESSING),
        boundary=boundary,
        log10_boundary=_log10_of_exp(exponent),
        lower_bound=largest(lower_bound, sparse_floor),
        notes={Model.USER_LDP: tuple(notes)},
    )


def lower_bound_is_unproved(x: Symbols) -> bool:
    """Whether these sizes are known to miss the conditions of the sparse lower bound."""
    return x.information < x.s * (1 + x.d.ln()) or x.s < 16 * x.d.ln() / 3


def density(x: Symbols) -> Theory:
    information, order = x.information, 2 * x.beta
    local = "(nTα²)^(−2β/(2β+2))", (information * x.T) ** (-order / (order + 2))
    floor = Term("(nα²)^(−2β)", exp(-order * information.ln()), LARGE_T)
    rates = {
        Model.NONE: Term("(nT)^(−2β/(2β+1))", (x.n * x.T) ** (-order / (order + 1)), SAMPLING),
        Model.ITEM_LDP: Term(*local, PRIVACY),
        Model.USER_LDP: largest(Term(*local, SMALL_T), floor),
    }
    return Theory(rates, boundary="(nα²)^(2β+1)", log10_boundary=(order + 1) * information.log10())


def curve(x: Symbols) -> Theory:
    order, curves, private = x.beta, x.n * x.T, x.n * (x.T * x.alpha) ** 2
    rate = largest(
        Term("1/(nT)", 1 / curves, SAMPLING),
        Term("1/(nT²α²)", 1 / private, PRIVACY),
        Term(
            "(nTm)^(−2γ/(2γ+1))",
            (curves * x.m) ** (-2 * order / (2 * order + 1)),
            f"{SAMPLING}, small m",
        ),
        Term(
            "(nT²mα²)^(−γ/(γ+1))", (private * x.m) ** (-order / (order + 1)), f"{PRIVACY}, small m"
        ),
    )
    return Theory({Model.FEDERATED: rate})


def transfer_mean(x: Symbols) -> Theory:
    return _transfer(x, size=("1", ONE), alone=("1", ONE), pooled=("1", ONE), guess=("1", ONE))


def regress(x: Symbols) -> Theory:
    squared = "d²", x.d**2
    return _transfer(x, size=("d", x.d), alone=squared, pooled=squared, guess=("1", ONE))


def sparse_regress(x: Symbols) -> Theory:
    size = "s", x.s
    return _transfer(x, size=size, alone=("s²", x.s**2), pooled=("sd", x.s * x.d), guess=size)


Factor = tuple[str, Decimal]


def _transfer(x: Symbols, *, size: Factor, alone: Factor, pooled: Factor, guess: Factor) -> Theory:
    """`size` scales the sampling terms; `alone` and `pooled` scale the two privacy terms."""
    private = (x.T * x.alpha) ** 2
    target_only = Term(
        f"{size[0]}/T + {alone[0]}/(T²α²)", size[1] / x.T + alone[1] / private, "target only"
    )
    with_sources = Term(
        f"h² + {size[0]}/(nT) + {pooled[0]}/(nT²α²)",
        x.h**2 + size[1] / (x.n * x.T) + pooled[1] / (x.n * private),
        "with sources",
    )
    return Theory(
        {Model.FEDERATED: smallest(target_only, with_sources)},
        guess=Term(*guess, GUESSING),
        target_only=target_only,
        with_sources=with_sources,
    )


def _log10_of_exp(exponent: Decimal) -> Decimal:
    return exponent / Decimal(10).ln()


def _log1p(number: Decimal) -> Decimal:
    return number if number < NEGLIGIBLE else (1 + number).ln()


def _expm1(number: Decimal) -> Decimal:
    return number if number < NEGLIGIBLE else number.exp() - 1


THEORIES: dict[str, Callable[[Symbols], Theory]] = {
    "mean": mean,
    "sparse-mean": sparse_mean,
    "density": density,
    "curve": curve,
    "transfer-mean": transfer_mean,
    "regress": regress,
    "sparse-regress": sparse_regress,
}
