"""The registry. A command, its Python function, its study and its reference all follow from it."""

from typing import Any

from dpcli.statistics import curve, density, mean, quantile, regress, sparse_mean, totals
from dpcli.statistics.statistic import Statistic

_DECLARED: list[type[Statistic[Any]]] = [
    mean.Mean,
    totals.Count,
    totals.Sum,
    quantile.Quantile,
    totals.Histogram,
    sparse_mean.SparseMean,
    density.Density,
    curve.MeanCurve,
    regress.Regress,
]
STATISTICS = {each.name: each for each in _DECLARED}
