"""Where sites or users add the noise: a bisection on noisy totals of the units' ranks.

Each total tells, with some doubt, on which side of its point the quantile lies, and each round asks
where the belief that follows divides evenly. A last round tries one point on each side as an end.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import errors_to_stand_out
from dpcli.estimators.primitives.sums import Shape, noisy_sum, sum_error
from dpcli.estimators.quantile.answers import Answers, Belief, Points, crossing
from dpcli.estimators.quantile.prior import GUESSED, Prior
from dpcli.estimators.quantile.search import MISS, Column, Found, Search
from dpcli.privacy.steps.basic import Columns, Rescale
from dpcli.privacy.steps.ranks import CappedRanks
from dpcli.privacy.steps.step import as_tuple

LOCATE_ROUNDS, ROUNDS = Rounds(2, 3), Rounds(1, 5)
# An answer is clear if it lies this many standard errors from 0.
CLEAR = 3
# Locating takes what would pay for this many clear answers, within these shares. An outer
# quantile shows faintly, and so leans far more on the spread that is found.
LOCATE_ANSWERS, OUTER_ANSWERS, LOCATE_SHARES = 40, 200, (0.04, 0.25)
# What it found is taken to be far off with this chance, if it had its usual rounds.
LOCATE_DOUBT = 0.02
# A bisection plans this many questions for each factor e in the clear answers that it could pay
# for, within these limits. While its answers stay clear, it may ask twice as many.
QUESTIONS_PER_FACTOR, QUESTIONS = 6, (6, 48)
# After an unclear answer, a round costs this power of that number times as much, up to the limit.
GROWTH_POWER, MOST_GROWTH = 0.1, 1.5
# Of the last allowance, for each end; and of the chance of a miss. The other answers, which
# stand in where an end fails, have the rest.
END_SHARE, ENDS_MISS = 0.22, 0.8 * MISS
# An end is tried where the total is expected to lie this many standard errors from 0. A site's
# many small questions are the noisier, and place it less well.
LOCAL_END, SITE_END = 3.0, 4.2
# It is not tried if that is over this share of the way to where the values run out.
END_ROOM = 0.6
# Questions are spread over this part of the way to the ends, so that they show the slope too.
AIM = 0.5
# The middle share of the belief that is two typical errors wide. The estimate is sharper than the
# belief, since it uses the totals' sizes as well as their signs.
LOCAL_BAND, SITE_BAND = 0.48, 0.28
# The nearer end lies at most this many typical errors away, however sure the belief is.
MOST_REACH = 8


def rank_error(allowance: Allowance, groups: int) -> float:
    """Of `with_interval`'s estimate, in caps. Dividing a budget costs more than dividing users."""
    return _error(allowance, groups) * (1.6 if allowance.model.is_local else 4.5)


def locate(
    whole: Allowance, pooled: Column, shares: Sequence[float]
) -> Asking[tuple[list[Prior], Allowance]]:
    """A prior for each of these quantiles, and what is left to spend."""
    # The median shows most clearly, so it leads the way, and stands in where rounds are few.
    middle = Search(pooled, 0.5, Prior.blind(pooled.bounds))
    outer = sorted(set(shares) - {0.5}) if whole.rounds >= 2 * LOCATE_ROUNDS.usual else []
    wanted = LOCATE_ANSWERS if set(shares) == {0.5} else OUTER_ANSWERS
    cost = wanted / _clear_answers(whole, middle)
    part, rest = whole.take(float(np.clip(cost, *LOCATE_SHARES)))
    if not outer:
        near = yield from _locate(part, middle)
        return [near.towards(0.5, share) for share in shares], rest
    first, second = part.take(0.5)
    near = yield from _locate(first.sharing(LOCATE_ROUNDS, LOCATE_ROUNDS), middle)
    searches = [Search(pooled, share, near.towards(0.5, share)) for share in outer]
    found = yield from together(list(map(_locate, second.divide(len(outer)), searches)))
    return [dict(zip(outer, found, strict=True)).get(share, near) for share in shares], rest


def _locate(allowance: Allowance, search: Search) -> Asking[Prior]:
    level = search.tail * allowance.listed / 2
    doubt = LOCATE_DOUBT if allowance.rounds >= LOCATE_ROUNDS.usual else GUESSED
    answers = yield from _bisect(allowance, search, level)
    lo, centre, hi = (
        crossing(answers, search.prior, at, 0).values.item() for at in (-level, 0, level)
    )
    # A side on which little was asked may seem any length.
    spread = 1.5 * min(hi - centre, centre - lo)
    unsure = np.ptp(Belief(answers, search.prior).dividing([0.2, 0.8]).values)
    return search.prior.moved(centre, max(spread, float(unsure)), doubt)


