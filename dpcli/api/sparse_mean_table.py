"""The coordinates of a sparse mean: the columns of a wide table, or the keys of a long one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.api.job import Header, choose_columns, make_request
from dpcli.api.options import Common, Names, as_names
from dpcli.core.bounds import Bounds, parse_bounds
from dpcli.core.errors import UsageError
from dpcli.core.request import AsKeys, AsMeans, Request
from dpcli.estimators.sparse.space import Space
from dpcli.tables import read_lines

# A file with one key a line, or the keys themselves.
Keys = str | os.PathLike[str] | Sequence[str | int] | None

SHARES = Bounds(0.0, 1.0)


@dataclass(frozen=True)
class Coordinates:
    names: Sequence[str]
    request: Request

    @property
    def long(self) -> bool:
        return isinstance(self.request.layout, AsKeys)

    def space(self, undeclared: Bounds) -> Space:
        """With `undeclared` as the bounds of the columns that were given none."""
        bounds = [each or undeclared for each in self.request.bounds]
        if not self.long:
            return Space(np.array(bounds, float))
        return Space.of_keys(len(self.names), bounds[0] if bounds else SHARES, counts=not bounds)


def choose_coordinates(
    common: Common, header: Header, value_col: Names, key_col: str | None, keys: Keys
) -> Coordinates:
    if key_col is None and keys is None:
        names = choose_columns(header, value_col, "--value-col", common.roles)
        return Coordinates(names, make_request(common, names, AsMeans()))
    if key_col is None:
        raise UsageError("--keys is for a long table. Add --key-col, the column of the keys.")
    if keys is None:
        raise UsageError(
            "--key-col needs --keys FILE, a public list with one key a line.\n"
            "Keys that were taken from the data would reveal who is in it."
        )
    column = header.find(key_col, "--key-col")
    if column in common.roles:
        raise UsageError(f"Column '{column}' already has another role. Change --key-col.")
    if len(as_names(value_col)) > 1:
        raise UsageError("A long table has one value in a row. Give --value-col only once.")
    values = []
    if as_names(value_col):
        values = choose_columns(header, value_col, "--value-col", [*common.roles, column])
    elif common.bounds.default not in (None, SHARES):
        raise UsageError("Shares of rows need no --bounds. Drop it, or add --value-col.")
    elif not common.bounds.by_column:
        common = replace(common, bounds=parse_bounds(None))
    listed = _read_keys(keys)
    return Coordinates(listed, make_request(common, values, AsKeys(column, listed)))


def _read_keys(keys: str | os.PathLike[str] | Sequence[str | int]) -> tuple[str, ...]:
    if isinstance(keys, str | os.PathLike):
        return tuple(read_lines(keys, "--keys"))
    listed = tuple(str(key).strip() for key in keys)
    if not listed or not all(listed) or len(set(listed)) < len(listed):
        raise UsageError("--keys is empty, or holds a blank or repeated key. List each key once.")
    return listed
