"""The audits of single mechanisms and of the meter, each on its worst pair of inputs."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError
from dpcli.core.mechanisms import NoisySum, RandomisedResponse, SelectLargest, SelectQuantile
from dpcli.core.queries import Query
from dpcli.core.request import AsBins
from dpcli.core.units import Ints
from dpcli.evidence.case import FAR, Case
from dpcli.evidence.neighbours import Neighbours
from dpcli.evidence.observer import Transcript

# At a usual δ, Gaussian noise shows its loss only in events too rare to count. Here it does not.
LOOSE_DELTA = Fraction(1, 100)
# A selection is drawn party by party, at a few hundred times the cost of a sum's noise.
SELECTION_SHARE = 0.04
PARTIES, SELECTING_PARTIES = 5000, 100
# A selection's loss nears α as the favoured choice falls behind, but it is then seldom made.
# These many scales behind strike the balance.
BEHIND = 1.0
MOST_UNITS = 1000

Private = RandomisedResponse | NoisySum | SelectQuantile | SelectLargest


def mechanism_cases(budget: Budget) -> Iterator[Case]:
    pure = Budget(budget.alpha)
    ends = Neighbours.of(-FAR, FAR)
    corners = Neighbours.of([-FAR, -FAR], [FAR, FAR])
    keys = replace(Neighbours.of([1, -FAR], [1, FAR]), layout=AsBins(2))
    yield _case("randomised response", RandomisedResponse(pure), ends)
    yield _case("randomised response, 5 symbols", RandomisedResponse(pure, 5), ends)
    yield _case("discrete Laplace", NoisySum(pure), ends)
    yield _case("discrete Laplace, box", NoisySum(pure, 2), corners)
    yield _case("discrete Laplace, ℓ₁ ball", NoisySum(pure, 2, "l1"), corners)
    yield _case("discrete Laplace, ℓ₂ ball", NoisySum(pure, 2, "l2"), corners)
    yield _case("discrete Laplace, sparse", NoisySum(pure, 2, "l1"), keys)
    if budget.delta:
        loose = Budget(budget.alpha, LOOSE_DELTA)
        yield _case("discrete Gaussian", NoisySum(budget), ends)
        yield _case("discrete Gaussian, box, large δ", NoisySum(loose, 2), corners)
        yield _case("discrete Gaussian, ℓ₂ ball, large δ", NoisySum(loose, 2, "l2"), corners)
    yield from _selections(pure)
    yield _case("meter, every user asked twice", RandomisedResponse(pure), ends, times=2)


def _selections(budget: Budget) -> Iterator[Case]:
    # A few cells below the median grow less likely, while many above it grow more so.
    cells = Neighbours.of(-FAR, FAR, [5, 5])
    yield _case("quantile selection", SelectQuantile(budget, 30, 0.5), cells)
    # The changing unit moves from the leading choice to the one that trails.
    lead = min(math.ceil(2 * BEHIND / budget.alpha), MOST_UNITS)
    votes = Neighbours.of([FAR, -FAR], [-FAR, FAR], [[1, 0]] * lead)
    yield _case("largest selection", SelectLargest(budget, 2, signed=False), votes)
    sums = Neighbours.of([FAR, -FAR], [-FAR, FAR], [[1, 1]] + [[1, 0]] * 2 * lead)
    yield _case("largest selection, signed", SelectLargest(budget, 2), sums)


def _case(name: str, mechanism: Private, neighbours: Neighbours, times: int = 1) -> Case:
    selects = isinstance(mechanism, SelectQuantile | SelectLargest)
    count, share = (SELECTING_PARTIES, SELECTION_SHARE) if selects else (PARTIES, 1)

    def play(coins: Ints, seed: int | None) -> Transcript:
        parties = neighbours.parties(coins, mechanism.budget, seed)
        query = Query(np.arange(count), (), mechanism)
        transcript = [[(query, parties.answer(query))]]
        with suppress(BudgetError):
            transcript += [[(query, parties.answer(query))] for _ in range(times - 1)]
        return transcript

    return Case(name, mechanism.budget, neighbours, count, share, play)
