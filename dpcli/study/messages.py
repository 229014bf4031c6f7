"""The messages of a study, field for field as they stand in its folder."""

from dataclasses import dataclass
from typing import Any, Literal

from dpcli.core.bounds import Bounds
from dpcli.core.budget import Budget
from dpcli.core.mechanisms import NoisySum, RandomisedResponse, SelectLargest, SelectQuantile
from dpcli.core.request import Layout
from dpcli.core.steps import Step
from dpcli.privacy.ledger_protection import ROW, USER, USER_AT_SITE

FORMAT = 1
CommandName = Literal["mean", "sparse-mean", "density", "regress", "curve"]
Asks = Literal["columns", "sizes", "answers"]
# The mechanism without noise is not among them, so no message can name it.
PrivateMechanism = RandomisedResponse | NoisySum | SelectQuantile | SelectLargest
# For each party, one list of whole numbers for each query that asks it; or its column names.
Answers = dict[str, Any]


@dataclass(frozen=True)
class Study:
    id: str
    command: CommandName
    model: Literal["user-ldp", "federated"]
    budget: Budget  # the most that the study costs any party
    party_column: str | None  # what the collector takes the parties' id column to be called
    user_column: str | None  # where a site protects its users, not its rows
    seed: int  # of the public randomness
    options: dict[str, Any]  # the command's; no party acts on them
    parties: tuple[str, ...]  # ascending

    @property
    def unit(self) -> str:
        if self.model == "user-ldp":
            return USER
        return ROW if self.user_column is None else USER_AT_SITE


@dataclass(frozen=True)
class Reading:
    """How a party turns its rows into the data of its units."""

    columns: tuple[str, ...]
    bounds: tuple[Bounds | None, ...]
    layout: Layout
    row_counts: bool = False  # in place of its data, each unit holds log₂ of its usable rows


@dataclass(frozen=True)
class Question:
    """A query, as it is sent."""

    parties: tuple[int, ...]  # positions in the roster
    summary: tuple[Step, ...]
    mechanism: PrivateMechanism


@dataclass(frozen=True)
class Round:
    study: str
    round: int
    asks: Asks
    reading: Reading | None = None
    sizes: tuple[int, ...] = ()  # what each site of the study reported; 0 if it did not
    queries: tuple[Question, ...] = ()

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


@dataclass(frozen=True)
class Reply:
    """A report file: the answers of one party, or of several."""

    study: str
    round: int
    digest: str  # of the round's file, so that an answer to an altered query is never counted
    answers: Answers


@dataclass(frozen=True)
class SetAside:
    file: str
    party: str | None  # None where it is the whole file
    reason: str


@dataclass(frozen=True)
class Closing:
    """What the collector accepted in a round. Replaying needs no report file."""

    digest: str
    files: dict[str, str]  # each file that was looked at, with its digest
    set_aside: tuple[SetAside, ...]
    answers: Answers


@dataclass(frozen=True)
class Result:
    study: str
    release: dict[str, Any]
