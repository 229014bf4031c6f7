"""Statistics from tables under user-level differential privacy."""

from typing import TYPE_CHECKING, Any

from dpcli.core.errors import BudgetError, DpcliError, FileError, UsageError

if TYPE_CHECKING:
    from dpcli import statistics as _statistics
    from dpcli.engine import python_function as _function
    from dpcli.rates.rate import rate

    # For editors and type checkers. At run time these come from the registry.
    mean = _function(_statistics.mean.Mean)
    count = _function(_statistics.totals.Count)
    sum = _function(_statistics.totals.Sum)
    quantile = _function(_statistics.quantile.Quantile)
    histogram = _function(_statistics.totals.Histogram)
    sparse_mean = _function(_statistics.sparse_mean.SparseMean)
    density = _function(_statistics.density.Density)
    curve = _function(_statistics.curve.MeanCurve)
    regress = _function(_statistics.regress.Regress)
    __all__ = [
        "BudgetError",
        "DpcliError",
        "FileError",
        "UsageError",
        "count",
        "curve",
        "density",
        "histogram",
        "mean",
        "quantile",
        "rate",
        "regress",
        "sparse_mean",
        "sum",
    ]

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Load a function on first use, so that `dpcli rate` pays for neither numpy nor polars."""
    if name == "rate":
        from dpcli.rates.rate import rate

        return rate
    if name == "__all__":
        return sorted(
            ["BudgetError", "DpcliError", "FileError", "UsageError", "rate", *_declared()]
        )
    if name != "statistics" and name in _declared():
        from dpcli.engine import python_function

        return globals().setdefault(name, python_function(_declared()[name]))
    raise AttributeError(f"module 'dpcli' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})


def _declared() -> dict[str, Any]:
    from dpcli.statistics import STATISTICS

    return {name.replace("-", "_"): each for name, each in STATISTICS.items()}
