"""The observer of an audit: it knows both inputs, hears every report, and weighs the two.

A score is about the log likelihood ratio of a party's reports. A poor score would cost the audit
power, but could never make it accuse a sound mechanism.
"""

from itertools import chain

import numpy as np

from dpcli.core.queries import Query, Report
from dpcli.core.units import Floats
from dpcli.evidence.inputs import Inputs
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.exact import ExactMoments
from dpcli.privacy.mechanisms.mechanism import PROOF, Mechanism
from dpcli.privacy.steps.step import summarise

# The queries of each round, with their reports.
Transcript = list[list[tuple[Query, Report]]]


def scores(transcript: Transcript, neighbours: Inputs, parties: int) -> Floats:
    """For each party, how strongly its reports speak for the second input."""
    total = np.zeros(parties)
    with np.errstate(all="ignore"):
        for query, report in chain.from_iterable(transcript):
            if len(report.parties):
                np.add.at(total, report.parties, _weigh(query, report, neighbours))
    # Rounding keeps equal evidence equal, in whatever order it was added up.
    return np.nan_to_num(total, posinf=PROOF, neginf=-PROOF).round(9)


def _weigh(query: Query, report: Report, neighbours: Inputs) -> Floats:
    mechanism, sent = query.mechanism, report.values
    # Only a party of one unit is asked with public randomness of its own. Larger ones are alike.
    parties = report.parties if neighbours.units == 1 else report.parties[:1]
    sizes = np.full(len(parties), neighbours.units)
    inputs = [
        summarise(query.summary, neighbours.data(np.full(len(sizes), coin)), parties.repeat(sizes))
        for coin in (0, 1)
    ]
    if isinstance(mechanism, ExactMoments):
        first, second = (mechanism.run(each, sizes, Entropy()) for each in inputs)
        return PROOF * np.sign(np.abs(sent - first).sum(axis=1) - np.abs(sent - second).sum(axis=1))
    assert isinstance(mechanism, Mechanism)
    return mechanism.evidence(sent, *(mechanism.totals(each, sizes) for each in inputs))
