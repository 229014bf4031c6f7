"""Parties that hold raw data and answer queries: the one door from data to a release."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours
from dpcli.core.queries import Query, Report
from dpcli.core.records import Records, as_records
from dpcli.core.shelf import Shelf
from dpcli.core.spans import PartySet, Spans, listed
from dpcli.core.units import Ints, UnitData
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.meter import Meter
from dpcli.privacy.rules import check_summary


class Parties:
    """Plays every party whose usable units are in `data`: the first `sizes[0]` are party 0's.

    A party with none answers all the same. `positions` gives the parties' ascending places in a
    study's list, where they are not the whole of it. A budget of None means no privacy, and is the
    only way to get an exact answer. A `meter` that is given takes the place of one for the budget.
    """

    def __init__(
        self,
        data: UnitData | Records,
        sizes: Ints,
        budget: Budget | None,
        entropy: Entropy,
        positions: Ints | None = None,
        neighbours: Neighbours = Neighbours.REPLACE,
        row_counts: Ints | None = None,
        meter: Meter | None = None,
    ) -> None:
        self._records, self._row_counts, self._neighbours = as_records(data), row_counts, neighbours
        self._sizes = sizes = np.asarray(sizes, np.int64)
        self._entropy = entropy
        self._positions = positions
        all_lone = sizes.min(initial=1) == sizes.max(initial=1) == 1
        self._first_units = None if all_lone else np.cumsum(sizes) - sizes
        self._last_answers: Shelf | None = None
        self.meter = None if budget is None else meter or Meter(budget, len(sizes))

    def answer(self, query: Query) -> Report:
        """The answers of those who are asked and are played here. They pay before they answer."""
        check_summary(query.summary)
        asked = places = query.parties
        if self._positions is not None:
            asked = listed(asked)[np.isin(listed(asked), self._positions)]
            places = np.searchsorted(self._positions, asked)
        if self.meter is not None:
            self.meter.charge(places, query.mechanism.cost(self._neighbours))
        if not len(places):
            return Report(asked, np.zeros((0, 1), np.int64))
        answers = self._answers(query, asked, places)
        if isinstance(asked, Spans):
            return Report(asked, self._shelved(answers))
        if not isinstance(query.mechanism, Mechanism):  # these give any number of rows
            parts = list(answers)
            return Report(asked, np.concatenate([each for each in parts if len(each)] or parts))
        # With many sites and long answers, the parts and the whole would not both fit in memory.
        rows = np.empty((len(asked), query.mechanism.answer_length), np.int64)
        for number, each in enumerate(answers):
            rows[number * query.mechanism.parties_at_once :][: len(each)] = each
        return Report(asked, rows)

    def _answers(self, query: Query, asked: PartySet, places: PartySet) -> Iterator[NDArray[Any]]:
        records = self._row_logarithms if query.about_rows else self._records
        step = query.mechanism.parties_at_once
        for start in range(0, len(asked), step):
            some, owners = (listed(each[start : start + step]) for each in (places, asked))
            firsts = some if self._first_units is None else self._first_units[some]
            held = Held(records, self._sizes[some], firsts, owners, query.summary)
            with np.errstate(all="ignore"):
                answers = query.mechanism.run(held, self._entropy)
            yield answers

    @cached_property
    def _row_logarithms(self) -> Records:
        assert self._row_counts is not None
        return as_records(np.log2(self._row_counts, dtype=float)[:, None])

    def _shelved(self, answers: Iterator[Ints]) -> Shelf:
        """All queries' answers share one file, as an estimator may keep thousands of reports."""
        first = next(answers)
        self._last_answers = shelf = Shelf(first.shape[1], np.int64, after=self._last_answers)
        shelf.add(first)
        for each in answers:
            shelf.add(each)
        return shelf
