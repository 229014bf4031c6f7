"""Where one holder has the table: select the value at which the units' residual ranks add to 0."""

import math

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.quantile.grid import just_below
from dpcli.estimators.quantile.search import Found, Search
from dpcli.privacy.mechanisms.select_crossings import SelectCrossings
from dpcli.privacy.steps.ranks import RankPaths
from dpcli.privacy.steps.step import as_tuple

# Of the last budget, for the estimate. The two ends of its interval share the rest.
ESTIMATE_SHARE = 0.58
# An end is one of these distances from the estimate, as shares of the guess's spread.
RUNGS = np.append(0, np.outer(10.0 ** np.arange(-4, 3), [1, 1.5, 2, 3, 5, 7]))
# An end is selected this many scales of its noise beyond the quantile. A rung on the wrong side
# then wins with a chance below e^-6/2, so twenty of them stay within the 2.5% that an end may miss.
END_SCALES = 6.0
# Of one cap, for the rounding of ranks, which is all the noise that a vast α leaves.
ROUNDING = 0.01
ROUGH, FINAL = ONE_ROUND, Rounds(2, 2)


def noise(allowance: Allowance) -> float:
    """The standard error in rank of `with_interval`'s estimate, with the cap as the unit."""
    return math.sqrt(2) * _scale(allowance) / ESTIMATE_SHARE


def roughly(allowance: Allowance, search: Search) -> Asking[Floats]:
    grid = search.grid
    cells = yield from _crossings(allowance, search, grid.edges, 0, -grid.log_prior)
    return grid.values[cells]


def with_interval(allowance: Allowance, search: Search) -> Asking[Found]:
    first, rest = allowance.take(ESTIMATE_SHARE)
    values = yield from roughly(first, search)
    lower, upper = rest.divide(2)
    level = END_SCALES * _scale(lower) + search.most_cut + ROUNDING
    distances = _distances(search, values)
    lows, highs = yield from together(
        [
            _low_ends(lower, search, values[:, None] - distances[:, ::-1], level),
            _high_ends(upper, search, values[:, None] + distances, level),
        ]
    )
    error = math.hypot(noise(allowance), search.cap.cut / search.cap.size / 2)
    return Found(values, lows, highs, max(level / error, 2))


def _distances(search: Search, values: Floats) -> Floats:
    """(groups, rungs), in round numbers, so that an end can fall on a tied value."""
    guess = search.guess
    if guess.bounds is None:
        spreads = np.maximum(np.abs(values - guess.centre), guess.spread)
        return 10.0 ** np.floor(np.log10(spreads))[:, None] * RUNGS
    distances = 10.0 ** math.floor(math.log10(guess.spread)) * RUNGS
    return np.tile(distances[distances < guess.bounds.width], (len(values), 1))


def _low_ends(allowance: Allowance, search: Search, rungs: Floats, level: float) -> Asking[Floats]:
    cells = yield from _crossings(allowance, search, just_below(rungs), -level)
    return np.insert(rungs, 0, -np.inf, axis=1)[np.arange(len(rungs)), cells]


def _high_ends(allowance: Allowance, search: Search, rungs: Floats, level: float) -> Asking[Floats]:
    cells = yield from _crossings(allowance, search, rungs, level)
    return np.insert(rungs, rungs.shape[1], np.inf, axis=1)[np.arange(len(rungs)), cells]


def _crossings(
    allowance: Allowance,
    search: Search,
    edges: Floats,
    level: float,
    handicaps: Floats | None = None,
) -> Asking[Ints]:
    """For each group, the cell in which its total of capped ranks crosses `level` caps."""
    column, count = search.column, edges.shape[-1]
    step = RankPaths(column.of, column.index, search.share, as_tuple(edges), count, search.rank_cap)
    mechanism = SelectCrossings(
        Budget(allowance.budget.alpha),
        column.groups,
        count,
        level,
        () if handicaps is None else as_tuple(handicaps),
        allowance.setting.neighbours,
    )
    (report,) = yield [allowance.query((*column.cells, step), mechanism)]
    return report.values[0]


def _scale(allowance: Allowance) -> float:
    budget, neighbours = Budget(allowance.budget.alpha), allowance.setting.neighbours
    mechanism = SelectCrossings(budget, 1, 1, neighbours=neighbours)
    return mechanism.scale / mechanism.grid
