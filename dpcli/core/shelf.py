"""An array that may outgrow memory, and so lies in a temporary file once it is large."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from dpcli.core.errors import FileError, reason
from dpcli.core.units import Ints

IN_MEMORY = 2**24  # bytes
AT_ONCE = 2**20  # numbers in one of `chunks`
LEAST_GAP = 2**12  # bytes; a shorter one is quicker to read than to skip

Array = NDArray[Any]


class _File:
    """It has no name, so not even a killed process leaves raw data behind."""

    def __init__(self) -> None:
        self._file, self._lock = SpooledTemporaryFile(IN_MEMORY), threading.Lock()  # noqa: SIM115
        self.size = 0
        weakref.finalize(self, _discard, self._file)

    @contextmanager
    def held(self) -> Iterator[Any]:
        try:
            with self._lock:
                yield self._file
        except OSError as error:
            raise FileError(
                f"The rows cannot be kept in a temporary file: {reason(error)}. "
                "Set TMPDIR to a folder with room."
            ) from None


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing fails as the last write did
        file.close()


class Shelf:
    """Rows of `width` numbers. They are added at the end, and read from anywhere."""

    def __init__(self, width: int, kind: Any = float, after: "Shelf | None" = None) -> None:
        """A shelf that comes `after` another shares its file, and that one can grow no more."""
        self.width, self._kind, self._rows = width, np.dtype(kind), 0
        self._file: _File = _File() if after is None else after._file
        self._start, self._row_bytes = self._file.size, width * self._kind.itemsize

    @classmethod
    def of(cls, width: int, parts: Iterable[Array]) -> "Shelf":
        shelf = cls(width)
        for rows in parts:
            shelf.add(rows)
        return shelf

    def __reduce__(self) -> tuple[Any, ...]:
        """By its rows, since neither a file nor its lock can move to another process."""
        return Shelf, (self.width, self._kind), self[:]

    def __setstate__(self, rows: Array) -> None:
        self.add(rows)

    def __len__(self) -> int:
        return self._rows

    def add(self, rows: Array) -> None:
        assert rows.shape[1] == self.width
        with self._file.held() as file:
            file.seek(self._start + self._rows * self._row_bytes)
            self._file.size += file.write(_bytes(np.ascontiguousarray(rows, self._kind)))
        self._rows += len(rows)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._rows)
        return self.runs([start], [stop])

    def runs(self, starts: list[int], stops: list[int]) -> Array:
        """The rows from each start up to its stop."""
        rows = np.empty((sum(stops) - sum(starts), self.width), self._kind)
        room = _bytes(rows)
        with self._file.held() as file:
            for start, stop in zip(starts, stops, strict=True):
                file.seek(self._start + start * self._row_bytes)
                room = room[file.readinto(room[: (stop - start) * self._row_bytes]) :]
        return rows

    def take(self, places: Ints) -> Array:
        """The rows at these strictly ascending places."""
        if not len(places):
            return self[:0]
        if places[-1] - places[0] < len(places):
            return self[places[0] : places[-1] + 1]
        steps = np.diff(places, prepend=places[0])
        gap = min(LEAST_GAP, IN_MEMORY // len(places))
        far = np.flatnonzero(steps * self._row_bytes > max(gap, self._row_bytes))
        starts, lasts = places[np.append(0, far)], places[np.append(far - 1, -1)]
        steps[far] = 1
        return self.runs(starts.tolist(), (lasts + 1).tolist()).take(steps.cumsum(), axis=0)

    def chunks(self) -> list[slice]:
        """All the rows, in parts that fit in memory."""
        step = max(AT_ONCE // max(self.width, 1), 1)
        return [slice(start, start + step) for start in range(0, self._rows, step)]


def _bytes(rows: Array) -> memoryview:
    return rows.reshape(-1).view(np.uint8).data
