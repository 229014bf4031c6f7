"""Each mechanism's answers on worst-case neighbours, against odds that are worked out here.

Every check runs twice: as shipped, when it must hold, and with the noise cut, when it must not.
"""

import math

import numpy as np
import pytest
from dp_accounting import get_sigma_gaussian
from msgspec.structs import replace
from scipy import stats

from dpcli.core.budget import Budget, parse_budget
from dpcli.core.protection import Neighbours
from dpcli.core.units import Entries
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.exact import ExactMoments
from dpcli.privacy.mechanisms.noisy_count import NoisyCount
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.mechanisms.select_largest import SelectLargest
from dpcli.privacy.mechanisms.select_quantile import SelectQuantile
from tests.privacy.laws import counts_fit, draws_fit

ONE = parse_budget(1)


@pytest.fixture(params=[1, 2], ids=["as shipped", "noise cut"])
def cut(request):
    return request.param


def answers(mechanism, units, parties, cut=1):
    """The reports of parties that all hold these units. `cut` multiplies the α really spent."""
    budget = Budget(mechanism.budget.alpha * cut, mechanism.budget.delta)
    data = np.tile(np.array(units, float), (parties, 1))
    sizes = np.full(parties, len(units))
    return replace(mechanism, budget=budget).run(Held(data, sizes), Entropy(len(units)))


@pytest.mark.parametrize(("alpha", "symbols"), [(0.3, 2), (1, 2), (3, 5)])
@pytest.mark.parametrize(("number", "truth"), [(math.inf, -1), (math.nan, 0)])
def test_randomised_response_favours_the_truth_by_its_odds(alpha, symbols, number, truth, cut):
    sent = answers(RandomisedResponse(parse_budget(alpha), symbols), [[number]], 20_000, cut)
    odds = np.ones(symbols)
    odds[truth] = math.exp(alpha)
    assert counts_fit(np.bincount(sent[:, 0]), odds) == (cut == 1)


def test_randomised_response_refuses_a_party_of_several_units():
    with pytest.raises(ValueError, match="one unit"):
        answers(RandomisedResponse(ONE), [[0], [1]], 1)


@pytest.mark.parametrize("alpha", [0.5, 4])
@pytest.mark.parametrize(
    ("shape", "clipped", "diameter"), [("box", 1, 8), ("l1", 1 / 4, 2), ("l2", 1 / 2, 4)]
)
def test_laplace_noise_covers_the_l1_diameter(alpha, shape, clipped, diameter, cut):
    mechanism = NoisySum(parse_budget(alpha), 4, shape)
    sent = answers(mechanism, [[1e300] * 4, [0.1] * 4], 2000, cut) / mechanism.grid
    law = stats.laplace(clipped + 0.1, diameter / alpha)
    assert (stats.kstest(sent.ravel(), law.cdf).pvalue > 1e-4) == (cut == 1)
    assert mechanism.variance == pytest.approx(law.var())


@pytest.mark.parametrize("alpha", [0.5, 4])
@pytest.mark.parametrize(("shape", "diameter"), [("box", 4), ("l1", 2), ("l2", 2)])
def test_gaussian_noise_covers_the_l2_diameter(alpha, shape, diameter, cut):
    mechanism = NoisySum(parse_budget(alpha, 1e-6), 4, shape)
    sent = answers(mechanism, [[-math.inf] * 4], 2000, cut) / mechanism.grid
    enough = sent.std(axis=0).min() >= diameter * get_sigma_gaussian(alpha, 1e-6)
    assert enough == (cut == 1)


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_no_noise_is_shared_between_coordinates_or_parties(delta):
    sent = answers(NoisySum(parse_budget(1, delta), 3), [[0, 0, 0]], 2000)
    assert len(np.unique(sent)) == sent.size


def second_of_two(gap):
    """The odds of two choices under permute-and-flip, when the second is `gap` scales behind."""
    return [2 - math.exp(-gap), math.exp(-gap)]


