"""Rates over a range of T, as powers of ten, since the boundary may lie far beyond a float."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from dpcli.core.errors import UsageError
from dpcli.core.options import flag
from dpcli.rates.formulas import LARGE_T
from dpcli.rates.lookup import look_up
from dpcli.rates.report import ModelRate, RateReport, model_rate
from dpcli.rates.sizes import symbols
from dpcli.rates.terms import ARITHMETIC

SCAN, BISECTIONS = 100, 30


def sweep(report: RateReport, log10_rows: Sequence[float]) -> list[list[ModelRate]]:
    """For each model of the report, its rate at each T."""
    if not report.rates:
        raise UsageError("--plot draws error against T, and cover is at T = inf. Leave out --plot.")
    given = symbols(**report.sizes)
    tables = [
        look_up(report.problem, replace(given, T=ARITHMETIC.power(10, Decimal(exponent))))
        for exponent in log10_rows
    ]
    lines = [[model_rate(table[row.model]) for table in tables] for row in report.rates]
    if any(line[0].rate is None for line in lines):
        needed = [flag(name) for name in report.missing if name != "rows_per_user"]
        raise UsageError(f"--plot needs numbers to draw. Give {' and '.join(needed)}.")
    return lines


def levels_off(report: RateReport, end: float) -> float | None:
    """The power of ten in T, up to `end`, at which `user-ldp` first meets a floor.

    The published boundary drops every factor that is not exponential, so it is not on the bend.
    """

    def on_floor(exponents: Sequence[float]) -> list[bool]:
        columns = zip(*sweep(report, exponents), strict=True)
        return [any(row.regime == LARGE_T for row in column) for column in columns]

    # A sparse mean leaves its first floor again, so that one bisection over all could miss it.
    grid = [end * step / SCAN for step in range(SCAN + 1)]
    if True not in (flat := on_floor(grid)):
        return None
    first = flat.index(True)
    low, high = grid[max(first - 1, 0)], grid[first]
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if on_floor([middle])[0] else (middle, high)
    return high
