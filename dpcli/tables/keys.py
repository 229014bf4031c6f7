"""Tell which key a cell holds. That depends on the cell alone, never on its column's others."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import reduce
from typing import Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.bounds import DAY
from dpcli.core.errors import UsageError
from dpcli.core.periods import SECONDS_IN, parse_period, parse_weekday
from dpcli.core.selection import (
    MOST_GROUPS,
    Group,
    Grouping,
    count_groups,
    is_declared,
    period_unit,
)
from dpcli.core.units import Floats
from dpcli.expressions.formulas import is_word
from dpcli.tables.cells import Markers, tidy
from dpcli.tables.dates import as_moments
from dpcli.tables.index import ABSENT, Codes, Index, Labels
from dpcli.tables.names import name_order
from dpcli.tables.numbers import numerals
from dpcli.tables.stores import KEY_BITS, KEY_MASK

NUMERAL = r"^[-+]?(?:[0-9]{1,40}[.]?[0-9]{0,40}|[.][0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?$"
TRUTHS = (("true", "1", "t", "yes"), ("false", "0", "f", "no"))
# How polars spells a period, and its number in the year, the month or the day.
PERIODS = {"year": "%Y", "quarter": "%Y-Q%q", "month": "%Y-%m", "week": "%G-W%V", "day": "%F"}
PERIODS |= {"weekday": "%a", "minute": "%F %R", "second": "%F %T"}
NUMBERED = {"quarter": "%q", "month": "%-m", "day": "%-d", "hour": "%-H"}
MOST_SPANNED = 2**12
SPELLINGS = {
    "^(?i:true)$": "true",
    "^(?i:false)$": "false",
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[T ]([0-9:]{8})(?:\.0+)?([-+Z].*)?$": "${1} ${2}${3}",
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$": "${1}",
}
Meaning = TypeVar("Meaning")


class Keys:
    """Codes for one column's keys: their places in a list, or else in the order of meeting."""

    OTHER = -2  # a key that the list lacks

    def __init__(self, grouping: Grouping, markers: Markers, decimal: str) -> None:
        self._grouping, self._decimal, self._unit = grouping, decimal, period_unit(grouping)
        keys = [tidy(key) for key in grouping.listed]
        self._places = {key: place for place, key in enumerate(keys)}
        self._alike = _unique([self._folded(key) for key in keys])
        bare = numerals(pl.Series(keys, dtype=pl.String), ".")
        self._numbers = _unique([Decimal(key) if re.match(NUMERAL, key) else None for key in bare])
        for word, *others in TRUTHS:  # F need not be 0, but both are false
            if word in self._alike:
                self._alike = dict.fromkeys(others, self._alike[word]) | self._alike
            for other in (each for each in others if each in self._alike):
                self._alike.setdefault(word, self._alike[other])
        has_words = not self._unit and (not keys or any(map(is_word, keys)))
        # Whoever lists a marker as a key means the text.
        missing = markers.texts if has_words else markers.values
        self._cells = Labels([each for each in missing if each not in self._places])
        self._met = Labels()
        self._last_ticks: tuple[Codes, Codes] = (np.zeros(0, np.int64),) * 2  # with their codes
        self._code_of_cell = np.full(1, ABSENT)  # the last one answers for a missing cell

    def of_rows(self, texts: pl.Series | None, times: Floats | None, has_codes: bool) -> Codes:
        """By a row's time if it has one, and otherwise by its text."""
        if times is None:
            assert texts is not None
            codes = self.codes(texts, has_codes)
        elif not (untimed := np.isnan(times)).any():
            codes = self._of_times(times)
        else:
            codes = np.full(len(times), ABSENT)
            codes[~untimed] = self._of_times(times[~untimed])
            if texts is not None:
                codes[untimed] = self.codes(texts.filter(untimed), has_codes)
        other = len(self._places)
        return np.where(codes < 0, other, codes) if self._grouping.other else codes

    def codes(self, cells: pl.Series, has_codes: bool = False) -> Codes:
        known, codes = len(self._cells.texts), self._cells.add(cells)
        if len(new := self._cells.texts[known:]):
            found = self._look_up(new, has_codes) if self._places else self._meet(new)
            self._code_of_cell = np.concatenate([self._code_of_cell[:-1], found, [ABSENT]])
        return self._code_of_cell.take(codes)

    def texts(self, codes: Codes) -> pl.Series:
        return (pl.Series(self._grouping.keys) if self._places else self._met.texts).gather(codes)

    def _of_times(self, times: Floats) -> Codes:
        """Each day, or each shorter unit, is spelled once."""
        if not len(times):
            return np.zeros(0, np.int64)
        unit = self._unit or "day"
        step = min(SECONDS_IN.get(unit, DAY), DAY)
        ticks = np.floor(times / step).astype(np.int64)
        ticks = ticks % 24 if unit == "hour" else ticks
        if (last := ticks.max()) - (first := ticks.min()) < MOST_SPANNED:
            distinct, places = np.arange(first, last + 1), ticks - first
        else:
            distinct, places = np.unique(ticks, return_inverse=True)
        if not np.array_equal(distinct, self._last_ticks[0]):
            self._last_ticks = distinct, self._of_starts(distinct * float(step), unit)
        return self._last_ticks[1].take(places)

    def _of_starts(self, starts: Floats, unit: str) -> Codes:
        keys = self._grouping.listed
        form = NUMBERED[unit] if keys and unit in NUMBERED and keys[0].isdigit() else PERIODS[unit]
        spelled = pl.select(as_moments(pl.lit(starts)).dt.to_string(form))
        texts = spelled.to_series().fill_null("")
        return self._look_up(texts, False) if keys else self._met.add(texts)

    def _meet(self, texts: pl.Series) -> Codes:
        """A number, a boolean or a time is spelled alike, whatever format it was saved in."""
        text = pl.first().str.replace(rf"^(-?[0-9]+)[.{self._decimal}]0+$", "${1}")
        for pattern, spelling in SPELLINGS.items():
            text = text.str.replace(pattern, spelling)
        return self._met.add(texts.to_frame().select(text).to_series())

    def _look_up(self, texts: pl.Series, has_codes: bool) -> Codes:
        """The key that is spelled so or, failing that, the one that means the same."""
        codes = texts.replace_strict(self._places, default=self.OTHER).to_numpy().astype(np.int64)
        if self._alike and len(rest := np.flatnonzero(codes == self.OTHER)):
            alike = fold_all(texts.gather(rest)).replace_strict(self._alike, default=self.OTHER)
            codes[rest] = alike.to_numpy()
        if self._numbers:
            plain = numerals(texts, self._decimal)
            rest = np.flatnonzero(plain.str.contains(NUMERAL).to_numpy() & (codes == self.OTHER))
            numbers = self._numbers
            if has_codes:
                keys = self._grouping.listed
                numbers = {n: at for n, at in numbers.items() if not re.match("0[0-9]", keys[at])}
            codes[rest] = [numbers.get(Decimal(n), self.OTHER) for n in plain.gather(rest)]
        return codes

    def _folded(self, key: str) -> str:
        if self._unit:
            key = str(parse_period(key) or parse_weekday(key) or key)
        return " ".join(key.lower().replace("ß", "ss").split())


