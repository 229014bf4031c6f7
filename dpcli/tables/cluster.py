"""Tally a table's files on a Dask cluster. Only tallies come back, and no noise is added there."""

import logging
import os
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from dpcli import __version__
from dpcli.core.errors import DpcliError, FileError, UsageError
from dpcli.tables.part import Part
from dpcli.tables.scan import Scan
from dpcli.tables.tally import Tallies

CONNECT_SECONDS = 3
WORKER_SECONDS = 30  # long enough for a lost worker to be started again
FILES_AHEAD_PER_THREAD = 2  # keeps workers busy, without piling up tallies that wait to be merged


def tally_on_cluster(
    address: str, scan: Scan, parts: Sequence[Part]
) -> Generator[Tallies, None, None]:
    """Each file's tally, in the order of the files. Dask runs a lost worker's file again."""
    with _connect(address) as client:
        waiting = list(reversed(parts))
        running: list[Any] = []
        while waiting or running:
            try:
                threads = max(sum(client.nthreads().values()), 1)
                while waiting and len(running) < FILES_AHEAD_PER_THREAD * threads:
                    running.append(
                        client.submit(_work, __version__, scan, waiting.pop(), pure=False)
                    )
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


def _outcome(client: Any, future: Any, address: str) -> Tallies | DpcliError:
    idle_seconds = 0
    while idle_seconds < WORKER_SECONDS:
        try:
            return future.result(timeout=1)
        except TimeoutError:
            idle_seconds = 0 if client.nthreads() else idle_seconds + 1
    raise FileError(
        f"The cluster at {address} has no workers. Start one with: dask worker {address}"
    )


def _work(version: str, scan: Scan, part: Part) -> Tallies | DpcliError:
    """Runs on a worker. A refusal is returned, since Dask would log a raised one's arguments."""
    path = str(part.path)
    if version != __version__:
        return FileError(f"A worker has dpcli {__version__}. Install {version} on every worker.")
    if not os.path.isfile(path) or os.path.getsize(path) != part.size:
        return FileError(f"A worker does not find the same file at {path}. Use a shared folder.")
    try:
        return scan.run(part)
    except DpcliError as error:
        return type(error)(str(error))
