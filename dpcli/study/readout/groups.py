"""Figures by group: means, totals and quantiles."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.periods import written
from dpcli.core.request import AsCells
from dpcli.core.wording import listed
from dpcli.privacy.steps.groups import Clipped, Halves
from dpcli.privacy.steps.step import Summary
from dpcli.statistics.draft import cap_size, capped_amount, counted_between, named_limits
from dpcli.study.readout.asked import Asked, Finished, estimate_of
from dpcli.study.readout.solve import ANYWHERE, Figure, crossing, ratio
from dpcli.study.readout.totals import Total, Totals


def _by_column(totals: Totals) -> dict[int, tuple[Any, dict[int, Total]]]:
    """For each column, the latest of the sources that count its values in the widest range."""
    widest: Any = sorted(totals.items(), key=lambda each: (_range(each[0]) or ANYWHERE).width)
    return {source[-1].column: (source, found) for source, found in widest}


def _of(columns: dict[int, tuple[Any, dict[int, Total]]]) -> str:
    return str(next(iter(columns.values()))[0][-1].of)


def _range(source: Summary) -> Bounds | None:
    return Bounds(step.lo, step.hi) if isinstance(step := source[0], Clipped | Halves) else None


def _caps(asked: Asked, found: Mapping[str, dict[int, Total]], what: str) -> str | None:
    words = {}
    for name, totals in found.items():
        limits = {each.limit for each in totals.values()}
        sizes = sorted({float(f"{max(map(abs, each.window)):.6g}") for each in limits})
        words[name] = cap_size(sizes, any(each.norm == "l2" for each in limits))
    return named_limits(words, len(words), f"with a {asked.unit}'s {what} capped at")


def group_means(asked: Asked, totals: Totals) -> Finished:
    reading, columns, estimates = asked.reading, _by_column(totals), []
    ranges = {at: _range(source) for at, (source, _) in columns.items()}
    for place, group in enumerate(asked.groups):
        for column, (name, ends) in enumerate(zip(reading.columns, reading.bounds, strict=True)):
            figure = _group_mean(*columns[column], place) if column in columns else None
            counted = ranges.get(column) or ends
            figure = figure and figure.within(counted or ANYWHERE)
            estimates.append(estimate_of(name, figure, group=group, bounds=counted, lost=False))
    of = "users' means" if _of(columns) == "users" else "rows"
    chosen = {at: None if each == reading.bounds[at] else each for at, each in ranges.items()}
    capped = "weight" if isinstance(next(iter(columns.values()))[0][-1], Halves) else "pull"
    limits = (
        counted_between({reading.columns[at]: each for at, each in chosen.items()}),
        _caps(asked, {reading.columns[at]: found for at, (_, found) in columns.items()}, capped),
    )
    return Finished(f"mean of the {of}", estimates, limits=limits)


def _group_mean(source: Any, found: dict[int, Total], group: int) -> Figure | None:
    if not {2 * group, 2 * group + 1} <= found.keys():
        return None
    (first, error), (second, other) = _sum(found[2 * group]), _sum(found[2 * group + 1])
    if isinstance(step := source[-1], Halves):
        half, both = (step.hi - step.lo) / 2, math.hypot(error, other)
        top, covariance = half * (first - second), half * (error**2 - other**2)
        return ratio(step.lo + half, top, (half * both) ** 2, first + second, both, covariance)
    centre = step.centres[group % len(step.centres)]
    return ratio(centre, first, error**2, second / step.scale, other / step.scale)


def _sum(total: Total) -> tuple[float, float]:
    """Of the units' own numbers, and its standard error."""
    centre, error = total.limit.centre, math.sqrt(total.variance)
    if not centre:
        return total.value, error
    return total.value + centre * total.units, math.hypot(error, centre * total.units_error)


def amounts(asked: Asked, totals: Totals) -> Finished:
    reading, columns, estimates = asked.reading, _by_column(totals), []
    assert isinstance(reading.layout, AsCells)
    of, bins = _of(columns), _bins(asked)
    names = reading.columns or [of]
    cells = [(group, each) for group in asked.groups for each in bins]
    for place, (group, edges) in enumerate(cells):
        for column, name in enumerate(names):
            total = columns[column][1].get(place) if column in columns else None
            figure = Figure.around(*_sum(total)) if total else None
            lost = bool(figure and figure.interval.clip(0) == 0)
            figure = figure and figure.within(ANYWHERE if of == "sums" else Bounds(0, math.inf))
            estimates.append(estimate_of(name, figure, group=group, bin=edges, lost=lost))
    estimand = f"sum of {listed(reading.columns, 3)}" if of == "sums" else f"number of {of}"
    estimand += f" in each bin of {reading.columns[0]}" if bins[0] else ""
    by_name = {names[at]: found for at, (_, found) in columns.items()}
    caps = _caps(asked, by_name, capped_amount(asked.unit, of))
    return Finished(estimand, estimates, limits=[caps])


def _bins(asked: Asked) -> Sequence[Any]:
    reading: Any = asked.reading
    if asked.common.command != "histogram":
        return [None]
    edges = [reading.bounds[0].lo, *reading.layout.edges, reading.bounds[0].hi]
    return list(pairwise(map(written, edges) if reading.layout.dated else edges))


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
