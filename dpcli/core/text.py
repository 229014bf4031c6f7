"""Keeping users' text as text, in a terminal, a spreadsheet or a Markdown page."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

# A spreadsheet runs a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@")
NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
MARKUP = re.compile(r"[\\`*_\[\]<|&~$#@]|:(?=//)")


def printable(text: str) -> str:
    """`text` with control characters, tabs and line ends spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def in_markdown(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(text))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows([_csv_cell(cell) for cell in row] for row in (header, *rows))
    return buffer.getvalue()


def _csv_cell(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    is_formula = text.lstrip().startswith(FORMULA_STARTS) and not NEGATIVE.fullmatch(text)
    return "'" + text if is_formula else text


def json_text(record: Any) -> str:
    import json

    return json.dumps(record, indent=2, allow_nan=False) + "\n"
