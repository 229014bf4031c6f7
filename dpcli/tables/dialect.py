"""Find a text table's separator and header from its first lines."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from dpcli.core.errors import EmptyError, FileError
from dpcli.core.request import ReadOptions
from dpcli.tables.cells import USUAL_MARKERS, folded, tidy
from dpcli.tables.limits import MAX_COLUMNS
from dpcli.tables.numbers import BOOLEANS
from dpcli.tables.records import OpenQuoteError, Record, split_records

# A tie goes to the earliest: commas stand in ordinary text and numbers, and tabs hardly ever.
SEPARATORS = "\t;|,"
NO_SEPARATOR = "\x1f"  # a table of one column is split at a character that text does not hold
SAMPLE_RECORDS = 200
DETAIL_RECORDS = 40  # how far below a line of export details the header may stand
# Loosely a number, a date or a time: only a hint that a line holds data.
FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?[.,]?\d[-+\d.,:/ '\u00a0\u202feETZ]*[$€£¥%)]?")
DIGITS = re.compile(r"\d+")
SEPARATOR_LINE = re.compile(r'"?sep=([^"\w\r\n])"?[,;\t]*\r?\n', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    separator: str
    header_line: int  # without a header, the first row's
    lines_before_rows: int
    names: tuple[str, ...]  # "" for a column that has none; no empty ones at the end
    fields: int  # in a row, counting the empty cells that trailing separators leave
    header_fields: int
    # The header may be a row of data, so its names must not be shown unless the user knows one.
    doubtful: bool


def sniff(name: str, head: str, line: int, options: ReadOptions) -> Dialect:
    """The dialect of a table whose text from `line` on begins with `head`."""
    separator, at_header = options.separator, options.skip_rows is not None
    if stated := SEPARATOR_LINE.match(head):
        head, line, separator = head[stated.end() :], line + 1, separator or stated[1]
    if separator is None:
        separator = _guess_separator(head, line, at_header or bool(options.no_header))
    if not separator.isascii():
        raise FileError(f"{name} has a separator that is not ASCII. Save it with commas or tabs.")
    records = _sample(head, separator, line)
    if not records:
        with_quote = ", or its header opens a quote that is never closed" if '"' in head else ""
        raise EmptyError(f"{name} is empty{with_quote}. A table needs a header line and rows.")
    index, doubtful = (0, False) if at_header or options.no_header else _find_header(records)
    header, rows = records[index], records[index + 1 :]
    if len(header.cells) > MAX_COLUMNS:
        raise FileError(f"{name} has over {MAX_COLUMNS:,} columns. Keep those that you need.")
    if any(re.search(r"[\0-\x08]", tidy(cell)) for cell in header.cells):
        raise FileError(f"{name} is not a text table. Save it as CSV, or name its --encoding.")
    header_fields = fields = len(header.cells)
    if options.no_header:
        numbered = tuple(f"column {place + 1}" for place in range(fields))
        return Dialect(separator, header.line, header.line - 1, numbered, fields, fields, False)
    names, rows = _names(header), rows[options.skip_after_header or 0 :]
    if _has_row_names(head, header, rows, separator):
        # Otherwise a user whose id is 1 could shift everybody's cells into other columns.
        if re.search(rf"{re.escape(separator)} *\r?\n", head):
            raise FileError(
                f"{name}: the rows may start with row names, or end with a spare separator.\n"
                "Add a name for the first column, or a separator at the end of the header."
            )
        names, header_fields, fields = ("", *names), fields + 1, fields + 1
    elif rows and _fits(rows[0], len(names)):
        fields = len(rows[0].cells)
    doubtful |= _looks_like_a_row(_without_series(names, at_header), rows)
    return Dialect(separator, header.line, header.last_line, names, fields, header_fields, doubtful)


def _sample(head: str, separator: str, line: int) -> list[Record]:
    records: list[Record] = []
    with suppress(OpenQuoteError):  # reported when the rows are read
        filled = (each for each in split_records(head, separator, line) if not each.blank)
        records.extend(islice(filled, SAMPLE_RECORDS))
    return records


def _guess_separator(head: str, line: int, at_header: bool) -> str:
    lines = _sample(head, NO_SEPARATOR, line)
    texts = [each.cells[0] for each in lines]
    lone_name = len(texts) > 1 and not any(each in texts[0] for each in SEPARATORS)
    if lone_name and all(_is_value(text) for text in texts[1:]):
        return NO_SEPARATOR  # any commas are inside numbers
    scores = {NO_SEPARATOR: (0, False)}
    for separator in (each for each in SEPARATORS if each in head):
        if not (records := _sample(head, separator, line)):
            continue
        index = 0 if at_header else _find_header(records)[0]
        header, table = records[index], records[index:]
        later = sorted(len(each.cells) for each in records[len(records) // 2 :])
        if len(header.cells) > 1 and (index == 0 or later[len(later) // 2] > 1):
            width = len(_names(header))
            fitting = sum(_fits(each, width) for each in table)
            scores[separator] = fitting, any(map(_holds_figure, table[1:3]))
    return max(scores, key=lambda each: scores[each])


def _find_header(records: Sequence[Record]) -> tuple[int, bool]:
    """The header's index, and whether a line above it could have been the header instead."""
    start = next((i for i in range(len(records)) if not _is_title(records[i : i + 2])), None)
    if start is None:  # a table of one column
        start = next((i for i, each in enumerate(records) if not _is_comment(each)), 0)
    first, widest = records[start], records[start].filled
    # Export details, such as "Exported by,Ann", stand above a wider line of names, or above a gap.
    for index in range(start + 1, min(start + DETAIL_RECORDS, len(records) - 1)):
        above, record, below = records[index - 1 : index + 2]
        if (filled := record.filled) >= widest and _may_replace(record, first):
            if filled >= 2 * widest and _fits(below, len(_names(record))):
                return index, False
            detail = index == start + 1 or _holds_figure(first) or ":" in first.cells[0]
            apart = detail and record.line > above.last_line + 1
            if (filled > widest or apart) and _holds_figure(below) and below.filled > widest / 2:
                return index, True
        widest = max(widest, filled)
    return start, start > 0 and len(first.cells) == 2 and _is_lone_name(records[start - 1])


