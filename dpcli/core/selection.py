"""Which rows a question is about, and the groups that they fall into: `--where` and `--by`."""

import csv
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, structs

from dpcli.core.errors import UsageError
from dpcli.core.options import items_of, of_type, text
from dpcli.core.periods import CYCLES, UNITS, WEEKDAYS, parse_period, parse_weekday
from dpcli.core.wording import quoted

MOST_GROUPS, MOST_INDICATORS = 10**6, 1000
DERIVED = re.compile(r"(?s)\s*([^=<>!\s][^=<>!]*?)\s*=\s*([^=\s].*?)\s*")
KEY_RANGE = re.compile(r"([^.\s].*?) *\.{2,3} *([^.\s].*)")
WHOLE = "-?[0-9]{1,18}"
# A key in the quotes of SQL or of a word processor, the start of a list in brackets, or a pattern.
NO_KEY = re.compile(r"['‘“].*['’”]|[(\[{][^)\]}]*|.*[^\W\d]{2}[*%]|[*%][^\W\d]{2}.*")
THOUSANDS = r"[1-9][0-9]{0,2}(?:,000)+"
OTHER = "(other)"
ALL = "(all)"  # the key of a margin
# One text for each `--by`.
Group = tuple[str, ...]
# Takes a file with one key a line, and the flag that names it.
ListReader = Callable[[str | os.PathLike[str], str], Sequence[str]]


class Grouping(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    column: str
    keys: tuple[str, ...] | None  # None where they are to be chosen privately
    period: str | None = None  # a unit that was typed, and not told by the keys' form
    other: bool = False  # the last key is OTHER, which takes every other row

    @property
    def listed(self) -> tuple[str, ...]:
        """The keys that cells are matched with."""
        return (self.keys or ())[: -1 if self.other else None]


class Condition(Struct, frozen=True, forbid_unknown_fields=True):
    """A short form, which a missing cell never passes. Or else no column, and one value of SQL."""

    column: str
    operator: Literal["=", "!=", "<", "<=", ">", ">=", "sql"]
    values: tuple[str, ...]

    def __str__(self) -> str:
        if self.operator == "sql":
            return self.values[0]
        return f"{self.column}{self.operator}{','.join(self.values)}"


class Derived(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    sql: str


def check_condition(flag: str, given: Any) -> Condition | str:
    """Text waits for the names of the columns, which tell a short form from SQL."""
    return given if isinstance(given, Condition) else text(flag, given).strip()


def parse_derived(flag: str, given: Any) -> tuple[Derived, ...]:
    """From NAME=EXPR, a list of those, or a mapping from each name to its expression."""
    found: dict[str, Derived] = {}
    for item in given.items() if isinstance(given, Mapping) else items_of(given):
        if isinstance(item, tuple) and len(item) == 2:
            item = Derived(text(flag, item[0]), text(flag, item[1]))
        elif not isinstance(item, Derived):
            if not (match := DERIVED.fullmatch(text(flag, item))):
                raise UsageError(f"{flag} takes NAME=EXPR, such as 'late=delay > 15'.")
            item = Derived(match[1].strip('"'), match[2])
        if found.setdefault(item.name.casefold(), item) is not item:
            raise UsageError(f"{flag} makes '{item.name}' twice. Give each column its own name.")
    return tuple(found.values())


def parse_groupings(flag: str, given: Any, read: ListReader | None = None) -> tuple[Grouping, ...]:
    """From C, C=KEYS, a list of those, or a mapping from each column to its keys or None."""
    items = given.items() if isinstance(given, Mapping) else given
    if isinstance(given, str) or not isinstance(given, Iterable):
        items = [given]
    groupings = tuple(_grouping(flag, item, read) for item in items)
    if count_groups(groupings) > MOST_GROUPS:
        raise _too_many(flag)
    return groupings


def count_groups(groupings: Iterable[Grouping]) -> int:
    """The combinations of the declared keys."""
    return math.prod(len(each.keys or "1") for each in groupings)


def is_declared(groupings: Iterable[Grouping]) -> bool:
    return all(each.keys is not None for each in groupings)


def declared_groups(groupings: Iterable[Grouping]) -> list[Group]:
    """In the order in which the reader numbers them. With no `--by` there is one."""
    return list(product(*(each.keys or () for each in groupings)))


def indicators(groupings: Iterable[Grouping]) -> list[str]:
    """The name of a column of 0 and 1 for each key after its grouping's first."""
    return [f"{each.column}={key}" for each in groupings for key in (each.keys or ())[1:]]


def in_order(groups: Collection[Group], groupings: Sequence[Grouping]) -> list[Group]:
    """Declared keys keep their order. The others are sorted, as numbers if they all are."""
    ranks = []
    for place, grouping in enumerate(groupings):
        keys = grouping.keys or sorted({group[place] for group in groups})
        if grouping.keys is None and all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key) for key in keys):
            keys = sorted(keys, key=float)
        ranks.append({key: rank for rank, key in enumerate(keys)})
    return sorted(groups, key=lambda group: [*map(dict.get, ranks, group)])


