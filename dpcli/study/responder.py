"""Working out an owner's answers. Those that touch data all come from `privacy.parties`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.errors import FileError, MalformedError
from dpcli.core.queries import Query
from dpcli.core.request import AsMeans
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import Mechanism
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


class Responder:
    """Answers a round's queries. The noise is the operating system's: no seed can reach it."""

    def __init__(
        self, study: Study, message: Round, held: PartyData, asked: Mapping[str, Sequence[int]]
    ) -> None:
        self._study, self._queries, self._blank = study, message.queries, set(held.blank)
        self._roster = message.roster(study)
        self._positions = {party: position for position, party in enumerate(self._roster)}
        sizes = dict(zip(held.parties, held.sizes.tolist(), strict=True))
        self._check(message, sizes | dict.fromkeys(held.blank, 1), asked)
        # A party outside the roster takes the position of the one before it. It is never asked,
        # since a position stands for the first party that has it.
        known = np.array([self._positions.get(party, -1) for party in held.parties], np.int64)
        positions = np.maximum.accumulate(known)
        self._parties = Parties(held.data, held.sizes, study.budget, Entropy(), positions)

    def _check(
        self, message: Round, sizes: Mapping[str, int], asked: Mapping[str, Sequence[int]]
    ) -> None:
        reported = dict(zip(self._study.parties, message.sizes, strict=False))
        units: dict[int, int] = {}
        for party in sizes.keys() & asked.keys():
            if reported.get(party, 1) != sizes[party]:
                raise FileError(
                    f"Party '{party}' does not have the size that the study counts on. Answer "
                    "every round from the same file."
                )
            for number in asked[party]:
                units[number] = units.get(number, 0) + sizes[party]
        assert message.reading is not None
        for number in sorted(units):
            self._rehearse(message.reading, number, units[number])

    def _rehearse(self, reading: Reading, number: int, units: int) -> None:
        query, local = self._queries[number], self._study.model == "user-ldp"
        form = (AsMeans(), 1) if reading.row_counts else (reading.layout, len(reading.columns))
        try:
            rehearse(query.summary, query.mechanism, made_up(*form), local, units)
        except MalformedError as flaw:
            raise FileError(
                f"Query {number + 1} cannot be carried out: {flaw}.\n"
                "Nothing was sent. The collector must restore the round, or open a new study."
            ) from None

    def answer(self, number: int, parties: Sequence[str]) -> dict[str, list[Any]]:
        query, answers = self._queries[number], {}
        positions = sorted(self._positions[party] for party in parties if party not in self._blank)
        if positions:
            sent = self._parties.answer(Query(np.array(positions), query.summary, query.mechanism))
            names = [self._roster[position] for position in sent.parties.tolist()]
            answers = dict(zip(names, sent.values.tolist(), strict=True))
        return answers | self._noise_alone(query.mechanism, self._blank.intersection(parties))

    def _noise_alone(self, mechanism: Mechanism, users: Collection[str]) -> dict[str, Any]:
        """The mechanism on a neutral input. Any input is as private as a real one."""
        if not users:
            return {}
        count, entropy = len(users), Entropy()
        data = mechanism.neutral(count, entropy)
        parties = Parties(data, np.ones(count, np.int64), self._study.budget, entropy)
        report = parties.answer(Query(np.arange(count), (), mechanism))
        return dict(zip(users, report.values.tolist(), strict=True))


Answerer = Statement | Responder
