"""Whatever one unit's numbers are, replacing them moves a sum by no more than is stated."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dpcli.core.budget import parse_budget
from dpcli.core.units import Entries, Rows
from dpcli.privacy.clipping import clipped_sums, symbols_of
from dpcli.privacy.mechanisms.noisy_sum import NoisySum

SHAPES = ["box", "l1", "l2"]
AWKWARD = [math.nan, math.inf, -math.inf, 1.7e308, -1.7e308, 1e150, 5e-324, 1, -1, 0, 2.0**63]
numbers = st.one_of(st.sampled_from(AWKWARD), st.floats(), st.floats(-2, 2))
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def sparse(table):
    unit, key = np.nonzero(table)
    return Entries(unit, key, table[unit, key], table.shape)


def sums_of(mechanism, data, sizes):
    return clipped_sums(data, np.array(sizes), mechanism.width, mechanism.shape, mechanism.grid)


def moved(mechanism, first, second):
    """The distance between two vectors, and the most that is allowed; both squared, for ℓ₂."""
    power = 2 if mechanism.budget.delta else 1
    distance = sum(abs(int(a) - int(b)) ** power for a, b in zip(first, second, strict=True))
    return distance, mechanism.sensitivity**power


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@quick
@given(table=arrays(float, st.tuples(st.just(4), st.integers(1, 6)), elements=numbers))
def test_replacing_a_unit_moves_its_party_within_the_sensitivity_and_no_other(shape, table):
    for alpha, delta in [(1, 0), (1, 1e-6), (1e-6, 0)]:
        mechanism = NoisySum(parse_budget(alpha, delta), table.shape[1], shape)
        before = sums_of(mechanism, table[:3], [2, 1])
        assert np.array_equal(before, sums_of(mechanism, sparse(table[:3]), [2, 1]))
        for replacement in (table[3], -table[1]):
            after = sums_of(mechanism, np.stack([table[0], replacement, table[2]]), [2, 1])
            distance, allowed = moved(mechanism, before[0], after[0])
            assert distance <= allowed
            assert np.array_equal(before[1], after[1])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize("width", [1, 3, 5000])
@pytest.mark.parametrize("form", [np.asarray, sparse])
def test_opposite_extremes_reach_the_sensitivity(shape, delta, width, form):
    mechanism = NoisySum(parse_budget(1, delta), width, shape)
    far = np.full(width, math.inf)
    if shape == "l1":
        far[1:] = 0
    distance, allowed = moved(mechanism, *sums_of(mechanism, form(np.stack([far, -far])), [1, 1]))
    assert 0.999 * allowed <= distance <= allowed


@pytest.mark.parametrize(
    ("shape", "expected"), [("box", [1, -1]), ("l1", [3 / 7, -4 / 7]), ("l2", [0.6, -0.8])]
)
def test_only_vectors_outside_are_changed(shape, expected):
    table = np.array([[0.25, -0.5], [3, -4], [math.nan, 0.5]])
    sums = clipped_sums(table, np.ones(3, int), 2, shape, 2**30) / 2**30
    assert sums == pytest.approx(np.array([[0.25, -0.5], expected, [0, 0.5]]), abs=1e-8)


def test_unsigned_numbers_are_clipped_at_zero():
    table = np.array([[-math.inf, -0.5, 0.5, 7, math.nan]])
    assert clipped_sums(table, np.array([1]), 5, "box", 10, False).tolist() == [[0, 0, 5, 10, 0]]


def test_clipping_leaves_the_data_as_it_was():
    table = np.array([[math.nan, 9.0]])
    clipped_sums(table, np.array([1]), 2, "l2", 10)
    assert np.array_equal(table, [[math.nan, 9.0]], equal_nan=True)


@quick
@given(column=arrays(float, (8, 1), elements=numbers), symbols=st.sampled_from([2, 7, 2**52]))
def test_any_number_is_a_symbol(column, symbols):
    expected = [0 if math.isnan(x) else int(min(max(x, 0), symbols - 1)) for x in column[:, 0]]
    assert symbols_of(column, symbols).tolist() == expected


@pytest.mark.parametrize("data", [np.zeros((2, 3)), Rows(np.zeros((2, 1)), np.array([1, 1]))])
def test_a_summary_of_the_wrong_form_is_refused(data):
    with pytest.raises(ValueError, match="as wide"):
        clipped_sums(data, np.array([2]), 1, "box", 10)
    with pytest.raises(ValueError, match="one number"):
        symbols_of(data, 2)


@pytest.mark.parametrize("shape", ["box", "l2"])
def test_a_position_that_stands_twice_counts_once(shape):
    entries = Entries(np.zeros(3, int), np.array([1, 0, 1]), np.full(3, 0.5), (1, 2))
    assert clipped_sums(entries, np.array([1]), 2, shape, 1024)[0, 1] in (511, 512)


@pytest.mark.parametrize("key", [-1, 2])
def test_a_key_out_of_range_reaches_no_sum(key):
    entries = Entries(np.arange(3), np.array([0, key, 0]), np.array([1, 0.5, 1]), (3, 2))
    sums = clipped_sums(entries, np.ones(3, int), 2, "box", 10)
    assert sums.tolist() == [[10, 0], [0, 0], [10, 0]]
