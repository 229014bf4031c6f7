"""Rates over a range of T, as powers of ten, since the boundary may lie far beyond a float."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from dpcli.core.errors import UsageError
from dpcli.core.options import flag
from dpcli.rates.lookup import look_up
from dpcli.rates.report import ModelRate, RateReport, model_rate
from dpcli.rates.sizes import symbols
from dpcli.rates.terms import ARITHMETIC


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