def with_interval(allowance: Allowance, search: Search) -> Asking[Found]:
    prior, groups, parties = search.prior, search.column.groups, len(allowance.parties)
    first = allowance
    level = _half_range(allowance, search) * _error(allowance.take(END_SHARE)[0], groups)
    level *= LOCAL_END if allowance.model.is_local else SITE_END
    if sides := _sides(allowance, search, level):
        last, first = allowance.take(END_SHARE * len(sides))
        first = first.before(1)
    # Any answer of the bisection could mislead, whichever point the earlier ones led to.
    chance = (MISS - ENDS_MISS if sides else MISS) / math.prod(_plan(first, search))
    answers = yield from _bisect(first, search, level if len(sides) == 2 else 0)
    lows, highs = answers.ends(errors_to_stand_out(parties, chance))
    if sides:
        points = Points.joined([crossing(answers, prior, side * level, level) for side in sides])
        tried = yield from _ask(last, search, points.in_order())
        # The lower point is tried only as a low end and the other as a high end, so one is safe.
        signed = replace(tried, totals=tried.totals * (tried.totals * sides > 0))
        low, high = signed.ends(errors_to_stand_out(parties, ENDS_MISS))
        lows, highs, answers = np.maximum(lows, low), np.minimum(highs, high), answers + tried
    values = crossing(answers, prior, 0, level).values[:, 0].clip(lows, highs)
    band = LOCAL_BAND if allowance.model.is_local else SITE_BAND
    middle = Belief(answers, prior).dividing([0.5 - band / 2, 0.5 + band / 2]).values
    nearer = np.nan_to_num(np.minimum(highs - values, values - lows), posinf=0)
    return Found(values, lows, highs, np.maximum(np.diff(middle)[:, 0] / 2, nearer / MOST_REACH))


def _sides(allowance: Allowance, search: Search, level: float) -> list[int]:
    """Those with enough units for an end to be worth a try: -1 for below, and 1 for above."""
    room = END_ROOM * search.cap * allowance.listed / search.column.groups
    shares = {-1: search.share, 1: 1 - search.share}
    return [side for side in shares if allowance.rounds >= 4 and level < room * shares[side]]


def _plan(allowance: Allowance, search: Search) -> tuple[int, int]:
    """The most rounds of a bisection, and the questions in each."""
    wanted = QUESTIONS_PER_FACTOR * math.log(_clear_answers(allowance, search))
    questions = int(np.clip(wanted, *QUESTIONS))
    return allowance.turns(2 * questions)[0], allowance.turns(questions)[1]


def _bisect(allowance: Allowance, search: Search, level: float) -> Asking[Answers]:
    """Far from the quantile a little of the allowance gives a clear answer, at any magnitude."""
    clear, (rounds, count) = _clear_answers(allowance, search), _plan(allowance, search)
    growth = min(max(clear, 1) ** GROWTH_POWER, MOST_GROWTH)
    answers, rest = Answers.before_any(search.prior, search.column.groups), allowance
    cost, left = min(count / clear, 1 / rounds), 1.0
    shares = np.arange(1, count + 1) / (count + 1)
    for later in reversed(range(rounds)):
        cost = max(cost, left / float((growth ** np.arange(later + 1)).sum()))
        is_last = not later or left < 1.5 * cost
        part, rest = (rest, rest) if is_last else rest.take(cost / left)
        aims = np.linspace(-1, 1, count) if count > 1 else [later % 3 - 1]
        points = [
            Belief(answers, search.prior, AIM * aim * level).dividing([share], 0.3 / (count + 1))
            for aim, share in zip(aims, shares, strict=True)
        ]
        heard = yield from _ask(part, search, Points.joined(points))
        answers, left = answers + heard, left - cost
        if is_last:
            break
        if np.median(np.abs(heard.totals / heard.errors).min(axis=1)) < CLEAR:
            cost *= growth
    return answers


def _ask(allowance: Allowance, search: Search, points: Points) -> Asking[Answers]:
    pairs = zip(allowance.divide(points.edges.shape[1]), points.edges.T, strict=True)
    found = yield from together([_totals(part, search, edges) for part, edges in pairs])
    totals, errors = map(np.column_stack, zip(*found, strict=True))
    return Answers(points.values, points.edges, points.ties, totals, np.maximum(errors, 1e-12))


def _totals(allowance: Allowance, search: Search, edges: Floats) -> Asking[tuple[Floats, Floats]]:
    """Each group's total of ranks at its edge, and its standard error."""
    column, half, shape = search.column, _half_range(allowance, search), _shape(allowance)
    power: Literal[1, 2] = 2 if shape == "l2" else 1
    step = CappedRanks(
        column.of, column.index, search.share, as_tuple(edges), search.rank_cap, power
    )
    summary, middle = (*column.cells, step), 0.0
    if half < search.rank_cap:
        middle = 0.5 - search.share
        summary = (*summary, Columns((0,)), Rescale((middle,), (1.0,)))
    found = yield from noisy_sum(allowance, summary, column.groups, shape, half)
    return found.values + middle * allowance.listed, found.errors


def _half_range(allowance: Allowance, search: Search) -> float:
    """Of a unit's rank. Where all local users answer with one weight, it lies from −q to 1 − q."""
    is_narrow = allowance.model.is_local and not search.column.needs_cap
    return 0.5 if is_narrow and search.column.groups == 1 else search.rank_cap


def _clear_answers(allowance: Allowance, search: Search) -> float:
    """How many it could pay for, about a point beyond all values of a usual group."""
    groups = search.column.groups
    error = _half_range(allowance, search) / search.cap * _error(allowance, groups)
    signal = search.tail * max(allowance.listed, 1) / (groups * CLEAR * error)
    return signal**2 if allowance.model.is_local else signal


def _error(allowance: Allowance, groups: int) -> float:
    return max(sum_error(allowance, groups, _shape(allowance)), 1e-9)


def _shape(allowance: Allowance) -> Shape:
    return "l2" if allowance.model.is_local else "l1"
