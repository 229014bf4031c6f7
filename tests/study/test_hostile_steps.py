"""Whatever steps a party accepts, they neither fail on some values only nor mix up its units."""

import random
from fractions import Fraction
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest

from dpcli.core.budget import Budget
from dpcli.core.errors import MalformedError
from dpcli.core.queries import Query
from dpcli.core.request import AsCells, AsKeys, AsMeans, AsRows
from dpcli.core.selection import Grouping
from dpcli.core.units import Cells, Entries, Rows
from dpcli.privacy.clipping import clipped_sums
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.parties import Parties
from dpcli.privacy.rules import made_up, rehearse
from dpcli.privacy.steps import AnyStep
from dpcli.privacy.steps.basic import Holding, OneHot
from dpcli.privacy.steps.groups import Amounts, Clipped, Halves, Keep, WithValue
from dpcli.privacy.steps.independence import Misfit
from dpcli.privacy.steps.sparse import Pick, WithRest
from dpcli.privacy.steps.step import Step, summarise
from dpcli.study.codec import decode, encode
from dpcli.study.limits import check_round
from dpcli.study.messages import Question, Reading, Round, Study

KINDS = get_args(AnyStep)
ATTEMPTS = 2500
UNITS, WIDTH = 5, 3
ONE_EACH = np.ones(UNITS, np.int64)
ODD_UNITS = (
    *([0, 0, 0], [1e100, -1e100, 0], [0, 0.3, 0], [-5, -5, -5], [1e-320, 1, 1]),
    *([np.nan, 1, 1], [np.nan] * WIDTH),
)
BUDGET = Budget(Fraction(1))
STUDY = Study("0" * 32, "mean", "user-ldp", BUDGET, None, None, 0, {}, ("a",))
READINGS = [
    Reading(("a", "b", "c"), (None,) * WIDTH, AsMeans(own_blanks=True)),
    Reading(("a", "b", "c"), (None,) * WIDTH, AsRows()),
    Reading(("a",), (None,), AsKeys("k", ("a", "b", "c"))),
    *(
        Reading(("a",), (None,), layout, by=(Grouping("k", ("a", "b", "c")),))
        for layout in (AsCells(), AsCells(summed=False), AsCells(own_blanks=True))
    ),
]
# Chains that lots would seldom reach, each with its reading.
LONGER = [
    (READINGS[0], (Holding((1,)), Pick(0))),
    (READINGS[-1], (WithValue(0), Clipped(-1.0, 1.0), Amounts("sums"))),
    (READINGS[3], (Amounts("sums"), Misfit((1.0, 0.5, 2.0), (0.6, 0.8, 0.0)))),
    (READINGS[-1], (WithValue(0), Halves("users", 0, -1.0, 1.0))),
]
CHOICES = {
    int: [0, 1, 1, 2, 2, 3, 4, 7, -1],
    float: [0.0, 1.0, -1.0, 0.5, 2.0, 1e300, -1e300, 1e-300],
    bool: [False, True],
    float | None: [None, 0.0, 1e300],
}


def hostile(hint, chance):
    if get_origin(hint) is tuple:
        length = chance.choice([0, 1, 1, 2, 3, 3, 4, 9])
        return tuple(hostile(get_args(hint)[0], chance) for _ in range(length))
    return chance.choice(get_args(hint) if get_origin(hint) is Literal else CHOICES[hint])


def hostile_step(kind, chance):
    hints = get_type_hints(kind)
    return kind(*(hostile(hints[name], chance) for name in kind.__struct_fields__))


def rehearsed(reading):
    return made_up(reading.layout, len(reading.columns), reading.by)


def accepted(reading, summary):
    """The width of the summary, if a party would take it for the start of a query."""
    try:
        query = Question((0,), summary, NoisySum(BUDGET))
        sent = Round(STUDY.id, 1, "answers", reading, (), (query,))
        assert decode(Round, encode(sent)) == sent
        check_round(STUDY, sent, 1)
    except MalformedError:
        return None
    try:
        with np.errstate(all="ignore"):
            output = summarise(summary, rehearsed(reading), np.zeros(2, np.int64))
        return 0 if isinstance(output, Rows) else output.shape[1]
    except Exception:
        return None


def is_answered(reading, summary, mechanism):
    try:
        rehearse(summary, mechanism, rehearsed(reading), mechanism.answer_length == 1, UNITS)
    except MalformedError:
        return False
    return True


def as_data(reading, values):
    if isinstance(reading.layout, AsMeans):
        return values
    values = np.nan_to_num(values)
    if isinstance(reading.layout, AsRows):
        return Rows(np.repeat(values, np.arange(1, UNITS + 1), axis=0), np.arange(1, UNITS + 1))
    if isinstance(reading.layout, AsKeys):
        unit, key = np.nonzero(values)
        return Entries(unit, key, values[unit, key], values.shape)
    if isinstance(reading.layout, AsCells):
        unit, key = np.nonzero(values)
        keys = key if reading.layout.summed else (key + unit) % 2
        sums = np.column_stack([values[unit, key], (key + 1) * (values[unit, key] < 0)])
        return Cells(unit, keys, key + 1, sums[:, : 1 + reading.layout.own_blanks], values.shape)
    raise AssertionError(reading)


