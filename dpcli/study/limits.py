"""What a study and a round must keep to. Every check looks at the messages alone, never at data."""

import operator
import re
from collections.abc import Sequence
from typing import Any

from dpcli.core.bounds import LARGEST_BOUND, parse_bounds
from dpcli.core.errors import MalformedError, UsageError, require
from dpcli.core.periods import check_zone
from dpcli.core.protection import Neighbours
from dpcli.core.request import AsBins, AsCells, AsKeys, AsMeans, AsRows
from dpcli.core.selection import (
    MOST_GROUPS,
    MOST_INDICATORS,
    OTHER,
    count_groups,
    indicators,
    parse_derived,
    read_keys,
)
from dpcli.expressions.formulas import formulas_of
from dpcli.expressions.typed import Columns
from dpcli.privacy.rules import check_budget, check_mechanism, check_summary
from dpcli.privacy.steps.step import WIDEST
from dpcli.statistics import STATISTICS
from dpcli.study.messages import REPORT, Question, Reading, Round, SharedRound, Study

MOST_QUERIES = 2**16
MOST_STATISTICS = 2**10
# A site's sum must fit in 64 bits.
LARGEST_SITE = 2**32
# The numbers that all parties together draw noise for in one round.
MOST_DRAWS = 2**28
UNUSABLE = "some bounds, conditions, expressions or keys are not usable"


class _AnyColumns(Columns):
    def find(self, name: str, flag: str) -> str:
        return name


def check_study(study: Study) -> None:
    require(re.fullmatch("[0-9a-f]{32}", study.id), "its id must be 32 hexadecimal digits")
    require(study.parties and _ascending(study.parties), "it must list parties once, in order")
    require(study.command in (*STATISTICS, REPORT), "it is of a command that this dpcli lacks")
    check_budget(study.budget)
    if study.model == "user-ldp":
        require(study.user_column is None, "under user-ldp the user is the party")
        require(not study.budget.delta, "user-ldp has no δ")
        require(not study.hides_sizes, "under user-ldp it shows who takes part")
    require(study.hides_sizes or study.neighbours == Neighbours.REPLACE, "add-remove hides sizes")


def check_round(study: Study, message: Round, number: int) -> None:
    require(message.study == study.id, "it belongs to another study")
    require(message.round == number, "it holds another round than its name says")
    local, answers = study.model == "user-ldp", message.asks == "answers"
    require(not (local and message.asks == "sizes"), "a user's row count is never sent")
    require(
        not (study.hides_sizes and message.asks == "sizes"), "this study hides the sites' sizes"
    )
    if isinstance(message, SharedRound):
        _check_statistics(message)
    require(bool(message.parts()) != (message.asks == "columns"), "its reading does not fit")
    require(len(message.queries) <= MOST_QUERIES * answers, "it has too many queries")
    sizes = len(study.parties) if answers and not (local or study.hides_sizes) else 0
    require(len(message.sizes) == sizes, "its sizes do not fit the parties")
    require(all(0 <= size <= LARGEST_SITE for size in message.sizes), "a size is out of range")
    for part, _ in message.parts():
        _check_reading(part.reading)
    roster = len(message.roster(study))
    for query in message.queries:
        _check_query(query, roster, local)
        require(
            query.mechanism.cost(study.neighbours) == query.mechanism.budget,
            "a query's noise is for other neighbours",
        )
    draws = sum(len(query.parties) * query.mechanism.draws for query in message.queries)
    require(draws <= MOST_DRAWS, "it asks for too many numbers")


def _check_statistics(message: SharedRound) -> None:
    parts, counts = message.statistics, [each.queries for each in message.statistics]
    require(message.asks == "answers" and message.reading is None, "its reading does not fit")
    require(len(parts) <= MOST_STATISTICS, "it has too many statistics")
    require(len({each.name for each in parts}) == len(parts), "two statistics have one name")
    fits = min(counts, default=0) > 0 and sum(counts) == len(message.queries)
    require(fits, "its statistics do not fit its queries")
    # The table is read once for all.
    require(len({each.reading.time_zone for each in parts}) == 1, "its time zones differ")


def _check_reading(reading: Reading) -> None:
    count, layout = len(reading.columns), reading.layout
    require(len(reading.bounds) == count, "each column needs bounds or null")
    try:
        for bounds in set(reading.bounds):
            parse_bounds(bounds)
        for condition in reading.where:
            listed = read_keys("", condition.values)
            require(condition.operator in ("=", "!=") or len(listed) == 1, UNUSABLE)
        for grouping in reading.by:
            read_keys("", grouping.keys)
            require(
                grouping.listed and (OTHER in (grouping.keys or ())[-1:] or not grouping.other),
                UNUSABLE,
            )
        require(
            reading.time_zone is None or check_zone("", reading.time_zone) == reading.time_zone,
            UNUSABLE,
        )
        require(count == 1 or not getattr(layout, "dated", False), UNUSABLE)
        parse_derived("", reading.derived)
        formulas_of(reading.request(), _AnyColumns())
    except UsageError:
        raise MalformedError(UNUSABLE) from None
    require(isinstance(layout, AsCells | AsRows) or not reading.by, "its layout has no groups")
    match layout:
        case AsMeans(radius):
            fits = count >= 1 and (radius is None or 1 / LARGEST_BOUND <= radius <= LARGEST_BOUND)
        case AsKeys(_, keys):
            fits = count <= 1 and 1 <= len(set(keys)) == len(keys) <= WIDEST
        case AsBins(bins):
            fits = count == 1 and reading.bounds[0] is not None and 1 <= bins <= WIDEST
        case AsRows(time_column):
            fits = count >= 1 and time_column in (None, *reading.columns)
            fits &= len(indicators(reading.by)) <= MOST_INDICATORS
        case AsCells(edges):
            cells = count_groups(reading.by) * (len(edges) + 1)
            fits = cells <= MOST_GROUPS and _ascending(edges) and (count == 1 or not edges)
    require(fits and count <= WIDEST, "its layout does not fit its columns, or is too large")


def _check_query(query: Question, roster: int, local: bool) -> None:
    inside = not query.parties or (query.parties[0] >= 0 and query.parties[-1] < roster)
    require(inside and _ascending(query.parties), "a query must list known parties once, in order")
    check_summary(query.summary)
    check_mechanism(query.mechanism, local)


def _ascending(items: Sequence[Any]) -> bool:
    return all(map(operator.lt, items, items[1:]))
