"""The means of columns or keys."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.release import Estimate
from dpcli.core.request import AsKeys, AsMeans
from dpcli.privacy.steps.basic import Holding
from dpcli.privacy.steps.step import Summary, summarise
from dpcli.statistics.draft import counted_between
from dpcli.statistics.sparse_mean import SparseRelease
from dpcli.study.messages import Reading
from dpcli.study.readout.asked import Asked, Finished, estimate_of, tidy
from dpcli.study.readout.solve import ANYWHERE, Figure, ratio, weighted_means
from dpcli.study.readout.totals import Limit, Total, Totals


def means(asked: Asked, totals: Totals) -> Finished:
    reading, (source, found) = asked.reading, totals.popitem()
    names, bounds = _coordinates(reading)
    limits = {place: each.limit for place, each in found.items()}
    if source:
        figures, windows = _turned_back(source, found, len(names)), {}
    else:
        figures = {place: _mean(each) for place, each in found.items()}
        windows = {place: _window(each, bounds[place]) for place, each in limits.items()}
    estimates = [
        _in_window(name, figures.get(place), windows.get(place), bounds[place])
        for place, name in enumerate(names)
    ]
    estimand = "mean of the users' means" if asked.common.by_user else "mean of the rows"
    if isinstance(reading.layout, AsKeys):
        estimand += ", with each row's value at its key" if reading.columns else " at each key"
    named = [
        counted_between({names[at]: each and tidy(each) for at, each in sorted(windows.items())})
    ]
    if source:
        named.append("each counted within a window after a public rotation")
    if any(each.in_ball for each in limits.values()):
        named.append(f"with a limit on each {asked.unit}'s size")
    if reading.layout == AsMeans(own_blanks=True) and any(map(_needs_several, limits.values())):
        named.append(f"among the {asked.unit}s with a value in every column")
    finished = Finished(estimand, estimates)
    if asked.common.command == "sparse-mean":
        finished = _largest(asked, estimand, estimates, bounds, limits.values())
    return replace(finished, limits=named)


def _needs_several(limit: Limit) -> bool:
    return any(isinstance(step, Holding) and len(step.indices) > 1 for step in limit.holding)


def _in_window(
    name: str, figure: Figure | None, window: Bounds | None, ends: Bounds | None
) -> Estimate | None:
    """Nothing is known of the units beyond a window, so the worst case is then the bounds."""
    worst = {"worst_case_interval": ends} if window and ends else {}
    figure = figure and figure.within(window or ends or ANYWHERE)
    return estimate_of(name, figure, bounds=ends or window, window=window, **worst)


def _coordinates(reading: Reading) -> tuple[Sequence[str], Sequence[Bounds | None]]:
    match reading.layout:
        case AsKeys(_, keys):
            (ends,) = reading.bounds or [Bounds(0.0, 1.0)]
            return keys, [ends and Bounds(min(ends.lo, 0.0), max(ends.hi, 0.0))] * len(keys)
        case AsMeans(radius) if radius:
            return reading.columns, [Bounds(-radius, radius)] * len(reading.columns)
    return reading.columns, reading.bounds


def _mean(total: Total) -> Figure | None:
    return ratio(total.limit.centre, total.value, total.variance, total.units, total.units_error)


def _window(limit: Limit, ends: Bounds | None) -> Bounds | None:
    """None if it cuts off nothing that the bounds leave, but for rounding."""
    window = limit.window if ends is None else ends.narrowed(*limit.window)
    return None if ends and math.isclose(window.width, ends.width) else window


def _turned_back(source: Summary, found: dict[int, Total], width: int) -> dict[int, Figure | None]:
    """The columns' means, where those of a rotation of them were measured."""
    if len(found) < width:
        return {}
    images: Any = summarise(source, np.eye(width + 1, width), np.zeros(width + 1, np.int64))
    back = np.linalg.inv(images[:-1] - images[-1]).T
    values, errors = weighted_means(back, [found[place] for place in range(width)])
    return dict(enumerate(map(Figure.around, values - back @ images[-1], errors)))


def _largest(
    asked: Asked,
    estimand: str,
    estimates: Sequence[Estimate | None],
    bounds: Sequence[Bounds | None],
    limits: Iterable[Limit],
) -> Finished:
    sparsity = asked.options.get("sparsity")
    ranked = sorted(filter(None, estimates), key=lambda each: -abs(each.estimate))
    widest = max(abs(each.centre) + each.reach for each in limits)
    unlisted = [each.interval for each in ranked[sparsity or len(ranked) :]]
    unmeasured = [ends for each, ends in zip(estimates, bounds, strict=True) if each is None]
    unlisted += [ends or (0, widest) for ends in unmeasured]
    missed = max((abs(end) for ends in unlisted for end in ends), default=0.0)
    record = partial(SparseRelease, coordinates=len(bounds), sparsity=sparsity, could_miss=missed)
    chosen = [_as_chosen(each, len(ranked) / (sparsity or math.inf)) for each in ranked[:sparsity]]
    return Finished(estimand, [*chosen, *[None] * ((sparsity or 1) - len(ranked))], record)


def _as_chosen(estimate: Estimate, rivals: float) -> Estimate:
    """The largest of so many noisy figures may owe this much of its size to noise."""
    luck = math.sqrt(2 * math.log(max(rivals, 1))) * estimate.std_error
    (lo, hi), worst = estimate.interval, estimate.worst_case_interval
    interval = (lo - luck, hi + luck)
    widest = (min(worst[0], interval[0]), max(worst[1], interval[1]))
    return replace(estimate, interval=interval, worst_case_interval=widest)
