"""The noisy normal equations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.steps.regression import Products
from dpcli.core.units import Floats
from dpcli.estimators.regress.shells import ShellMeans
from dpcli.estimators.regress.sums import Means


@dataclass(frozen=True)
class Equations:
    """gram · (coefficients − anchor) = score. Arrays start with an axis of sites, or one pool."""

    gram: Means
    anchor: Floats
    score: Means
    # The variance of one unit's score, as a multiple of the Gram matrix: for sampling error.
    scatter: float
    whole_score: Means | None = None  # with no unit left out, where `score` may leave some

    @classmethod
    def of(cls, gram: Means, anchor: Floats, score: ShellMeans, trace: float) -> "Equations":
        """`trace` is about that of the true Gram matrix."""
        return cls(gram, anchor, score.trimmed, score.mean_square / trace, score.whole)

    def noise(self, step: Floats, step_variance: Floats) -> Floats:
        """The covariance of the equations' errors, for a solution this far from the anchor."""
        variances, apart = self.gram.variances, ~np.eye(len(self.anchor), dtype=bool)
        shared = variances * step[..., :, None] * step[..., None, :] * apart
        return shared + diagonal(self.score.variances + times(variances, step**2 + step_variance))


def as_matrices(blocks: Sequence[Products], found: Sequence[Means], unknown: float = 0) -> Means:
    """Symmetric matrices from products. `unknown` is the variance of those not among them."""
    size = max(blocks[-1].right) + 1
    values = np.zeros((len(found[0].values), size, size))
    variances = np.full(values.shape, float(unknown))
    for block, means in zip(blocks, found, strict=True):
        for rows, columns in ((block.left, block.right), (block.right, block.left)):
            values[:, rows, columns], variances[:, rows, columns] = means.values, means.variances
    return Means(values, variances)


def diagonal(entries: Floats) -> Floats:
    return entries[..., None] * np.eye(entries.shape[-1])


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
