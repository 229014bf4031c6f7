"""Counts and sums for each group: noisy totals under a cap on what one unit adds."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.capped import (
    Cap,
    Contributions,
    Totals,
    capped_totals,
    counts,
    totals_rounds,
)
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.primitives.selection import bonferroni_threshold, laplace_share
from dpcli.estimators.primitives.sums import Sums
from dpcli.estimators.scalar.mean import mean_rounds, scalar_mean
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.groups import Amounts
from dpcli.privacy.steps.step import Summary

# The chance that any empty group goes without the mark of being lost.
FALSE_SIGHTING = 0.05


@dataclass(frozen=True)
class Measured:
    """Each group's total, and what it takes to add some of them up."""

    figures: Figures
    held: Contributions
    sums: Sums  # unbiased under the cap, and so behind every interval
    unfloored: Floats  # the figures' values, with those below 0 left there
    blind: bool = False  # the cap may be far too small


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


def group_totals(allowance: Allowance, held: Contributions, cap: float | None) -> Asking[Measured]:
    if allowance.model == Model.NONE:
        means, _ = yield from exact_moments(allowance, held.summary)
        figures = Figures.exact(means * allowance.units, 0 * means)
        return _as_they_are(figures.rounded() if held.whole else figures, held)
    if _is_one_mean(allowance, held, cap):
        return _as_they_are((yield from _by_the_mean(allowance, held)), held)
    found = yield from capped_totals(allowance, held, cap)
    if found.blind and held.one_row is None:  # a few units may hold values of any size
        sums = replace(found.sums, reach=LARGEST_BOUND / found.sums.errors.max())
        found = replace(found, sums=sums, cap=replace(found.cap, binds=False))
    figures, unfloored = (_quietest(found, signed) for signed in (held.signed, True))
    figures = replace(figures, stages=found.stages, cap=found.cap, lost=figures.lost | found.blind)
    return Measured(figures, held, found.sums, unfloored.values, found.blind)


def _as_they_are(figures: Figures, held: Contributions) -> Measured:
    sums = Sums(figures.values, figures.errors**2, NORMAL_95, math.nan)
    return Measured(figures, held, sums, figures.values)


def _quietest(found: Totals, signed: bool) -> Figures:
    figures = total_figures(found.sums, signed)
    if found.tight is None:
        return figures
    return figures.quieted(total_figures(found.tight, signed), found.sums.reach)


def total_rounds(allowance: Allowance, held: Contributions, cap: float | None) -> Rounds:
    if _is_one_mean(allowance, held, cap):
        return mean_rounds(allowance, False, "auto")
    return totals_rounds(allowance, held, cap)


def _is_one_mean(allowance: Allowance, held: Contributions, cap: float | None) -> bool:
    """A search for a range also finds the sign of the users' sums, which halves their noise."""
    unknown = held.one_row is None and cap is None and not held.may_be_empty
    return allowance.model.is_local and held.width == 1 and unknown


def _by_the_mean(allowance: Allowance, held: Contributions) -> Asking[Figures]:
    fit = yield from scalar_mean(allowance, (*held.summary, Columns((0,))), None, "auto")
    mean, users = fit.as_estimate(""), allowance.listed
    values, errors, ends = (
        users * np.array([each]) for each in (mean.estimate, mean.std_error, mean.interval)
    )
    cap = Cap(max(-fit.bounds.lo, fit.bounds.hi), 1)
    return Figures(
        values, errors, ends, (ends[:, 0] <= 0) & (ends[:, 1] >= 0), fit.steps, cap, fit.bounds
    )


def total_figures(sums: Sums, signed: bool) -> Figures:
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