def _may_replace(record: Record, first: Record) -> bool:
    """Whether `record` may be the header in place of `first`.

    Not if it could be a row that repeats one of the names: naming that column would then vouch
    for one user's cells as the header, and the rows above would be lost.
    """
    if any(map(_is_value, record.cells)):
        return False
    names = _names(first)
    shared = {*map(folded, record.cells)}.intersection(map(folded, names)) - {""}
    return not (shared and _fits(record, len(names)))


def _is_title(pair: Sequence[Record]) -> bool:
    record, below = pair[0], pair[-1]
    heads_data = len(record.cells) == len(below.cells) and _holds_figure(below)
    if _is_comment(record):
        return not heads_data or _is_comment(below)
    return record.filled <= 1 and not (heads_data and _is_lone_name(record))


def _is_lone_name(record: Record) -> bool:
    """Whether this may be the header of an unnamed index and one column."""
    return len(record.cells) == 2 and not tidy(record.cells[0])


def _is_comment(record: Record) -> bool:
    return record.cells[0].startswith("#")


def _names(header: Record) -> tuple[str, ...]:
    names = [tidy(cell) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy writes its header
    while not names[-1]:
        names.pop()
    return tuple(names)


def _fits(record: Record, width: int) -> bool:
    return len(record.cells) >= width and not any(map(tidy, record.cells[width:]))


def _has_row_names(head: str, header: Record, rows: Sequence[Record], separator: str) -> bool:
    """Whether this is R's write.table: rows start with a quoted name that the header lacks."""
    longer = all(len(row.cells) == len(header.cells) + 1 for row in rows)
    return bool(rows) and longer and re.search(f'"\r?\n"1"{re.escape(separator)}', head) is not None


def _holds_figure(record: Record) -> bool:
    return any(FIGURE.fullmatch(tidy(cell)) for cell in record.cells)


def _is_value(cell: str) -> bool:
    text = tidy(cell)
    return text in USUAL_MARKERS or FIGURE.fullmatch(text) is not None


def _without_series(names: Sequence[str], vouched_for: bool) -> Sequence[str]:
    """Blank out names that count up: from 0 as pandas does, or anyhow in a header pointed at."""
    numbered = {name: int(name) for name in names if name.isdecimal() and len(name) < 10}
    numbers = list(numbered.values())
    from_zero = len(numbers) > 2 and numbers == list(range(len(numbers)))
    rising = len(numbers) > 1 and numbers == sorted(numbers)
    if from_zero or (vouched_for and rising):
        return ["" if name in numbered else name for name in names]
    return names


def _looks_like_a_row(names: Sequence[str], rows: Sequence[Record]) -> bool:
    """Whether some name is a value or an address, or has the form of a cell below it."""
    if any(_is_value(name) or "@" in name or name.lower() in ("true", "false") for name in names):
        return True
    forms = [_form(name) for name in names]
    for row in rows[: max(1, 2_000 // len(names))]:
        alike = (_form(cell) == form for form, cell in zip(forms, row.cells, strict=False) if form)
        repeated = (
            folded(cell) == folded(name) for name, cell in zip(names, row.cells, strict=False)
        )
        if any(alike) and not all(repeated):
            return True
    return False


def _form(cell: str) -> str:
    return "yes" if (text := tidy(cell)).casefold() in BOOLEANS else DIGITS.sub("0", text)
