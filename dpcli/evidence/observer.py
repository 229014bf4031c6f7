"""The observer of an audit: it knows both inputs, hears every report, and weighs the two.

A score is about the log likelihood ratio of a party's reports. A poor score would cost the audit
power, but could never make it accuse a sound mechanism.
"""

from itertools import chain
from typing import assert_never

import numpy as np

from dpcli.core.mechanisms import (
    ExactMoments,
    NoisySum,
    RandomisedResponse,
    SelectLargest,
    SelectQuantile,
)
from dpcli.core.queries import Query, Report
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.evidence.neighbours import Neighbours
from dpcli.evidence.selection import quantile_moves
from dpcli.privacy.clipping import clipped_sums, symbols_of
from dpcli.privacy.mechanisms import SCORE_GRID, exact_moments
from dpcli.privacy.steps import summarise

# The queries of each round, with their reports.
Transcript = list[list[tuple[Query, Report]]]

# The weight of an answer that only one of the inputs could have given.
PROOF = 1e9


def scores(transcript: Transcript, neighbours: Neighbours, parties: int) -> Floats:
    """For each party, how strongly its reports speak for the second input."""
    total = np.zeros(parties)
    with np.errstate(all="ignore"):
        for query, report in chain.from_iterable(transcript):
            if len(report.parties):
                np.add.at(total, report.parties, _weigh(query, report, neighbours))
    # Rounding keeps equal evidence equal, in whatever order it was added up.
    return np.nan_to_num(total, posinf=PROOF, neginf=-PROOF).round(9)


def _weigh(query: Query, report: Report, neighbours: Neighbours) -> Floats:
    mechanism, sent = query.mechanism, report.values
    # Only a party of one unit is asked with public randomness of its own. Larger ones are alike.
    parties = report.parties if neighbours.units == 1 else report.parties[:1]
    sizes = np.full(len(parties), neighbours.units)
    inputs = [
        summarise(query.summary, neighbours.data(np.full(len(sizes), coin)), parties.repeat(sizes))
        for coin in (0, 1)
    ]
    match mechanism:
        case RandomisedResponse():
            return _response(mechanism, sent[:, 0], inputs)
        case NoisySum():
            return _sum(mechanism, sent, inputs, sizes)
        case SelectQuantile():
            return _quantile(mechanism, sent[:, 0], inputs)
        case SelectLargest():
            return _largest(mechanism, sent, inputs, sizes)
        case ExactMoments():
            first, second = (np.abs(sent - exact_moments(each)).sum(axis=1) for each in inputs)
            return PROOF * np.sign(first - second)
        case _:
            assert_never(mechanism)


def _response(mechanism: RandomisedResponse, sent: Ints, inputs: list[UnitData]) -> Floats:
    first, second = (symbols_of(each, mechanism.symbols) for each in inputs)
    stray = np.sign(sent - np.clip(sent, 0, mechanism.symbols - 1))
    matches = (sent == second).astype(float) - (sent == first)
    return float(mechanism.budget.alpha) * matches + PROOF * stray * np.sign(second - first)


def _sum(mechanism: NoisySum, sent: Ints, inputs: list[UnitData], sizes: Ints) -> Floats:
    first, second = (
        (sent - clipped_sums(each, sizes, mechanism.width, mechanism.shape, mechanism.grid))
        / mechanism.scale
        for each in inputs
    )
    if mechanism.budget.delta:
        return ((first - second) * (first + second)).sum(axis=1) / 2
    return (np.abs(first) - np.abs(second)).sum(axis=1)


def _quantile(mechanism: SelectQuantile, sent: Ints, inputs: list[UnitData]) -> Floats:
    cells = mechanism.cells
    first, second = (
        quantile_moves(np.bincount(symbols_of(each, cells), minlength=cells), mechanism.share)
        for each in inputs
    )
    return (first - second)[sent] * float(mechanism.budget.alpha) / 2


def _largest(mechanism: SelectLargest, sent: Ints, inputs: list[UnitData], sizes: Ints) -> Floats:
    first, second = (
        np.abs(clipped_sums(each, sizes, mechanism.width, "box", SCORE_GRID, mechanism.signed))
        for each in inputs
    )
    gains = np.take_along_axis(second - first, sent, axis=1).mean(axis=1) / SCORE_GRID
    return gains * float(mechanism.budget.alpha) / (4 if mechanism.signed else 2)
