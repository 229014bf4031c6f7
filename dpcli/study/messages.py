"""The messages of a study, field for field as they stand in its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from dpcli.core.bounds import Bounds
from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours, Unit
from dpcli.core.queries import Report
from dpcli.core.request import Layout, Request
from dpcli.core.selection import Condition, Derived, Grouping
from dpcli.core.units import Ints
from dpcli.privacy.mechanisms import AnyMechanism
from dpcli.privacy.steps import AnyStep

FORMAT = 2
REPORT = "report"
Asks = Literal["columns", "sizes", "answers"]
# For each party, one list of whole numbers for each query that asks it; or its column names.
Answers = dict[str, Any]
Kind = Literal["units", "means", "amounts", "residuals", "ranks", "shape", "moments", "terms"]


class Message(Struct, frozen=True, forbid_unknown_fields=True):
    """A field that this release does not know could change what the others mean."""


class Study(Message, frozen=True):
    id: str
    command: str
    model: Literal["user-ldp", "federated"]
    budget: Budget  # the most that the study costs any party
    party_column: str | None  # what the collector takes the parties' id column to be called
    user_column: str | None  # where a site protects its users, not its rows
    seed: int  # of the public randomness
    options: dict[str, Any]  # the command's; no party acts on them
    parties: tuple[str, ...]  # ascending
    # The first format has none of the fields below, and means what their defaults say.
    neighbours: Neighbours = Neighbours.REPLACE
    hides_sizes: bool = False  # no site states its size
    # Whether a site's stated size is its roster. If not, it may be its usable units.
    states_rosters: bool = False
    rounds_at_most: int | None = None

    @property
    def unit(self) -> Unit:
        if self.model == "user-ldp":
            return Unit.USER
        return Unit.ROW if self.user_column is None else Unit.USER_AT_SITE

    @property
    def drawn(self) -> Ints | None:
        """The positions of those who may be asked, unless all may."""
        return None


class Listed(Message, frozen=True):
    """One statistic of a report, as it stands in the study's options."""

    name: str
    command: str
    options: dict[str, Any]
    weight: Fraction
    budget: Budget
    drawn: tuple[int, ...] | None  # under user-ldp, the users who answer for it
    report_bounds: Any  # which hold unless its options have their own
    rounds_at_most: int | None = None

    @property
    def shares_bounds(self) -> bool:
        return "bounds" not in self.options


class Member(Study, frozen=True, kw_only=True):
    """One statistic of a report, as a study of its own. It is never sent."""

    listed: Listed

    @property
    def drawn(self) -> Ints | None:
        return None if self.listed.drawn is None else np.array(self.listed.drawn, np.int64)


class Reading(Message, frozen=True):
    """How a party turns its rows into the data of its units."""

    columns: tuple[str, ...]
    bounds: tuple[Bounds | None, ...]
    layout: Layout
    row_counts: bool = False  # in place of its data, each unit holds log₂ of its usable rows
    where: tuple[Condition, ...] = ()
    by: tuple[Grouping, ...] = ()
    derived: tuple[Derived, ...] = ()
    time_zone: str | None = None

    def request(self) -> Request:
        """With the columns as the collector named them, and no ids."""
        fields = ("where", "by", "derived", "time_zone")
        more = {name: getattr(self, name) for name in fields}
        return Request(self.columns, self.bounds, self.layout, **more)


class Question(Message, frozen=True):
    """A query, as it is sent."""

    parties: tuple[int, ...]  # positions in the roster
    summary: tuple[AnyStep, ...]
    mechanism: AnyMechanism


class Part(Message, frozen=True):
    """A run of a round's queries, with the reading that they are put to."""

    name: str  # of the statistic, in a report
    reading: Reading
    queries: int  # how many


class Round(Message, frozen=True):
    study: str
    round: int
    asks: Asks
    reading: Reading | None = None
    sizes: tuple[int, ...] = ()  # what each site stated, or 0; empty where sizes are hidden
    queries: tuple[Question, ...] = ()

    def parts(self) -> list[tuple[Part, range]]:
        """Each with the numbers of its queries. None where columns are asked."""
        count = len(self.queries)
        return [(Part("", self.reading, count), range(count))] if self.reading else []

    def roster(self, study: Study) -> tuple[str, ...]:
        """The parties that positions refer to: all but the sites that gave no size."""
        if not self.sizes:
            return study.parties
        return tuple(party for party, size in zip(study.parties, self.sizes, strict=True) if size)

    def asked(self, study: Study) -> dict[str, list[int]]:
        """For each party that is asked, the numbers of its queries. Other rounds ask one thing."""
        if self.asks != "answers":
            return {party: [0] for party in study.parties}
        roster = self.roster(study)
        numbers: dict[str, list[int]] = {}
        for number, query in enumerate(self.queries):
            for position in query.parties:
                numbers.setdefault(roster[position], []).append(number)
        return numbers

    def reports(self, study: Study, answers: Answers) -> list[Report]:
        """The accepted answers, by query."""
        roster, reports = self.roster(study), []
        unread = {party: iter(answer) for party, answer in answers.items()}
        for query in self.queries:
            present = [position for position in query.parties if roster[position] in unread]
            values = np.array([next(unread[roster[position]]) for position in present], np.int64)
            values = values.reshape(-1, query.mechanism.answer_length)
            reports.append(Report(np.array(present, np.int64), values))
        return reports


class SharedRound(Round, frozen=True, kw_only=True):
    """A round of a report. It has a reading for each statistic, and none of its own."""

    statistics: tuple[Part, ...]

    def parts(self) -> list[tuple[Part, range]]:
        ends = accumulate(each.queries for each in self.statistics)
        pairs = zip(self.statistics, ends, strict=True)
        return [(each, range(end - each.queries, end)) for each, end in pairs]


class Measure(Message, frozen=True):
    """What the numbers that go into one query's mechanism stand for. Each list has one for each.

    A number x stands for offset + scale·x, at a place among those that `source` gives a unit.
    """

    query: int
    kind: Kind
    source: tuple[AnyStep, ...]
    places: tuple[int, ...]  # -1 for a number that no figure needs
    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    reaches: tuple[float, ...]  # a unit's number counts as lying within this of the offset
    in_ball: bool  # and all its numbers shrink together if they are too long


class Readout(Message, frozen=True):
    """How a round's answers give figures, whatever has become of its estimator."""

    round_checksum: str
    measures: tuple[Measure, ...]


@dataclass(frozen=True)
class Heard:
    """A round as it was asked, with the answers that were accepted."""

    message: Round
    answers: Answers
    measures: tuple[Measure, ...]


History = Sequence[Heard]


class Reply(Message, frozen=True):
    """A report file: the answers of one party, or of several."""

    study: str
    round: int
    digest: str  # of the round's file, so that an answer to an altered query is never counted
    answers: Answers


class SetAside(Message, frozen=True):
    file: str
    party: str | None  # None where it is the whole file
    reason: str


class Closing(Message, frozen=True):
    """What the collector accepted in a round. Replaying needs no report file."""

    digest: str
    files: dict[str, str]  # each file that was looked at, with its digest
    set_aside: tuple[SetAside, ...]
    answers: Answers


class Result(Message, frozen=True):
    study: str
    release: dict[str, Any]
