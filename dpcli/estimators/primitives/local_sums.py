"""The mean of the users' vectors where each adds its own noise. A user with no value adds 0."""

import math
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.models import Model
from dpcli.core.public_random import child_seed, words
from dpcli.core.queries import Asking, Report, together
from dpcli.core.spans import even_cuts
from dpcli.core.threads import in_threads
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.levels import ask_levels, level_variance
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Columns, Parity, Present, Rescale
from dpcli.privacy.steps.sparse import Pick
from dpcli.privacy.steps.step import Summary
from dpcli.privacy.steps.vectors import ProjectionSigns, directions

# The variance among users that is expected of a column in [-1, 1]. It weighs the sampling error
# of asking each user about few columns against the noise of asking about many.
USUAL_VARIANCE = 0.1
# More signs than this gain little, and each costs a pass over the data.
MOST_SIGNS = 24
# One query covers about this many numbers, so that a million users take no more memory than a few.
QUERY_NUMBERS = 2**19
# Beside a vector, this share of the users says only whether they have one.
COUNTING_SHARE = 0.08


class LocalMeans(NamedTuple):
    values: Floats
    variances: Floats
    usable: float = 1  # the share of the users who have a value
    usable_variance: float = 0


def ask_means(
    allowance: Allowance, summary: Summary, width: int, shape: str, counted: bool
) -> Asking[LocalMeans | None]:
    """None if nobody answers."""
    if width == 1 and shape in ("box", "l2"):
        found = yield from ask_levels(allowance, (*summary, Columns((0,))), counted)
        return found and LocalMeans(np.array(found[:1]), np.array(found[1:2]), *found[2:])
    if counted:
        counting, rest = allowance.take(COUNTING_SHARE)
        asking: list[Asking[Any]] = [
            ask_means(rest, summary, width, shape, False),
            usable_share(counting, summary),
        ]
        means, (usable, variance) = yield from together(asking)
        return means and means._replace(usable=usable, usable_variance=variance)
    if width == 1:
        stretched = (*summary, Columns((0,)), Rescale((0.5,), (0.5,)))
        found = yield from ask_levels(allowance, stretched, False, blank_is_lowest=True)
        return found and LocalMeans(np.array([found[0] / 2 + 0.5]), np.array([found[1] / 4]))
    if shape == "box":
        return (yield from _by_column(allowance, summary, width))
    if shape == "l2":
        return (yield from _by_signs(allowance, (*summary, Columns(tuple(range(width)))), width))
    picked = (*summary, Pick(child_seed(allowance.seed, "pick")))
    shares = yield from symbol_shares(allowance, picked, width + 1, alone=shape == "counts")
    return shares and LocalMeans(shares.values[:-1], shares.variances[:-1])


def answer_variance(budget: Budget, width: int, shape: str) -> float:
    """Of one user's answer, in each number."""
    if shape == "box" or (shape == "l2" and width == 1):
        return _column_plan(budget, width)[0]
    if width == 1:
        return level_variance(budget) / 4
    if shape == "l2":
        mechanism, signs = _sign_mechanism(budget)
        return 1 / (width * signs * (_mean_projection(width) * mechanism.truthful) ** 2)
    return min(_symbol_variances(budget, width + 1))


def usable_share(allowance: Allowance, summary: Summary = ()) -> Asking[tuple[float, float]]:
    """The share of the users for whom `summary` has a value, and its variance."""
    mechanism = RandomisedResponse(Budget(allowance.budget.alpha), if_blank=0)
    (report,) = yield [allowance.query((*summary, Present()), mechanism)]
    if not report.answered:
        return 1.0, 1.0
    return yes_share(report, mechanism)


def yes_share(report: Report, mechanism: RandomisedResponse) -> tuple[float, float]:
    """The share of all users who would truly say yes, and its variance."""
    users, truthful = report.answered, mechanism.truthful
    share = 0.5 + (report.total() / users - 0.5) / truthful
    # One answer each way is added, so that a few users who all agree do not look certain.
    likely = (min(max(share, 0), 1) * users + 1) / (users + 2)
    return share, ((1 / truthful**2 - 1) / 4 + likely * (1 - likely)) / users


def column_allowances(allowance: Allowance, width: int) -> list[Allowance]:
    """A part for each column. A user answers about one column, or about several at a large α."""
    if not allowance.model.is_local:
        return allowance.divide(width)
    _, questions = _column_plan(allowance.budget, width)
    return [
        part
        for index, question in enumerate(allowance.divide_budget(questions))
        for part in question.divide(len(range(index, width, questions)))
    ]


def _by_column(allowance: Allowance, summary: Summary, width: int) -> Asking[LocalMeans]:
    parts = enumerate(column_allowances(allowance, width))
    asking = [ask_levels(part, (*summary, Columns((index,))), False) for index, part in parts]
    found = np.array(
        [each[:2] if each else (0, 1) for each in (yield from together(asking))], float
    )
    return LocalMeans(found[:, 0], found[:, 1])


@lru_cache(maxsize=256)
def _column_plan(budget: Budget, width: int) -> tuple[float, int]:
    """The least variance in a column, times the users, and the questions a user that give it."""

    def variance(questions: int) -> float:
        columns = np.array([len(range(index, width, questions)) for index in range(questions)])
        groups = float(columns @ columns) / width
        noise = level_variance(Budget(budget.alpha / questions))
        return groups * noise + (groups - 1) * USUAL_VARIANCE

    most = min(width, math.ceil(budget.alpha))
    counts = {round(count) for count in np.geomspace(1, most, 24)}
    return min((variance(count), count) for count in counts)


