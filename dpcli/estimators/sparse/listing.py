"""Which estimates to list, and intervals that hold although they were listed for being large."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.selection import (
    FALSE_ALARM,
    POWER,
    laplace_share,
    noise_threshold,
    top_k,
)
from dpcli.estimators.sparse.space import Measured, Space

LOG_CHANCES = np.linspace(math.log(0.5), -40, 160)
# The chance that zeros alone add up to enough for a table to pass as not sparse.
NOT_SPARSE = 0.005
# In such a table, the share of the listed entries that may be zeros. At about this share, the last
# one listed adds as much error as it takes away.
FALSE_DISCOVERIES = 0.4
# One side of a 95% interval.
TAIL = 0.025


def list_entries(
    measured: Measured, space: Space, sparsity: int | None, sampling: Floats
) -> tuple[dict[int, Fit], float]:
    """The entries, largest first, and about the largest that could be left out.

    `sampling` is how far from 0 the table's own mean may lie by the choice of units.
    """
    indices, errors, reach = measured.indices, measured.errors, measured.reach
    lo, hi = space.ends[indices].T
    sizes = np.abs(measured.values.clip(np.where(lo < 0, -np.inf, 0), np.where(hi > 0, np.inf, 0)))
    scores = np.sqrt(np.maximum(sizes - sampling, 0) * (sizes + sampling)) / errors
    level = _step_up(scores, FALSE_ALARM / 2 / np.arange(len(scores), 0, -1), reach)
    thresholds, shrink = np.hypot(level * errors, sampling), np.zeros(len(sizes))
    faint = scores < level
    room = float(space.reach[0] - sizes[~faint].sum()) if space.long else math.inf
    if total := _faint_total(measured, space, faint, sampling):
        chances = FALSE_DISCOVERIES * np.arange(1, len(scores) + 1) / len(scores)
        shrink[faint] = _projecting(sizes[faint], min(total, room))
        least = np.hypot(_step_up(scores, chances, reach) * errors, sampling)
        thresholds = np.minimum(thresholds, np.maximum(least, shrink.max()))
    passed = np.flatnonzero(sizes > thresholds)
    listed = passed[top_k((sizes - shrink)[passed], sparsity or len(passed))]
    missed = np.delete(thresholds + POWER * errors, listed).max(initial=0)
    if len(listed) == sparsity and sparsity < space.count:
        # A larger entry can lose the last place by the noise on both.
        missed = max(missed, sizes[listed[-1]] + POWER * math.sqrt(2) * errors[listed[-1]])
    thresholds = np.maximum(thresholds, sizes[np.setdiff1d(passed, listed)].max(initial=0))
    luck = errors[listed] * _luck((sizes / errors)[listed], (thresholds / errors)[listed], reach)
    fits = {
        int(indices[at]): _as_listed(measured.fit(at), float(shrink[at]), each)
        for at, each in zip(listed, luck.tolist(), strict=True)
    }
    return fits, float(missed)


def _step_up(scores: Floats, chances: Floats, reach: float) -> float:
    """The score to pass, where a zero may pass in k-th place with the k-th of these chances."""
    levels = _level(chances, reach)
    return float(levels[np.flatnonzero(np.sort(scores)[::-1] > levels).max(initial=0)])


def _faint_total(measured: Measured, space: Space, faint: np.ndarray, sampling: Floats) -> float:
    """What the entries that do not stand out add up to, if that does; and otherwise 0."""
    total, errors = measured.values[faint].sum(), measured.errors[faint]
    if space.ends[:, 0].min() < 0:
        total = abs(total)
    weight = laplace_share(measured.reach) / max(len(errors), 1) ** 0.5
    by_chance = noise_threshold(NOT_SPARSE, weight) * np.linalg.norm(errors)
    return float(total) if total > by_chance + sampling[faint].sum() else 0


def _projecting(sizes: Floats, total: float) -> float:
    """What comes off each size so that they add up to `total`, as on a simplex."""
    excess = np.sort(sizes)[::-1].cumsum() - total
    return float(np.max(excess / np.arange(1, len(sizes) + 1), initial=0))


def _luck(sizes: Floats, thresholds: Floats, reach: float) -> Floats:
    """How much further an interval must reach towards 0. All are in standard errors.

    An entry that is listed with the chance p may be missed with the chance 5% of p, so that its
    interval holds in 95% of the runs that list it. From 0, each turn rules out a few more sizes.
    """
    least = np.zeros(len(sizes))
    for _ in range(20):
        margins = _level(TAIL * _chance(thresholds - least, reach), reach)
        least = np.maximum(sizes - margins, 0)
    return margins - _level(np.array(TAIL), reach)


def _as_listed(fit: Fit, shrink: float, luck: float) -> Fit:
    value, (lo, hi) = fit.average.value, fit.average.interval
    ends = (lo - luck, hi) if value > 0 else (lo, hi + luck)
    return replace(
        fit, average=replace(fit.average, value=value - math.copysign(shrink, value), ends=ends)
    )


def _level(chances: Floats, reach: float) -> Floats:
    """The standard errors that noise passes, on one side, with these chances."""
    return np.interp(-np.log(chances), -LOG_CHANCES, _levels(reach))


def _chance(levels: Floats, reach: float) -> Floats:
    tail = np.exp(np.interp(np.abs(levels), _levels(reach), LOG_CHANCES))
    return np.where(levels > 0, tail, 1 - tail)


@cache
def _levels(reach: float) -> Floats:
    return np.array([noise_threshold(each, laplace_share(reach)) for each in np.exp(LOG_CHANCES)])
