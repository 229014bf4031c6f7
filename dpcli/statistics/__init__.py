"""The registry. A command, its Python function, its study and its reference all follow from it."""

from collections.abc import Sequence
from typing import Any

from dpcli.core.release import Release
from dpcli.core.view import Lines, View
from dpcli.statistics import (
    correlation,
    curve,
    density,
    mean,
    quantile,
    ratio,
    regress,
    sparse_mean,
    spread,
    totals,
)
from dpcli.statistics.query import QUERY_VIEW
from dpcli.statistics.statistic import Statistic

_DECLARED: list[type[Statistic[Any]]] = [
    mean.Mean,
    totals.Count,
    totals.Sum,
    quantile.Quantile,
    totals.Histogram,
    spread.StandardDeviation,
    spread.Variance,
    ratio.Ratio,
    correlation.Correlation,
    sparse_mean.SparseMean,
    density.Density,
    curve.MeanCurve,
    regress.Regress,
]
STATISTICS = {each.name: each for each in _DECLARED}


def view_of(release: Release) -> View[Any]:
    return QUERY_VIEW if release.command == "sql" else STATISTICS[release.command].view


def csv_of(release: Release) -> tuple[Sequence[str], Lines]:
    """The header and the rows that `--format csv` prints."""
    return view_of(release).csv(release)
