"""The minimax rates as published: squared error, data in [-1, 1], no constants or logarithms.

What dependent rows do to them, and where privacy becomes free, is ours.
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
class Transition:
    """Under a trusted model, privacy is free where its noise is within the sampling error."""

    noise: Decimal
    sampling: Decimal
    formula: str  # a condition that is enough
    enough: dict[str, Decimal]  # that condition, solved for "T" or "n"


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
    transitions: dict[Model, Transition] = field(default_factory=dict)
    notes: dict[Model, tuple[str, ...]] = field(default_factory=dict)


def mean(x: Symbols) -> Theory:
    n, T, worth, d, information = x.n, x.T, x.worth, x.d, x.information
    scalar = d == 1

    def d_to_the(power: int) -> str:
        return "1" if scalar else ("1", "d", "d²", "d³")[power]

    def times_d(power: int, denominator: str, value: Decimal, regime: str) -> Term:
        return Term(f"{d_to_the(power)}/({denominator})", d**power / value, regime)

    sampling = times_d(1, x.with_worth("nT"), n * worth, SAMPLING)
    local_power = 1 + x.on_box
    central_power = (1 if x.has_delta else 2) + x.on_box
    per_d = "nα²" if scalar else "nα²/d"
    rates = {
        Model.NONE: sampling,
        Model.ITEM_LDP: times_d(local_power, "nTα²", information * T, PRIVACY),
        Model.USER_LDP: largest(
            times_d(local_power, x.with_worth("nTα²"), information * worth, SMALL_T),
            Term(f"e^(−{per_d})", exp(-information / d), LARGE_T),
        ),
    }
    # The units that one party must hold for its noise to be free.
    crowd = (d ** (central_power - 1) if central_power > 1 else 1) / x.alpha**2
    trusted = {
        Model.ITEM_CDP: ("n²T²α²", (n * T * x.alpha) ** 2, {"n": crowd / T, "T": crowd / n}),
        Model.USER_CDP: (x.with_worth("n²Tα²"), (n * x.alpha) ** 2 * worth, {"n": crowd}),
        Model.FEDERATED: ("nT²α²", n * (T * x.alpha) ** 2, {"T": crowd}),
    }
    transitions = {}
    for model, (denominator, value, enough) in trusted.items():
        noise = times_d(central_power, denominator, value, PRIVACY)
        rates[model] = largest(sampling, noise)
        condition = f"{''.join(enough)} ≥ {d_to_the(central_power - 1)}/α²"
        transitions[model] = Transition(noise.value, sampling.value, condition, enough)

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
        transitions=transitions,
        notes=notes,
    )


def sparse_mean(x: Symbols) -> Theory:
    n, worth, d, s, information = x.n, x.worth, x.d, x.s, x.information
    sparse_floor = Term("e^(−nα²/s)", exp(-information / s), LARGE_T)
    log_factor = (d / s).ln()
    if log_factor < 1:
        log_factor = ONE
    rates = {
        Model.NONE: Term(
            x.with_worth("s·max(1, ln(d/s))/(nT)"), s * log_factor / (n * worth), SAMPLING
        ),
        Model.ITEM_LDP: Term("sd/(nTα²)", s * d / (information * x.T), PRIVACY),
        Model.USER_LDP: smallest(
            largest(Term(x.with_worth("s/T"), s / worth, SMALL_T), sparse_floor),
            largest(
                Term(x.with_worth("sd/(nTα²)"), s * d / (information * worth), SMALL_T),
                Term("e^(−nα²/d)", exp(-information / d), LARGE_T),
            ),
        ),
    }
    growth = _expm1(_log1p(d / information) / worth)
    lower_bound = Term(
        x.with_worth("s·min(1/T, (1 + d/(nα²))^(1/T) − 1)"),
        s * (1 / worth if growth > 1 / worth else growth),
        SMALL_T,
    )
    boundary, exponent = "e^(nα²/s) if d ≥ nα², else e^(nα²/d)", UNKNOWN
    notes = []
    if d >= information:
        boundary, exponent = "e^(nα²/s)", information / s
    elif d < information:
        boundary, exponent = "e^(nα²/d)", information / d
        if s < d and not x.rho:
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
    local, power = "(nTα²)^(−2β/(2β+2))", -order / (order + 2)
    exact = x.with_worth("(nT)^(−2β/(2β+1))"), (x.n * x.worth) ** (-order / (order + 1))
    rates = {
        Model.NONE: Term(*exact, SAMPLING),
        Model.ITEM_LDP: Term(local, (information * x.T) ** power, PRIVACY),
        Model.USER_LDP: largest(
            Term(x.with_worth(local), (information * x.worth) ** power, SMALL_T),
            Term("(nα²)^(−2β)", exp(-order * information.ln()), LARGE_T),
        ),
    }
    return Theory(rates, boundary="(nα²)^(2β+1)", log10_boundary=(order + 1) * information.log10())


def curve(x: Symbols) -> Theory:
    order, curves, private = x.beta, x.n * x.worth, x.n * (x.T * x.alpha) ** 2
    sampling = Term(x.with_worth("1/(nT)"), 1 / curves, SAMPLING)
    noise = Term("1/(nT²α²)", 1 / private, PRIVACY)
    sparse_sampling = Term(
        x.with_worth("(nTm)^(−2γ/(2γ+1))"),
        (curves * x.m) ** (-2 * order / (2 * order + 1)),
        f"{SAMPLING}, small m",
    )
    sparse_noise = Term(
        "(nT²mα²)^(−γ/(γ+1))", (private * x.m) ** (-order / (order + 1)), f"{PRIVACY}, small m"
    )
    growth = (x.n * x.m / x.alpha**2) ** (1 / (2 * order))
    transition = Transition(
        largest(noise, sparse_noise).value,
        largest(sampling, sparse_sampling).value,
        "T ≥ max(1, (nm/α²)^(1/(2γ)))/α²",
        {"T": (ONE if growth < 1 else growth) / x.alpha**2},
    )
    return Theory(
        {Model.FEDERATED: largest(sampling, noise, sparse_sampling, sparse_noise)},
        transitions={Model.FEDERATED: transition},
    )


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
    private, own = (x.T * x.alpha) ** 2, size[1] / x.worth
    shared = x.h**2 + own / x.n
    target_only = Term(
        x.with_worth(f"{size[0]}/T") + f" + {alone[0]}/(T²α²)",
        own + alone[1] / private,
        "target only",
    )
    with_sources = Term(
        x.with_worth(f"h² + {size[0]}/(nT)") + f" + {pooled[0]}/(nT²α²)",
        shared + pooled[1] / (x.n * private),
        "with sources",
    )
    rate, sampling = smallest(target_only, with_sources), min(own, shared)
    transition = Transition(
        rate.value - sampling,
        sampling,
        f"T ≥ {'1' if size[0] == '1' else 'd'}/α²",
        {"T": pooled[1] / size[1] / x.alpha**2},
    )
    return Theory(
        {Model.FEDERATED: rate},
        guess=Term(*guess, GUESSING),
        target_only=target_only,
        with_sources=with_sources,
        transitions={Model.FEDERATED: transition},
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
