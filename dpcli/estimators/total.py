"""Counts and sums for each group: noisy totals under a cap on what one unit adds."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.capped import Contributions, capped_totals, counts
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.selection import bonferroni_threshold, laplace_share
from dpcli.estimators.primitives.sums import Sums
from dpcli.privacy.steps.groups import Amounts
from dpcli.privacy.steps.step import Summary

# The chance that any empty group goes without the mark of being lost.
FALSE_SIGHTING = 0.05


def contributions(
    cells: Summary, of: Any, column: int, width: int, bounds: Bounds | None, by_user: bool
) -> Contributions:
    """What is known beforehand of one unit's rows, presence or sums in `width` cells."""
    if of != "sums":
        return counts(cells, of, width, by_user)
    summary = (*cells, Amounts(of, column))
    if bounds is None:
        return Contributions(summary, width, signed=True)
    row = max(-bounds.lo, bounds.hi)
    limit = math.inf if by_user else row
    return Contributions(summary, width, bounds.lo < 0, (row, row), (limit, limit))


def group_totals(allowance: Allowance, held: Contributions, cap: float | None) -> Asking[Figures]:
    if allowance.model == Model.NONE:
        means, _ = yield from exact_moments(allowance, held.summary)
        return Figures.exact(means * allowance.units, 0 * means)
    found = yield from capped_totals(allowance, held, cap)
    figures = _figures(found.sums, held.signed)
    if found.tight:
        figures = figures.quieted(_figures(found.tight, held.signed), found.sums.reach)
    return replace(figures, stages=found.stages, cap=found.cap)


def _figures(sums: Sums, signed: bool) -> Figures:
    values = sums.values if signed else np.maximum(sums.values, 0)
    ends = np.column_stack([sums.values, values]) + np.outer(sums.reach * sums.errors, [-1, 1])
    lost = _lost(np.abs(values), sums)
    return Figures(values, sums.errors, ends if signed else np.maximum(ends, 0), lost)


def _lost(sizes: Floats, sums: Sums) -> np.ndarray:
    """Holm's procedure: the more groups are in doubt, the farther one must stand out."""
    lost, doubtful = np.ones(len(sizes), bool), 0
    while lost.any() and lost.sum() != doubtful:
        doubtful = int(lost.sum())
        needed = bonferroni_threshold(doubtful, laplace_share(sums.reach), FALSE_SIGHTING)
        lost = sizes <= needed * sums.errors
    return lost
