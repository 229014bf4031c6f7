"""Tell which key a cell holds. That depends on the cell alone, never on its column's others."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import reduce
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.errors import UsageError
from dpcli.core.selection import MOST_GROUPS, Group, Grouping, count_groups, is_declared
from dpcli.tables.cells import Markers, tidy
from dpcli.tables.index import ABSENT, Codes, Index, Labels
from dpcli.tables.names import name_order
from dpcli.tables.stores import KEY_BITS, KEY_MASK

NUMERAL = r"^[-+]?(?:[0-9]{1,40}[.]?[0-9]{0,40}|[.][0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?$"


class Keys:
    """Codes for one column's keys: their places in a list, or else in the order of meeting."""

    OTHER = -2  # a key that the list lacks

    def __init__(self, listed: Sequence[str] | None, markers: Markers, decimal: str) -> None:
        self._listed, self._decimal = listed, decimal
        self._places = {tidy(key): place for place, key in enumerate(listed or ())}
        self._numbers = {
            Decimal(key): place for key, place in self._places.items() if re.match(NUMERAL, key)
        }
        # Whoever lists NA as a key means the text.
        self._cells = Labels([each for each in markers.labels if each not in self._places])
        self._met = Labels()
        self._code_of_cell = np.full(1, ABSENT)  # the last one answers for a missing cell

    def codes(self, cells: pl.Series) -> Codes:
        known, codes = len(self._cells.texts), self._cells.add(cells)
        if len(new := self._cells.texts[known:]):
            found = self._meet(new) if self._listed is None else self._look_up(new)
            self._code_of_cell = np.concatenate([self._code_of_cell[:-1], found, [ABSENT]])
        return self._code_of_cell.take(codes)

    def texts(self, codes: Codes) -> pl.Series:
        known = self._met.texts if self._listed is None else pl.Series(self._listed)
        return known.gather(codes)

    def _meet(self, texts: pl.Series) -> Codes:
        whole = rf"^(-?[0-9]+)[.{self._decimal}]0+$"
        return self._met.add(texts.str.replace(whole, "${1}"))

    def _look_up(self, texts: pl.Series) -> Codes:
        """The key that is spelled so or, failing that, the one that is the same number."""
        codes = texts.replace_strict(self._places, default=self.OTHER).to_numpy().astype(np.int64)
        numerals = texts.str.replace(self._decimal, ".", literal=True)
        if self._numbers:
            rest = np.flatnonzero(numerals.str.contains(NUMERAL).to_numpy() & (codes == self.OTHER))
            codes[rest] = [self._numbers.get(Decimal(n), self.OTHER) for n in numerals.gather(rest)]
        return codes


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

    def codes(self, columns: Sequence[pl.Series], usable: NDArray[np.bool_]) -> Codes:
        keys = [each.codes(cells) for each, cells in zip(self._keys, columns, strict=True)]
        return self.combined(keys, usable)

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
        return self.codes(other._texts(), np.ones(other.count, bool))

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
