"""Read a sheet of an .xlsx workbook, as the CSV file that it would be saved as."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from decimal import Decimal
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np

from dpcli.core.errors import DpcliError, FileError, UsageError
from dpcli.core.request import ReadOptions
from dpcli.core.wording import listed
from dpcli.tables.containers import Stored, spool
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.part import Batch
from dpcli.tables.text_part import TextPart

MOST_ROWS = 2**20  # of a sheet, by Excel's own limit
MOST_EXACT = 10**15  # Excel keeps 15 digits, and puts zeros for the rest
SHEET = re.compile(rb"<(?:\w+:)?sheet\s[^>]*:id=.[^\"']")
NEVER_COMPUTED = re.compile(rb"fullCalcOnLoad=.(1|true)")
NO_VALUE = "0"  # keeps the formula's row, and its column among the numbers, until it is refused
UNCOMPUTED = "the formula was never computed. Open the workbook in a spreadsheet, and save it."
MERGED = "the cell is merged with those below it. Unmerge them, and fill in each row."
# How a workbook spells a control character, such as the _x000D_ of a Windows line end.
ESCAPE = re.compile("_x(00[01][0-9A-Fa-f])_")


def is_workbook(stored: Stored) -> bool:
    from zipfile import BadZipFile, ZipFile

    # The reader of zip files reports a damaged one.
    with suppress(BadZipFile, NotImplementedError, ValueError, OSError), stored.open() as file:
        return "xl/workbook.xml" in ZipFile(file).namelist()
    return False


class _Sheet(NamedTuple):
    rows: list[tuple[str, int]]  # each as a line, and its number of cells
    flaws: dict[tuple[int, int], str]  # by line and position


class SheetPart(TextPart):
    """A line is a row of the sheet, so titles, totals and the flags work as in a text file."""

    form = "Excel"

    def __init__(self, stored: Stored, options: ReadOptions, cleanup: ExitStack) -> None:
        rows, self._flaws = _read_sheet(stored, options)
        width = max((cells for _, cells in rows), default=0)
        lines = (f"{text}{',' * (width - max(cells, 1))}\n".encode() for text, cells in rows)
        copy = replace(spool(stored.name, lines, cleanup), container=None)
        super().__init__(copy, replace(options, separator=",", encoding="utf-8"))
        self.container = "xlsx"

    def check_cells(self, batch: Batch, positions: Collection[int]) -> None:
        used = sorted(place for place in self._flaws if place[1] in positions)
        for line, position in compress(used, np.isin([line for line, _ in used], batch.line_array)):
            raise self.fault(line, position, self._flaws[line, position])


def _read_sheet(stored: Stored, options: ReadOptions) -> _Sheet:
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
        ):
            contents = workbook._archive.read("xl/workbook.xml")
            # openpyxl passes over a sheet that the archive has lost, and another would be read.
            if len(SHEET.findall(contents)) > len(workbook.sheetnames):
                raise LookupError
            sheet = _chosen_sheet(stored.name, workbook.worksheets, options.sheet)
            return _as_lines(sheet, options.decimal or ".", bool(NEVER_COMPUTED.search(contents)))
    except (DpcliError, MemoryError):
        raise
    except Exception:  # the library has errors of many kinds, and some quote a cell
        raise FileError(f"{stored.name} is a damaged workbook. Save it again, or as CSV.") from None


def _as_lines(sheet: Any, decimal: str, never_computed: bool) -> _Sheet:
    from dpcli.tables.sheet_layout import layout_of

    with sheet._get_source() as xml:
        layout = layout_of(xml)
    found = _Sheet([], dict.fromkeys(layout.merged, MERGED))
    for line, row in enumerate(_rows(sheet), 1):
        texts = [_text(cell.value, decimal) for cell in row]
        for position, cell in enumerate(row):
            if (line, position) in layout.formulas and _is_unset(cell, never_computed):
                texts[position], found.flaws[line, position] = NO_VALUE, UNCOMPUTED
        found.rows.append((",".join(texts), len(row)))
    return found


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


def _is_unset(formula: Any, never_computed: bool) -> bool:
    """A script gives a formula no value, or else 0. A spreadsheet gives at least an empty text."""
    return formula.data_type == "n" and formula.value in (None, 0 if never_computed else None)


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some writers state too few rows, and the rest would be lost
    rows = sheet.iter_rows()
    yield from islice(rows, MOST_ROWS)
    if next(rows, None) is not None:
        raise OverflowError


def _text(cell: Any, decimal: str) -> str:
    if cell is None:
        return ""
    if isinstance(cell, int | float) and abs(cell) >= MOST_EXACT:
        text = f"{Decimal(str(cell)).normalize():E}".replace(".", decimal)
    elif isinstance(cell, float):
        text = str(cell).removesuffix(".0").replace(".", decimal)
    elif isinstance(cell, str):
        text = ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), cell)
        text = text.replace('"', '""').replace("\r", " ").replace("\n", " ")
    else:
        text = str(cell).removesuffix(" 00:00:00")  # a date comes as its midnight
    return f'"{text}"'
