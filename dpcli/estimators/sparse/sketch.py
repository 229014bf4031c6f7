"""Asking about all coordinates at once, with a few numbers from each party."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.sparse import CODE_BOOKS, Draw, Marks, Sketch
from dpcli.privacy.steps.step import Summary

# All sites together send at most about this many noisy numbers for one question.
MOST_NUMBERS = 2**20
MOST_BUCKETS = 2**16


@dataclass(frozen=True)
class SketchScores:
    """For each coordinate, the sum of the numbers sent in its bucket, with its signs undone."""

    sums: Floats
    squares: Floats  # the sum of their squares: the variance of `sums` at a zero
    units: int  # that answered
    signal: float  # the expected score when every unit holds that coordinate alone


def buckets_for(wanted: float) -> int:
    """The power of two at or below `wanted`."""
    return 2 ** int(math.log2(min(max(wanted, 1), MOST_BUCKETS)))


def odds_buckets(allowance: Allowance, share: float) -> int:
    """About share·(e^α − 1) buckets. A half is best for a user who holds one coordinate."""
    return buckets_for(share * math.expm1(min(allowance.alpha, 60)))


def ask_sketch(
    allowance: Allowance, summary: Summary, coordinates: int, buckets: int, loud: bool = False
) -> Asking[SketchScores]:
    """SketchScores that are linear in the units' vectors, which are clipped to an ℓ₁ norm of 1.

    With `loud`, each unit puts all of its weight on its fullest buckets. That is no longer
    linear, and with one bucket it is the sign of a signed sum.
    """
    sketch = Sketch(child_seed(allowance.seed, "sketch"), buckets)
    summary = (*summary, sketch, *([Marks(2)] if loud else []))
    if allowance.model.is_local:
        response = RandomisedResponse(Budget(allowance.budget.alpha), 2 * buckets)
        draw = Draw(child_seed(allowance.seed, "draw"))
        (report,) = yield [allowance.query((*summary, draw), response)]
        bucket, numbers = report.values // 2, 1.0 - 2 * (report.values % 2)
        kept = allowance.signal(response)
    else:
        noisy = allowance.noisy_sum(buckets, "l1", for_mean=False)
        (report,) = yield [allowance.query(summary, noisy)]
        bucket, numbers, kept = np.arange(report.values.shape[1]), report.values / noisy.grid, 1.0
    units = allowance.units_at(report.parties)
    sums, squares = _undo(sketch, coordinates, report.parties, bucket, numbers)
    return SketchScores(sums, squares, units, kept * units)


def _undo(
    sketch: Sketch, coordinates: int, parties: Ints, bucket: Ints, numbers: Floats
) -> tuple[Floats, Floats]:
    """`numbers` has a row for each party, and `bucket` says where each of them belongs."""
    books, rows = (each[:, None] for each in sketch.lots(parties, coordinates))
    width = CODE_BOOKS * sketch.buckets
    columns = books * sketch.buckets + bucket
    size = sketch.size(coordinates) * CODE_BOOKS
    table = np.bincount((rows * width + columns).ravel(), numbers.ravel(), size).astype(float)
    squares = np.bincount(columns.ravel(), numbers.ravel() ** 2, width)
    # The Hadamard transform along the rows, in place, one bit of the row's number at a time.
    for bit in range((size // width).bit_length() - 1):
        low, high = table.reshape(-1, 2, width << bit).transpose(1, 0, 2)
        low += high
        high *= -2
        high += low
    row, column = np.divmod(sketch.codes(coordinates), sketch.buckets)
    column += sketch.buckets * np.arange(CODE_BOOKS)[:, None]
    return table[row * width + column].sum(axis=0), squares[column].sum(axis=0)
