"""How fast a density's cosine terms die away. That steers the estimate, and enters no interval.

Term j is modelled as normal, with variance height/(1 + (j/knee)^decay). The posterior over these
three numbers says how many terms are worth measuring, and how far to trust each.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.density import MOST_TERMS
from dpcli.estimators.primitives.cdf import normalised

# No term's square exceeds 2.
HEIGHTS = 2.0 ** np.arange(-14, 2)
KNEES = 2.0 ** (np.arange(17) / 2)
# Value: prior weight. A jump in the density gives a decay of 2, a corner 4, and a bell much more.
DECAYS = {2.0: 0.15, 3.0: 0.2, 4.5: 0.35, 8.0: 0.3}
# Real columns are mostly far from uniform, and seldom as narrow as a needle.
HEIGHT_PRIOR_POWER, KNEE_PRIOR_POWER = 0.4, -0.7
SIZES = sorted({round(2 ** (step / 4)) for step in range(4, 33)})
NEGLIGIBLE = 1e-4
# Rounded values make the first terms recur at a high order. A block of terms is such an echo if its
# mean square is at least this large, and this many times that of an earlier block.
BLOCK, ECHO_ENERGY, ECHO_RISE = 16, 0.005, 30
# The series then ends with the first block that is within this factor of the quietest.
QUIET = 3


@dataclass(frozen=True)
class Terms:
    """The first few after the constant one, with the variances of their noise."""

    values: Floats
    variances: Floats

    def __len__(self) -> int:
        return len(self.values)

    def first(self, size: int) -> "Terms":
        return Terms(self.values[:size], self.variances[:size])

    def pooled(self, other: "Terms") -> "Terms":
        """With an independent measurement, which may be of more terms or fewer."""
        precisions, weighted = np.zeros((2, max(len(self), len(other))))
        for each in (self, other):
            precisions[: len(each)] += 1 / each.variances
            weighted[: len(each)] += each.values / each.variances
        return Terms(weighted / precisions, 1 / precisions)

    def before_echo(self) -> "Terms":
        """Without the terms that only draw a comb of rounded values."""
        squares = np.maximum(self.values**2, self.variances)
        energies = np.array([squares[at : at + BLOCK].mean() for at in range(0, len(self), BLOCK)])
        echoes = energies > np.maximum(ECHO_RISE * np.minimum.accumulate(energies), ECHO_ENERGY)
        if not echoes.any():
            return self
        quiet = energies <= QUIET * energies[: np.argmax(echoes)].min()
        return self.first(BLOCK * (int(np.argmax(quiet)) + 1))


UNMEASURED = Terms(np.zeros(0), np.zeros(0))


@dataclass(frozen=True)
class Spectrum:
    measured: Terms
    smoothness: float | None  # a Sobolev order, which fixes the decay
    grain: float  # the variance that the luck of the rows adds to each term
    weights: Floats  # (laws,)
    energies: Floats  # (laws, MOST_TERMS): the variance of each term, without the grain

    def learnt(self, terms: Terms) -> "Spectrum":
        return fit_spectrum(self.measured.pooled(terms), self.smoothness, self.grain)

    def shrunk(self, size: int) -> Terms:
        """The posterior mean and variance of the table's first `size` terms."""
        known, energies = self.measured.first(size), self.energies[:, :size] + self.grain
        seen, unseen = np.hsplit(energies, [len(known)])
        trust = self.weights @ (seen / (seen + known.variances))
        return Terms(
            np.pad(trust * known.values, (0, size - len(known))),
            np.append(trust * known.variances, self.weights @ unseen),
        )

    def best_size(self, noise: Callable[[int], float]) -> int:
        """The size that is seldom far from the best. `noise` is a term's variance at a size."""
        energies, risks = self.energies, []
        for size in SIZES:
            kept = 1 / (1 / energies[:, :size] + 1 / noise(size))
            risks.append(kept.sum(axis=1) + energies[:, size:].sum(axis=1))
        return SIZES[int(np.argmin(np.sqrt(risks / np.min(risks, axis=0)) @ self.weights))]

    @property
    def shape_size(self) -> int:
        """Beyond so many terms, the luck of the rows is likely to outweigh the density's shape."""
        return max(int((self.weights @ self.energies > self.grain / 2).sum()), SIZES[0])


def fit_spectrum(measured: Terms, smoothness: float | None, grain: float) -> Spectrum:
    decays = DECAYS if smoothness is None else {min(2 * smoothness + 1, 40): 1.0}
    height, knee, decay = np.reshape(np.meshgrid(HEIGHTS, KNEES, list(decays)), (3, -1, 1))
    prior = height**HEIGHT_PRIOR_POWER * knee**KNEE_PRIOR_POWER * np.vectorize(decays.get)(decay)
    totals = height / (1 + (np.arange(1, len(measured) + 1) / knee) ** decay)
    totals += measured.variances + grain
    log_likelihood = -(np.log(totals) + measured.values**2 / totals).sum(axis=1) / 2
    weights = normalised(np.log(prior[:, 0]) + log_likelihood)
    kept = weights > NEGLIGIBLE * weights.max()
    energies = height[kept] / (1 + (np.arange(1, MOST_TERMS + 1) / knee[kept]) ** decay[kept])
    return Spectrum(measured, smoothness, grain, weights[kept] / weights[kept].sum(), energies)
