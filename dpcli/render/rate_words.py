"""The wording and the numbers that the tables and the plot of `rate` share."""

import math
from typing import Any

from rich import box
from rich.table import Table

from dpcli.rates.report import RateReport

SUBJECTS = {
    "mean": "a mean",
    "sparse-mean": "a sparse mean",
    "density": "a density",
    "curve": "a mean curve",
    "transfer-mean": "a mean with transfer",
    "regress": "regression with transfer",
    "sparse-regress": "sparse regression with transfer",
    "cover": "user-ldp with unlimited rows",
}
LETTERS = {
    "users": "n",
    "rows_per_user": "T",
    "alpha": "α",
    "delta": "δ",
    "dim": "d",
    "sparsity": "s",
    "smoothness": "β",
    "points_per_curve": "m",
    "shift": "h",
    "correlation": "ρ",
}
SPACES = {"l2": "ℓ₂ ball", "box": "box"}
# Beyond this, the digits before the exponent would be rounding error.
LARGEST_EXPONENT = 1e6


def letter(problem: str, name: str) -> str:
    return "γ" if (problem, name) == ("curve", "smoothness") else LETTERS[name]


def title(report: RateReport) -> str:
    return f"Minimax squared error of {SUBJECTS[report.problem]}"


def settings(problem: str, given: dict[str, Any]) -> str:
    """The sizes in force, defaults included, such as "n = 1,000, T = 50, α = 0.5"."""
    sizes = {name: size for name, size in given.items() if not isinstance(size, list | None)}
    for name in ("delta", "correlation"):
        if not sizes.get(name):
            sizes.pop(name, None)
    if sizes.get("dim") == 1:
        sizes.pop("ball", None)
    space = [SPACES[sizes.pop("ball")]] if "ball" in sizes else []
    numbers = [f"{letter(problem, name)} = {size_text(size)}" for name, size in sizes.items()]
    return ", ".join(numbers + space)


def plain_table(first: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, no_wrap=True)
    return table


def from_log10(exponent: float | None) -> str:
    """10^exponent to three digits, however far beyond a float. None stands for 0."""
    if exponent is None:
        return "0"
    if abs(exponent) >= LARGEST_EXPONENT:
        return f"10^({_short(f'{exponent:.3g}')})"
    if -3 <= exponent < 6:
        return f"{float(f'{10**exponent:.3g}'):,g}"
    whole = math.floor(exponent)
    digits, _, carry = f"{10 ** (exponent - whole):.2e}".partition("e")
    return f"{digits}e{whole + int(carry)}"


def size_text(size: float) -> str:
    if size == math.inf:
        return "∞"
    return f"{size:,.10g}" if 1e-3 <= size < 1e9 else _short(f"{size:g}")


def _short(number: str) -> str:
    """1e+09 as 1e9."""
    digits, _, exponent = number.partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits
