"""The normal equations for a tight budget: rows with unusual features count with less weight.

The weight depends on the features alone and stands on both sides of the equations. So it does not
bias the fit of a linear relation, while it bounds each row's products by those of a usual row.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.queries import Asking, together
from dpcli.core.steps.basic import Rescale
from dpcli.core.steps.regression import Downweight, Products, Scores
from dpcli.core.units import Floats
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.design import Design, product_blocks
from dpcli.estimators.regress.equations import Equations, as_matrices, measure_score
from dpcli.estimators.regress.shells import ShellMeans, can_see_shells
from dpcli.estimators.regress.sums import Envelope, Means, as_tuple, noisy_means

# A row keeps its whole weight up to a squared length of d plus this many times √d.
USUAL_LENGTH = 2.5
# Where the residuals' size cannot be seen, they are given room for this many times their spread.
USUAL_RESIDUAL = 3.0
GRAM_SHARE = 0.45
# Where noise would move a unit vector by this much, the features' correlations are not asked for,
# and their spreads get this share of the budget.
HOPELESS_GRAM_ERROR, DIAGONAL_SHARE = 1.5, 0.2
# The variance of a correlation that is taken to be 0 because nobody was asked.
UNKNOWN_CORRELATION = 1 / 16


def measure_weighted(
    allowance: Allowance, design: Design, anchor: Floats, by_site: bool
) -> Asking[Equations]:
    """Both sides of the equations, in one round."""
    radius = _radius(design)
    extremes = np.append(np.minimum(design.extremes[:-1], max(radius, 1)), design.extremes[-1])
    weighted = replace(design, rows=(*design.rows, Downweight(radius)), extremes=extremes)
    left, right = np.triu_indices(design.size)
    blocks = product_blocks(left, right, allowance.units)
    for_gram, for_score = allowance.take(GRAM_SHARE)
    noise = _products_envelope(weighted, radius, blocks[0]).noise(for_gram.divide(len(blocks))[0])
    if noise * math.sqrt(design.size) > HOPELESS_GRAM_ERROR:
        wanted = (left == 0) | (left == right)
        blocks = product_blocks(left[wanted], right[wanted], allowance.units)
        for_gram, for_score = allowance.take(DIAGONAL_SHARE if not wanted.all() else GRAM_SHARE)
    asking: list[Asking[Any]] = [
        _products(part, weighted, radius, block, by_site)
        for part, block in zip(for_gram.divide(len(blocks)), blocks, strict=True)
    ]
    score, *found = yield from together(
        [_score(for_score, weighted, radius, anchor, by_site), *asking]
    )
    return Equations.of(as_matrices(blocks, found, UNKNOWN_CORRELATION), anchor, score, design.size)


def loses_weight(design: Design) -> bool:
    """Whether `measure_weighted` may count some row inside the bounds as less than a whole one."""
    longest = float(np.linalg.norm(design.extremes[1:-1]))
    return _radius(design) < longest or design.extremes[-1] > USUAL_RESIDUAL


def _radius(design: Design) -> float:
    features, longest = design.size - 1, float(np.linalg.norm(design.extremes[1:-1]))
    return min(math.sqrt(features + USUAL_LENGTH * math.sqrt(features)), longest)


def _terms_envelope(design: Design, radius: float) -> Envelope:
    features = design.extremes[1:-1]
    l1_norm = 1 + min(float(features.sum()), math.sqrt(len(features)) * radius)
    return Envelope(design.size, l1_norm, math.hypot(1, radius))


def _products_envelope(design: Design, radius: float, block: Products) -> Envelope:
    terms = _terms_envelope(design, radius)
    # The intercept's square is the row's weight. It is sent less 1, which makes it small.
    largest = design.extremes[list(block.left)] * design.extremes[list(block.right)]
    l1_norm = min(float(largest.sum()), (terms.l1_norm**2 + terms.l2_norm**2) / 2 - 1)
    # Of the squared norm of all products, each square stands in the triangle once, the rest half.
    l2_norm = math.sqrt(
        (terms.l2_norm**4 + radius**2 * min(radius, max(design.extremes[:-1])) ** 2) / 2
    )
    return Envelope(len(largest), l1_norm, min(float(np.linalg.norm(largest)), l2_norm))


def _products(
    allowance: Allowance, design: Design, radius: float, block: Products, by_site: bool
) -> Asking[Means]:
    centre = np.equal(block.right, 0).astype(float)
    summary = (*design.rows, block, Rescale(as_tuple(centre), (1.0,)))
    envelope = _products_envelope(design, radius, block)
    found = yield from noisy_means(allowance, summary, envelope, by_site)
    return Means(centre + found.values, found.variances)


def _score(
    allowance: Allowance, design: Design, radius: float, anchor: Floats, by_site: bool
) -> Asking[ShellMeans]:
    terms = _terms_envelope(design, radius)
    largest = design.extremes[-1] + np.abs(anchor) @ design.extremes[:-1]
    residual = float(min(largest, USUAL_RESIDUAL))
    if can_see_shells(allowance):
        return (yield from measure_score(allowance, design, anchor, by_site))
    envelope = Envelope(design.size, terms.l1_norm * residual, terms.l2_norm * residual)
    summary = (*design.rows, Scores(as_tuple(anchor)))
    found = yield from noisy_means(allowance, summary, envelope, by_site)
    return ShellMeans(found, None, design.size)
