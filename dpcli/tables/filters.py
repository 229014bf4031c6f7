"""Tell which rows of a batch pass `--where`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dpcli.core.selection import Condition
from dpcli.core.units import Floats
from dpcli.tables.cells import Markers
from dpcli.tables.index import ABSENT
from dpcli.tables.keys import Keys
from dpcli.tables.part import Batch, Part

COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


class Filter:
    """For one part. Columns that are compared must be read as numbers, and the others as text."""

    def __init__(
        self, where: Sequence[Condition], part: Part, markers: Markers, decimal: str
    ) -> None:
        self._comparisons = [each for each in where if each.compares]
        self._matches = [
            (part.position(each.column), Keys(each.values, markers, decimal), each.operator == "=")
            for each in where
            if not each.compares
        ]
        self.compared = [part.position(each.column) for each in self._comparisons]
        self.matched = [position for position, _, _ in self._matches]
        self.dated = {part.position(each.column) for each in self._comparisons if each.limit()[1]}

    def passes(self, batch: Batch, compared: Floats) -> NDArray[np.bool_]:
        """`compared` has the numbers of those columns, with NaN where missing."""
        passed = np.ones(len(batch.lines), bool)
        for condition, values in zip(self._comparisons, compared.T, strict=True):
            passed &= COMPARISONS[condition.operator](values, condition.limit()[0])
        for position, keys, wanted in self._matches:
            codes = keys.codes(batch.columns[position])
            passed &= (codes != ABSENT) & ((codes != Keys.OTHER) == wanted)
        return passed
