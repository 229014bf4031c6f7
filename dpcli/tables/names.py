"""Put units in the order of their names."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.tables.index import Codes

HEAD_BYTES = 8


def name_order(names: Sequence[pl.Series]) -> Codes:
    """The order that sorts by each of `names` in turn, by code point."""
    heads = _heads(names[0])
    order = heads.argsort()
    if np.diff(heads[order]).all():
        return order
    criteria = [each for texts in names for each in (pl.Series(_heads(texts)), texts)]
    frame = pl.DataFrame({str(index): each for index, each in enumerate(criteria)})
    return frame.select(pl.arg_sort_by(frame.columns)).to_series().to_numpy().astype(np.int64)


def _heads(texts: pl.Series) -> NDArray[np.uint64]:
    """The first bytes in which texts can differ, as integers: these sort several times faster."""
    pairs = zip(str(texts.min()).encode(), str(texts.max()).encode(), strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    heads = (texts + "\0" * HEAD_BYTES).cast(pl.Binary).bin.slice(shared, HEAD_BYTES)
    return heads.bin.reinterpret(dtype=pl.UInt64, endianness="big").to_numpy()


class LazyNames(Sequence[str]):
    """Names that become Python strings only if somebody looks."""

    def __init__(self, texts: pl.Series, order: Codes) -> None:
        self._texts, self._order = texts, order

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, index: Any) -> Any:
        places = self._order[index]
        return self._texts.gather(places).to_list() if places.ndim else self._texts[int(places)]

    def __iter__(self) -> Iterator[str]:
        return iter(self[:])
