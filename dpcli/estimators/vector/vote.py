"""`vote`: each unit names the cell of a grid that holds its mean, and the fullest cell wins.

The published method for users with so many rows that each of them knows the answer. One round.
"""

import math
from collections.abc import Sequence

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.notes import Stage
from dpcli.core.public_random import child_seed, uniforms
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.cells import cell_shares
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.selection import noise_threshold
from dpcli.privacy.steps.basic import GridCell, Rescale
from dpcli.privacy.steps.step import Summary
from dpcli.privacy.steps.vectors import JointCell

# A cell's side, in standard deviations of a unit's mean. It grows with the number of axes, since
# each of them may cut the units in two.
SIDE, SIDE_PER_AXIS = 1.5, 2.5
# The cover is kept so small that a cell with this share of the votes stands out from the noise.
WINNING_SHARE = 0.4
# The most counts that are held, over all who report a histogram.
MOST_COUNTS = 2**20
# Where only that limit keeps a cover coarser than this on each axis, the vote is refused.
COARSEST_USEFUL = 15
# The chance that some cell's noise passes the limit that is put on all of them.
DOUBT = 0.025


def vote(allowance: Allowance, summary: Summary, bounds: Sequence[Bounds]) -> Asking[list[Fit]]:
    axes, sides = len(bounds), cells_across(allowance, len(bounds))
    # The grid is shifted at random, so that no value is always near an edge. That adds a cell.
    shifts = uniforms(child_seed(allowance.seed, "shift"), np.arange(axes)).tolist()
    widths = [ends.width / sides for ends in bounds]
    starts = [
        ends.lo - shift * width for ends, shift, width in zip(bounds, shifts, widths, strict=True)
    ]
    count, cells = sides + 1, (sides + 1) ** axes
    cell = (Rescale(tuple(starts), tuple(widths)), GridCell(0.0, 1.0, count), JointCell(count))
    shares, variance = yield from cell_shares(allowance, (*summary, *cell), cells)
    winner = int(np.argmax(shares))
    doubt = _noise_limit(allowance, cells) * math.sqrt(variance)
    held = min(max(float(shares[winner]) - doubt, 0), 1)
    # Even where the mean lies at a corner, alike units give one cell this share.
    alike = held > 0 and shares[winner] + 2 * math.sqrt(variance) >= WINNING_SHARE * 0.6 ** (
        axes - 1
    )
    outcome = f"the winner has about {min(max(shares[winner], 0), 1):.0%} of the votes"
    steps = (allowance.stage(f"went to a vote among {cells:,} cells; {outcome}"),)
    fits = []
    for axis, (ends, start, width) in enumerate(zip(bounds, starts, widths, strict=True)):
        lo = start + winner // count**axis % count * width
        fits.append(
            _fit(ends, ends.narrowed(lo, lo + width), _deviation(allowance), held, alike, steps)
        )
    return fits


def cells_across(allowance: Allowance, axes: int) -> int:
    """Cells along each axis: as many as a unit's mean can tell apart and the noise allows."""
    histograms = 1 if allowance.model.is_local else len(allowance.parties)
    countable = math.floor((MOST_COUNTS / histograms) ** (1 / axes) + 1e-9) - 1
    told_apart = 1 / (_deviation(allowance) * (SIDE + SIDE_PER_AXIS * axes))
    lead = WINNING_SHARE * math.sqrt(allowance.information)
    log_cells = lead * math.sqrt(2) if allowance.model.is_central else lead**2 / 2
    above_noise = math.exp(min((log_cells + math.log(DOUBT)) / axes, 30)) - 1
    wanted = max(math.floor(min(told_apart, above_noise)), 2)
    if countable < min(wanted, COARSEST_USEFUL):
        raise UsageError(
            f"--method vote would need more cells than can be counted for {axes} "
            f"column{'s' * (axes != 1)}. Use --method adaptive."
        )
    return min(wanted, countable)


def _deviation(allowance: Allowance) -> float:
    """The most that a mean of T independent rows deviates, as a share of the bounds' width."""
    return 1 / (2 * math.sqrt(allowance.setting.rows_per_unit or 1))


def _noise_limit(allowance: Allowance, cells: int) -> float:
    """Standard errors that no cell's noise exceeds."""
    laplace_weight = 0 if allowance.model.is_local else len(allowance.parties) ** -0.5
    return noise_threshold(DOUBT / cells / 2, laplace_weight, chernoff=True)


def _fit(
    bounds: Bounds,
    cell: Bounds,
    deviation: float,
    held: float,
    alike: bool,
    steps: tuple[Stage, ...],
) -> Fit:
    """`held` is a lower limit on the share of units in the cell. The others may lie anywhere."""
    if not alike:
        reach = max(cell.centre - bounds.lo, bounds.hi - cell.centre)
        return Fit("vote", Average(cell.centre, reach**2 / 3, math.sqrt(3)), bounds, steps=steps)
    # With the mean just beyond an edge, noise may still hand this cell the vote.
    margin = cell.width / 2 + deviation * bounds.width / 4
    error = margin / math.sqrt(3)
    excess = ((1 - held) * (bounds.lo - cell.lo), (1 - held) * (bounds.hi - cell.hi))
    return Fit("vote", Average(cell.centre, error**2, math.sqrt(3)), bounds, cell, excess, steps)
