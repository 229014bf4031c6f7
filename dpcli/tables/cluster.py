"""Read a table's files on a Dask cluster. No noise is added there."""

import io
import logging
import os
import pickle
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from time import sleep
from typing import Any, TypeVar

from dpcli.core.errors import DpcliError, FileError, UsageError
from dpcli.core.shelf import Shelf
from dpcli.core.version import __version__
from dpcli.tables.part import Part

Result = TypeVar("Result")

CONNECT_SECONDS = 3
WORKER_SECONDS = 30  # long enough for a lost worker to be started again
FILES_AHEAD_PER_THREAD = 2  # keeps workers busy, without piling up results that wait to be merged


def read_on_cluster(
    address: str, works: Sequence[Callable[[Part], Result]], parts: Sequence[Part]
) -> Generator[Result, None, None]:
    """What each file's work returns, in turn. Dask runs a lost worker's file again."""
    with _connect(address) as client:
        waiting = list(zip(works, parts, strict=True))[::-1]
        running: list[Any] = []
        while waiting or running:
            try:
                threads = max(sum(client.nthreads().values()), 1)
                while waiting and len(running) < FILES_AHEAD_PER_THREAD * threads:
                    running.append(client.submit(_Kept, __version__, *waiting.pop(), pure=False))
                outcome = _outcome(client, running.pop(0), address)
            except DpcliError:
                raise
            except Exception:  # a worker's own error text could hold anything
                if client.status != "running":
                    raise FileError(
                        f"The scheduler at {address} has stopped. Start it, and run this again."
                    ) from None
                raise FileError(
                    f"The cluster at {address} failed to read a file. Check that its workers have "
                    f"dpcli {__version__} and enough memory; their logs say more."
                ) from None
            if isinstance(outcome, DpcliError):
                raise outcome
            yield outcome


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Security
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise UsageError(
            '--cluster needs Dask. In the dpcli folder, run: pip install ".[cluster]"'
        ) from None
    if address.startswith("tls:") and not Security().get_tls_config_for_role("client")["ca_file"]:
        raise UsageError(f"--cluster {address} needs certificates. Name them in Dask's settings.")
    # Dask would log a traceback for every lost connection.
    with silence_logging_cmgr(logging.CRITICAL + 1), closing(_client(address)) as client:
        yield client


def _client(address: str) -> Any:
    from distributed import Client

    try:
        with warnings.catch_warnings(record=True, action="always") as mismatches:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, ValueError):
        raise FileError(
            f"No cluster answers at {address}. Check --cluster, and that its scheduler is running."
        ) from None
    # Dask warns with a table of the packages that differ. With its own among them, it can hang.
    if any("| distributed " in str(each.message) for each in mismatches):
        client.close()
        raise FileError(
            f"The cluster at {address} has another version of Dask. Install the same everywhere."
        )
    return client


def _outcome(client: Any, future: Any, address: str) -> Any:
    idle_seconds = 0
    while idle_seconds < WORKER_SECONDS:
        try:
            if failure := future.exception(timeout=1):
                raise failure
            return _Fetched(client, future).load()
        except TimeoutError:
            idle_seconds = 0 if client.nthreads() else idle_seconds + 1
        except (OSError, LookupError):  # its worker has just been lost
            if future.status == "error" or client.status != "running":
                raise
            idle_seconds += 1
            sleep(1)
    raise FileError(
        f"The cluster at {address} has no workers. Start one with: dask worker {address}"
    )


class _Kept:
    """A file's outcome, which stays on its worker. Its shelves are fetched a chunk at a time."""

    def __init__(self, version: str, work: Callable[[Part], Any], part: Part) -> None:
        shelves: list[Shelf] = []

        class Pickler(pickle.Pickler):
            def persistent_id(self, thing: Any) -> Any:
                if not isinstance(thing, Shelf):
                    return None
                shelves.append(thing)
                return len(shelves) - 1, thing.width, thing.chunks()

        Pickler(rest := io.BytesIO()).dump(_work(version, work, part))
        self._shelves, self._rest = shelves, rest.getvalue()

    @staticmethod
    def piece(key: str, shelf: int | None, chunk: slice, dask_worker: Any) -> Any:
        kept = dask_worker.data[key]
        return kept._rest if shelf is None else kept._shelves[shelf][chunk]


class _Fetched(pickle.Unpickler):
    def __init__(self, client: Any, future: Any) -> None:
        worker = client.who_has([future])[future.key][0]
        self._ask = partial(client.run, _Kept.piece, future.key, workers=[worker])
        super().__init__(io.BytesIO(self._piece(None, slice(0))))

    def _piece(self, shelf: int | None, chunk: slice) -> Any:
        (piece,) = self._ask(shelf, chunk).values()
        return piece

    def persistent_load(self, label: tuple[int, int, list[slice]]) -> Shelf:
        shelf, width, chunks = label
        return Shelf.of(width, (self._piece(shelf, chunk) for chunk in chunks))


def _work(version: str, work: Callable[[Part], Result], part: Part) -> Result | DpcliError:
    """A refusal is returned, since Dask would log a raised one's arguments."""
    path = str(part.path)
    if version != __version__:
        return FileError(f"A worker has dpcli {__version__}. Install {version} on every worker.")
    if not os.path.isfile(path) or os.path.getsize(path) != part.size:
        return FileError(f"A worker does not find the same file at {path}. Use a shared folder.")
    try:
        return work(part)
    except DpcliError as error:
        return type(error)(str(error))
