"""The mechanisms. Each is private for any input, when one unit's numbers are replaced at will.

Each takes the units' numbers and the count of units at each party, and returns a row for each
party. Parties draw their noise independently.
"""

import math
from fractions import Fraction

import numpy as np

from dpcli.core.calibration import ODDS_PARTS, laplace_scale
from dpcli.core.mechanisms import (
    ExactMoments,
    Mechanism,
    NoisySum,
    RandomisedResponse,
    SelectLargest,
    SelectQuantile,
)
from dpcli.core.units import Entries, Floats, Ints, Rows, UnitData
from dpcli.privacy.clipping import clipped_sums, symbols_of
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.samplers import discrete_gaussian, discrete_laplace, permute_and_flip

# Scores count units in this many parts, so that rounding a scale up to a whole number costs little.
SCORE_GRID = 2**16


def release(mechanism: Mechanism, data: UnitData, sizes: Ints, entropy: Entropy) -> Ints | Floats:
    match mechanism:
        case RandomisedResponse():
            return randomised_response(mechanism, data, sizes, entropy)
        case NoisySum():
            return noisy_sum(mechanism, data, sizes, entropy)
        case SelectQuantile():
            return select_quantile(mechanism, data, sizes, entropy)
        case SelectLargest():
            return select_largest(mechanism, data, sizes, entropy)
        case ExactMoments():
            return exact_moments(data)


def randomised_response(
    mechanism: RandomisedResponse, data: UnitData, sizes: Ints, entropy: Entropy
) -> Ints:
    """Keep the true symbol with probability p; otherwise send one of the K symbols uniformly.

    α-private: whatever the data, a symbol is sent with probability (1 − p)/K or p + (1 − p)/K,
    and p is rounded down until their ratio is at most e^α.
    """
    truth = symbols_of(data, mechanism.symbols)
    if len(truth) != len(sizes):
        raise ValueError("randomised response is for parties of one unit")
    kept = entropy.coins(mechanism.truthful_parts, ODDS_PARTS, len(truth))
    return np.where(kept, truth, entropy.below(mechanism.symbols, len(truth)))[:, None]


def noisy_sum(mechanism: NoisySum, data: UnitData, sizes: Ints, entropy: Entropy) -> Ints:
    """Add discrete Laplace or Gaussian noise to the sum of the clipped vectors.

    (α, δ)-private: each vector is put on the grid inside the shape before it is summed, so
    replacing one moves the sum by at most the shape's diameter, to which the noise is scaled.
    """
    sums = clipped_sums(data, sizes, mechanism.width, mechanism.shape, mechanism.grid)
    sample = discrete_gaussian if mechanism.budget.delta else discrete_laplace
    return sums + sample(entropy, mechanism.scale, sums.size).reshape(sums.shape)


def select_quantile(
    mechanism: SelectQuantile, data: UnitData, sizes: Ints, entropy: Entropy
) -> Ints:
    """Pick a cell by how many units would have to move for it to hold the wanted rank.

    α-private: replacing a unit changes each count, and so each score, by at most 1, and
    permute-and-flip at scale 2/α is α-private for such scores.
    """
    chosen = []
    for cells in np.split(symbols_of(data, mechanism.cells), np.cumsum(sizes)[:-1]):
        counts = np.bincount(cells, minlength=mechanism.cells)
        up_to = np.cumsum(counts)
        rank = min(max(math.ceil(mechanism.share * len(cells)), 1), len(cells))
        moves = np.maximum(np.maximum(rank - up_to, up_to - counts - (rank - 1)), 0)
        chosen.append([_pick(entropy, -moves * SCORE_GRID, SCORE_GRID, mechanism.budget.alpha)])
    return np.array(chosen, np.int64)


def select_largest(mechanism: SelectLargest, data: UnitData, sizes: Ints, entropy: Entropy) -> Ints:
    """Pick coordinates one after another by the size of their sums, each with an equal share of α.

    α-private: replacing a unit moves each sum by at most the width of the range that it is
    clipped to, and the picks, each private at its share, compose.
    """
    sums = clipped_sums(data, sizes, mechanism.width, "box", SCORE_GRID, mechanism.signed)
    sensitivity = (2 if mechanism.signed else 1) * SCORE_GRID
    alpha = mechanism.budget.alpha / mechanism.count
    chosen = np.zeros((len(sizes), mechanism.count), np.int64)
    for party, scores in enumerate(np.abs(sums)):
        left = np.arange(mechanism.width)
        for turn in range(mechanism.count):
            position = _pick(entropy, scores[left], sensitivity, alpha)
            chosen[party, turn], left = left[position], np.delete(left, position)
    return chosen


def exact_moments(data: UnitData) -> Floats:
    """Not private: the means and then the variances over one party's units."""
    if isinstance(data, Rows):
        raise ValueError("the summary must end in a vector for each unit")
    units, width = data.shape
    if isinstance(data, Entries):
        means = np.bincount(data.key, data.value, width) / units
        squares = np.bincount(data.key, data.value**2, width) - units * means**2
    else:
        means = data.mean(axis=0)
        squares = ((data - means) ** 2).sum(axis=0)
    return np.concatenate([means, np.maximum(squares, 0) / max(units - 1, 1)])[None, :]


def _pick(entropy: Entropy, scores: Ints, sensitivity: int, alpha: Fraction) -> int:
    # Twice the sensitivity: one score may rise while the best of the others falls.
    return permute_and_flip(entropy, scores.max() - scores, laplace_scale(alpha, 2 * sensitivity))
