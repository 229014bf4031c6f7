"""How fast a density's cosine coefficients die away, and what follows for the basis size.

Coefficient j is modelled as normal, with variance height/(1 + (j/knee)^decay). The posterior over
these three numbers says how many terms are worth measuring, and how far to trust each.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.density import MOST_TERMS
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.primitives.threshold_questions import normalised

# No coefficient's square exceeds 2.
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
# A tie's terms never die away, so the later half of them holds half of their energy. Terms stay
# large if it holds this share. So many first terms draw any density's outline, and do not count.
LATE_ENERGY, OUTLINE_TERMS = 0.15, 7


@dataclass(frozen=True)
class Terms:
    """The first few coefficients after the constant one."""

    values: Floats
    variances: Floats

    def __len__(self) -> int:
        return len(self.values)

    def first(self, size: int) -> "Terms":
        return Terms(self.values[:size], self.variances[:size])

    @property
    def stay_large(self) -> bool:
        """Whether the later terms are still large, by more than their noise explains."""
        energies = self.values**2 - self.variances
        doubts = 2 * self.variances * (self.variances + 2 * np.maximum(energies, 0))
        late = slice(max(len(self) // 2, OUTLINE_TERMS), None)
        least = energies[late].sum() - NORMAL_95 * np.sqrt(doubts[late].sum())
        return bool(least > LATE_ENERGY * (1 + max(energies.sum(), 0)))

    def pooled(self, other: "Terms") -> "Terms":
        """With an independent measurement, which may be of more terms or fewer."""
        precisions, weighted = np.zeros((2, max(len(self), len(other))))
        for each in (self, other):
            precisions[: len(each)] += 1 / each.variances
            weighted[: len(each)] += each.values / each.variances
        return Terms(weighted / precisions, 1 / precisions)


UNMEASURED = Terms(np.zeros(0), np.zeros(0))


@dataclass(frozen=True)
class Spectrum:
    measured: Terms
    weights: Floats  # (laws,)
    energies: Floats  # (laws, MOST_TERMS): the variance of each coefficient before it is measured

    def shrunk(self, size: int) -> Terms:
        """The posterior mean and variance of the first `size` coefficients."""
        known = min(size, len(self.measured))
        energies, noise = self.energies[:, :known], self.measured.variances[:known]
        trust = self.weights @ (energies / (energies + noise))
        unknown = self.weights @ self.energies[:, known:size]
        return Terms(
            np.pad(trust * self.measured.values[:known], (0, size - known)),
            np.append(trust * noise, unknown),
        )

    def best_size(self, noise: Callable[[int], float]) -> int:
        """The size that is seldom far from the best. `noise` is a term's variance at a size."""
        energies, risks = self.energies, []
        for size in SIZES:
            kept = 1 / (1 / energies[:, :size] + 1 / noise(size))
            risks.append(kept.sum(axis=1) + energies[:, size:].sum(axis=1))
        return SIZES[int(np.argmin(np.sqrt(risks / np.min(risks, axis=0)) @ self.weights))]


def damped(measured: Terms, smoothness: float | None) -> Terms:
    """The terms to release: none that only draw a comb of rounded values, and each one shrunk."""
    size = len(measured)
    squares = np.maximum(measured.values**2, measured.variances)
    energies = np.array([squares[start : start + BLOCK].mean() for start in range(0, size, BLOCK)])
    echoes = energies > np.maximum(ECHO_RISE * np.minimum.accumulate(energies), ECHO_ENERGY)
    if echoes.any():
        quiet = energies <= QUIET * energies[: np.argmax(echoes)].min()
        size = BLOCK * (int(np.argmax(quiet)) + 1)
    return fit_spectrum(measured.first(size), smoothness).shrunk(size)


def fit_spectrum(measured: Terms, smoothness: float | None) -> Spectrum:
    """A Sobolev order fixes the decay. Without one it is learnt too."""
    decays = DECAYS if smoothness is None else {min(2 * smoothness + 1, 40): 1.0}
    height, knee, decay = np.reshape(np.meshgrid(HEIGHTS, KNEES, list(decays)), (3, -1, 1))
    prior = height**HEIGHT_PRIOR_POWER * knee**KNEE_PRIOR_POWER * np.vectorize(decays.get)(decay)
    totals = height / (1 + (np.arange(1, len(measured) + 1) / knee) ** decay) + measured.variances
    log_likelihood = -(np.log(totals) + measured.values**2 / totals).sum(axis=1) / 2
    weights = normalised(np.log(prior[:, 0]) + log_likelihood)
    kept = weights > NEGLIGIBLE * weights.max()
    energies = height[kept] / (1 + (np.arange(1, MOST_TERMS + 1) / knee[kept]) ** decay[kept])
    return Spectrum(measured, weights[kept] / weights[kept].sum(), energies)
