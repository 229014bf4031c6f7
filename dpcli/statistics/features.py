"""The features of a regression: columns of numbers, and indicators of a column's keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from dpcli.core.errors import UsageError
from dpcli.core.kinds import Kind
from dpcli.core.notes import Note, warning
from dpcli.core.options import items_of, text
from dpcli.core.queries import Setting
from dpcli.core.release import Estimate
from dpcli.core.selection import MOST_INDICATORS, Grouping, ListReader, indicators, parse_groupings
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.header import Header
from dpcli.statistics.job import choose_columns, filtered_columns, value_columns

FLAG = "--feature-col"
MOST_NAMED = 5
# A noisy count within this many standard errors of 0 may well be of no rows at all.
LEAST_COUNT = 3
Feature = str | Grouping


@dataclass(frozen=True)
class Features:
    chosen: Sequence[Feature]
    left_out: Sequence[str] = ()  # by default, as they hold no numbers
    by_default: bool = False

    @property
    def numeric(self) -> list[str]:
        return [each for each in self.chosen if isinstance(each, str)]

    @property
    def categories(self) -> tuple[Grouping, ...]:
        return tuple(each for each in self.chosen if isinstance(each, Grouping))

    @property
    def names(self) -> list[str]:
        """In the reader's order."""
        return [*indicators(self.categories), *self.numeric]

    def as_typed(self, estimates: Sequence[Estimate]) -> list[Estimate]:
        """The intercept, and then the terms in the order in which they were asked for."""
        names = (name for each in self.chosen for name in Features([each]).names)
        places = {name: place for place, name in enumerate(names)}
        return [estimates[0], *sorted(estimates[1:], key=lambda each: places[each.name])]

    def check_usable(self, setting: Setting) -> None:
        """A blank column counts as numeric, and loses every row. Only a noisy count may tell."""
        sizes, error = setting.party_sizes, setting.size_error
        if not self.by_default or len(self.chosen) < 2 or error is None:
            return
        if sizes.sum() < len(sizes) + LEAST_COUNT * error * len(sizes) ** 0.5:
            raise UsageError(
                "By a noisy count, which was charged, too few rows have a value in all of "
                f"{listed(self.numeric, MOST_NAMED)} and the response.\n"
                f"If a column is mostly blank, name the others with {FLAG}."
            )

    def notes(self) -> Iterator[Note]:
        if self.left_out:
            yield warning(
                "columns-left-out",
                f"columns without numbers were left out: {listed(self.left_out, MOST_NAMED)}. "
                f"To use one, name every feature, and its keys: {FLAG} {self.left_out[0]}=A,B.",
            )
        if firsts := [f"{each.column}={(each.keys or ())[0]}" for each in self.categories]:
            yield Note(
                "indicators",
                f"Indicators are measured against {listed(firsts, MOST_NAMED)}. Rows with a key "
                "that is not listed were left out.",
            )


def parse_features(flag: str, given: Any, read: ListReader | None = None) -> tuple[Feature, ...]:
    """A file of keys is read at once. Other text waits, since a column's name may hold a =."""
    return tuple(
        parse_groupings(flag, [each], read)[0]
        if isinstance(each, Grouping) or text(flag, each).partition("=")[2].startswith("@")
        else each
        for each in items_of(given)
    )


def choose_features(
    common: Common, header: Header, typed: Sequence[Feature] | None, response: str
) -> Features:
    taken = [*common.roles, response]
    if typed is None:
        taken += filtered_columns(common, header)
        numeric = header.numeric_columns([*common.roles, response])
        used = {*taken, *numeric}
        left_out = [name for name in header.data_columns() if name not in used]
        if not numeric and (texts := _text_columns(header, left_out)):
            raise _needs_keys(texts[0])
        return Features(value_columns(common, header, None, FLAG, [response]), left_out, True)
    typed = [_with_keys(each, header) for each in typed]
    names = [each if isinstance(each, str) else each.column for each in typed]
    features = Features(
        [
            name if isinstance(each, str) else structs.replace(each, column=name)
            for each, name in zip(typed, choose_columns(header, names, FLAG, taken), strict=True)
        ]
    )
    for name in _text_columns(header, features.numeric):
        raise _needs_keys(name)
    for name in (each.column for each in features.categories if len(each.keys or ()) < 2):
        raise UsageError(f"{FLAG} needs two keys or more, the baseline first: {FLAG} {name}=A,B.")
    if len(indicators(features.categories)) > MOST_INDICATORS:
        raise UsageError(f"{FLAG} makes over {MOST_INDICATORS:,} indicators. List fewer keys.")
    return features


def _text_columns(header: Header, among: Sequence[str]) -> list[str]:
    return [name for name in among if header.kind(name) in (Kind.TEXT, Kind.DATE, Kind.DURATION)]


def _with_keys(feature: Feature, header: Header) -> Feature:
    if isinstance(feature, str) and "=" in feature and not header.has(feature):
        return parse_groupings(FLAG, [feature])[0]
    return feature


def _needs_keys(name: str) -> UsageError:
    return UsageError(
        f"Column '{name}' does not hold numbers; if it should, see it with dpcli inspect.\n"
        f"To use its keys, list them, the baseline first: {FLAG} {name}=A,B."
    )
