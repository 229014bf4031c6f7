"""Asking about all coordinates at once, with a few numbers from each party."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.primitives.sums import Sums
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.sparse import CODE_BOOKS, Draw, Marks, Sketch
from dpcli.privacy.steps.step import Summary

# All sites together send at most about this many noisy numbers for one question.
MOST_NUMBERS = 2**20
MOST_BUCKETS = 2**16


def buckets_for(wanted: float) -> int:
    """The power of two at or below `wanted`."""
    return 2 ** int(math.log2(min(max(wanted, 1), MOST_BUCKETS)))


def odds_buckets(allowance: Allowance, share: float) -> int:
    """About share·(e^α − 1) buckets. A half is best for a user who holds one coordinate."""
    return buckets_for(share * math.expm1(min(allowance.alpha, 60)))


def sketch_variance(allowance: Allowance, buckets: int) -> float:
    """Of one local user's answer about a coordinate that it lacks."""
    return 1 / (buckets * _response(allowance, buckets).truthful ** 2)


def _response(allowance: Allowance, buckets: int) -> RandomisedResponse:
    return RandomisedResponse(Budget(allowance.budget.alpha), 2 * buckets)


def sketch_sums(
    allowance: Allowance, summary: Summary, coordinates: int, buckets: int, loud: bool = False
) -> Asking[Sums]:
    """As `noisy_sum` of an ℓ₁ ball. Each variance is that of a coordinate which nobody holds.

    With `loud`, each unit puts all of its weight on its fullest buckets. That is no longer
    linear, and with one bucket it is the sign of a signed sum.
    """
    sketch = Sketch(child_seed(allowance.seed, "sketch"), buckets)
    summary = (*summary, sketch, Marks(2)) if loud else (*summary, sketch)
    if allowance.model.is_local:
        response, draw = _response(allowance, buckets), Draw(child_seed(allowance.seed, "draw"))
        (report,) = yield [allowance.query((*summary, draw), response)]
        sent = ((who, each // 2, 1.0 - 2 * (each % 2)) for who, each in report.blocks())
        units = allowance.listed
        scale = units / (max(report.answered, 1) * response.truthful)
    else:
        noisy = allowance.noisy_sum(buckets, "l1", for_mean=False)
        (report,) = yield [allowance.query(summary, noisy)]
        sent = ((who, np.arange(buckets), each / noisy.grid) for who, each in report.blocks())
        units, scale = replace(allowance, parties=report.parties).units, 1.0
    sums, squares = _undo(sketch, coordinates, sent)
    # A bucket in which nobody answered is no more certain than one with a single answer.
    return Sums(scale * sums, scale**2 * np.maximum(squares, 1), NORMAL_95, max(units, 1))


def _undo(
    sketch: Sketch, coordinates: int, sent: Iterable[tuple[Ints, Ints, Floats]]
) -> tuple[Floats, Floats]:
    """`sent` has some parties at a time: the bucket of each of their numbers, and those numbers."""
    width, size = CODE_BOOKS * sketch.buckets, sketch.size(coordinates) * CODE_BOOKS
    table, squares = np.zeros(size), np.zeros(width)
    for parties, bucket, numbers in sent:
        books, rows = (each[:, None] for each in sketch.lots(parties, coordinates))
        columns = books * sketch.buckets + bucket
        np.add.at(table, (rows * width + columns).ravel(), numbers.ravel())
        np.add.at(squares, columns.ravel(), numbers.ravel() ** 2)
    # The Hadamard transform along the rows, in place, one bit of the row's number at a time.
    for bit in range((size // width).bit_length() - 1):
        low, high = table.reshape(-1, 2, width << bit).transpose(1, 0, 2)
        low += high
        high *= -2
        high += low
    row, column = np.divmod(sketch.codes(coordinates), sketch.buckets)
    column += sketch.buckets * np.arange(CODE_BOOKS)[:, None]
    return table[row * width + column].sum(axis=0), squares[column].sum(axis=0)
