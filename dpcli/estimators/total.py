"""Counts and sums for each group: noisy totals under a cap, with what that cuts off added back."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.selection import bonferroni_threshold, laplace_share
from dpcli.estimators.primitives.tails import Sizes
from dpcli.estimators.primitives.totals import Contributions, Totals, capped_totals
from dpcli.privacy.steps.groups import Amounts, WithNegatives
from dpcli.privacy.steps.step import Summary

# No unit is looked for beyond this many rows.
MOST_ROWS = 2.0**32
# A sum without bounds may be of any size between these.
ANY_SIZE = Sizes(2.0**-30, 2.0**5, 2.0**70)
# With bounds, sums are looked for down to this share of the largest value.
LEAST_SUM = 2.0**-14
# The cut is added back in proportion. This much of it is taken to fall on other groups than that.
MISPLACED = 0.5
# The weight of the number that shows negative sums. Columns that have none pay nothing for it.
NEGATIVES_WEIGHT = 0.15
# The cut is taken to be positive if that number is within this many standard errors of 0, and
# the totals are so large that it would have been this many had they been negative.
NO_NEGATIVES, CLEAR_TOTALS = 1.5, 8.0
# The chance that any empty group goes without the mark of being lost.
FALSE_SIGHTING = 0.05


def contributions(
    cells: Summary, of: Any, column: int, width: int, bounds: Bounds | None, by_user: bool
) -> Contributions:
    """What is known beforehand of one unit's rows, presence or sums in `width` cells."""
    summary, rows = (*cells, Amounts(of, column)), math.inf if by_user else 1
    if of == "rows":
        return Contributions(summary, width, Sizes(1, 4, MOST_ROWS), False, (rows, rows))
    if of == "users":
        return Contributions(summary, width, Sizes(1, 1, width + 1), False, (width, width**0.5))
    if bounds is None:
        return Contributions(summary, width, ANY_SIZE, True)
    reach = max(-bounds.lo, bounds.hi)
    sizes = Sizes(LEAST_SUM * reach, reach, reach * (MOST_ROWS if by_user else 2))
    return Contributions(summary, width, sizes, bounds.lo < 0, (rows * reach, rows * reach))


def group_totals(allowance: Allowance, held: Contributions, cap: float | None) -> Asking[Figures]:
    if allowance.model == Model.NONE:
        means, _ = yield from exact_moments(allowance, held.summary)
        return Figures.exact(means * allowance.units, 0 * means)
    found, two_sided = yield from _with_sign(allowance, replace(held, bias_weight=MISPLACED), cap)
    capped, cut = found.values, found.cap
    added = capped * min(cut.cut / cut.kept, 1)
    if cap is not None:
        added *= 0  # whoever declares a cap expects the capped figure
    misplaced = MISPLACED * added * (held.width > 1)
    errors = np.sqrt(found.errors**2 + (found.shares(capped) * cut.cut_error) ** 2 + misplaced**2)
    noise, floor = found.reach * found.errors, -math.inf if held.signed else 0

    def interval(bias: Floats) -> Floats:
        # The cut makes a total smaller. Where values may be negative, it may also make one larger.
        grown = np.abs(added) + np.hypot(
            noise, np.maximum(bias - np.abs(added), MISPLACED * np.abs(added))
        )
        ends = np.column_stack([-(grown if two_sided else noise), grown])
        return np.maximum(np.maximum(capped, floor)[:, None] + ends, floor)

    likely, worst = interval(found.most_bias(capped)), interval(np.full(len(capped), cut.worst_cut))
    lost = _lost(np.abs(capped) if held.signed else capped, found)
    return Figures(
        np.maximum(capped + added, floor), errors, likely, worst, lost, found.stages, cut
    )


def _with_sign(
    allowance: Allowance, held: Contributions, cap: float | None
) -> Asking[tuple[Totals, bool]]:
    """The totals, and whether what the cap cuts off may be negative."""
    if held.sizes != ANY_SIZE or cap is not None or allowance.model.is_local:
        return (yield from capped_totals(allowance, held, cap)), held.signed
    summary = (*held.summary, WithNegatives(NEGATIVES_WEIGHT))
    found = yield from capped_totals(allowance, replace(held, summary=summary, spare=1))
    values, negatives, error = found.values[:-1], found.values[-1], found.errors[-1]
    clear = NEGATIVES_WEIGHT * values.sum() > CLEAR_TOTALS * error
    positive = clear and negatives < NO_NEGATIVES * error
    return replace(found, values=values, errors=found.errors[:-1]), not positive


def _lost(sizes: Floats, found: Totals) -> np.ndarray:
    """Holm's procedure: the more groups are in doubt, the farther one must stand out."""
    lost, doubtful = np.ones(len(sizes), bool), 0
    while lost.any() and lost.sum() != doubtful:
        doubtful = int(lost.sum())
        needed = bonferroni_threshold(doubtful, laplace_share(found.reach), FALSE_SIGHTING)
        lost = sizes <= needed * found.errors
    return lost
