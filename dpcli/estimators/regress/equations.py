"""The noisy normal equations, and the queries that measure them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.mechanisms import quietest_sum
from dpcli.core.queries import Asking, together
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Cell, OneHot
from dpcli.core.steps.regression import Length, Mix, Overflow, Scores
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.design import Design
from dpcli.estimators.regress.histograms import Histogram, histogram, least_visible
from dpcli.estimators.regress.sums import (
    Envelope,
    Means,
    as_tuple,
    ball_means,
    noisy_means,
)

# The lengths that a unit's score is sorted by, as shares of the longest possible.
LENGTHS = 2.0 ** (np.arange(-31, 0) / 2)
# The histogram of lengths aims to see this share of the units, at a cost within these shares.
WANTED_VISIBLE, COARSEST_VISIBLE = 0.005, 0.08
LENGTH_SHARES = (0.04, 0.15)
# The radius is the longest length seen, times a margin for the units too scarce to see. The margin
# is this power of the longest length over the usual one, so that heavy tails get more room.
LEAST_MARGIN, TAIL_POWER = 1.2, 0.4
# Clipping is taken to have bitten when the length lost stands this many errors above 0.
OVERFLOW_ERRORS = 3.5


@dataclass(frozen=True)
class Equations:
    """gram · (coefficients − anchor) = score. Arrays start with an axis of sites, or of one pool."""

    gram: Floats
    gram_variance: Floats  # of each entry's noise
    anchor: Floats
    score: Floats
    score_covariance: Floats  # of its noise
    # The variance of one unit's score, as a multiple of the Gram matrix: for sampling error.
    scatter: float
    # At most this share of the units had their scores clipped; None where none could be.
    clipped: Floats | None = None

    def gram_noise(self, step: Floats, step_variance: Floats) -> Floats:
        """The covariance of (the Gram matrix's noise) · (coefficients − anchor)."""
        apart = ~np.eye(len(self.anchor), dtype=bool)
        shared = self.gram_variance * step[..., :, None] * step[..., None, :] * apart
        return shared + diagonal(times(self.gram_variance, step**2 + step_variance))

    def moved(self, anchor: Floats) -> "Equations":
        """The same equations about another anchor."""
        step = anchor - self.anchor
        return replace(
            self,
            anchor=anchor,
            score=self.score - self.gram @ step,
            score_covariance=self.score_covariance + self.gram_noise(step, 0 * step),
        )

    def keeping(self, terms: Ints) -> "Equations":
        """The equations of the fit on these terms alone."""
        moved = self.moved(np.where(np.isin(np.arange(len(self.anchor)), terms), self.anchor, 0))
        block = (slice(None), terms[:, None], terms)
        return replace(
            moved,
            gram=moved.gram[block],
            gram_variance=moved.gram_variance[block],
            anchor=moved.anchor[terms],
            score=moved.score[:, terms],
            score_covariance=moved.score_covariance[block],
        )


def measure(
    allowance: Allowance, design: Design, gram_share: float, by_site: bool = False
) -> Asking[Equations]:
    """One round: the Gram matrix, and the score with the response clipped to its window."""
    for_gram, for_score = allowance.take(gram_share)
    anchor = np.zeros(design.size)
    scores = (*design.rows, Scores(as_tuple(anchor), 1.0))
    asked = [
        noisy_means(part, (*design.rows, block), envelope, by_site)
        for part, (block, envelope) in zip(
            for_gram.divide(len(design.blocks)), design.blocks, strict=True
        )
    ]
    score, *blocks = yield from together(
        [noisy_means(for_score, scores, design.terms, by_site), *asked]
    )
    gram, variance = np.zeros((2, len(score.values), design.size, design.size))
    for (block, _), found in zip(design.blocks, blocks, strict=True):
        for rows, columns in ((block.left, block.right), (block.right, block.left)):
            gram[:, rows, columns], variance[:, rows, columns] = found.values, found.variances
    covariance = diagonal(score.variances)
    return Equations(gram, variance, anchor, score.values, covariance, design.response.variance)


def gram_error(allowance: Allowance, design: Design) -> float:
    """About how far a Gram matrix bought with all of `allowance` would move any unit vector."""
    part = allowance.divide(len(design.blocks))[0]
    total = sum(float(envelope.variances(part).sum()) for _, envelope in design.blocks)
    return math.sqrt(2 * total / design.size)


def can_refine(allowance: Allowance) -> bool:
    """Whether there is enough to find out how long the units' scores are."""
    return least_visible(allowance, len(LENGTHS)) / LENGTH_SHARES[1] <= COARSEST_VISIBLE


def refine(
    allowance: Allowance, design: Design, first: Equations, anchor: Floats, gram: Floats
) -> Asking[Equations]:
    """Measure the score again about a first fit, with noise to suit the residuals.

    `gram` is positive definite, and near the true one.
    """
    values, vectors = np.linalg.eigh(np.eye(design.size) if design.local else gram)
    mix, unmix = ((vectors * values**power) @ vectors.T for power in (-0.5, 0.5))
    limit = largest_residual(design, anchor)
    scores = (*design.rows, Scores(as_tuple(anchor), limit), Mix(as_tuple(mix)))
    # A vector of normal numbers has an ℓ₁ norm of this many times its ℓ₂ norm.
    l1_per_l2 = math.sqrt(1 + 2 / math.pi * (design.size - 1))
    shape = Envelope.around_zero(design.size + 1, l1_per_l2, 1).quietest(allowance.budget)[0].shape
    power = 1 if shape == "l1" or design.local else 2
    longest = limit * _longest_terms(design, mix, power)
    radius, mean_square, allowance = yield from _find_radius(
        allowance, (*scores, Length(power)), longest, design.response.lump
    )
    mechanism = quietest_sum(allowance.budget, design.size + 1, "l1" if power == 1 else "l2")
    summary = (*scores, Overflow(power, radius))
    found = yield from ball_means(allowance, summary, mechanism, by_site=len(first.score) > 1)
    clipped, bitten = _clipped_share(found)
    variance = found.variances[:, 0] * radius**2
    if radius < longest:
        variance = variance + np.where(bitten, clipped * longest, 0) ** 2
    if power == 1:
        mean_square /= min(l1_per_l2**2, 4) if design.local else l1_per_l2**2
    second = replace(
        first,
        anchor=anchor,
        score=radius * found.values[:, :-1] @ unmix,
        score_covariance=variance[:, None, None] * (unmix @ unmix),
        scatter=mean_square / float(np.trace(mix @ gram @ mix)),
        clipped=clipped if radius < longest else None,
    )
    # A first score from a response clipped to a window is biased, so it only serves as a start.
    return second if design.response.reach > 1 else _combined(second, first.moved(anchor))


def largest_residual(design: Design, coefficients: Floats) -> float:
    sizes = np.abs(coefficients)
    fitted = sizes.max() if design.local else sizes @ design.extremes
    return design.response.reach + float(fitted)


def diagonal(entries: Floats) -> Floats:
    return entries[..., None] * np.eye(entries.shape[-1])


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _longest_terms(design: Design, mix: Floats, power: int) -> float:
    if design.local:
        return 1.0
    length = float(np.linalg.norm(mix, 2) * design.terms.l2_scale[0])
    return length * (math.sqrt(design.size) if power == 1 else 1)


def _find_radius(
    allowance: Allowance, length: Summary, longest: float, lump: bool
) -> Asking[tuple[float, float, Allowance]]:
    """A length that nearly no unit's score passes, their mean square, and what is left."""
    share = least_visible(allowance, len(LENGTHS)) / WANTED_VISIBLE
    spent, rest = allowance.take(float(np.clip(share, *LENGTH_SHARES)))
    tops = np.append(LENGTHS, 1) * longest
    cells = (*length, Cell(as_tuple(tops[:-1])), OneHot(len(tops)))
    found = yield from histogram(spent, cells, len(tops))
    if not len(found.occupied):
        return longest, (longest / 4) ** 2, rest
    shares, middles = found.shares[found.occupied], tops[found.occupied] * 2**-0.25
    mean_square = float(np.average(middles**2, weights=shares))
    top = float(tops[_last_cell(found)])
    usual = float(np.exp(np.average(np.log(middles), weights=shares)))
    radius = top * max(LEAST_MARGIN, (top / usual / 2) ** TAIL_POWER)
    return longest if lump else min(radius, longest), mean_square, rest


def _last_cell(found: Histogram) -> int:
    """The last occupied cell, moved on while the few cells after it stand out together."""
    last = int(found.occupied[-1])
    while found.holds_some(slice(last + 1, last + 4)):
        last += 1
    return last


def _clipped_share(found: Means) -> tuple[Floats, Floats]:
    """An upper limit on the share of units clipped, and whether it is clearly above 0."""
    lost, error = found.values[:, -1], np.sqrt(found.variances[:, -1])
    # The mechanism's own clipping may halve the number by which a unit reports its loss.
    return np.minimum(2 * (np.maximum(lost, 0) + 2 * error), 1), lost > OVERFLOW_ERRORS * error


def _combined(second: Equations, first: Equations) -> Equations:
    """Two scores about one anchor, weighed by their precisions."""
    total = first.score_covariance + second.score_covariance
    gain = np.linalg.solve(total, second.score_covariance).swapaxes(1, 2)
    covariance = gain @ first.score_covariance
    return replace(
        second,
        score=second.score + times(gain, first.score - second.score),
        score_covariance=(covariance + covariance.swapaxes(1, 2)) / 2,
    )