def test_a_quantile_trails_by_half_of_alpha_for_each_unit_that_must_move(cut):
    sent = answers(SelectQuantile(ONE, 2, 0.5), [[-math.inf], [0], [math.nan]], 800, cut)
    assert counts_fit(np.bincount(sent[:, 0]), second_of_two(2 / 2)) == (cut == 1)


@pytest.mark.parametrize(
    ("signed", "units"), [(True, [[-math.inf, 0]] * 4), (False, [[math.inf, -5]] * 2)]
)
def test_the_largest_is_picked_at_twice_the_sensitivity(signed, units, cut):
    sent = answers(SelectLargest(ONE, 2, 1, signed), units, 800, cut)
    assert counts_fit(np.bincount(sent[:, 0]), second_of_two(1)) == (cut == 1)


def test_several_picks_share_the_budget(cut):
    sent = answers(SelectLargest(ONE, 2, 2), [[1, 0]] * 8, 600, cut)
    assert np.all(sent.sum(axis=1) == 1)
    assert counts_fit(np.bincount(sent[:, 0]), second_of_two(1)) == (cut == 1)


@pytest.mark.parametrize(("share", "cell"), [(0, 0), (0.25, 2), (0.5, 4), (0.91, 9), (1, 9)])
def test_with_a_vast_budget_the_quantile_is_exact(share, cell):
    mechanism = SelectQuantile(parse_budget(1000), 12, share)
    assert answers(mechanism, np.arange(10)[:, None], 3).ravel().tolist() == [cell] * 3


def test_with_a_vast_budget_the_largest_come_in_order():
    mechanism = SelectLargest(parse_budget(10_000), 4, 3)
    assert answers(mechanism, [[0.1, -0.9, 0.5, 0.3]], 1).tolist() == [[1, 2, 3]]


def test_exact_moments_are_the_means_the_variances_and_the_counts():
    table = np.array([[1.0, 0], [0, 4], [5, 2]])
    unit, key = np.nonzero(table)
    for data in (table, Entries(unit, key, table[unit, key], table.shape)):
        moments = ExactMoments().run(Held(data, np.array([3])), Entropy(0))
        assert moments == pytest.approx(np.array([[2, 2, 7, 4, 3, 3]]))


@pytest.mark.parametrize("neighbours", list(Neighbours))
@pytest.mark.parametrize("delta", [0, 1e-6])
@pytest.mark.parametrize(("width", "shape"), [(1, "box"), (4, "box"), (4, "l1"), (4, "l2")])
def test_a_counted_sum_has_noise_for_the_farthest_neighbour(width, shape, delta, neighbours, cut):
    mechanism = NoisySum(parse_budget(1, delta), width, shape, neighbours, counted=True)
    corner = np.eye(1, width) if shape == "l1" else np.ones((1, width))
    high, low = (mechanism.totals(end * corner, np.ones(1, int))[0] for end in (9, -9))
    # A unit that comes, goes or turns blank moves the totals by all that it adds.
    moves = [high, low, *[high - low] * (neighbours == Neighbours.REPLACE)]
    farthest = max(np.linalg.norm(each, 2 if delta else 1) for each in moves)
    needed = farthest * (get_sigma_gaussian(1, delta) if delta else math.sqrt(2))
    noise = answers(mechanism, np.zeros((1, width)), 8000, cut).std(axis=0).mean()
    assert (0.96 < noise / needed < 1.12) == (cut == 1)


def test_a_count_has_the_noise_for_one_unit(cut):
    sent = NoisyCount(ONE).read(answers(NoisyCount(ONE), [[7], [7], [7]], 20_000, cut))
    assert draws_fit(sent, stats.laplace(3).cdf, np.arange(0, 7)) == (cut == 1)


def test_a_user_with_no_symbol_sends_a_uniform_one():
    sent = RandomisedResponse(ONE, 3).run(Held(np.zeros((0, 0)), np.zeros(9000, int)), Entropy(0))
    assert counts_fit(np.bincount(sent[:, 0]), [1, 1, 1])


def test_noise_for_add_remove_costs_twice_under_replace():
    mechanism = NoisySum(ONE, neighbours=Neighbours.ADD_REMOVE)
    assert [mechanism.cost(each).alpha for each in Neighbours] == [2, 1]
