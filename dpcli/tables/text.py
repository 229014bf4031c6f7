"""Turn a file's bytes into blocks of whole UTF-8 lines, which end in LF or CR LF."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from dpcli.core.errors import FileError
from dpcli.tables.containers import WORKBOOK, Stored, read_chunks
from dpcli.tables.limits import LINE_LIMIT, MAX_LINE_BYTES

UTF8, WINDOWS = "utf-8", "windows-1252"
LF, CR = 10, 13
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: UTF8,
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
EXPORT = "not a table that dpcli reads. Export it as CSV or Parquet."
OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": WORKBOOK,
    rb"%PDF-": f"is a PDF, {EXPORT}",
    rb"SQLite format 3": f"is an SQLite database, {EXPORT}",
    rb"ARROW1\x00": f"is an Arrow file, {EXPORT}",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": f"is HTML or XML, {EXPORT}",
    rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:': f"is JSON, {EXPORT}",
    rb"(?s).{257}ustar[\x00 ]": "is a tar archive. Unpack it, and name the tables.",
    rb"\x1f\x8b|PK\x03\x04|PAR1\x15|7z\xbc\xaf|Rar!\x1a": "is still packed. Unpack it first.",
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
    letters, step = np.frombuffer(data, np.uint8), 2**18  # a step stays in the processor's cache
    starts = range(0, len(data), step)
    return sum(int(np.count_nonzero(letters[at : at + step] == byte)) for at in starts)


def read_blocks(stored: Stored, declared: str | None, size: int) -> Iterator[Block]:
    """Blocks of about `size` bytes. With no encoding declared or marked, UTF-8 or Windows-1252."""
    chunks = read_chunks(stored, size)
    first = next(chunks, (b"", 1.0))
    encoding = _choose_encoding(stored.name, first[0], declared)
    stream: Chunks = chain([first], chunks)
    if encoding not in (None, UTF8):
        stream = _transcoded(stored.name, stream, str(encoding))
    line, found = 1, encoding and UTF8
    for data, share in _whole_lines(stream):
        if not data:
            raise FileError(
                f"{stored.name}, line {line}: the line is over {LINE_LIMIT} long. "
                "Check that the file is a table."
            )
        data = _plain_line_ends(data.removeprefix(codecs.BOM_UTF8) if line == 1 else data)
        if not data.isascii():
            data, found = _as_utf8(stored.name, data, line, found)
        lines = count_byte(data, LF)
        yield Block(data, line, lines, share, encoding or found or UTF8)
        line += lines


def skip_lines(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """The blocks without the file's first `count` lines."""
    for block in blocks:
        excess = count + 1 - block.first_line
        if excess <= 0:
            yield block
        elif excess < block.lines:
            data = block.data.split(b"\n", excess)[-1]
            yield block._replace(data=data, first_line=count + 1, lines=block.lines - excess)


def _choose_encoding(name: str, head: bytes, declared: str | None) -> str | None:
    for pattern, complaint in OTHER_FORMATS.items():
        if re.match(pattern, head[:1024].removeprefix(codecs.BOM_UTF8)):
            raise FileError(f"{name} {complaint}")
    marked = next((kind for mark, kind in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
    # Unmarked UTF-16 shows in the zero beside each Latin letter.
    if marked is None and re.match(rb"([^\0]\0){2}", head):
        marked = "utf-16-le"
    elif marked is None and re.match(rb"(\0[^\0]){2}", head):
        marked = "utf-16-be"
    if declared is None:
        return marked
    codec = codecs.lookup(declared).name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        return marked if marked and marked.startswith(codec) else f"{codec}-le"
    return UTF8 if codec == UTF8 else declared


def _transcoded(name: str, chunks: Chunks, encoding: str) -> Chunks:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk, share in chain(chunks, [(b"", 1.0)]):
            data = decoder.decode(chunk, final=not chunk).encode()
            line += count_byte(data, LF)
            yield data, share
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(encoding, "ignore").count("\n")
        raise _not_text(name, line, f"{encoding} text") from None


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


def _as_utf8(name: str, data: bytes, line: int, so_far: str | None) -> tuple[bytes, str]:
    """Each line is UTF-8 if it can be, and Windows-1252 if not. A file with both is refused.

    So no line's bytes decide how another line is read.
    """
    flaw = _first_flaw(data, UTF8)
    if flaw is None and so_far != WINDOWS:
        return data, UTF8
    if so_far == UTF8 or _holds_utf8_line(data):
        flaw = _first_flaw(data, "ascii") if flaw is None else flaw
        raise _not_text(name, line + data.count(b"\n", 0, flaw), "in the same encoding as others")
    if (flaw := _first_flaw(data, WINDOWS)) is not None:
        raise _not_text(name, line + data.count(b"\n", 0, flaw), "UTF-8 or Windows-1252 text")
    return data.decode(WINDOWS).encode(), WINDOWS


def _first_flaw(data: bytes, encoding: str) -> int | None:
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        return error.start
    return None


def _holds_utf8_line(data: bytes) -> bool:
    if data.decode(UTF8, "ignore").isascii():
        return False
    return any(not each.isascii() and _first_flaw(each, UTF8) is None for each in data.split(b"\n"))


def _not_text(name: str, line: int, expected: str) -> FileError:
    return FileError(
        f"{name}, line {line}: the line is not {expected}. "
        "Name the encoding with --encoding, or save the table as UTF-8."
    )
