"""Read a sheet of an .xlsx workbook, as the CSV file that it would be saved as."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from dpcli.core.errors import DpcliError, FileError, UsageError
from dpcli.core.request import ReadOptions
from dpcli.core.wording import listed
from dpcli.tables.containers import Stored, spool
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.text_part import TextPart

MOST_ROWS = 2**20  # of a sheet, by Excel's own limit
# For a formula that a script wrote and no spreadsheet has worked out. A blank would lose its row.
NO_VALUE = "#FORMULA"


def is_workbook(stored: Stored) -> bool:
    from zipfile import BadZipFile, ZipFile

    # The reader of zip files reports a damaged one.
    with suppress(BadZipFile, NotImplementedError, ValueError, OSError), stored.open() as file:
        return "xl/workbook.xml" in ZipFile(file).namelist()
    return False


class SheetPart(TextPart):
    """A line is a row of the sheet, so titles, totals and the flags work as in a text file."""

    form = "Excel"

    def __init__(self, stored: Stored, options: ReadOptions, cleanup: ExitStack) -> None:
        rows = _read_sheet(stored, options)
        width = max((cells for _, cells in rows), default=0)
        lines = (f"{text}{',' * (width - max(cells, 1))}\n".encode() for text, cells in rows)
        copy = replace(spool(stored.name, lines, cleanup), container=None)
        super().__init__(copy, replace(options, separator=",", encoding="utf-8"))
        self.container = "xlsx"


def _read_sheet(stored: Stored, options: ReadOptions) -> list[tuple[str, int]]:
    """Each row as a line, and its number of cells."""
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise UsageError(
            f"{stored.name} is a workbook, which needs openpyxl. "
            'In the dpcli folder, run: pip install ".[excel]"'
        ) from None
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # some quote a cell
            stored.open() as file,
            closing(load_workbook(file, read_only=True, data_only=True)) as workbook,
            closing(load_workbook(file, read_only=True)) as formulas,
        ):
            sheet = _chosen_sheet(stored.name, workbook.worksheets, options.sheet)
            mark = options.decimal or "."
            rows = _values(sheet, formulas[sheet.title])
            return [(",".join(_text(cell, mark) for cell in row), len(row)) for row in rows]
    except (DpcliError, MemoryError):
        raise
    except Exception:  # the library has errors of many kinds, and some quote a cell
        raise FileError(f"{stored.name} is a damaged workbook. Save it again, or as CSV.") from None


def _chosen_sheet(name: str, sheets: list[Any], wanted: str | None) -> Any:
    if wanted is None:
        shown = [each for each in sheets if each.sheet_state == "visible"]
        found = list(filter(_has_cells, shown)) or shown[:1]
    else:
        found = [each for each in sheets if each.title.casefold() == wanted.casefold()]
    if len(found) != 1:
        titles = listed([f"'{each.title}'" for each in found or sheets], MOST_NAMED)
        cause = "several sheets" if wanted is None else f"no sheet '{wanted}'"
        raise UsageError(f"{name} has {cause}. Choose with --sheet from {titles}.")
    return found[0]


def _has_cells(sheet: Any) -> bool:
    return any(cell.value is not None for row in _rows(sheet) for cell in row)


def _values(sheet: Any, with_formulas: Any) -> Iterator[list[Any]]:
    written = enumerate(_rows(with_formulas))  # read only as far as a cell needs it
    for number, row in enumerate(_rows(sheet)):
        values = [cell.value for cell in row]
        if any(map(_is_unset, row)):
            twins = next(each for at, each in written if at == number)
            for place, (cell, twin) in enumerate(zip(row, twins, strict=True)):
                if _is_unset(cell) and twin.data_type == "f":
                    values[place] = NO_VALUE
        yield values


def _is_unset(cell: Any) -> bool:
    """Whether the file lists this cell, and gives it not even an empty text."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some writers state too few rows, and the rest would be lost
    rows = sheet.iter_rows()
    yield from islice(rows, MOST_ROWS)
    if next(rows, None) is not None:
        raise OverflowError


def _text(cell: Any, decimal: str) -> str:
    if cell is None:
        return ""
    if isinstance(cell, float):
        text = str(cell).removesuffix(".0").replace(".", decimal)
    elif isinstance(cell, str):
        text = cell.replace('"', '""').replace("\r", " ").replace("\n", " ")
    else:
        text = str(cell).removesuffix(" 00:00:00")  # a date comes as its midnight
    return f'"{text}"'
