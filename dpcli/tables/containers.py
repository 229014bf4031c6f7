"""Get at a table's bytes: files, pipes and compressed containers."""

import io
import os
import re
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from dpcli.core.errors import FileError, reason
from dpcli.core.pipes import COPIES
from dpcli.core.wording import listed
from dpcli.tables.limits import LINE_LIMIT, MAX_LINE_BYTES, MOST_NAMED
from dpcli.tables.streams import Streams

PACKINGS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # or a skippable frame
    "xz": rb"\xfd7zXZ\0",
    "bz2": rb"BZh[1-9]1AY&SY",
    "zip": rb"PK\x03\x04|PK\x05\x06",
}
TYPED_FORMATS = {
    "Parquet": rb"PAR1\x15",
    "Stata": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "XPORT": rb"HEADER RECORD\*{7}LIB",
}
HEAD_BYTES = 1024  # enough to tell any format
WORKBOOK = "is a workbook that dpcli cannot read. Save the sheet as .xlsx or as CSV."
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype", "Index/Document.iwa"}
TABLE = re.compile(
    r"(?i).*\.(csv|tsv|psv|tab|txt|dat|jsonl|ndjson|parquet|xlsx?|gz|bz2|xz|zst|zip)$"
)
NOTES = re.compile(r"(?i).*(read.?me|licen[cs]e|notes|codebook|description|citation)[^/]*\.txt$")
COPY_BYTES = 2**20
UNPACKED_BYTES = 2**21  # at a time: bz2 reports a garbled block only at its end


@dataclass(frozen=True)
class Stored:
    """Bytes that can be read many times: a file, or the nameless copy of a pipe."""

    name: str
    location: str | IO[bytes]
    size: int
    container: str | None

    @property
    def path(self) -> str | None:
        return self.location if isinstance(self.location, str) else None

    def open(self) -> IO[bytes]:
        if isinstance(self.location, str):
            return open(self.location, "rb")
        self.location.seek(0)
        return open(os.dup(self.location.fileno()), "rb")


