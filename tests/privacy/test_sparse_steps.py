"""The steps for sparse vectors: what they compute, and that each treats every unit alone."""

import itertools

import numpy as np
import pytest

from dpcli.core.units import Entries
from dpcli.estimators.sparse.vote import entries_of
from dpcli.privacy.steps.basic import Norm, Power, Rescale
from dpcli.privacy.steps.sparse import Draw, Marks, Sketch, SparseCell, Subset, WithRest
from dpcli.privacy.steps.step import summarise

STEPS = [
    Subset((1, 4)),
    Subset((0,), drop=True),
    Rescale((0.0,), (2.0,)),
    Rescale((0.0,), (1.0, 2.0, 3.0, 4.0, 5.0, 6.0)),
    Power(2),
    Norm("max"),
    Norm("l1"),
    Marks(3),
    Sketch(7, 1),
    Sketch(7, 4),
    Draw(7),
    SparseCell(2, 3, 0.1, signed=True),
    SparseCell(2, 3, 0.1, signed=False),
]


def as_long(table):
    unit, key = np.nonzero(table)
    return Entries(unit.astype(np.uint32), key.astype(np.uint32), table[unit, key], table.shape)


def run(step, data):
    with np.errstate(all="ignore"):
        result = summarise((step,), data, np.arange(data.shape[0]))
    if not isinstance(result, Entries):
        return result
    table = np.zeros(result.shape)
    table[result.unit, result.key] = result.value
    return table


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return random.uniform(-1, 1, (40, 6)) * (random.random((40, 6)) < 0.4)


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_wide_and_long_tables_agree(step, table):
    np.testing.assert_allclose(run(step, as_long(table)), run(step, table), atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, as_long])
@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_one_unit_changes_no_bit_of_another(step, layout, table):
    before = run(step, layout(table))
    for value in (0, np.nan, np.inf, -np.inf, 1e308, 5e-324):
        changed = table.copy()
        changed[3] = value
        after = run(step, layout(changed))
        np.testing.assert_array_equal(np.delete(after, 3, 0), np.delete(before, 3, 0))
        assert run(step, layout(np.full(table.shape, value, float))).shape == before.shape


def test_a_draw_follows_the_sizes_and_spreads_what_is_left():
    symbols = run(Draw(1), np.tile([0.5, -0.2, 0.0], (60_000, 1)))
    shares = np.bincount(symbols[:, 0].astype(int)) / 60_000
    np.testing.assert_allclose(shares, np.array([0.5, 0, 0, 0.2, 0, 0]) + 0.3 / 6, atol=0.007)


def test_marks_go_to_what_stands_out_at_any_scale():
    row = np.array([[-1.0, *[0.1, -0.1] * 20]])
    marks = run(Marks(3), row)
    assert marks[0, 0] < -0.7
    assert np.abs(marks).sum() == pytest.approx(1)
    np.testing.assert_allclose(run(Marks(3), row * 1e6), marks)


@pytest.mark.parametrize("coordinates", [3, 8192, 20_000])
def test_no_two_coordinates_share_a_code(coordinates):
    for book in Sketch(5, 8).codes(coordinates):
        assert len(np.unique(book)) == coordinates


def test_every_sparse_vector_has_a_cell_of_its_own_that_decodes_to_it():
    cover = SparseCell(3, 2, 0.2, signed=True)
    grid = np.array(list(itertools.product([0, 0.4, 0.8, -0.4, -0.8], repeat=5)))
    centres = grid[np.count_nonzero(grid, axis=1) <= 3]
    cells = run(cover, centres + 0.05)[:, 0].astype(int)
    assert sorted(cells) == list(range(1 + 5 * 4 + 10 * 16 + 10 * 64))
    for cell, centre in zip(cells.tolist(), centres, strict=True):
        expected = {index: centre[index] for index in np.flatnonzero(centre)}
        assert dict(entries_of(cover, cell, 5)) == pytest.approx(expected)


def test_the_rest_brings_each_unit_up_to_a_total_of_one():
    table = np.array([[0.25, 0, -0.5], [0, 0, 0], [0, 2, 0], [0, 0, 0]])
    assert run(WithRest(), as_long(table)).tolist() == np.c_[table, [0.25, 1, 0, 1]].tolist()
