"""The numbers that a rate depends on."""

from dataclasses import dataclass
from decimal import Decimal

from dpcli.rates.terms import as_decimal

# Two derivatives: the usual assumption for a smooth density or curve.
DEFAULT_SMOOTHNESS = 2.0


@dataclass(frozen=True)
class Sizes:
    """The size of a study. Under `federated`, users are sites and rows are the units at each."""

    users: float
    rows_per_user: float
    alpha: float | None  # None under the model `none`
    delta: float = 0
    dim: int = 1
    ball: str = "l2"  # or "box"
    sparsity: int | None = None
    smoothness: float = DEFAULT_SMOOTHNESS
    points_per_curve: float = 1
    shift: float = 0
    correlation: float = 0  # between two rows of one user


@dataclass(frozen=True)
class Symbols:
    """Sizes under the letters of the printed formulas, so that each can be read beside its code.

    A number that is not known is NaN.
    """

    n: Decimal
    T: Decimal
    alpha: Decimal
    d: Decimal
    s: Decimal
    beta: Decimal
    m: Decimal
    h: Decimal
    rho: Decimal
    on_box: bool
    has_delta: bool

    @property
    def above_one(self) -> bool:
        """Whether α lies beyond the range for which the rates are proved."""
        return not self.alpha.is_nan() and self.alpha > 1

    @property
    def information(self) -> Decimal:
        """What a local protocol has to spend: nα², or nα above α = 1."""
        return self.n * (self.alpha if self.above_one else self.alpha**2)

    @property
    def worth(self) -> Decimal:
        """T′, the independent rows that T are worth: T/(1 + (T − 1)ρ), written to hold at T = ∞."""
        return 1 / (self.rho + (1 - self.rho) / self.T) if self.rho else self.T

    def with_worth(self, formula: str) -> str:
        """A term in which dependent rows count for less."""
        return formula.replace("T", "T′") if self.rho else formula

    def local_formula(self, formula: str) -> str:
        """A local model's formula as it reads at this α."""
        return formula.replace("α²", "α") if self.above_one else formula


def symbols(
    *,
    users: float | None = None,
    rows_per_user: float | None = None,
    alpha: float | None = None,
    delta: float | None = None,
    dim: float | None = None,
    ball: str | None = None,
    sparsity: float | None = None,
    smoothness: float | None = None,
    points_per_curve: float | None = None,
    shift: float | None = None,
    correlation: float | None = None,
) -> Symbols:
    """The fields of `Sizes` as symbols; any of them may be left out."""
    return Symbols(
        n=as_decimal(users),
        T=as_decimal(rows_per_user),
        alpha=as_decimal(alpha),
        d=as_decimal(dim),
        s=as_decimal(sparsity),
        beta=as_decimal(smoothness),
        m=as_decimal(points_per_curve),
        h=as_decimal(shift),
        rho=as_decimal(correlation or 0),
        on_box=ball == "box",
        has_delta=bool(delta),
    )
