"""What openpyxl's streaming reader does not tell about a sheet."""

from dataclasses import dataclass, field
from typing import IO
from xml.parsers.expat import ParserCreate

from openpyxl.utils import coordinate_to_tuple
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHEET_MAIN_NS

NAMESPACE = f"{SHEET_MAIN_NS} "
Place = tuple[int, int]  # a row from 1, like a line, and a column from 0, like a position


@dataclass
class Layout:
    formulas: set[Place] = field(default_factory=set)
    merged: set[Place] = field(default_factory=set)  # the top cells of ranges that span rows
    _row: int = 0
    _column: int = 0

    def note(self, tag: str, attributes: dict[str, str]) -> None:
        """Raises for rows or cells out of order, which openpyxl would drop without a word."""
        match tag.removeprefix(NAMESPACE):
            case "row":
                self._row, self._column = _after(self._row, attributes.get("r")), 0
            case "c":
                stated = attributes.get("r")
                self._column = _after(self._column, stated and coordinate_to_tuple(stated)[1])
            case "f":
                self.formulas.add((self._row, self._column - 1))
            case "mergeCell":
                cells = CellRange(attributes["ref"])
                if cells.max_row > cells.min_row:
                    self.merged.add((cells.min_row, cells.min_col - 1))


def layout_of(xml: IO[bytes]) -> Layout:
    layout, parser = Layout(), ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = layout.note
    parser.ParseFile(xml)
    return layout


def _after(last: int, stated: str | int | None) -> int:
    number = int(float(stated)) if stated else last + 1
    if number <= last:
        raise ValueError
    return number