def fold_all(texts: pl.Series) -> pl.Series:
    """Letter case and spacing do not tell texts apart."""
    return texts.str.to_lowercase().str.replace_all("ß", "ss").str.replace_all(r"\s+", " ")


def _unique(meanings: Sequence[Meaning | None]) -> dict[Meaning, int]:
    """The place of each that stands once. Keys that mean the same are matched as written."""
    counts = Counter(meanings)
    return {each: at for at, each in enumerate(meanings) if each is not None and counts[each] == 1}


class Groups:
    """Codes for the combinations of several columns' keys; negative for a row in no group."""

    def __init__(
        self, groupings: Sequence[Grouping], keys: Mapping[Grouping, Keys], limited: bool = True
    ) -> None:
        self._limited = limited
        self._groupings, self.declared = groupings, is_declared(groupings)
        self._keys = [keys[each] for each in groupings]
        self._pairs = [Index() for _ in groupings]  # of the code so far, and the next key

    @property
    def count(self) -> int:
        return count_groups(self._groupings) if self.declared else self._pairs[-1].count

    def combined(self, keys: Sequence[Codes], usable: NDArray[np.bool_]) -> Codes:
        """For the `usable` rows only, so that no other brings in a group."""
        usable = reduce(np.logical_and, (each >= 0 for each in keys), usable)
        codes = np.zeros(len(usable), np.int64)
        for grouping, pairs, each in zip(self._groupings, self._pairs, keys, strict=True):
            if self.declared:
                codes = codes * len(grouping.keys or ()) + each
            else:
                codes[usable] = pairs.add((codes << KEY_BITS | each)[usable].view(np.uint64))[0]
        if self._limited and self.count > MOST_GROUPS:
            raise UsageError(f"--by finds over {MOST_GROUPS:,} groups. Declare keys: --by C=A,B.")
        return np.where(usable, codes, ABSENT)

    def recoded(self, other: Self) -> Codes:
        """For each of the other's codes, the one that means the same here."""
        if self.declared or not other.count:
            return np.arange(other.count)
        keys = [each.codes(texts) for each, texts in zip(self._keys, other._texts(), strict=True)]
        return self.combined(keys, np.ones(other.count, bool))

    def sorted_names(self) -> tuple[list[Group], Codes]:
        """The groups that were met, and each code's place among them. Declared ones need none."""
        if self.declared or not self.count:
            return [], np.arange(self.count)
        texts = self._texts()
        order = name_order(texts)
        return list(zip(*(each.gather(order) for each in texts), strict=True)), np.argsort(order)

    def _texts(self) -> list[pl.Series]:
        codes, texts = np.arange(self.count), []
        for keys, pairs in zip(self._keys[::-1], self._pairs[::-1], strict=True):
            both = pairs.keys[codes].view(np.int64)
            codes = both >> KEY_BITS
            texts.append(keys.texts(both & KEY_MASK))
        return texts[::-1]
