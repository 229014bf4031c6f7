"""Turn a file's bytes into blocks of whole UTF-8 lines, which end in LF or CR LF."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from dpcli.core.errors import FileError
from dpcli.tables.containers import WORKBOOK, Stored, head_of, read_chunks
from dpcli.tables.limits import LINE_LIMIT, MAX_LINE_BYTES

NOT_ASCII = re.compile(rb"[\x80-\xff][^\r\n]*")
WINDOWS = "windows-1252"
LF, CR = 10, 13
STEP = 2**18  # so many bytes stay in the processor's cache
BLANK = b' \t\r\n,;|"'  # all that a row of empty cells holds
HOLE = bytes(512)  # a disk's sector, as a crash or an unfinished download leaves it
EXPORT = "not a table that dpcli reads. Export it as CSV or Parquet."
OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": WORKBOOK,
    rb"%PDF-": f"is a PDF, {EXPORT}",
    rb"SQLite format 3": f"is an SQLite database, {EXPORT}",
    rb"ARROW1\x00": f"is an Arrow file, {EXPORT}",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": f"is HTML or XML, {EXPORT}",
    rb'\s*\[\s*\{\s*"[^"\n]*"\s*:': "is a JSON array. Write one object a line, or export CSV.",
    rb"(?s).{257}ustar[\x00 ]": "is a tar archive. Unpack it, and name the tables.",
    rb"\x1f\x8b|PK\x03\x04|7z\xbc\xaf|Rar!\x1a": "is still packed. Unpack it first.",
}

Chunks = Iterable[tuple[bytes, float]]


class Block(NamedTuple):
    data: bytes
    first_line: int
    lines: int
    share: float  # of the file, read so far
    encoding: str  # of the file, as far as it has been read


def count_byte(data: bytes, byte: int) -> int:
    """Like `bytes.count`, four times as fast."""
    letters, starts = np.frombuffer(data, np.uint8), range(0, len(data), STEP)
    return sum(int(np.count_nonzero(letters[at : at + STEP] == byte)) for at in starts)


def read_blocks(stored: Stored, declared: str | None, size: int) -> Iterator[Block]:
    """Blocks of about `size` bytes. The first line that is not ASCII names an unstated encoding."""
    _refuse_other_formats(stored.name, head := head_of(stored))
    encoding = stated = _stated_encoding(head, declared)
    chunks, line = read_chunks(stored, size), 1
    try:
        for data, share in _whole_lines(_as_utf8(chunks, stated) if stated else chunks):
            if not data:
                raise FileError(
                    f"{stored.name}, line {line}: the line is over {LINE_LIMIT} long. "
                    "Check that the file is a table."
                )
            data = _plain_line_ends(data.removeprefix(codecs.BOM_UTF8) if line == 1 else data)
            if not stated and not data.isascii():
                encoding = encoding or _guess_encoding(data)
                _check_no_utf8(data, encoding)
                data = data.decode(encoding).encode()
            _refuse_holes(stored.name, data, line)
            yield Block(data, line, lines := count_byte(data, LF), share, encoding or "utf-8")
            line += lines
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(str(encoding), "replace").count("\n")
        raise FileError(
            f"{stored.name}, line {line}: the line is not {encoding} text. "
            "Name the encoding with --encoding, or save the table as UTF-8."
        ) from None


def _refuse_holes(name: str, data: bytes, first_line: int) -> None:
    """Zeros would pass for a cell's padding, and the rows that they replaced would be lost."""
    if b"\0" in data and (start := data.find(HOLE)) >= 0:
        line = first_line + data.count(b"\n", 0, start)
        raise FileError(f"{name}, line {line}: the file is damaged by zero bytes. Copy it again.")


def _stated_encoding(head: bytes, declared: str | None) -> str | None:
    """By the user, or by a byte-order mark or the zeros of UTF-16 and UTF-32."""
    name, shown = declared and codecs.lookup(declared).name, json.detect_encoding(head)
    # The last two names leave the order of the bytes open.
    found = shown if name in (None, "utf-16", "utf-32") and shown != "utf-8" else name
    return found and found.removesuffix("-sig")


def _as_utf8(chunks: Chunks, encoding: str) -> Chunks:
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk, share in chain(chunks, [(b"", 1.0)]):
        yield decoder.decode(chunk, final=not chunk).encode(), share


def _guess_encoding(data: bytes) -> str:
    """The library's own best guess misnames one short table in ten, so UTF-8 goes first."""
    from charset_normalizer import from_bytes

    # Ids and numbers are no prose, so no reading is turned down for looking messy.
    found = from_bytes(next(NOT_ASCII.finditer(data))[0], threshold=100, cp_isolation=["utf_8"])
    return "utf-8" if found else WINDOWS


def _check_no_utf8(chunk: bytes, encoding: str) -> None:
    """Windows-1252 reads any bytes, so files of two kinds, joined, would make one José two."""
    if encoding != WINDOWS or chunk.decode("utf-8", "ignore").isascii():
        return
    for line in re.finditer(rb"[^\r\n]+", chunk):
        if not line[0].isascii() and line[0].decode("utf-8", "ignore").encode() == line[0]:
            raise UnicodeDecodeError(WINDOWS, chunk, line.start(), line.end(), "it is UTF-8")


def _refuse_other_formats(name: str, head: bytes) -> None:
    for pattern, complaint in OTHER_FORMATS.items():
        if re.match(pattern, head.removeprefix(codecs.BOM_UTF8)):
            raise FileError(f"{name} {complaint}")


def skip_lines(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """The blocks without the file's first `count` lines."""
    for block in blocks:
        excess = count + 1 - block.first_line
        if excess <= 0:
            yield block
        elif excess < block.lines:
            data = block.data.split(b"\n", excess)[-1]
            yield block._replace(data=data, first_line=count + 1, lines=block.lines - excess)


def skip_last_lines(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """The blocks without the file's last `count` lines, nor the blank ones below those."""
    held = b""
    for block in blocks:
        data, first_line = held + block.data, block.first_line - held.count(b"\n")
        end = len(data.rstrip(BLANK))
        for _ in range(count):
            end = data.rfind(b"\n", 0, max(end, 0))
        data, held = data[: end + 1], data[end + 1 :]
        if data:
            yield block._replace(data=data, first_line=first_line, lines=count_byte(data, LF))


def _whole_lines(chunks: Chunks) -> Chunks:
    """Chunks cut at line ends. An empty one stands for a line past the limit."""
    rest = bytearray()
    for chunk, share in chunks:
        # A CR at the very end may be the first half of CR LF.
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if len(rest) + len(chunk) > MAX_LINE_BYTES:
            end = re.search(rb"[\r\n]|$", chunk)
            if end and len(rest) + end.start() > MAX_LINE_BYTES:
                yield b"", share
        if cut:
            yield b"".join((rest, memoryview(chunk)[:cut])), share
            rest.clear()
        rest += chunk[cut:]
    if rest := rest.removesuffix(b"\x1a"):  # the end-of-file mark of DOS
        yield bytes(rest) + b"\n", 1.0


def _plain_line_ends(data: bytes) -> bytes:
    if b"\r" not in data:
        return data
    if b"\n" not in data:
        return data.replace(b"\r", b"\n")
    letters = np.frombuffer(data, np.uint8)
    if letters[-1] == LF and not ((letters[:-1] == CR) & (letters[1:] != LF)).any():
        return data
    # CR CR LF is one line end, translated twice on its way to the disk.
    return re.sub(rb"\r(?!\n)", b"\n", data.replace(b"\r\r\n", b"\r\n"))
