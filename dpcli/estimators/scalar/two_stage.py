"""`two-stage`: a vote for the bin that holds the users' means, then the mean around the winner.

The published method, with tuned constants. It takes users to be alike, so that their means lie
within a few (hi − lo)/(2√T) of each other.
"""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.cells import cell_shares, fullest_cell
from dpcli.estimators.primitives.extent import rounded
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.scalar.direct import direct, mean_in_window
from dpcli.privacy.steps.basic import GridCell
from dpcli.privacy.steps.step import Summary

# In standard deviations of a user's mean.
BIN_WIDTH, WINDOW_REACH = 4.0, 4.5
MOST_BINS = 2**16
# The vote takes what it needs for the right bin to stand out by this many standard errors beyond
# the luckiest empty one, within these shares. The published half is the most.
VOTE_LEAD = 5.0
VOTE_SHARES = (0.1, 0.5)


def two_stage(allowance: Allowance, summary: Summary, bounds: Bounds) -> Asking[Fit]:
    rows = allowance.setting.rows_per_unit or 1
    deviation = bounds.width / min(2 * math.sqrt(rows), BIN_WIDTH * MOST_BINS)
    reach = WINDOW_REACH * deviation
    if 2 * reach >= bounds.width:
        fit = yield from direct(allowance, summary, bounds)
        step = Stage(f"With T = {rows:g} the window is as wide as the bounds, so there was no vote")
        return replace(fit, method="two-stage", steps=(step, *fit.steps))
    width = BIN_WIDTH * deviation
    bins = math.ceil(bounds.width / width) + 1
    voters, rest = allowance.take(_vote_share(allowance, bins))
    centre = yield from _vote(voters, summary, GridCell(bounds.lo, width, bins))
    near = Bounds(bounds.clip(centre) - reach, bounds.clip(centre) + reach)
    window = bounds.narrowed(*rounded(near))
    fit = yield from mean_in_window(rest, summary, window, bounds)
    step = voters.stage(f"chose the window by a vote among {bins:,} bins")
    return replace(fit, method="two-stage", steps=(step, *fit.steps))


def _vote_share(allowance: Allowance, bins: int) -> float:
    lead = VOTE_LEAD + math.sqrt(2 * math.log(2 * bins))
    # Each of the two grids gets half, and the better one holds about 0.85 of the users.
    needed = (lead / 0.85) ** 2 / max(allowance.information, 1)
    return float(np.clip(2 * (needed if allowance.model.is_local else needed**0.5), *VOTE_SHARES))


def _vote(allowance: Allowance, summary: Summary, grid: GridCell) -> Asking[float]:
    """The centre of the fullest bin."""
    if allowance.model.is_central:
        winner = yield from fullest_cell(allowance, (*summary, grid), grid.count)
        return grid.start + (winner + 0.5) * grid.width
    # An edge may cut the users in two. A second grid, shifted by half a bin, then holds them whole.
    grids = (grid, structs.replace(grid, start=grid.start - grid.width / 2))
    votes = yield from together(
        [
            cell_shares(group, (*summary, each), grid.count)
            for group, each in zip(allowance.divide(2), grids, strict=True)
        ]
    )
    which, winner = divmod(int(np.argmax([shares for shares, _ in votes])), grid.count)
    return grids[which].start + (winner + 0.5) * grid.width
