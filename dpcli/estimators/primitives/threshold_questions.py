"""The simplest local question, "is your number above t?", and how well a model fits the answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Cell
from dpcli.privacy.steps.step import Summary

# No model of the users is exact, so no single threshold may rule one out for good.
MODEL_DOUBT = 1e-3


@dataclass(frozen=True)
class ThresholdCounts:
    """Noisy yeses and noes at each of some thresholds."""

    thresholds: Floats
    yes: Floats
    no: Floats
    truthful: float

    @classmethod
    def empty(cls) -> "ThresholdCounts":
        return cls(np.zeros(0), np.zeros(0), np.zeros(0), 1.0)

    def __add__(self, later: "ThresholdCounts") -> "ThresholdCounts":
        return ThresholdCounts(
            np.append(self.thresholds, later.thresholds),
            np.append(self.yes, later.yes),
            np.append(self.no, later.no),
            later.truthful,
        )

    def beyond(self, centre: float, step: float) -> "ThresholdCounts":
        """The answers on the side that `step` points to, in steps; a yes means "farther out"."""
        distances = (self.thresholds - centre) / step
        kept = distances > 0
        farther, nearer = (self.yes, self.no) if step > 0 else (self.no, self.yes)
        return ThresholdCounts(distances[kept], farther[kept], nearer[kept], self.truthful)

    def log_likelihood(self, shares_above: Floats) -> Floats:
        """For models that put these shares of the users above the thresholds (the last axis)."""
        yes = 0.5 + self.truthful * (1 - MODEL_DOUBT) * (shares_above - 0.5)
        return np.log(yes) @ self.yes + np.log(1 - yes) @ self.no


def ask_above(
    allowance: Allowance, summary: Summary, thresholds: Sequence[float] | Floats
) -> Asking[ThresholdCounts]:
    """Put each threshold to an equal part of the users."""
    mechanism = RandomisedResponse(Budget(allowance.budget.alpha))
    reports = yield [
        group.query((*summary, Cell((float(threshold),))), mechanism)
        for group, threshold in zip(allowance.divide(len(thresholds)), thresholds, strict=True)
    ]
    yes = np.array([report.total() for report in reports], float)
    answered = np.array([report.answered for report in reports], float)
    return ThresholdCounts(
        np.array(thresholds, float), yes, answered - yes, allowance.signal(mechanism)
    )


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def weighted_quantiles(values: Floats, weights: Floats, shares: Sequence[float] | Floats) -> Floats:
    order = np.argsort(values)
    places = np.searchsorted(np.cumsum(weights[order]), np.array(shares) * weights.sum())
    return values[order[np.minimum(places, len(order) - 1)]]
