"""One round's answers about the cosine terms, and intervals for any weighted sum of those."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.density.spectrum import Terms
from dpcli.estimators.primitives.intervals import fieller
from dpcli.privacy.steps.density import cosines

# Keeps a weight finite where a term is the same for every unit.
LEAST_VARIANCE = 1e-20
# A sum of the terms is looked at in so many places for each half wave of the last.
PLACES_PER_TERM = 16
# A cut can be too large on one side of an interval only, so that side has nearly all of the 5%.
ONE_SIDED = 1.7


@dataclass(frozen=True)
class Measured:
    """The terms are `centre` + `sums`/`count`, but for what a ball has `cut`.

    Pulling a user into a ball moves part of its weight from its own rows to the centre. The rows
    may lie anywhere, so an interval allows for all of that weight at the worst place.
    """

    centre: Floats
    sums: Floats
    covariance: Floats  # of the sums; the other figures have noise of their own
    count: float
    count_variance: float
    reach: float  # standard errors in half of a 95% interval
    slack: Floats  # the most by which each term can be off without noise
    likely_count: float  # which the estimate divides by
    cut: tuple[float, float] = (0, 0)  # a noisy upper limit on that weight, and its variance

    def __len__(self) -> int:
        return len(self.sums)

    def first(self, size: int) -> "Measured":
        vectors = {name: getattr(self, name)[:size] for name in ("centre", "sums", "slack")}
        return replace(self, covariance=self.covariance[:size, :size], **vectors)

    @property
    def terms(self) -> Terms:
        variances = np.diag(self.covariance) / self.likely_count**2 + LEAST_VARIANCE
        return Terms(self.centre + self.sums / self.likely_count, variances)

    def intervals(self, weights: Floats) -> Floats:
        """(rows, 2): for each row of weights, 95% limits on that sum of the table's own terms."""
        at_centre, top = weights @ self.centre, weights @ self.sums
        variances = np.maximum(((weights @ self.covariance) * weights).sum(axis=1), 0)
        cut, cut_variance = self.cut[0], self.cut[1] * (ONE_SIDED / self.reach) ** 2
        moves = self._extremes(weights) - at_centre if cut_variance else np.zeros((2, len(top)))
        ends = []
        for side, move in enumerate((np.minimum(moves[0], 0), np.maximum(moves[1], 0))):
            noise = variances + move**2 * cut_variance + LEAST_VARIANCE, self.count_variance
            ends.append(fieller(top + move * max(cut, 0), self.count, noise, self.reach)[:, side])
        slack = np.abs(weights) @ self.slack
        # No term exceeds √2. A tie at a bound reaches that, so rounding must not fall short of it.
        most = (math.sqrt(2) + 1e-9) * np.abs(weights).sum(axis=1)
        return np.clip([at_centre + ends[0] - slack, at_centre + ends[1] + slack], -most, most).T

    def _extremes(self, weights: Floats) -> Floats:
        """(2, rows): the least and the most that one value can give."""
        places = np.linspace(0, 1, PLACES_PER_TERM * len(self) + 1)
        heights = cosines(places, np.arange(1, len(self) + 1)) @ weights.T
        return np.array([heights.min(axis=0), heights.max(axis=0)])
