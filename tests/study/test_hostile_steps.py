"""Whatever steps a party accepts, they neither fail on some values only nor mix up its units."""

import random
from fractions import Fraction
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest

from dpcli.core.budget import Budget
from dpcli.core.errors import MalformedError
from dpcli.core.request import AsCells, AsKeys, AsMeans, AsRows
from dpcli.core.selection import Grouping
from dpcli.core.units import Cells, Entries, Rows
from dpcli.privacy.clipping import clipped_sums
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.rules import made_up, rehearse
from dpcli.privacy.steps import AnyStep
from dpcli.privacy.steps.groups import Keep
from dpcli.privacy.steps.step import Step, summarise
from dpcli.study.codec import decode, encode
from dpcli.study.limits import check_round
from dpcli.study.messages import Question, Reading, Round, Study

KINDS = get_args(AnyStep)
ATTEMPTS = 2500
UNITS, WIDTH = 5, 3
BUDGET = Budget(Fraction(1))
STUDY = Study("0" * 32, "mean", "user-ldp", BUDGET, None, None, 0, {}, ("a",))
READINGS = [
    Reading(("a", "b", "c"), (None,) * WIDTH, AsMeans()),
    Reading(("a", "b", "c"), (None,) * WIDTH, AsRows()),
    Reading(("a",), (None,), AsKeys("k", ("a", "b", "c"))),
    *(
        Reading(("a",), (None,), AsCells(summed=each), by=(Grouping("k", ("a", "b", "c")),))
        for each in (True, False)
    ),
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


def accepted(reading, summary):
    """The width of the summary, if a party would answer it."""
    try:
        query = Question((0,), summary, NoisySum(BUDGET))
        sent = Round(STUDY.id, 1, "answers", reading, (), (query,))
        assert decode(Round, encode(sent)) == sent
        check_round(STUDY, sent, 1)
    except MalformedError:
        return None
    try:
        with np.errstate(all="ignore"):
            output = summarise(
                summary, made_up(reading.layout, len(reading.columns), WIDTH), np.zeros(2, np.int64)
            )
        return 0 if isinstance(output, Rows) else output.shape[1]
    except Exception:
        return None


def as_data(reading, values):
    if isinstance(reading.layout, AsRows):
        return Rows(np.repeat(values, np.arange(1, UNITS + 1), axis=0), np.arange(1, UNITS + 1))
    if isinstance(reading.layout, AsKeys):
        unit, key = np.nonzero(values)
        return Entries(unit, key, values[unit, key], values.shape)
    if isinstance(reading.layout, AsCells):
        unit, key = np.nonzero(values)
        keys = key if reading.layout.summed else (key + unit) % 2
        return Cells(unit, keys, key + 1, values[unit, key, None], values.shape)
    return values


def contributions(reading, summary, width, values):
    with np.errstate(all="ignore"):
        output = summarise(summary, as_data(reading, values.copy()), np.arange(UNITS))
        # The ball also shows entries that stand twice, or in another unit's place.
        return [clipped_sums(output, np.ones(UNITS, int), width, s, 2**20) for s in ("box", "l1")]


def hostile_queries(attempts, seed):
    """Each accepted summary is the start of further ones, so that long chains are reached."""
    chance, starts = random.Random(seed), [(reading, ()) for reading in READINGS]
    for _ in range(attempts):
        reading, start = chance.choice(starts if chance.random() < 0.6 else starts[: len(READINGS)])
        step = hostile_step(chance.choice(KINDS), chance)
        if (width := accepted(reading, summary := (*start, step))) is None:
            continue
        starts.append((reading, summary))
        try:
            rehearse(
                summary,
                NoisySum(BUDGET, width or 1),
                made_up(reading.layout, len(reading.columns), WIDTH),
                True,
                UNITS,
            )
        except MalformedError:
            continue
        yield reading, summary, width


def check(reading, summary, width, generator):
    usual = generator.normal(size=(UNITS, WIDTH))
    expected = contributions(reading, summary, width, usual)
    contributions(reading, summary, width, np.zeros_like(usual))
    for odd in ([0, 0, 0], [1e100, -1e100, 0], [0, 0.3, 0], [-5, -5, -5], [1e-320, 1, 1]):
        changed = usual.copy()
        changed[1] = odd
        for before, after in zip(
            expected, contributions(reading, summary, width, changed), strict=True
        ):
            assert np.array_equal(np.delete(before, 1, 0), np.delete(after, 1, 0)), summary
            assert np.abs(after).max() <= 2**20, summary


@pytest.mark.slow
def test_accepted_steps_treat_each_unit_alone_and_never_fail():
    generator, tried = np.random.default_rng(0), 0
    for reading, summary, width in hostile_queries(ATTEMPTS, 0):
        check(reading, summary, width, generator)
        tried += 1
    assert tried > 150


def test_every_step_but_that_for_private_keys_is_one_that_a_message_may_name():
    assert set(Step.__subclasses__()) == {*KINDS, Keep}
