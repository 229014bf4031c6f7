"""Read a list that holds one item a line."""

import os
from contextlib import ExitStack

from dpcli.core.errors import FileError
from dpcli.tables.cells import tidy
from dpcli.tables.containers import TYPED_FORMATS, store
from dpcli.tables.limits import MAX_ITEMS
from dpcli.tables.text import read_blocks

BLOCK_BYTES = 2**20


def read_lines(path: str | os.PathLike[str], flag: str) -> list[str]:
    """The items, tidied as a table's ids are. Blank lines are skipped and repeats refused."""
    line_of: dict[str, int] = {}
    try:
        with ExitStack() as cleanup:
            stored = store(path, cleanup)
            if stored.container in TYPED_FORMATS:
                raise FileError(f"{stored.name} is not text. Write one item a line.")
            for block in read_blocks(stored, None, BLOCK_BYTES):
                items = map(tidy, block.data.decode().split("\n"))
                for line, item in enumerate(items, block.first_line):
                    if item and line_of.setdefault(item, line) != line:
                        raise FileError(
                            f"{stored.name}, line {line} repeats line {line_of[item]}. Remove one."
                        )
                if len(line_of) > MAX_ITEMS:
                    raise FileError(f"{stored.name} has over {MAX_ITEMS:,} lines. Shorten it.")
            if not line_of:
                raise FileError(f"{stored.name} is empty. Write one item a line.")
    except FileError as error:
        raise FileError(f"{flag}: {error}") from None
    return list(line_of)
