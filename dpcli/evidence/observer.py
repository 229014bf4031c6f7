"""The observer of reports: it knows both inputs, hears every answer, and weighs the two.

A score is about the log likelihood ratio of a party's reports. A poor score would cost the audit
power, but could never make it accuse a sound mechanism.
"""

from itertools import chain

import numpy as np

from dpcli.core.queries import Query, Report
from dpcli.core.units import Floats, Ints
from dpcli.evidence.case import Clues
from dpcli.evidence.inputs import Inputs
from dpcli.privacy.mechanisms.mechanism import PROOF, Mechanism
from dpcli.privacy.steps.step import summarise

# The queries of each round, with their reports.
Transcript = list[list[tuple[Query, Report]]]


def weigh(transcript: Transcript, neighbours: Inputs, parties: int) -> Clues:
    """For each party, how strongly its reports speak for the second input."""
    total = np.zeros(parties)
    for query, report in chain.from_iterable(transcript):
        if len(report.parties):
            # Only a party of one unit has public randomness of its own. Larger ones are alike.
            asked = report.parties if neighbours.units == 1 else report.parties[:1]
            first, second = both_totals(query, neighbours, asked)
            np.add.at(
                total, report.parties, mechanism_of(query).evidence(report.values, first, second)
            )
    return as_clues(total)


def as_clues(scores: Floats) -> Clues:
    # Rounding keeps equal evidence equal, in whatever order it was added up.
    return {"the reports": np.nan_to_num(scores, posinf=PROOF, neginf=-PROOF).round(9)}


def mechanism_of(query: Query) -> Mechanism:
    assert isinstance(query.mechanism, Mechanism), "the meter refuses an exact answer"
    return query.mechanism


def both_totals(query: Query, neighbours: Inputs, parties: Ints) -> tuple[Ints, Ints]:
    """What these parties would add their noise to, under each input."""
    mechanism = mechanism_of(query)

    def totals(coin: int) -> Ints:
        coins = np.full(len(parties), coin)
        sizes = neighbours.sizes(coins)
        if not sizes.any():
            return np.tile(mechanism.blank_totals(), (len(parties), 1))
        with np.errstate(all="ignore"):
            numbers = summarise(query.summary, neighbours.data(coins), parties.repeat(sizes))
            return mechanism.totals(numbers, sizes)

    return totals(0), totals(1)
