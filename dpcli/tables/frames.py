"""Frames from and for Python callers. pandas is never imported, and needs no pyarrow."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

import polars as pl

from dpcli.core.errors import FileError

Frame = pl.DataFrame


@runtime_checkable
class PandasFrame(Protocol):
    def reset_index(self, *_: Any, **__: Any) -> Any: ...

    def itertuples(self, *_: Any, **__: Any) -> Any: ...


def from_pandas(frame: Any) -> pl.DataFrame:
    """The levels of its index that have a name are columns too."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
    names = [str(name) for name, _ in columns]
    for name in (name for place, name in enumerate(names) if names.index(name) < place):
        raise FileError(f"The frame has two columns named '{name}'. Rename one.")
    return pl.DataFrame([_column(str(name), cells) for name, cells in columns])


def _column(name: str, cells: Any) -> pl.Series:
    missing = pl.Series(cells.isna().tolist(), dtype=pl.Boolean)
    # pandas' own types would make floats of whole numbers beside a gap, and so merge long ids.
    plain = getattr(cells.dtype, "numpy_dtype", cells.dtype)
    if cells.dtype.kind in "biuf" and hasattr(plain, "itemsize"):
        values = pl.Series(name, cells.to_numpy(plain, na_value=plain.type(0)))
    else:
        # Each cell by itself, so that no other has a say in how it is written.
        values = pl.Series(name, map(str, cells.tolist()), dtype=pl.String)
    return values.set(missing, None)


def as_frame(
    header: Sequence[str], rows: Iterable[Sequence[Any]], keys: Sequence[str]
) -> pl.DataFrame:
    frame = pl.DataFrame(list(rows), list(header), orient="row", infer_schema_length=None)
    lost = [name for name in header if name.rstrip("_") == "lost" and name not in keys]
    flags = (frame[name].cast(pl.String) == "true" for name in lost)
    return frame.with_columns(*flags, *(frame[name].cast(pl.String) for name in keys))
