"""Working out an owner's answers. Those that touch data all come from `privacy.parties`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.errors import FileError, MalformedError
from dpcli.core.queries import Query
from dpcli.core.request import AsMeans
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties
from dpcli.privacy.rules import made_up, rehearse
from dpcli.study.messages import Reading, Round, Study
from dpcli.study.party_data import PartyData


@dataclass(frozen=True)
class Statement:
    """Public facts, which are sent as they are: each party's columns, or its size."""

    facts: Mapping[str, list[Any]]

    def answer(self, number: int, parties: Sequence[str]) -> dict[str, list[Any]]:
        return {party: self.facts[party] for party in parties}


# Where a site's size is hidden, it must not decide which queries are too large.
NOMINAL_UNITS = 2**13


class Responder:
    """Answers a round's queries. The noise is the operating system's: no seed can reach it."""

    def __init__(
        self,
        study: Study,
        message: Round,
        data: Mapping[Reading, PartyData],
        asked: Mapping[str, Sequence[int]],
    ) -> None:
        self._study, self._queries = study, message.queries
        self._roster = message.roster(study)
        self._positions = {party: position for position, party in enumerate(self._roster)}
        self._readings = [part.reading for part, numbers in message.parts() for _ in numbers]
        held, *_ = data.values()
        self._check(message, dict(zip(held.parties, held.rosters.tolist(), strict=True)), asked)
        # Each has its own meter. The ledger holds their total within the study's budget.
        self._parties = {reading: self._played(each) for reading, each in data.items()}

    def _played(self, held: PartyData) -> Parties:
        # A party outside the roster takes the position of the one before it. It is never asked,
        # since a position stands for the first party that has it.
        known = np.array([self._positions.get(party, -1) for party in held.parties], np.int64)
        positions, study = np.maximum.accumulate(known), self._study
        return Parties(held.data, held.sizes, study.budget, Entropy(), positions, study.neighbours)

    def _check(
        self, message: Round, rosters: Mapping[str, int], asked: Mapping[str, Sequence[int]]
    ) -> None:
        """A refusal shows, so it may depend on the rosters only where those are public."""
        study, stated = self._study, dict(zip(self._study.parties, message.sizes, strict=False))
        units: dict[int, int] = {}
        for party in rosters.keys() & asked.keys():
            size = NOMINAL_UNITS if study.hides_sizes else rosters[party]
            lacking = size - stated.get(party, size)
            if lacking < 0 or (lacking and study.states_rosters):
                raise FileError(
                    f"Party '{party}' does not have the size that the study counts on. Answer "
                    "every round from the same file."
                )
            for number in asked[party]:
                units[number] = size if study.hides_sizes else units.get(number, 0) + size
        for number in sorted(units):
            self._rehearse(self._readings[number], number, units[number])

    def _rehearse(self, reading: Reading, number: int, units: int) -> None:
        query, local = self._queries[number], self._study.model == "user-ldp"
        form = (AsMeans(), 1) if reading.row_counts else (reading.layout, len(reading.columns))
        try:
            rehearse(
                query.summary,
                query.mechanism,
                made_up(*form, reading.by),
                local,
                units,
            )
        except MalformedError as flaw:
            raise FileError(
                f"Query {number + 1} cannot be carried out: {flaw}.\n"
                "Nothing was sent. The collector must restore the round, or open a new study."
            ) from None

    def answer(self, number: int, parties: Sequence[str]) -> dict[str, list[Any]]:
        query, positions = self._queries[number], sorted(map(self._positions.__getitem__, parties))
        played = self._parties[self._readings[number]]
        sent = played.answer(Query(np.array(positions), query.summary, query.mechanism))
        names = [self._roster[position] for position in sent.parties.tolist()]
        return dict(zip(names, sent.values.tolist(), strict=True))


Answerer = Statement | Responder
