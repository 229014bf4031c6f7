"""The audits of single mechanisms and of the meter, each on its worst pairs of inputs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import get_args

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError
from dpcli.core.queries import Query, Report
from dpcli.core.request import AsBins
from dpcli.core.units import Ints
from dpcli.evidence.case import Case, Heard
from dpcli.evidence.half_noise import answer_with_half_noise
from dpcli.evidence.inputs import Inputs
from dpcli.evidence.observer import weigh
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms import AnyMechanism
from dpcli.privacy.mechanisms.mechanism import FAR, WorstCase
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.parties import Parties

SELECTION_SHARE = 0.04
PARTIES, SELECTING_PARTIES = 5000, 100


def mechanism_cases(budget: Budget) -> Iterator[Case]:
    for kind in get_args(AnyMechanism):
        yield from map(_case, kind.worst_cases(budget))
    response = RandomisedResponse(Budget(budget.alpha))
    yield _case(WorstCase("meter, every user asked twice", response, -FAR, FAR), times=2)


def _case(worst: WorstCase, times: int = 1) -> Case:
    mechanism, inputs = worst.mechanism, Inputs.of(worst.first, worst.second, worst.others)
    if worst.keyed:
        inputs = replace(inputs, layout=AsBins(mechanism.answer_length))
    count, share = (SELECTING_PARTIES, SELECTION_SHARE) if mechanism.selects else (PARTIES, 1)
    claim, query = mechanism.cost(worst.neighbours), Query(np.arange(count), (), mechanism)

    def play(coins: Ints, seed: int | None, halved: bool) -> Heard:
        data, sizes = inputs.data(coins), inputs.sizes(coins)
        parties = Parties(data, sizes, claim, Entropy(seed), neighbours=worst.neighbours)

        def ask() -> Report:
            return (
                answer_with_half_noise(query, parties.answer) if halved else parties.answer(query)
            )

        transcript = [[(query, ask())]]
        with suppress(BudgetError):
            transcript += [[(query, ask())] for _ in range(times - 1)]
        return Heard(weigh(transcript, inputs, count))

    return Case(worst.name, claim, count, share * worst.effort, play)