def contributions(reading, summary, width, values):
    """Each unit's part in two sums, as a party of its own. The last number counts it."""
    held, found = Held(as_data(reading, values.copy()), ONE_EACH, summary=summary), []
    # The ball also shows entries that stand twice, or in another unit's place.
    for shape in ("box", "l1"):
        found.append(parts := np.zeros((UNITS, width + 1), np.int64))
        for numbers, parties, sizes in held.each(lambda block: block):
            with np.errstate(all="ignore"):
                parts[parties, :-1] = clipped_sums(numbers, sizes, width, shape, 2**20)
            parts[parties, -1] = sizes
    return found


def hostile_queries(attempts, seed):
    """Each accepted summary is the start of further ones, so that long chains are reached."""
    chance, starts = random.Random(seed), [(reading, ()) for reading in READINGS]
    for reading, summary in LONGER:
        starts += [(reading, summary[: at + 1]) for at in range(len(summary))]
        yield reading, summary, accepted(reading, summary)
    for _ in range(attempts):
        reading, start = chance.choice(starts if chance.random() < 0.5 else starts[: len(READINGS)])
        step = hostile_step(chance.choice(KINDS), chance)
        if (width := accepted(reading, summary := (*start, step))) is None:
            continue
        starts.append((reading, summary))
        if is_answered(reading, summary, NoisySum(BUDGET, width or 1)):
            yield reading, summary, width


def check(reading, summary, width, generator):
    usual = generator.normal(size=(UNITS, WIDTH))
    expected = contributions(reading, summary, width, usual)
    contributions(reading, summary, width, np.zeros_like(usual))
    for odd in ODD_UNITS:
        changed = usual.copy()
        changed[1] = odd
        for before, after in zip(
            expected, contributions(reading, summary, width, changed), strict=True
        ):
            assert np.array_equal(np.delete(before, 1, 0), np.delete(after, 1, 0)), summary
            assert np.abs(after).max() <= 2**20, summary


@pytest.fixture(scope="module")
def queries():
    return list(hostile_queries(ATTEMPTS, 0))


@pytest.mark.slow
def test_accepted_steps_treat_each_unit_alone_and_never_fail(queries):
    generator = np.random.default_rng(0)
    for query in queries:
        check(*query, generator)
    tried = {type(step) for _, summary, _ in queries for step in summary}
    assert len(tried) > 2 / 3 * len(KINDS)


def with_holding(reading, summary):
    """The summary with `Holding` at each place in turn, for its first number and for all."""
    for at in range(len(summary) + 1):
        for count in {1, accepted(reading, summary[:at]) or 1}:
            yield (*summary[:at], Holding(tuple(range(count))), *summary[at:])


@pytest.mark.slow
def test_a_party_answers_alike_whomever_holding_leaves_out(queries):
    usual, tried = np.random.default_rng(0).normal(size=(UNITS, WIDTH)), 0
    tables = [usual, 0 * usual, np.nan * usual, np.where(usual > 0, np.nan, usual)]
    for reading, start, _ in [(READINGS[3], (Amounts("rows"),), 0), *queries[::4]]:
        for summary in with_holding(reading, start):
            if not (width := accepted(reading, summary)):
                continue
            askings = {
                RandomisedResponse(BUDGET, 3, 2): [ONE_EACH],
                NoisySum(BUDGET, width, counted=True): [np.array([2, 0, 3]), np.array([0])],
            }
            for mechanism, sizes in ((m, each) for m in askings for each in askings[m]):
                if is_answered(reading, summary, mechanism):
                    tried += 1
                    for values in tables:
                        parties = Parties(as_data(reading, values), sizes, BUDGET, Entropy())
                        sent = parties.answer(Query(np.arange(len(sizes)), summary, mechanism))
                        assert sent.values.shape == (len(sizes), mechanism.answer_length)
    assert tried > 300


def test_a_site_counts_and_adds_only_the_units_that_holding_keeps():
    values = np.array([[0.5, np.nan], [np.nan, 1], [np.nan, 1], [0.25, 1], [np.nan, np.nan]])
    mechanism = NoisySum(Budget(Fraction(10**6)), counted=True)
    parties = Parties(values, np.array([2, 1, 2]), mechanism.budget, Entropy())
    sums, counts = mechanism.read(
        parties.answer(Query(np.arange(3), (Holding((0,)),), mechanism)).values
    )
    assert np.column_stack([sums, counts]).round(2).tolist() == [[0.5, 1], [0, 0], [0.25, 1]]


def test_every_step_but_that_for_private_keys_is_one_that_a_message_may_name():
    steps = Step.__subclasses__()
    for each in steps:
        steps += each.__subclasses__()
    assert set(steps) == {*KINDS, Keep}


def test_a_vote_with_no_place_does_not_land_in_another_partys_answer():
    summary = (Holding((0,)), OneHot(0), WithRest())
    assert accepted(READINGS[0], summary) is None
    one, other = np.ones((2, UNITS, WIDTH))
    other[1] = np.nan
    first, second = (contributions(READINGS[0], summary, 1, each) for each in (one, other))
    assert np.array_equal(np.delete(first, 1, axis=1), np.delete(second, 1, axis=1))