def read_keys(flag: str, keys: Any, read: ListReader | None = None) -> tuple[str, ...]:
    """From a file with one key a line, or from the keys themselves."""
    if isinstance(keys, str | os.PathLike):
        if read is None:  # as in a study's folder, whose text must never open a file
            raise UsageError(f"{flag} cannot name a file here. List the keys themselves.")
        return tuple(read(keys, flag))
    listed = tuple(str(key).strip() for key in of_type(Iterable, "a list of keys")(flag, keys))
    if not listed or not all(listed) or len(set(listed)) < len(listed):
        raise UsageError(f"{flag} is empty, or holds a blank or repeated key. List each key once.")
    return listed


def _grouping(flag: str, item: Any, read: ListReader | None) -> Grouping:
    if isinstance(item, Grouping):
        return item
    if isinstance(item, tuple) and len(item) == 2:
        column, keys = text(flag, item[0]), item[1]
    else:
        column, equals, rest = text(flag, item).partition("=")
        keys = rest if equals else None
    if isinstance(keys, str):
        keys = Path(keys[1:]) if keys.startswith("@") else listed_keys(flag, keys)
    listed = None if keys is None else read_keys(flag, keys, read)
    name, colon, unit = (each.strip() for each in column.rpartition(":"))
    if not colon or unit.lower() not in UNITS:
        return Grouping(column.strip(), listed)
    if listed is None and unit.lower() in ("weekday", "hour"):  # these tell nothing of the table
        listed = listed_keys(flag, UNITS[unit.lower()])
    return Grouping(name, listed, unit.lower())


def period_unit(grouping: Grouping) -> str | None:
    """The unit of time that its keys stand for. Refuses keys that do not fit a typed one."""
    unit, keys = grouping.period, grouping.listed
    first = parse_period(keys[0]) if keys else None
    alike = first and all((each := parse_period(key)) and each.unit == first.unit for key in keys)
    told = first.unit if first and alike else None
    if unit is None or unit == told:
        return told
    numbers = {f"{number:0{width}}" for number in CYCLES.get(unit, ()) for width in (1, 2)}
    if unit not in UNITS or not all(
        map(parse_weekday if unit == "weekday" else numbers.__contains__, keys)
    ):
        raise UsageError(f"the keys do not fit :{unit}. Write them as {UNITS.get(unit)}.")
    return unit


def with_other(groupings: Sequence[Grouping]) -> tuple[Grouping]:
    if len(groupings) != 1 or not (keys := groupings[0].keys) or OTHER in keys:
        raise UsageError("--other needs exactly one --by, with its keys: --by C=A,B --other.")
    return (structs.replace(groupings[0], keys=(*keys, OTHER), other=True),)


def listed_keys(flag: str, typed: str) -> tuple[str, ...]:
    """Keys between commas, quoted as in a CSV file. 1..12 stands for those whole numbers."""
    if re.fullmatch(THOUSANDS, typed):
        raise UsageError(f"{flag} would take {typed} as a list. Write the number without commas.")
    keys: list[str] = []
    try:
        (items,) = csv.reader([typed], skipinitialspace=True)
    except csv.Error:
        raise UsageError(f"{flag} cannot take those keys. Write them as A,B,C.") from None
    for item in map(str.strip, items):
        is_quoted = '"{}"'.format(item.replace('"', '""')) in typed
        if not is_quoted and NO_KEY.fullmatch(item):
            raise UsageError(
                f"{flag} would take {quoted(item)} as a key. List keys as A,B, and match patterns "
                "with LIKE.\nIf it is one, put it in double quotes."
            )
        ends = None if is_quoted else KEY_RANGE.fullmatch(item)
        keys += islice(_range(flag, *ends.groups()), MOST_GROUPS + 1) if ends else [item]
        if len(keys) > MOST_GROUPS:
            raise _too_many(flag)
    return read_keys(flag, keys)


def _range(flag: str, first: str, last: str) -> Iterable[str]:
    if re.fullmatch(WHOLE, first) and re.fullmatch(WHOLE, last):
        step, width = 1 if int(first) <= int(last) else -1, len(first) * first.startswith("0")
        if abs(int(last) - int(first)) >= MOST_GROUPS:
            raise _too_many(flag)
        return (str(each).zfill(width) for each in range(int(first), int(last) + step, step))
    start, end = parse_period(first), parse_period(last)
    if start and end and start.unit == end.unit and start <= end:
        return map(str, start.through(end))
    if (day := parse_weekday(first)) and (last_day := parse_weekday(last)):
        week = (WEEKDAYS * 2)[WEEKDAYS.index(day) :]
        return week[: week.index(last_day) + 1]
    raise UsageError(
        f"{flag} cannot count from {quoted(first)} to {quoted(last)}. Ranges are like 1..12 (up to "
        f"18 digits), 2013-01..2013-12 or Mon..Fri.\nIf it is one key, put it in double quotes."
    )


def _too_many(flag: str) -> UsageError:
    return UsageError(f"{flag} makes over {MOST_GROUPS:,} groups. Declare fewer keys.")
