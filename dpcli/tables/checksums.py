"""Check the checksums of a Parquet file's pages, which polars ignores.

The only library that checks them, pyarrow, takes 190 MB. Fields are numbered as in parquet.thrift.
"""

import os
from collections.abc import Collection
from typing import IO, Any
from zlib import crc32

MAGIC_BYTES = 4
ROW_GROUPS, COLUMNS, METADATA = 4, 1, 3  # each of the one before, from the footer down
PATH, CHUNK_BYTES, DATA_OFFSET, DICTIONARY_OFFSET = 3, 7, 9, 11  # of a column's metadata
PAGE_BYTES, CHECKSUM = 3, 4  # of a page's header
# The types of Thrift's compact protocol.
TRUE, FALSE, BYTE, INTEGERS, DOUBLE, BINARY, LISTS, STRUCT = 1, 2, 3, (4, 5, 6), 7, 8, (9, 10), 12


def pages_are_sound(file: IO[bytes], columns: Collection[str]) -> bool:
    try:
        file.seek(MAGIC_BYTES)
        if CHECKSUM not in _struct(file):  # a writer gives one to every page or to none
            return True
        file.seek(-4 - MAGIC_BYTES, os.SEEK_END)
        file.seek(-4 - int.from_bytes(file.read(4), "little"), os.SEEK_CUR)
        chunks = [each[METADATA] for group in _struct(file)[ROW_GROUPS] for each in group[COLUMNS]]
        return all(_is_sound(file, each) for each in chunks if each[PATH][0].decode() in columns)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        return False


def _is_sound(file: IO[bytes], chunk: dict[int, Any]) -> bool:
    offsets = (chunk.get(DICTIONARY_OFFSET), chunk[DATA_OFFSET])
    end = file.seek(min(filter(None, offsets), default=0)) + chunk[CHUNK_BYTES]
    while file.tell() < end:
        header = _struct(file)
        found = crc32(file.read(header[PAGE_BYTES]))
        if header.get(CHECKSUM, found) % 2**32 != found:
            return False
    return True


def _struct(file: IO[bytes]) -> dict[int, Any]:
    fields, number = {}, 0
    while mark := file.read(1)[0]:
        step, kind = divmod(mark, 16)
        number = number + step if step else _value(file, INTEGERS[0])
        fields[number] = kind == TRUE if kind in (TRUE, FALSE) else _value(file, kind)
    return fields


def _value(file: IO[bytes], kind: int) -> Any:
    if kind in INTEGERS:
        zigzag = _varint(file)
        return zigzag >> 1 ^ -(zigzag & 1)
    if kind in LISTS:
        count, inner = divmod(file.read(1)[0], 16)
        return [_value(file, inner) for _ in range(_varint(file) if count == 15 else count)]
    if kind == STRUCT:
        return _struct(file)
    if kind == BINARY:
        return file.read(_varint(file))
    return file.read({TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}[kind])[0]


def _varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError
