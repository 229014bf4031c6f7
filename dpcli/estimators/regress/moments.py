"""Measuring the normal equations of a linear regression.

Rows with unusual features count with less weight, which bounds their products. The weight depends
on the features alone and stands on both sides of the equations, so it does not bias the fit of a
linear relation. The more there is to spend, the fewer rows lose any.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.queries import Asking, together
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.noisy_means import Envelope, Means, noisy_means, product_blocks
from dpcli.estimators.primitives.norm_bins import BinnedMeans, binned_means, can_see_bins
from dpcli.estimators.regress.design import Design
from dpcli.estimators.regress.solve import Equations
from dpcli.privacy.steps.regression import Products, Scores
from dpcli.privacy.steps.step import as_tuple

GRAM_SHARE = 0.45
# On a tight budget a row keeps its whole weight up to a squared length of d + this many times √d.
USUAL_LENGTH = 2.5
# Where the Gram matrix would be more precise than this, some of the gain goes on a longer radius.
# Where it would be less precise, the radius shrinks a little.
AMPLE_GRAM_ERROR, RADIUS_POWER, LEAST_ROOM = 0.1, 0.33, 0.55
# Where it would be worse than this, the features' correlations are not asked for, and their
# spreads get this share of the budget. A correlation is then 0, with this variance.
HOPELESS_GRAM_ERROR, DIAGONAL_SHARE, UNKNOWN_CORRELATION = 1.5, 0.2, 1 / 16
# Where the residuals' size cannot be seen, a row at the radius has room for this many times their
# spread, and a usual row for about twice that.
USUAL_RESIDUAL = 2.0


def gram_error(allowance: Allowance, design: Design) -> float:
    """How far the Gram matrix from `measure` would move a unit vector, at the usual radius."""
    blocks = product_blocks(*np.triu_indices(design.size), allowance.units)
    part = allowance.take(GRAM_SHARE)[0].divide(len(blocks))[0]
    weighted = design.downweighted(_usual_radius(design))
    return _products_envelope(weighted, blocks[0]).noise(part) * math.sqrt(design.size)


def with_weights(allowance: Allowance, design: Design) -> Design:
    """The design with the radius that `allowance` can afford."""
    room = max(AMPLE_GRAM_ERROR / gram_error(allowance, design), LEAST_ROOM)
    return design.downweighted(_usual_radius(design) * room**RADIUS_POWER)


def measure(
    allowance: Allowance, design: Design, anchor: Floats, by_site: bool
) -> Asking[Equations]:
    """Both sides of the equations in one round, for a design from `with_weights`."""
    left, right = np.triu_indices(design.size)
    share, wanted = GRAM_SHARE, (left == 0) | (left == right)
    if gram_error(allowance, design) > HOPELESS_GRAM_ERROR and not wanted.all():
        left, right, share = left[wanted], right[wanted], DIAGONAL_SHARE
    blocks = product_blocks(left, right, allowance.units)
    for_gram, for_score = allowance.take(share)
    asking: list[Asking[Any]] = [
        noisy_means(part, (*design.rows, block), _products_envelope(design, block), by_site)
        for part, block in zip(for_gram.divide(len(blocks)), blocks, strict=True)
    ]
    score, *found = yield from together(
        [measure_score(for_score, design, anchor, by_site), *asking]
    )
    return Equations.of(
        _as_matrices(blocks, found, UNKNOWN_CORRELATION), anchor, score, design.size
    )


def measure_score(
    allowance: Allowance, design: Design, anchor: Floats, by_site: bool
) -> Asking[BinnedMeans]:
    summary = (*design.rows, Scores(as_tuple(anchor)))
    if can_see_bins(allowance):
        return (yield from binned_means(allowance, summary, design.score_reach(anchor), by_site))
    terms, largest = _terms_envelope(design), design.largest_residual(anchor)
    residual = min(largest, max(design.stretch, USUAL_RESIDUAL))
    envelope = Envelope(design.size, terms.l1_norm * residual, terms.l2_norm * residual)
    found = yield from noisy_means(allowance, summary, envelope, by_site)
    # All that is known of the mean without clipping is how large it can be.
    unknown = replace(found, variances=found.variances + (terms.l2_norm * largest / 2) ** 2)
    return BinnedMeans(found, unknown if residual < largest else None, design.size)


def _usual_radius(design: Design) -> float:
    features = design.size - 1
    return math.sqrt(features + USUAL_LENGTH * math.sqrt(features))


def _terms_envelope(design: Design) -> Envelope:
    features = design.extremes[1:-1]
    l1_norm = 1 + min(float(features.sum()), math.sqrt(len(features)) * design.radius)
    return Envelope(design.size, l1_norm, math.hypot(1, design.radius))


def _products_envelope(design: Design, block: Products) -> Envelope:
    """The products are a triangle of the matrix: each square once, and half of the others."""
    terms, longest = _terms_envelope(design), float(design.extremes[:-1].max())
    largest = design.extremes[list(block.left)] * design.extremes[list(block.right)]
    l1_norm = (terms.l1_norm**2 + terms.l2_norm**2) / 2
    l2_norm = terms.l2_norm * math.sqrt((terms.l2_norm**2 + longest**2) / 2)
    return Envelope(
        len(largest),
        min(float(largest.sum()), l1_norm),
        min(float(np.linalg.norm(largest)), l2_norm),
    )


def _as_matrices(blocks: Sequence[Products], found: Sequence[Means], unknown: float = 0) -> Means:
    """Symmetric matrices from products. `unknown` is the variance of those not among them."""
    size = max(blocks[-1].right) + 1
    values = np.zeros((len(found[0].values), size, size))
    variances = np.full(values.shape, float(unknown))
    for block, means in zip(blocks, found, strict=True):
        for rows, columns in ((block.left, block.right), (block.right, block.left)):
            values[:, rows, columns], variances[:, rows, columns] = means.values, means.variances
    return Means(values, variances)
