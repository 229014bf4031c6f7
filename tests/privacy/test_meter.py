from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpcli.core.budget import Budget, Concentrated, parse_budget
from dpcli.core.errors import BudgetError
from dpcli.core.protection import Neighbours
from dpcli.core.queries import Query
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.exact import ExactMoments
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.mechanisms.select_keys import SelectKeys
from dpcli.privacy.meter import Meter
from dpcli.privacy.parties import Parties

ONE = parse_budget(1)
FIRST = np.array([0])


def test_tenths_add_up_exactly_and_nothing_more_fits():
    meter = Meter(parse_budget(0.3), 1)
    for _ in range(3):
        meter.charge(FIRST, parse_budget(0.1))
    with pytest.raises(BudgetError):
        meter.charge(FIRST, Budget(Fraction(1, 10**30)))
    assert meter.most_spent() == Budget(Fraction(3, 10))


def test_a_refusal_charges_nobody():
    meter = Meter(ONE, 3)
    meter.charge(np.array([2]), ONE)
    with pytest.raises(BudgetError):
        meter.charge(np.arange(3), ONE)
    meter.charge(np.arange(2), ONE)
    assert meter.most_spent() == ONE


@pytest.mark.parametrize("parties", [[1, 1], [0, 1, 0], [1, 0], [-1, 2]])
def test_no_party_can_be_listed_twice(parties):
    with pytest.raises(BudgetError, match="once"):
        Meter(ONE, 3).charge(np.array(parties), ONE)


@pytest.mark.parametrize(
    "cost", [None, Budget(Fraction(0)), Budget(Fraction(-1)), Budget(Fraction(1), Fraction(-1))]
)
def test_no_query_is_free_or_gives_budget_back(cost):
    with pytest.raises(BudgetError, match="positive"):
        Meter(ONE, 1).charge(FIRST, cost)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sets(st.integers(0, 4)), st.integers(1, 6), st.integers(0, 3))))
def test_the_meter_agrees_with_a_tally_for_each_party(charges):
    meter, tally = Meter(Budget(Fraction(1), Fraction(5, 100)), 5), np.zeros((5, 2), int)
    for chosen, tenths, hundredths in charges:
        parties = np.array(sorted(chosen), int)
        cost = Budget(Fraction(tenths, 10), Fraction(hundredths, 100))
        if np.all(tally[parties] + (tenths, hundredths) <= (10, 5)):
            meter.charge(parties, cost)
            tally[parties] += (tenths, hundredths)
        else:
            with pytest.raises(BudgetError):
                meter.charge(parties, cost)
    tenths, hundredths = tally.max(axis=0).tolist()
    assert meter.most_spent() == Budget(Fraction(tenths, 10), Fraction(hundredths, 100))


def two_users(positions=None):
    return Parties(np.zeros((2, 1)), np.ones(2, int), ONE, Entropy(0), positions)


@pytest.mark.parametrize("positions", [np.array([0, 1]), np.array([3, 8])])
def test_a_user_who_has_answered_is_not_heard_again(positions):
    parties = two_users(positions)
    parties.answer(Query(positions[:1], (), RandomisedResponse(ONE)))
    with pytest.raises(BudgetError):
        parties.answer(Query(positions, (), RandomisedResponse(ONE)))
    report = parties.answer(Query(positions[1:], (), RandomisedResponse(ONE)))
    assert report.parties.tolist() == [positions[1]]


@pytest.mark.parametrize("mechanism", [ExactMoments(), NoisySum(parse_budget(0.5, 1e-9))])
def test_parties_refuse_an_exact_answer_and_a_delta_that_they_lack(mechanism):
    with pytest.raises(BudgetError):
        two_users().answer(Query(FIRST, (), mechanism))


LOOSE = parse_budget(1, 1e-6)


def pooled(alpha, count):
    return [Concentrated(Fraction(alpha), LOOSE.delta)] * count


@pytest.mark.parametrize(
    ("whole", "parts"),
    [
        (ONE, [parse_budget(0.6)] * 2),
        (ONE, [parse_budget(2), Budget(Fraction(-1))]),
        (ONE, pooled("0.001", 1)),
        (LOOSE, [parse_budget(0.1, 6e-7)] * 2),
        (LOOSE, pooled("0.035", 40)),
        (LOOSE, [*pooled("0.0348", 40), parse_budget(0.01)]),
        (LOOSE, [*pooled("0.001", 1), parse_budget(0.1, 1e-6)]),
    ],
)
def test_parts_that_compose_to_more_than_the_whole_are_refused(whole, parts):
    with pytest.raises(BudgetError):
        Meter(whole, 1).divide(parts)


def test_a_divided_budget_is_spent_only_through_its_parts():
    meter, parts = Meter(LOOSE, 1), pooled("0.0348", 40)
    first, second, *_ = meter.divide(parts)
    first.charge(FIRST, parse_budget(0.01))
    assert meter.most_spent() == parse_budget(0.01)
    second.charge(FIRST, parts[1])
    assert meter.most_spent() == LOOSE
    for full in (meter, second):
        with pytest.raises(BudgetError):
            full.charge(FIRST, parse_budget(1e-6))


def test_the_two_kinds_of_cost_do_not_pay_for_each_other():
    (concentrated,) = pooled("0.1", 1)
    choice = SelectKeys(concentrated, Neighbours.ADD_REMOVE).cost(Neighbours.ADD_REMOVE)
    for budget, cost in ((LOOSE, concentrated), (concentrated, choice)):
        with pytest.raises(BudgetError, match="kind"):
            Meter(budget, 1).charge(FIRST, cost)
