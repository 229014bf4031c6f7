"""Statistics from tables under user-level differential privacy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dpcli.core.errors import BudgetError, DpcliError, FileError, UsageError

if TYPE_CHECKING:
    from dpcli.api.curve import curve
    from dpcli.api.density import density
    from dpcli.api.mean import mean
    from dpcli.api.rate import rate
    from dpcli.api.regress import regress
    from dpcli.api.sparse_mean import sparse_mean

__version__ = "0.1.0"
__all__ = [
    "BudgetError",
    "DpcliError",
    "FileError",
    "UsageError",
    "curve",
    "density",
    "mean",
    "rate",
    "regress",
    "sparse_mean",
]


def __getattr__(name: str) -> Any:
    """Load a function on first use, so that `dpcli rate` pays for neither numpy nor polars."""
    if name not in __all__:
        raise AttributeError(f"module 'dpcli' has no attribute {name!r}")
    return getattr(import_module(f"dpcli.api.{name}"), name)
