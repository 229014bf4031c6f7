"""Where sites or users add the noise: a bisection on noisy totals of residual ranks.

Each total tells, with some doubt, on which side of its point the quantile lies. Each round asks
where the belief that follows divides evenly.
"""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.tails import Sizes
from dpcli.estimators.primitives.totals import Contributions, totals_under
from dpcli.estimators.primitives.vector_averages import noise_of
from dpcli.estimators.quantile.grid import Grid
from dpcli.estimators.quantile.search import Found, Search
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.ranks import Ranks
from dpcli.privacy.steps.step import as_tuple

ROUGH_ROUNDS, FINAL_ROUNDS = 4, 5
# Under a limit.
ROUGH, FINAL = Rounds(2, 3), Rounds(1, 4)
# Points in a round. More make each noisier, and pay only where the rounds limit the precision.
LEAST_POINTS, MOST_POINTS, POINTS_COST = 2, 12, 2.0
# Beyond this many standard errors, evidence grows in proportion, as it does under Laplace noise.
NORMAL_UP_TO = 4.0
# An end of the interval is the best of several tests, so each must clear this much more.
END_MARGIN = 1.45


@dataclass(frozen=True)
class _Answers:
    """Each array is (groups, questions). Totals have the cap as their unit."""

    cells: Ints  # the last that the total counts
    totals: Floats
    errors: Floats
    reach: float  # standard errors in half of a 95% interval


def noise(allowance: Allowance, groups: int) -> float:
    """The standard error in rank of `with_interval`'s estimate, with the cap as the unit."""
    questions = FINAL_ROUNDS * _points(allowance, groups)
    if allowance.model.is_local:
        users = len(allowance.setting.party_sizes)
        return users * math.sqrt(questions * noise_of(allowance, groups, "l2")) / 2
    variance = allowance.noisy_sum(groups, "l1", for_mean=False).variance
    return questions * math.sqrt(len(allowance.parties) * variance) / 2


def roughly(allowance: Allowance, search: Search) -> Asking[Floats]:
    grid = search.grid
    answers = yield from _bisect(allowance, search, grid, ROUGH_ROUNDS)
    return _estimates(grid, answers)


def with_interval(allowance: Allowance, search: Search) -> Asking[Found]:
    grid = search.grid
    answers = yield from _bisect(allowance, search, grid, FINAL_ROUNDS)
    order = np.argsort(answers.cells, axis=1)
    cells = np.take_along_axis(answers.cells, order, axis=1)
    totals = np.take_along_axis(answers.totals, order, axis=1)
    margins = END_MARGIN * answers.reach * np.take_along_axis(answers.errors, order, axis=1)
    below = _surely_negative(totals + search.most_cut, margins)
    above = _surely_negative((search.most_cut - totals)[:, ::-1], margins[:, ::-1])[:, ::-1]
    # An odd cell is a gap, whose edge stands just below the next point.
    ends = grid.values[cells + cells % 2]
    lows = np.where(below, ends, -np.inf).max(axis=1)
    highs = np.where(above, ends, np.inf).min(axis=1)
    return Found(_estimates(grid, answers), lows, highs, 2 * END_MARGIN * answers.reach)


def _surely_negative(totals: Floats, margins: Floats) -> np.ndarray:
    """Totals rise with their points, so one is negative if a run that starts with it is."""
    sure = np.zeros(totals.shape, bool)
    for start in range(totals.shape[1]):
        sums, noise = totals[:, start:].cumsum(axis=1), (margins[:, start:] ** 2).cumsum(axis=1)
        sure[:, start] = (sums < -np.sqrt(noise)).any(axis=1)
    return sure


def _bisect(allowance: Allowance, search: Search, grid: Grid, rounds: int) -> Asking[_Answers]:
    groups = search.column.groups
    (rounds, count), nothing = (
        allowance.turns(rounds, _points(allowance, groups)),
        np.zeros((groups, 0)),
    )
    answers = _Answers(nothing.astype(np.int64), nothing, nothing, 0)
    for part in allowance.divide(rounds):
        cells = _dividing(_belief(grid, answers), count)
        asked = zip(part.divide(count), grid.edges[cells].T, strict=True)
        found = yield from together([_ask(each, search, points) for each, points in asked])
        totals, errors, reaches = zip(*found, strict=True)
        answers = _Answers(
            np.hstack([answers.cells, cells]),
            np.column_stack([answers.totals, *totals]),
            np.column_stack([answers.errors, *errors]),
            max(answers.reach, *reaches),
        )
    return answers


