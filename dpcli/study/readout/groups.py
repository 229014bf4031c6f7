"""Figures by group: means, totals and quantiles."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.request import AsCells
from dpcli.core.wording import listed
from dpcli.study.readout.asked import Asked, Finished, estimate_of
from dpcli.study.readout.solve import (
    ANYWHERE,
    Figure,
    crossing,
    ratio,
)
from dpcli.study.readout.totals import Total, Totals


def _by_column(totals: Totals) -> dict[int, tuple[Any, dict[int, Total]]]:
    """The latest of the sources that are one step on a column."""
    sources: Any = totals.items()
    return {step.column: (step, found) for (step,), found in sources}


def group_means(asked: Asked, totals: Totals) -> Finished:
    reading, columns, estimates = asked.reading, _by_column(totals), []
    for place, group in enumerate(asked.groups):
        for column, (name, ends) in enumerate(zip(reading.columns, reading.bounds, strict=True)):
            figure = _group_mean(*columns[column], place) if column in columns else None
            figure = figure and figure.within(ends or ANYWHERE)
            estimates.append(estimate_of(name, figure, group=group, bounds=ends, lost=False))
    of = "users' means" if next(iter(columns.values()))[0].of == "users" else "rows"
    return Finished(f"mean of the {of}, with a limit on each {asked.unit}'s weight", estimates)


def _group_mean(step: Any, found: dict[int, Total], group: int) -> Figure | None:
    if not {2 * group, 2 * group + 1} <= found.keys():
        return None
    (top, error), count = _sum(found[2 * group]), np.divide(_sum(found[2 * group + 1]), step.scale)
    return ratio(step.centres[group % len(step.centres)], top, error**2, *count)


def _sum(total: Total) -> tuple[float, float]:
    """Of the units' own numbers, and its standard error."""
    centre, error = total.limit.centre, math.sqrt(total.variance)
    if not centre:
        return total.value, error
    return total.value + centre * total.units, math.hypot(error, centre * total.units_error)


def amounts(asked: Asked, totals: Totals) -> Finished:
    reading, columns, estimates = asked.reading, _by_column(totals), []
    assert isinstance(reading.layout, AsCells)
    of, bins = next(iter(columns.values()))[0].of, _bins(asked)
    cells = [(group, each) for group in asked.groups for each in bins]
    for place, (group, edges) in enumerate(cells):
        for column, name in enumerate(reading.columns or [of]):
            total = columns[column][1].get(place) if column in columns else None
            figure = Figure.around(*_sum(total)) if total else None
            lost = bool(figure and figure.interval.clip(0) == 0)
            figure = figure and figure.within(ANYWHERE if of == "sums" else Bounds(0, math.inf))
            estimates.append(estimate_of(name, figure, group=group, bin=edges, lost=lost))
    limits = (each.limit for _, found in columns.values() for each in found.values())
    caps = sorted({abs(each.centre) + each.reach for each in limits})
    estimand = f"sum of {listed(reading.columns, 3)}" if of == "sums" else f"number of {of}"
    estimand += f" in each bin of {reading.columns[0]}" if bins[0] else ""
    most = " or ".join(f"{cap:.4g}" for cap in caps)
    return Finished(f"{estimand}, with each {asked.unit}'s part limited to {most}", estimates)


def _bins(asked: Asked) -> Sequence[tuple[float, float] | None]:
    reading: Any = asked.reading
    if asked.common.command != "histogram":
        return [None]
    return list(pairwise([reading.bounds[0].lo, *reading.layout.edges, reading.bounds[0].hi]))


def quantiles(asked: Asked, totals: Totals) -> Finished:
    reading, estimates = asked.reading, []
    ranks: dict[tuple[int, int, float], list[tuple[float, float]]] = {}
    sources: Any = totals.items()
    for (step,), found in sources:
        for group, total in found.items():
            rank = step.points[group % len(step.points)], np.divide(*_sum(total))
            ranks.setdefault((group, step.column, step.share), []).append(rank)
    for place, group in enumerate(asked.groups):
        for column, (name, ends) in enumerate(zip(reading.columns, reading.bounds, strict=True)):
            for share in asked.shares(0.5):
                points, heights = np.reshape(
                    sorted(ranks.get((place, column, share), [])), (-1, 2)
                ).T
                figure = crossing(points.tolist(), heights, ends or ANYWHERE)
                estimates.append(
                    estimate_of(name, figure, group=group, q=share, bounds=ends, lost=False)
                )
    estimand = f"quantiles of {listed(reading.columns, 3)}, each {step.of[:-1]} weighing the same"
    return Finished(f"{estimand} up to a limit on each {asked.unit}", estimates)
