"""A private quantile over numbered cells, where a curator or the sites add the noise."""

import math

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.cells import cell_shares
from dpcli.privacy.mechanisms.select_quantile import SelectQuantile
from dpcli.privacy.steps.basic import Cell
from dpcli.privacy.steps.step import Summary

# Sites narrow the search this many times in each round, with one noisy histogram.
BRANCHES = 16


def quantile_cell(allowance: Allowance, summary: Summary, cells: int, share: float) -> Asking[int]:
    """A cell up to which about `share` of the units lie. `summary` gives each unit's cell."""
    if allowance.model.is_central:
        mechanism = SelectQuantile(Budget(allowance.budget.alpha), cells, share)
        (report,) = yield [allowance.query(summary, mechanism)]
        return int(report.values[0, 0])
    rounds, branches = _plan(cells)
    first, span = 0, branches**rounds
    for part in allowance.divide(rounds):
        span //= branches
        edges = tuple(first + span * branch - 0.5 for branch in range(1, branches))
        shares, _ = yield from cell_shares(part, (*summary, Cell(edges)), branches)
        # The shares are known to add up to 1, which takes out part of their noise.
        up_to = np.cumsum(shares + (1 - shares.sum()) / branches)
        first += span * int(np.argmax(np.append(up_to[:-1], 1) >= share))
    return min(first, cells - 1)


def quantile_rounds(allowance: Allowance, cells: int) -> int:
    return 1 if allowance.model.is_central else _plan(cells)[0]


def rank_error(allowance: Allowance, cells: int) -> float:
    """The share of units by which `quantile_cell` may miss, in all but one run in a hundred."""
    if allowance.model.is_central:
        return 2 * math.log(100 * cells) / (allowance.units * allowance.alpha)
    rounds, branches = _plan(cells)
    # One bin's variance is rounds²/information; a running total's is at most branches/4 of that.
    return 3 * rounds * math.sqrt(branches / 4 / allowance.information)


def _plan(cells: int) -> tuple[int, int]:
    rounds = math.ceil(math.log2(cells) / math.log2(BRANCHES))
    return rounds, math.ceil(cells ** (1 / rounds) - 1e-9)
