"""Statistics from tables under user-level differential privacy."""

from types import ModuleType
from typing import Any

from dpcli.core.errors import BudgetError as BudgetError
from dpcli.core.errors import DpcliError as DpcliError
from dpcli.core.errors import FileError as FileError
from dpcli.core.errors import UsageError as UsageError
from dpcli.core.shown import Shown as _Shown
from dpcli.core.version import __version__ as __version__

_ERRORS = ("BudgetError", "DpcliError", "FileError", "UsageError")


def _notebook() -> ModuleType:
    from dpcli.render import notebook

    return notebook


_Shown.renderer = _notebook


def __getattr__(name: str) -> Any:
    """Load a function on first use, so that `dpcli rate` pays for neither numpy nor polars."""
    if name == "rate":
        from dpcli.evidence.rate import rate

        return rate
    from dpcli.functions import FUNCTIONS, python_function

    if name == "__all__":
        return sorted([*_ERRORS, "rate", *FUNCTIONS])
    if name in FUNCTIONS:
        return globals().setdefault(name, python_function(name))
    raise AttributeError(f"module 'dpcli' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})
