"""The audits of single mechanisms and of the meter, each on its worst pair of inputs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import get_args

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError
from dpcli.core.queries import Query
from dpcli.core.request import AsBins
from dpcli.core.units import Ints
from dpcli.evidence.case import Case
from dpcli.evidence.inputs import Inputs
from dpcli.evidence.observer import Transcript
from dpcli.privacy.mechanisms import AnyMechanism
from dpcli.privacy.mechanisms.mechanism import FAR, WorstCase
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse

SELECTION_SHARE = 0.04
PARTIES, SELECTING_PARTIES = 5000, 100


def mechanism_cases(budget: Budget) -> Iterator[Case]:
    for kind in get_args(AnyMechanism):
        yield from map(_case, kind.worst_cases(budget))
    response = RandomisedResponse(Budget(budget.alpha))
    yield _case(WorstCase("meter, every user asked twice", response, -FAR, FAR), times=2)


def _case(worst: WorstCase, times: int = 1) -> Case:
    mechanism, neighbours = worst.mechanism, Inputs.of(worst.first, worst.second, worst.others)
    if worst.keyed:
        neighbours = replace(neighbours, layout=AsBins(mechanism.answer_length))
    count, share = (SELECTING_PARTIES, SELECTION_SHARE) if mechanism.selects else (PARTIES, 1)

    def play(coins: Ints, seed: int | None) -> Transcript:
        parties = neighbours.parties(coins, mechanism.budget, seed)
        query = Query(np.arange(count), (), mechanism)
        transcript = [[(query, parties.answer(query))]]
        with suppress(BudgetError):
            transcript += [[(query, parties.answer(query))] for _ in range(times - 1)]
        return transcript

    return Case(worst.name, mechanism.budget, neighbours, count, share, play)
