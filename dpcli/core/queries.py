"""What passes between an estimator and the parties that hold the data."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from dpcli.core.budget import Budget
from dpcli.core.models import Model
from dpcli.core.protection import Neighbours
from dpcli.core.rounds import Clock
from dpcli.core.units import Ints

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from dpcli.core.shelf import Shelf
    from dpcli.core.spans import PartySet

Result = TypeVar("Result")
ANSWERS_AT_ONCE = 2**17


@dataclass
class Usable:
    """The share of local units that have a value, and its relative variance.

    It may be measured beside an estimator's first round, so it is read only after the answers.
    """

    share: float = 1.0
    error: float = 0.0


@dataclass(frozen=True)
class Setting:
    """All that an estimator knows before it asks. Every field is public.

    A party is whoever adds noise: each unit under a local model, each site under `federated`,
    and the file's holder otherwise.
    """

    model: Model
    budget: Budget | None  # None under the model `none`
    party_sizes: Ints  # (parties,): the usable units that each is taken to hold, to plan by
    seed: int  # of the public randomness
    rows_per_unit: float | None = None  # median, measured or declared; 1 where a row is the unit
    site_names: Sequence[str] = ()
    neighbours: Neighbours = Neighbours.REPLACE
    roster: Ints | None = None  # (parties,): the units that each lists, where that is public
    # Whether `party_sizes` may be wrong, so that a sum needs a count of its own to become a mean.
    counted: bool = False
    size_error: float | None = None  # the noise in each of `party_sizes`, if they were measured
    usable: Usable = field(default_factory=Usable)
    public: tuple[str, ...] = ("columns",)  # the exact facts that stand here
    shuffled: bool = False  # the parties stand in a random order, so any run of them is a sample
    clock: Clock = field(default_factory=Clock)

    def everyone(self) -> "PartySet":
        from dpcli.core.spans import Spans

        parties = Spans.up_to(len(self.party_sizes))
        return parties if self.shuffled else parties.listed()


@dataclass(frozen=True)
class Query:
    """Asks each of `parties` to put its units through `summary`, and then through `mechanism`."""

    parties: "PartySet"
    summary: tuple[Any, ...]  # steps and mechanisms are plain data, which `privacy` declares
    mechanism: Any
    about_rows: bool = False  # in place of its data, each unit holds log₂ of its usable rows


class Report:
    """The answers to one query. In a study some parties, or all, may be missing.

    Where each row is a party they may not fit in memory, so local answers are read in `blocks`.
    """

    def __init__(self, parties: "PartySet", values: "NDArray[Any] | Shelf") -> None:
        self._parties, self._values = parties, values
        self.answered = len(parties)

    @property
    def parties(self) -> Ints:
        """Those that answered, ascending."""
        from dpcli.core.spans import listed

        return listed(self._parties)

    @property
    def values(self) -> "NDArray[Any]":
        """(parties, numbers in one answer); whole numbers unless exact."""
        return self._values[:]

    def blocks(self) -> Iterator[tuple[Ints, "NDArray[Any]"]]:
        """`parties` and `values`, some at a time."""
        for start in range(0, self.answered, ANSWERS_AT_ONCE):
            some = slice(start, start + ANSWERS_AT_ONCE)
            block = Report(self._parties[some], self._values[some])
            yield block.parties, block.values

    def total(self) -> int:
        """Of all numbers in all answers."""
        return sum(int(values.sum()) for _, values in self.blocks())


# An estimator yields the queries of one round, receives a report for each, and returns its result.
Asking = Generator[list[Query], list[Report], Result]


def drive(estimator: Asking[Result], answer: Callable[[Query], Report]) -> Result:
    """Run an estimator to its end against parties that answer at once."""
    try:
        queries = next(estimator)
        while True:
            queries = estimator.send([answer(query) for query in queries])
    except StopIteration as end:
        return end.value


def together(estimators: Sequence[Asking[Result]]) -> Asking[list[Result]]:
    """Run estimators side by side, so that they share their rounds."""
    results: dict[int, Result] = {}
    inboxes: dict[int, Any] = dict.fromkeys(range(len(estimators)))
    while True:
        asked: dict[int, list[Query]] = {}
        for index, inbox in inboxes.items():
            try:
                asked[index] = estimators[index].send(inbox)
            except StopIteration as end:
                results[index] = end.value
        if not asked:
            return [results[index] for index in range(len(estimators))]
        reports = iter((yield [query for queries in asked.values() for query in queries]))
        inboxes = {index: [next(reports) for _ in queries] for index, queries in asked.items()}


def timed(estimator: Asking[Result], clock: Clock) -> Asking[Result]:
    """Count each of the estimator's rounds off the clock."""
    try:
        queries = next(estimator)
        while True:
            clock.left -= 1
            queries = estimator.send((yield queries))
    except StopIteration as end:
        return end.value