def symbol_shares(
    allowance: Allowance, summary: Summary, symbols: int, alone: bool = False
) -> Asking[LocalMeans | None]:
    """The share of the users at each symbol. With `alone`, no two will be combined."""
    whole, hashed = _symbol_variances(allowance.budget, symbols)
    if hashed < whole:
        return (yield from hashed_shares(allowance, summary, symbols))
    mechanism = RandomisedResponse(Budget(allowance.budget.alpha), symbols, symbols - 1)
    (report,) = yield [allowance.query(summary, mechanism)]
    if not (users := report.answered):
        return None
    counts = sum(np.bincount(each[:, 0], minlength=symbols) for _, each in report.blocks())
    truthful = mechanism.truthful
    by_chance = (1 - truthful) / symbols
    shares = (np.asarray(counts) / users - by_chance) / truthful
    likely = np.clip(shares, 1 / (users + 1), 1)
    # Too large for one share, but it then holds for differences of them too.
    variances = (by_chance + truthful * likely) / truthful**2
    if alone:
        # A row's symbol is not drawn by lot, so asking all rows leaves no error of sampling.
        asked = users / allowance.listed * (allowance.model == Model.ITEM_LDP)
        variances = variances * (1 - truthful**2 * variances) - asked * likely * (1 - likely)
    return LocalMeans(shares, np.maximum(variances, by_chance) / users)


def _symbol_variances(budget: Budget, symbols: int) -> tuple[float, float]:
    """Of one answer about a usual symbol: if it is sent whole, and if as one bit of a hash."""
    whole, bit = (RandomisedResponse(Budget(budget.alpha), each).truthful for each in (symbols, 2))
    return 1 / (symbols * whole**2), 1 / bit**2


def hashed_shares(
    allowance: Allowance, summary: Summary, symbols: int
) -> Asking[LocalMeans | None]:
    """Each user sends one bit: its symbol's sign in a public random row of a Hadamard matrix."""
    mechanism = RandomisedResponse(Budget(allowance.budget.alpha))
    seed = child_seed(allowance.seed, "rows")
    (report,) = yield [allowance.query((*summary, Parity(seed)), mechanism)]
    if not report.answered:
        return None
    size = 2 ** math.ceil(math.log2(symbols))
    signs = np.zeros(size)
    for parties, bits in report.blocks():
        rows = (words(seed, parties) % size).astype(np.int64)
        signs += np.bincount(rows, 1.0 - 2 * bits[:, 0], size)
    signal = report.answered * mechanism.truthful
    variances = np.full(symbols, report.answered / signal**2)
    return LocalMeans(_hadamard(signs)[:symbols] / signal, variances)


def _hadamard(numbers: Floats) -> Floats:
    """The product with Sylvester's Hadamard matrix, one bit of the index at a time."""
    for bit in range(len(numbers).bit_length() - 1):
        low, high = numbers.reshape(-1, 2, 2**bit).transpose(1, 0, 2)
        numbers = np.stack([low + high, low - high], axis=1).ravel()
    return numbers


@lru_cache(maxsize=256)
def _sign_mechanism(budget: Budget) -> tuple[RandomisedResponse, int]:
    """One sign up to α of about 1.5. Beyond, several signs in one symbol carry more."""
    choices = [
        (RandomisedResponse(Budget(budget.alpha), 2**signs), signs)
        for signs in range(1, MOST_SIGNS + 1)
    ]
    return max(choices, key=lambda choice: choice[1] * choice[0].truthful ** 2)


def _mean_projection(width: int) -> float:
    """The mean size of one coordinate of a random unit vector."""
    return math.exp(math.lgamma(width / 2) - math.lgamma((width + 1) / 2)) / math.sqrt(math.pi)


def _by_signs(allowance: Allowance, summary: Summary, width: int) -> Asking[LocalMeans | None]:
    """Each user's directions, signed by its answer, point along its own vector on average."""
    mechanism, signs = _sign_mechanism(allowance.budget)
    step = ProjectionSigns(signs, child_seed(allowance.seed, "directions"))
    cuts = even_cuts(allowance.units, allowance.units * width // QUERY_NUMBERS + 1)
    batches = [allowance.parties[start:stop] for start, stop in pairwise([0, *cuts, None])]
    reports = yield [
        replace(allowance, parties=batch).query((*summary, step), mechanism) for batch in batches
    ]
    users = sum(report.answered for report in reports)
    if not users:
        return None
    moments = in_threads(lambda report: _moments(report, step, width), reports)
    total, pairs = reduce(np.add, moments) / users
    gain = 1 / (signs * _mean_projection(width) * mechanism.truthful)
    values = gain * total
    # Two signs of one user share only its vector, so their product measures the users' own spread.
    own_squares = gain**2 * mechanism.truthful * pairs * signs / max(signs - 1, 1)
    among_users = np.maximum(own_squares - values**2, 0)
    # The squares of the directions are known, and need no estimate.
    noise = gain**2 * (signs / width + np.maximum(pairs, 0)) - np.minimum(values**2, 1 / width)
    # With a handful of users, the square that was taken off can exceed the whole.
    noise = np.where(noise > 0, noise, gain**2 * signs / width)
    asked = users / len(allowance.setting.party_sizes)
    return LocalMeans(values, np.maximum(noise - asked * among_users, noise / 8) / users)


def _moments(report: Report, step: ProjectionSigns, width: int) -> Floats:
    """Totals over users of their signed directions' sum, and of the products of distinct ones."""
    sums, squares = np.zeros((2, report.answered, width))
    for bit in range(step.count):
        signed = directions(step.seed, bit, report.parties, width)
        signed *= 2.0 * (report.values[:, :1] >> bit & 1) - 1
        sums += signed
        squares += signed**2
    return np.array([sums.sum(axis=0), (sums**2 - squares).sum(axis=0)])
