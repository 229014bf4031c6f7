"""Which rows a question is about, and the groups that they fall into: `--where` and `--by`."""

import csv
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Literal, cast

from msgspec import Struct

from dpcli.core.bounds import parse_point
from dpcli.core.errors import UsageError
from dpcli.core.options import of_type, text

MOST_GROUPS, MOST_INDICATORS = 10**6, 1000
CONDITION = re.compile(r"(?s)(.+?)\s*(!=|<=|>=|=|<|>)\s*(.*)")
KEY_RANGE = re.compile(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})")
# One text for each `--by`.
Group = tuple[str, ...]
# Takes a file with one key a line, and the flag that names it.
ListReader = Callable[[str | os.PathLike[str], str], Sequence[str]]


class Grouping(Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    keys: tuple[str, ...] | None  # None where they are to be chosen privately


class Condition(Struct, frozen=True, forbid_unknown_fields=True):
    """A missing cell passes none."""

    column: str
    operator: Literal["=", "!=", "<", "<=", ">", ">="]
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{','.join(self.values)}"

    @property
    def compares(self) -> bool:
        return self.operator not in ("=", "!=")

    def limit(self) -> tuple[float, bool]:
        """What a cell is compared with, and whether that is a date."""
        point = parse_point(self.values[0]) if len(self.values) == 1 else None
        if point is None or not math.isfinite(point[0]):
            raise UsageError(
                f"--where {self} needs a number or a date such as 2024-01-31. "
                "For text, use = or !=."
            )
        return point


def parse_condition(flag: str, given: Any) -> Condition:
    if isinstance(given, Condition):
        return given
    if not (match := CONDITION.fullmatch(text(flag, given).strip())) or not match[3]:
        raise UsageError(f"{flag} cannot be '{given}'. Write C=A,B or C!=A,B, or compare: 'C>=6'.")
    column, operator, rest = match.groups()
    # A key may start with any sign, but these are another language's operators.
    if operator in "=<" and re.fullmatch(r"[=<>]\s*[-\w. ]+", rest):
        raise UsageError(f"{flag} has no {operator}{rest[0]}. Use one of = != < <= > >=.")
    values = _listed(flag, rest) if operator in ("=", "!=") else (rest,)
    condition = Condition(column, cast("Any", operator), values)
    if condition.compares:
        condition.limit()
    return condition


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
        keys = Path(keys[1:]) if keys.startswith("@") else _listed(flag, keys)
    return Grouping(column.strip(), None if keys is None else read_keys(flag, keys, read))


def _listed(flag: str, typed: str) -> tuple[str, ...]:
    """Keys between commas, quoted as in a CSV file. 1..12 stands for those whole numbers."""
    keys: list[str] = []
    try:
        (items,) = csv.reader([typed], skipinitialspace=True)
    except csv.Error:
        raise UsageError(f"{flag} cannot take those keys. Write them as A,B,C.") from None
    for item in map(str.strip, items):
        if not (ends := KEY_RANGE.fullmatch(item)):
            keys.append(item)
            continue
        first, last = map(int, ends.groups())
        if len(keys) + abs(last - first) >= MOST_GROUPS:
            raise _too_many(flag)
        step, width = 1 if first <= last else -1, len(ends[1]) * ends[1].startswith("0")
        keys += (str(number).zfill(width) for number in range(first, last + step, step))
    return read_keys(flag, keys)


def _too_many(flag: str) -> UsageError:
    return UsageError(f"{flag} makes over {MOST_GROUPS:,} groups. Declare fewer keys.")
