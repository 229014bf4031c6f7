"""Sums and maxima within each unit, for a wide table or a long one.

They are taken unit by unit, never as differences of a running sum, so that not even a rounding
error passes from one unit to another.
"""

from dataclasses import replace

import numpy as np

from dpcli.core.units import Entries, Floats, Ints, Rows
from dpcli.privacy.arithmetic import row_totals

Vectors = Floats | Entries


def values_of(data: Vectors) -> Floats:
    return data.value if isinstance(data, Entries) else data


def unit_totals(values: np.ndarray, data: Vectors) -> Floats:
    if isinstance(data, Entries):
        return np.bincount(data.unit, values, data.shape[0]).astype(float)
    return row_totals(values)


def unit_largest(sizes: Floats, data: Vectors) -> Floats:
    if not isinstance(data, Entries):
        return sizes.max(axis=1)
    largest = np.zeros(data.shape[0])
    np.maximum.at(largest, data.unit, sizes)
    return largest


def with_values(data: Vectors, values: Floats) -> Vectors:
    return replace(data, value=values) if isinstance(data, Entries) else values


def unit_of_row(rows: Rows) -> Ints:
    return np.repeat(np.arange(len(rows.counts)), rows.counts)


def row_shares(rows: Rows, cell_of_row: Ints, cells: int) -> Entries:
    """The share of each unit's rows in each cell."""
    places, counts = np.unique(unit_of_row(rows) * cells + cell_of_row, return_counts=True)
    unit, key = np.divmod(places, cells)
    return Entries(unit, key, counts / rows.counts[unit], (len(rows.counts), cells))
