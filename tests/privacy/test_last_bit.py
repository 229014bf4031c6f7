"""A unit's part in a total follows from that unit alone, wherever it stands and beside whom."""

from fractions import Fraction

import numpy as np
import pytest

from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours
from dpcli.core.queries import Query
from dpcli.core.records import as_records
from dpcli.core.units import Entries, Rows
from dpcli.privacy.arithmetic import rows_times
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.parties import Parties
from dpcli.privacy.steps.basic import Columns, Norm, Rescale
from dpcli.privacy.steps.density import Bins, Cosines, Knots, Smear
from dpcli.privacy.steps.regression import (
    Downweight,
    Leanings,
    Logistic,
    Mix,
    NormBins,
    Products,
    Scores,
    Standardise,
)
from dpcli.privacy.steps.sparse import Marks, Sketch
from dpcli.privacy.steps.step import as_tuple, summarise
from dpcli.privacy.steps.vectors import JointCell, ProjectionSigns, Rotate

UNITS = 45


def summaries(width):
    random, every = np.random.default_rng(1), tuple(range(width))
    rows = Standardise(every[1:], (-9.0,), (9.0,), (0.1,), (0.7,))
    means, bins = Products(every, every[::-1]), Bins(-3.0, 3.0, 1024)
    slopes, mix = as_tuple(random.normal(size=width - 1)), Mix(as_tuple(random.random(width**2)))
    return [
        *((rows, step) for step in (mix, Downweight(1.0), Scores(slopes), Leanings(slopes, ()))),
        *((means, step) for step in (mix, Rotate(1), ProjectionSigns(3, 1), JointCell(2))),
        *((means, step) for step in (Norm("l1"), Norm("l2"), Marks(2), Sketch(1, 1))),
        *((means, NormBins(power, (1.0, 9.0))) for power in (1, 2)),
        (rows, Logistic(slopes)),
        (Columns(every[::-1]), Norm()),
        (bins, Cosines(width)),
        (bins, Knots(width)),
        (bins, Smear(width)),
    ]


def of_each_unit(summary, records, units):
    found = summarise(summary, records.take(units)[0], np.zeros(len(units), int))
    if isinstance(found, Entries):
        own = (found.unit == at for at in range(len(units)))
        return [(found.key[each].tolist(), found.value[each].tobytes()) for each in own]
    if isinstance(found, Rows):
        found = np.split(found.values, np.cumsum(found.counts)[:-1])
    return [each.tobytes() for each in found]


@pytest.mark.parametrize("width", [3, 13, 70])
@pytest.mark.parametrize("number", range(len(summaries(3))))
def test_a_unit_gives_the_same_bits_alone_and_at_any_place(number, width):
    random, summary = np.random.default_rng(0), summaries(width)[number]
    counts = random.choice([1, 1, 2, 40], UNITS)
    records = as_records(Rows(random.normal(size=(counts.sum(), width)), counts))
    alone = [of_each_unit(summary, records, np.array([at]))[0] for at in range(UNITS)]
    for first in range(5):
        assert of_each_unit(summary, records, np.arange(first, UNITS)) == alone[first:]


@pytest.mark.parametrize("width", [9, 40])
def test_one_more_unit_moves_a_sum_by_its_own_part_though_rounding_is_magnified(width):
    """Each row cancels against the coefficients, and what rounding leaves is scaled up."""
    random = np.random.default_rng(0)
    slopes, terms = random.normal(size=width), random.normal(size=(203, width))
    rows = np.column_stack([terms, terms @ slopes])
    summary = (Scores(as_tuple(slopes)), Columns((0,)), Rescale((0.0,), (1e-16,)))
    mechanism = NoisySum(Budget(Fraction(1)), neighbours=Neighbours.ADD_REMOVE)

    def total(rows):
        data, sizes = Rows(rows, np.ones(len(rows), int)), np.array([len(rows)])
        parties = Parties(data, sizes, mechanism.budget, Entropy(1), None, mechanism.neighbours)
        return int(parties.answer(Query(np.array([0]), summary, mechanism)).values[0, 0])

    totals = [total(rows[first:]) for first in range(12)]
    assert np.abs(np.diff(totals)).max() <= mechanism.sensitivity


@pytest.mark.parametrize("width", [1, 7, 1000])
def test_a_product_is_accurate_and_the_same_in_any_order_of_its_terms(width):
    random = np.random.default_rng(0)
    sizes = np.array([[1e-200], [1], [1e200], [0]])
    rows, matrix = (1 + random.random((4, width))) * sizes, 1 + random.random((width, 5))
    order = random.permutation(width)
    assert rows_times(rows, matrix) == pytest.approx(rows @ matrix, rel=1e-12, abs=0)
    assert rows_times(rows, matrix).tobytes() == rows_times(rows[:, order], matrix[order]).tobytes()
