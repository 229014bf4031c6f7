"""The selection of crossings against odds worked out here, and the steps that feed it."""

import math

import numpy as np
import pytest

from dpcli.core.budget import parse_budget
from dpcli.core.errors import MalformedError
from dpcli.core.protection import Neighbours
from dpcli.core.units import Cells, Entries, no_cells
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.select_crossings import SelectCrossings
from dpcli.privacy.steps.ranks import CappedRanks, RankPaths, Ranks, RankSize
from tests.privacy.laws import counts_fit

ONE, ALONE = parse_budget(1), np.ones(1, int)


@pytest.mark.slow
@pytest.mark.parametrize("cut", [1, 2], ids=["as shipped", "noise cut"])
@pytest.mark.parametrize(
    ("neighbours", "unit", "units", "handicaps", "gap"),
    [
        (Neighbours.ADD_REMOVE, [math.inf], 2, (), 1),
        (Neighbours.REPLACE, [1e300], 4, (), 1),
        (Neighbours.ADD_REMOVE, [9, 9], 4, (), 1),
        (Neighbours.ADD_REMOVE, [9], 3, (0.5, 0), 1),
    ],
)
def test_a_cell_trails_by_its_distance_from_the_level(neighbours, unit, units, handicaps, gap, cut):
    mechanism = SelectCrossings(parse_budget(cut), len(unit), 1, 0, handicaps, neighbours)
    data = np.tile(np.array(unit, float), (500 * units, 1))
    sent = mechanism.run(Held(data, np.full(500, units)), Entropy(0))
    odds = [2 - math.exp(-gap), math.exp(-gap)]
    assert counts_fit(np.bincount(sent.ravel()), odds) == (cut == 1)


@pytest.mark.parametrize("alpha", [1e-6, 1, 1e6])
def test_whatever_a_unit_gives_its_paths_stay_within_the_limit(alpha):
    mechanism, random = SelectCrossings(parse_budget(alpha), 3, 4), np.random.default_rng(0)
    for _ in range(200):
        # Out of order and with repeats, which no honest step gives.
        keys = random.integers(0, 12, random.integers(0, 20))
        values = random.choice([np.inf, -np.inf, np.nan, 1e300, -1, 1, 1 / 3, 0], len(keys))
        totals = mechanism.totals(Entries(0 * keys, keys, values, (1, 12)), ALONE)
        assert np.abs(totals.reshape(3, 4)).max(axis=1).sum() <= mechanism.grid


def test_a_height_holds_until_the_next_one_of_its_path():
    mechanism = SelectCrossings(ONE, 2, 3)
    unit, key = np.array([0, 0, 0, 1]), np.array([0, 2, 4, 1])
    heights = Entries(unit, key, np.array([-0.5, 0.25, 0.5, 4]), (2, 6))
    totals = mechanism.totals(heights, np.array([2])) / mechanism.grid
    assert totals[0] == pytest.approx([-0.5, 0.5, 1.25, 0, 0.5, 0.5], abs=1e-6)


def test_a_selection_for_add_remove_costs_twice_under_replace():
    mechanism = SelectCrossings(ONE, 1, 1, neighbours=Neighbours.ADD_REMOVE)
    assert [mechanism.cost(each).alpha for each in Neighbours] == [2, 1]


@pytest.mark.parametrize(
    "fields", [(0, 1), (2**12, 2**12), (1, 1, math.nan), (1, 1, 0, (0,)), (1, 1, 0, (0, -1))]
)
def test_fields_out_of_range_are_refused(fields):
    with pytest.raises(MalformedError):
        SelectCrossings(ONE, *fields).check(local=False)


def test_the_steps_give_each_units_own_ranks():
    # The first unit has four rows in group 0 and one in group 1. The second has one in group 1.
    unit, key = np.array([0, 0, 0, 0, 0, 1]), np.array([0, 1, 0, 0, 0, 1])
    values = np.array([[3.0], [5], [1], [2], [9], [7]])
    cells, owners = Cells(unit, key, np.ones(6, int), values, (2, 2)), np.zeros(2, int)
    assert Ranks("rows", 0, 0.5, (3, 6)).apply(cells, owners).value.tolist() == [1, 0.5, -0.5]
    assert Ranks("users", 0, 0.5, (3,)).apply(cells, owners).value.tolist() == [0.25, -0.5, -0.5]
    for power, parts in (1, [2 / 3, 1 / 3]), (2, [0.8**0.5, 0.2**0.5]):
        capped = CappedRanks("rows", 0, 0.5, (3, 6), 0.75, power).apply(cells, owners)
        assert capped.value == pytest.approx([*np.multiply(parts, 0.75), -0.5])
    sizes = RankSize("rows", 0, (0.5,), (3,), "roots").apply(cells, owners)
    assert sizes[:, 0] == pytest.approx([3, 1])
    paths = RankPaths("rows", 0, 0.5, (0, 3, 5, 7), 2, 2).apply(cells, owners)
    assert paths.key.tolist() == [0, 1, 2, 2, 3]
    assert paths.value == pytest.approx([-2 / 3, 0.5, 0.25, -0.25, 0.25])


def test_units_without_any_row_give_nothing():
    cells, owners = no_cells((2, 3), 1), np.zeros(2, int)
    paths = RankPaths("users", 0, 0.5, (0, 3), 2, 1).apply(cells, owners)
    assert not SelectCrossings(ONE, 3, 2).totals(paths, np.array([2])).any()
    assert not RankSize("rows", 0, (0.9,), (3,), "l2").apply(cells, owners).any()
