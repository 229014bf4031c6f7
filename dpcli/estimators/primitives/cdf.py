"""`noisy_cdf`: the shares of the units above some thresholds, under any private model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.local_sums import yes_share
from dpcli.estimators.primitives.sums import Sums, noisy_sum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Cell, OneHot
from dpcli.privacy.steps.regression import RowCells
from dpcli.privacy.steps.step import Summary, as_tuple


@dataclass(frozen=True)
class EachRow:
    """In place of one number a unit: its rows in this column, which share its weight. Not local."""

    column: int


Number = Summary | EachRow


@dataclass(frozen=True)
class Shares:
    """Unbiased, so they need not fall. A local user with no value is above no threshold."""

    thresholds: Floats
    above: Floats
    variances: Floats

    @classmethod
    def empty(cls) -> "Shares":
        return cls(np.zeros(0), np.zeros(0), np.zeros(0))

    def __add__(self, later: "Shares") -> "Shares":
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Shares(*(np.append(first, second) for first, second in pairs))


def noisy_cdf(
    allowance: Allowance, number: Number, thresholds: Sequence[float] | Floats
) -> Asking[Shares]:
    """One round. Local users each answer about one threshold; others need them ascending."""
    thresholds = np.array(thresholds, float)
    if allowance.model.is_local:
        assert not isinstance(number, EachRow)
        return (yield from _ask_users(allowance, number, thresholds))
    found = yield from cell_counts(allowance, number, thresholds)
    total = max(float(found.values.sum()), float(found.variances.sum()) ** 0.5)
    above, cells = found.values[:0:-1].cumsum()[::-1] / total, np.arange(len(thresholds), 0, -1)
    likely = above.clip(0, 1)
    weights = cells * (1 - likely) ** 2 + cells[::-1] * likely**2
    return Shares(thresholds, above, weights * found.variances[0] / total**2)


def cell_counts(allowance: Allowance, number: Number, edges: Floats) -> Asking[Sums]:
    """The units up to each of the ascending edges from the one before, and beyond. Not local."""
    cells = len(edges) + 1
    if isinstance(number, EachRow):
        # This step puts a value that equals an edge above it.
        summary: Summary = (RowCells(number.column, as_tuple(np.nextafter(edges, np.inf))),)
    else:
        summary = (*number, Cell(as_tuple(edges)), OneHot(cells))
    return (yield from noisy_sum(allowance, summary, cells, "l1"))


def _ask_users(allowance: Allowance, number: Summary, thresholds: Floats) -> Asking[Shares]:
    mechanism = RandomisedResponse(Budget(allowance.budget.alpha), if_blank=0)
    reports = yield [
        group.query((*number, Cell((threshold,))), mechanism)
        for group, threshold in zip(
            allowance.divide(len(thresholds)), thresholds.tolist(), strict=True
        )
    ]
    found = np.array(
        [yes_share(each, mechanism) if each.answered else (0.5, 1e6) for each in reports]
    )
    return Shares(thresholds, found[:, 0], found[:, 1])


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def weighted_quantiles(values: Floats, weights: Floats, shares: Sequence[float] | Floats) -> Floats:
    order = np.argsort(values)
    places = np.searchsorted(np.cumsum(weights[order]), np.array(shares) * weights.sum())
    return values[order[np.minimum(places, len(order) - 1)]]
