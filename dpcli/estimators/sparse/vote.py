"""`vote`: in one round, each unit names its cell in a cover of the sparse vectors."""

import math

import numpy as np
from msgspec.structs import replace

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.notes import Stage, warning
from dpcli.core.queries import Asking
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.cells import cell_shares
from dpcli.estimators.primitives.extent import rounded
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.primitives.selection import bonferroni_threshold
from dpcli.estimators.sparse.space import Found, Space
from dpcli.privacy.steps.sparse import SparseCell

# The most noisy counts, over all who send one for every cell. Half as many, unless there must be.
MOST_COUNTS = 2**21
FEWEST_LEVELS = 2
# In standard deviations of a unit's mean: wide enough for most units to agree on a cell.
CELL_WIDTH = 3.0
# Cells are few enough that chance gives none of them this share of the votes.
CHANCE_SHARE = 0.4
# Sizes above this share of the reach never count as 0, however few rows a unit has.
HIGHEST_FLOOR = 0.4
# A winner is no answer if clearly fewer units than this share its coordinates and signs.
# It is divided by the sparsity, since every entry is one more chance to differ.
LEAST_ALIKE = 0.4
# Half of the interval, in cells. A mean just beyond a cell's edge may still lose to that cell.
MARGIN = 0.6

DISAGREEMENT = warning(
    "no-winner",
    "no cell won the vote clearly. It needs many users whose means nearly agree; "
    "use --method auto.",
)


def check_cover(allowance: Allowance, space: Space, sparsity: int) -> None:
    """Refuse a cover that is too large to count even at its coarsest."""
    coarsest = _coarsest(space, sparsity)
    # Each entry at least doubles the cells, which spares working out a vast number.
    if sparsity > math.log2(MOST_COUNTS) or _cells(coarsest, space.count) > _most_cells(allowance):
        raise UsageError(
            f"--method vote needs more than {_most_cells(allowance):,} cells to cover {sparsity:,} "
            f"of {space.count:,} coordinates, too many to count. Use --method auto."
        )


def sparse_vote(allowance: Allowance, space: Space, sparsity: int) -> Asking[Found]:
    cover = _cover(allowance, space, sparsity)
    cells = _cells(cover, space.count)
    summary = (*space.scaled(space.everything), cover)
    shares, variance = yield from cell_shares(allowance, summary, cells)
    winner = int(np.argmax(shares))
    # A limit that holds for every cell at once holds for the winner too.
    agreed = min(float(shares[winner]) - _threshold(allowance, cells) * math.sqrt(variance), 1)
    step = allowance.stage(f"voted among {cells:,} cells")
    reach = float(space.reach.max())
    alike = shares[_alike(cover, winner, space.count)]
    minority = alike.sum() + NORMAL_95 * math.sqrt(len(alike) * variance) < LEAST_ALIKE / sparsity
    if agreed <= 0 or minority:
        return Found("vote", {}, reach, (step,), (DISAGREEMENT,))
    entries = sorted(entries_of(cover, winner, space.count), key=lambda entry: -abs(entry[1]))
    fits = {index: _fit(space, index, share, cover, agreed) for index, share in entries}
    missed = abs(entries[-1][1]) if len(entries) == sparsity else cover.floor
    steps = (step, Stage(f"At least {math.floor(100 * agreed)}% chose the winner"))
    return Found("vote", fits, missed * reach, steps)


def entries_of(cover: SparseCell, cell: int, coordinates: int) -> list[tuple[int, float]]:
    """The centre of a cell: its coordinates, ascending, each with its share of the reach."""
    count = max(n for n in range(cover.sparsity + 1) if cover.cells_below(n, coordinates) <= cell)
    rank, digits = divmod(cell - cover.cells_below(count, coordinates), cover.choices**count)
    entries, index = [], coordinates
    for place in reversed(range(count)):
        while math.comb(index, place + 1) > rank:
            index -= 1
        rank -= math.comb(index, place + 1)
        negative, level = divmod(digits // cover.choices**place % cover.choices, cover.levels)
        size = cover.floor + (level + 0.5) * _width(cover)
        entries.append((index, -size if negative else size))
    return entries[::-1]


def _alike(cover: SparseCell, cell: int, coordinates: int) -> Ints:
    """The cells with the same coordinates and signs as this one, at any size."""
    count = len(entries_of(cover, cell, coordinates))
    digits = (cell - cover.cells_below(count, coordinates)) % cover.choices**count
    cells = np.array([cell - digits])
    for weight in (cover.choices**place for place in range(count)):
        first = digits // weight % cover.choices // cover.levels * cover.levels
        cells = np.add.outer(cells, weight * (first + np.arange(cover.levels))).ravel()
    return cells


def _coarsest(space: Space, sparsity: int) -> SparseCell:
    return SparseCell(sparsity, FEWEST_LEVELS, 0, bool((space.ends[:, 0] < 0).any()))


def _cover(allowance: Allowance, space: Space, sparsity: int) -> SparseCell:
    """As fine as the rows let units agree on, and as the votes can tell apart."""
    deviation = 1 / math.sqrt(allowance.setting.rows_per_unit or 1)
    cover = _coarsest(space, sparsity)
    if cover.levels * CELL_WIDTH * deviation > 1:
        # Units with so few rows agree on little more than an entry's sign.
        cover = replace(cover, levels=1)
    while (levels := math.ceil(cover.levels * 1.1)) * CELL_WIDTH * deviation <= 1:
        cells = _cells(replace(cover, levels=levels), space.count)
        by_chance = _threshold(allowance, cells) / math.sqrt(allowance.information)
        if 2 * cells > _most_cells(allowance) or by_chance > CHANCE_SHARE:
            break
        cover = replace(cover, levels=levels)
    # In a wide table the floor clears the largest of a unit's zeros, which are all noisy.
    noise = deviation * (1 if space.long else bonferroni_threshold(space.count, chance=0.2))
    return replace(cover, floor=min(max(noise, 0.5 / (cover.levels + 0.5)), HIGHEST_FLOOR))


def _fit(space: Space, index: int, share: float, cover: SparseCell, agreed: float) -> Fit:
    bounds, reach = space.bounds(index), float(space.reach[index])
    width = _width(cover) * reach
    centre = bounds.clip(share * reach)
    window = bounds.narrowed(*rounded(Bounds(centre - MARGIN * width, centre + MARGIN * width)))
    found = Average(centre, width**2 / 12, ends=(window.lo, window.hi))
    # Those who did not choose the winner may lie anywhere.
    excess = ((1 - agreed) * (bounds.lo - window.lo), (1 - agreed) * (bounds.hi - window.hi))
    return Fit("vote", found, bounds, window, excess)


def _width(cover: SparseCell) -> float:
    return (1 - cover.floor) / cover.levels


def _cells(cover: SparseCell, coordinates: int) -> int:
    return cover.cells_below(cover.sparsity + 1, coordinates)


def _most_cells(allowance: Allowance) -> int:
    return MOST_COUNTS // (1 if allowance.model.is_local else len(allowance.parties))


def _threshold(allowance: Allowance, cells: int) -> float:
    sites = math.inf if allowance.model.is_local else len(allowance.parties)
    return bonferroni_threshold(cells, 1 / sites)
