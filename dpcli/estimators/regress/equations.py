"""The noisy normal equations, and the queries that measure them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.queries import Asking, together
from dpcli.core.steps.regression import Products, Scores
from dpcli.core.units import Floats
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.design import NORMAL_EVENNESS, Design, product_blocks
from dpcli.estimators.regress.shells import ShellMeans, shell_means
from dpcli.estimators.regress.sums import Envelope, Means, as_tuple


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


def measure_score(
    allowance: Allowance, design: Design, anchor: Floats, by_site: bool
) -> Asking[ShellMeans]:
    summary = (*design.rows, Scores(as_tuple(anchor)))
    return (yield from shell_means(allowance, summary, design.score_reach(anchor), by_site))


def measure_gram(allowance: Allowance, design: Design, by_site: bool) -> Asking[Means]:
    """For a design whose first term is 1."""
    left, right = (each[1:] for each in np.triu_indices(design.size))
    blocks = product_blocks(left, right, allowance.units)
    found = yield from together(
        [
            shell_means(part, (*design.rows, block), design.product_reach(block), by_site)
            for part, block in zip(allowance.divide(len(blocks)), blocks, strict=True)
        ]
    )
    gram = as_matrices(blocks, [each.trimmed for each in found])
    gram.values[:, 0, 0], gram.variances[:, 0, 0] = 1, 1e-30
    return gram


def measure(
    allowance: Allowance, design: Design, anchor: Floats, gram_share: float, by_site: bool
) -> Asking[Equations]:
    """Both sides of the equations, in one round."""
    for_gram, for_score = allowance.take(gram_share)
    asking: list[Asking[Any]] = [
        measure_gram(for_gram, design, by_site),
        measure_score(for_score, design, anchor, by_site),
    ]
    gram, score = yield from together(asking)
    return Equations.of(gram, anchor, score, design.size)


def gram_error(allowance: Allowance, design: Design) -> float:
    """About how far a Gram matrix bought with all of `allowance` would move a unit vector."""
    features = design.size - 1
    # The squared length of a row of normal features that is about the longest to be seen.
    square = min(features + 4 * math.sqrt(2 * features), float(np.sum(design.extremes[1:-1] ** 2)))
    l1_norm = math.sqrt(square * (1 + NORMAL_EVENNESS * (features - 1)))
    products = Envelope(
        design.size * (design.size + 1) // 2,
        l1_norm + (l1_norm**2 + square) / 2,
        math.sqrt(square + square**2 * (1 + 1 / features) / 2),
    )
    return products.noise(allowance) * math.sqrt(design.size)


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
