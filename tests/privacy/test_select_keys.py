"""The choice of keys, against chances that are worked out here."""

import math

import numpy as np
import pytest
from scipy import stats

from dpcli.core.budget import parse_budget
from dpcli.core.protection import Neighbours
from dpcli.core.units import Cells
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.select_keys import GRID, MOST_KEYS, ROUND_SHARES, SelectKeys


class HalfNoise(SelectKeys):
    def scale(self, share):
        return super().scale(share) // 2

    def threshold(self, scale):
        return super().threshold(2 * scale)


def named(mechanism, units, keys, rows=1, sizes=None):
    """The keys that are released, where these units hold these keys."""
    shape, names = (max(units) + 1, max(keys) + 1), [(str(key),) for key in range(max(keys) + 1)]
    rows = np.broadcast_to(rows, len(keys))
    cells = Cells(np.array(units), np.array(keys), rows, np.zeros((len(keys), 0)), shape, 1, names)
    found = mechanism.run(Held(cells, np.array(sizes or shape[:1])), Entropy(0))
    return [int(key) for (key,) in found]


def chance_named(mechanism, weight):
    scales = map(mechanism.scale, ROUND_SHARES)
    return sum(stats.norm.sf(mechanism.threshold(s) - 1, weight * GRID, s) for s in scales)


@pytest.mark.parametrize("neighbours", Neighbours)
@pytest.mark.parametrize("delta", ["0.1", "1e-6", "1e-30"])
@pytest.mark.parametrize("alpha", [0.01, 1, 30])
def test_the_thresholds_keep_one_users_keys_below_delta(alpha, delta, neighbours):
    mechanism = SelectKeys(parse_budget(alpha, delta), neighbours)
    worst = max(keys * chance_named(mechanism, keys**-0.5) for keys in range(1, MOST_KEYS + 1))
    allowed = float(delta) / (2 + 2 * math.exp(alpha))
    assert allowed / 4 < worst <= allowed


@pytest.mark.parametrize("keys", [1, MOST_KEYS, 3 * MOST_KEYS])
def test_a_key_of_one_user_is_released_with_a_chance_below_delta(keys):
    mechanism, users = SelectKeys(parse_budget(0.1, "0.2"), Neighbours.ADD_REMOVE), 300
    found = named(mechanism, np.arange(users).repeat(keys), range(users * keys), rows=10**6)
    assert len({key // keys for key in found}) <= 0.1 * users


@pytest.mark.parametrize("kind", [SelectKeys, HalfNoise])
@pytest.mark.parametrize(("neighbours", "move"), [("add-remove", 1), ("replace", math.sqrt(2))])
def test_the_noise_seen_in_what_is_released_pays_for_alpha(kind, neighbours, move):
    """Two sizes of group give two points of the noise's law, and so its standard deviation."""
    mechanism, groups = kind(parse_budget(1, "0.002"), Neighbours(neighbours)), 4000
    middle = round(mechanism.units_needed)
    keys = np.arange(2 * groups).repeat(np.repeat([middle - 2, middle + 1], groups))
    shares = np.bincount(np.array(named(mechanism, range(len(keys)), keys)) // groups) / groups
    sigma = 3 / np.diff(stats.norm.ppf(shares)).item()
    # All rounds together, against the exact curve of Gaussian noise (Balle and Wang 2018).
    shift = move / sigma / math.sqrt(ROUND_SHARES[-1])
    delta = stats.norm.cdf(shift / 2 - 1 / shift) - math.e * stats.norm.cdf(-shift / 2 - 1 / shift)
    assert (delta <= 0.001) == (kind is SelectKeys)


def test_a_user_speaks_for_the_keys_in_which_it_has_most_rows():
    mechanism, keys = SelectKeys(parse_budget(1, "1e-6"), Neighbours.ADD_REMOVE), 4 * MOST_KEYS
    units, held = np.divmod(np.arange(1500 * keys), keys)
    # Each round names the keys that are spoken for, and the next goes on to others.
    assert named(mechanism, units, held, rows=held + 1) == list(range(MOST_KEYS, keys))


def test_sites_do_not_pool_their_holders():
    mechanism = SelectKeys(parse_budget(1, "1e-6"), Neighbours.ADD_REMOVE)
    assert named(mechanism, range(100), [0] * 100) == [0]
    assert named(mechanism, range(100), [0] * 100, sizes=[5] * 20) == []


@pytest.mark.parametrize("order", [["b", "c", "a"], ["c", "a", "b"]])
def test_the_order_of_the_keys_follows_neither_the_file_nor_their_sizes(cli, write_table, order):
    keys = [*np.repeat(order, [900, 600, 300]), *["alone"] * 500]
    table = write_table({"id": [*range(1800), *[0] * 500], "g": keys})
    flags = "--user-col id --by g --alpha 1 --delta 1e-6 --seed 1 --format json"
    assert [each["group"]["g"] for each in cli("count", table, flags).json["estimates"]] == [*"abc"]