def _points(allowance: Allowance, groups: int) -> int:
    wanted = (math.sqrt(allowance.information) / groups) ** 0.25 / POINTS_COST
    return min(max(round(wanted), LEAST_POINTS), MOST_POINTS)


def _ask(
    allowance: Allowance, search: Search, points: Floats
) -> Asking[tuple[Floats, Floats, float]]:
    """Each group's total at its point, with the cap as the unit; its errors, and their reach."""
    column, cap, local = search.column, search.rank_cap, allowance.model.is_local
    summary = (*column.cells, Ranks(column.of, column.index, search.share, as_tuple(points)))
    if local and column.groups == 1 and (column.of == "users" or not column.by_user):
        # Such a rank lies in a range of 1, which for an outer quantile is half of the cap's.
        window = Bounds(max(-search.share, -cap), min(1 - search.share, cap))
        found = yield from average(allowance, (*summary, Columns((0,))), window)
        users = np.array([len(allowance.setting.party_sizes) / cap])
        return users * found.value, users * math.sqrt(found.variance), found.reach
    held = Contributions(summary, column.groups, Sizes(1, 1, 1), signed=True)
    totals, errors, reach = yield from totals_under(allowance, held, cap, 1 + local)
    return np.broadcast_to(totals / cap, column.groups), errors / cap, reach


def _belief(grid: Grid, answers: _Answers) -> Floats:
    """(groups, cells): the chance that the quantile lies in each cell or below."""
    scores = answers.totals / np.maximum(answers.errors, 1e-9)
    # The limit keeps the prior from being rounded away beside the evidence.
    odds = np.clip(scores * np.minimum(np.abs(scores), NORMAL_UP_TO) / 2, -1e4, 1e4)
    belief = np.zeros((len(odds), len(grid.values)))
    np.add.at(belief, (np.arange(len(odds))[:, None], answers.cells + 1), -odds)
    belief = belief.cumsum(axis=1) + grid.log_prior
    belief = np.exp(belief - belief.max(axis=1, keepdims=True)).cumsum(axis=1)
    return belief / belief[:, -1:]


def _dividing(belief: Floats, count: int) -> Ints:
    """(groups, count): the cells whose upper edges divide the belief most evenly."""
    shares = np.arange(1, count + 1) / (count + 1)
    cells = np.column_stack([(belief < share).sum(axis=1) for share in shares])
    # A cell that holds much of the belief is a tied value. It is tested from below as well.
    rows = np.arange(len(belief))[:, None]
    lower = np.maximum(cells - 1, 0)
    nearer = shares - belief[rows, lower] < belief[rows, cells] - shares
    return np.minimum(np.where(nearer, lower, cells), belief.shape[1] - 2)


def _estimates(grid: Grid, answers: _Answers) -> Floats:
    """The middle of the belief. Unless that is a tie, the nearest totals are interpolated."""
    belief = _belief(grid, answers)
    rows, middle = np.arange(len(belief)), (belief < 0.5).sum(axis=1)
    tied = (middle % 2 == 0) & (np.diff(belief, prepend=0)[rows, middle] > 0.5)
    before = answers.cells < middle[:, None]
    left = np.where(before, answers.cells, -1).argmax(axis=1)
    right = np.where(before, len(grid.values), answers.cells).argmin(axis=1)
    low, high = (answers.totals[rows, side] for side in (left, right))
    start, end = (grid.edges[answers.cells[rows, side]] for side in (left, right))
    crossed = before[rows, left] & ~before[rows, right] & (low < 0) & (high > 0) & ~tied
    part = low / np.where(crossed, low - high, 1)
    return np.where(crossed, start + part * (end - start), grid.values[middle])