def store(path: str | os.PathLike[str], cleanup: ExitStack) -> Stored:
    """The local file at `path`, taken literally: never a pattern and never a URL."""
    name = "standard input" if path == "-" else os.fspath(path)
    try:
        if path == "-":
            if sys.stdin is None:
                raise FileError("Standard input is closed. Name a file instead of '-'.")
            return spool(name, _piped(name, sys.stdin.buffer), cleanup)
        if os.path.isdir(name):
            raise FileError(f"{name} is a folder. Name the files in it.")
        # A long here-string is a regular file that has no name to open it by again.
        if not os.path.isfile(real := os.path.realpath(name)):
            return _copy_once(name, cleanup)
        with open(name, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            return Stored(name, real, size, container_of(file.read(HEAD_BYTES)))
    except (FileNotFoundError, ValueError):
        remedy = "Download it first." if "://" in name else "Check the path."
        raise FileError(f"There is no file {name}. {remedy}") from None
    except OSError as error:
        raise _unreadable(name, error) from None


def _copy_once(name: str, cleanup: ExitStack) -> Stored:
    """Opened again, a pipe would be empty, or would wait for ever."""
    copies, cleanup = COPIES.get(({}, cleanup))
    facts = os.stat(name)
    if (pipe := (facts.st_dev, facts.st_ino or name)) not in copies:
        with open(name, "rb") as file:
            copies[pipe] = spool(name, _piped(name, file), cleanup)
    return copies[pipe]


def spool(name: str, chunks: Iterable[bytes], cleanup: ExitStack) -> Stored:
    from tempfile import TemporaryFile

    try:
        # The copy has no name, so not even a killed process leaves raw data behind.
        copy = cleanup.enter_context(TemporaryFile(buffering=0))  # noqa: SIM115
        with open(copy.fileno(), "wb", closefd=False) as writer:
            writer.writelines(chunks)
    except OSError as error:
        raise FileError(
            f"{name} cannot be copied to a temporary file: {reason(error)}. "
            "Set TMPDIR to a folder with room."
        ) from None
    copy.seek(0)
    return Stored(name, copy, os.fstat(copy.fileno()).st_size, container_of(copy.read(HEAD_BYTES)))


def unpack_typed(stored: Stored, cleanup: ExitStack) -> Stored:
    """An unpacked copy, if the file inside is of a format whose reader must seek."""
    if stored.container in PACKINGS and container_of(head_of(stored)) in TYPED_FORMATS:
        return spool(stored.name, (chunk for chunk, _ in read_chunks(stored, COPY_BYTES)), cleanup)
    return stored


def _piped(name: str, pipe: IO[bytes]) -> Iterator[bytes]:
    try:
        chunk = pipe.read(COPY_BYTES)
        packed, unbroken = container_of(chunk), 0
        while chunk:
            unbroken = 0 if packed or b"\n" in chunk or b"\r" in chunk else unbroken + len(chunk)
            if unbroken > MAX_LINE_BYTES:
                raise FileError(
                    f"{name} has a line over {LINE_LIMIT} long. Check that it is a table."
                )
            yield chunk
            chunk = pipe.read(COPY_BYTES)
    except OSError as error:
        raise _unreadable(name, error) from None


def container_of(head: bytes) -> str | None:
    signatures = PACKINGS | TYPED_FORMATS
    return next((kind for kind, start in signatures.items() if re.match(start, head)), None)


def _unreadable(name: str, error: OSError) -> FileError:
    return FileError(f"{name} cannot be read: {reason(error)}.")


def read_chunks(stored: Stored, size: int) -> Generator[tuple[bytes, float], None, None]:
    """The unpacked bytes, each chunk with the share of the file that has been read."""
    try:
        with stored.open() as file, _unpacked(stored, file) as content:
            while chunk := content.read(size):
                yield chunk, min(file.tell() / max(stored.size, 1), 1.0)
            if stored.container is None and file.tell() < stored.size:
                raise FileError(f"{stored.name} changed while it was read. Try again.")
    except (FileError, MemoryError, ImportError):
        raise
    except Exception as error:  # each decompressor has errors of its own, and some quote bytes
        if stored.container is None and isinstance(error, OSError):
            raise _unreadable(stored.name, error) from None
        raise FileError(
            f"{stored.name} is a damaged or incomplete {stored.container} file. Copy it again."
        ) from None


def head_of(stored: Stored) -> bytes:
    with closing(read_chunks(stored, HEAD_BYTES)) as chunks:
        return next(chunks, (b"",))[0]


@contextmanager
def _unpacked(stored: Stored, file: IO[bytes]) -> Iterator[Any]:
    if stored.container == "gzip":
        from gzip import GzipFile

        with GzipFile(fileobj=file) as unzipped:
            yield unzipped
    elif stored.container in ("bz2", "xz", "zstd"):
        yield io.BufferedReader(Streams(file, stored.container), UNPACKED_BYTES)
    elif stored.container == "zip":
        from zipfile import ZipFile

        with ZipFile(file) as archive:
            try:
                content = archive.open(_only_table(stored.name, archive.namelist()))
            except RuntimeError:
                raise FileError(
                    f"{stored.name} has a password, or is packed in a rare way. Unpack it first."
                ) from None
            with content:
                yield content
    else:
        yield file


def _only_table(name: str, members: list[str]) -> str:
    if WORKBOOK_MEMBERS.intersection(members):
        raise FileError(f"{name} {WORKBOOK}")
    # Folders end in a slash, and macOS adds hidden files of its own.
    files = [each for each in members if each.rpartition("/")[2][:1] not in ("", ".")]
    tables = [each for each in files if TABLE.match(each) and not NOTES.match(each)] or files
    if not tables:
        raise FileError(f"{name} is an empty zip. Copy it again.")
    if len(tables) > 1:
        raise FileError(
            f"{name} is a zip of {len(tables)} files, not of one table: "
            f"{listed(tables, MOST_NAMED)}.\nUnpack it, and name the tables."
        )
    return tables[0]
