"""Read a text table: polars takes the blocks that are plain grids, and `records` the others."""

import math
from collections.abc import Collection, Generator, Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.options import as_names
from dpcli.core.request import ReadOptions
from dpcli.tables.cells import USUAL_MARKERS, tidy, trim_all
from dpcli.tables.containers import Stored
from dpcli.tables.dialect import FIGURE, NO_SEPARATOR, SAMPLE_RECORDS, sniff
from dpcli.tables.limits import MAX_LINE_BYTES
from dpcli.tables.part import SMALL_BATCH_DIVISOR, Batch, Part
from dpcli.tables.records import OpenQuoteError, Record, split_records
from dpcli.tables.regular import Grid
from dpcli.tables.text import Block, read_blocks, skip_last_lines, skip_lines

HEAD_BYTES = 2**16
HEAD_LIMIT = 2**19  # past this, a few long lines are sample enough
BLOCK_BYTES = 2**22  # smaller blocks keep polars' threads idle; larger ones fall out of the cache
COLUMNS_PER_BLOCK = 256  # more get a larger block, since each column of a block has a fixed cost


class TextPart(Part):
    form = "text"

    def __init__(
        self, stored: Stored, options: ReadOptions, block_bytes: int = BLOCK_BYTES
    ) -> None:
        self._block_bytes, self._footer_lines = block_bytes, options.skip_footer
        self._stored, self._declared_encoding, self.path = stored, options.encoding, stored.path
        self.name, self.size, self.container = stored.name, stored.size, stored.container
        skipped = options.skip_rows or 0
        self._dialect = dialect = sniff(self.name, self._head(skipped), skipped + 1, options)
        self._lines_before_rows = self._past_labels(options.skip_after_header or 0)
        self.names, self.doubtful = dialect.names, dialect.doubtful
        self.header_line = None if options.no_header else dialect.header_line
        self.separator = None if dialect.separator == NO_SEPARATOR else dialect.separator
        self._markers = [*filter(None, map(tidy, as_names(options.missing))), *USUAL_MARKERS]
        self._marker: str | None = None  # polars takes one missing marker at no cost

    def _blocks(self, skipped: int, size: int) -> Iterator[Block]:
        blocks = skip_lines(read_blocks(self._stored, self._declared_encoding, size), skipped)
        for block in skip_last_lines(blocks, self._footer_lines) if self._footer_lines else blocks:
            self.encoding = block.encoding
            yield block

    def _head(self, skipped: int) -> str:
        head, lines = b"", 0
        for block in self._blocks(skipped, min(HEAD_BYTES, self._block_bytes)):
            head, lines = head + block.data, lines + block.lines
            if lines > SAMPLE_RECORDS or (len(head) > HEAD_LIMIT and lines > 1):
                break
        return head.decode()

    def _past_labels(self, rows: int) -> int:
        """The last line of this many rows below the header. A survey's question may span lines."""
        line = self._dialect.lines_before_rows
        while rows and (text := self._head(line)):
            start = line
            try:
                for record in islice(split_records(text, self._dialect.separator, line + 1), rows):
                    line, rows = record.last_line, rows - 1
            except OpenQuoteError as error:
                if line == start:
                    raise self._open_quote(error.line) from None
        return line

    def batches(
        self,
        wanted: Collection[int],
        numeric: Collection[int] = (),
        small: bool = False,
        blanks: bool = False,
    ) -> Generator[Batch, None, None]:
        # A repeated header shows by failing to parse, unless the names are numbers themselves.
        if all(_is_float(self.names[position]) for position in numeric):
            numeric = ()
        size = min(
            self._block_bytes * math.ceil(len(self.names) / COLUMNS_PER_BLOCK), MAX_LINE_BYTES
        )
        size //= SMALL_BATCH_DIVISOR if small else 1
        unfinished: OpenQuoteError | None = None
        for block in self._blocks(self._lines_before_rows, size):
            batch = None if unfinished else self._read_grid(block, wanted, numeric, blanks)
            if batch is None:
                batch, unfinished = self._read_records(block, unfinished, blanks)
            if len(batch.lines):
                yield batch._replace(columns={each: batch.columns[each] for each in wanted})
        if unfinished:
            raise self._open_quote(unfinished.line)

    def _read_grid(
        self, block: Block, wanted: Collection[int], numeric: Collection[int], blanks: bool
    ) -> Batch | None:
        """The block as polars reads it, or None unless that is provably right."""
        data, rows, fields = block.data, block.lines, self._dialect.fields
        if data.endswith((b"\n\n", b"\n\r\n")) and not (blanks and fields == 1):
            data = data.rstrip(b"\r\n") + b"\n"
            rows = data.count(b"\n")
        grid = Grid(data, ord(self._dialect.separator))
        if not grid.has_separators(rows * (fields - 1)):
            return None
        unnamed = range(len(self.names), fields)
        typed = self._parse_typed(data, {*wanted, *unnamed}, numeric)
        columns = typed or self._parse(data, {0, *wanted, *unnamed}, ())
        if columns is None or any(len(each) != rows for each in columns.values()):
            return None
        # With no cell lacking at the end no row is short, and then the count leaves none long.
        ends_filled = fields - 1 in columns and not columns[fields - 1].has_nulls()
        if not (ends_filled or grid.has_even_rows(fields)):
            return None
        if any(columns[position].str.len_bytes().max() for position in unnamed):
            return None
        lines = range(block.first_line, block.first_line + rows)
        if typed or not _may_start_filler(columns[0], self.names[0]):
            return Batch(columns, lines, block.share)
        every = columns if len(columns) == fields else self._parse(data, range(fields), ())
        if every is None:
            return None
        return _without_filler(Batch(every, lines, block.share), self.names, blanks)

    def _parse_typed(
        self, data: bytes, wanted: Collection[int], numeric: Collection[int]
    ) -> dict[int, pl.Series] | None:
        if not numeric:
            return None
        if columns := self._parse(data, wanted, numeric):
            return columns
        separator = self._dialect.separator
        found = next((each for each in self._markers if (separator + each).encode() in data), None)
        if found in (None, self._marker):
            return None
        self._marker = found
        return self._parse(data, wanted, numeric)

    def _parse(
        self, data: bytes, wanted: Collection[int], numeric: Collection[int]
    ) -> dict[int, pl.Series] | None:
        schema = {str(position): pl.String() for position in range(self._dialect.fields)}
        floats = {str(position): pl.Float64() for position in numeric}
        looks_packed = data.startswith(b"x")  # polars would take x^ for the start of zlib data
        try:
            frame = pl.read_csv(
                b"\n" + data if looks_packed else data,
                skip_lines=int(looks_packed),
                has_header=False,
                schema={**schema, **floats},
                columns=sorted(wanted) if len(wanted) < len(schema) else None,
                separator=self._dialect.separator,
                null_values=dict.fromkeys(floats, self._marker)
                if floats and self._marker
                else None,
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        return {int(column.name): column for column in frame}

    def _read_records(
        self, block: Block, unfinished: OpenQuoteError | None, blanks: bool
    ) -> tuple[Batch, OpenQuoteError | None]:
        """The block's whole records, and the start of one that the next block has to finish."""
        text, line = block.data.decode(), block.first_line
        if unfinished:
            text, line, unfinished = f"{unfinished.rest}{text}", unfinished.line, None
        width = len(self.names)
        cells: list[str] = []
        lines = []
        try:
            for record in split_records(text, self._dialect.separator, line):
                ordinary = len(record.cells) == width and record.line == record.last_line
                if ordinary or self._is_row(record):
                    cells += record.cells[:width]
                    lines.append(record.line)
        except OpenQuoteError as error:
            if error.rest is None or len(error.rest) > MAX_LINE_BYTES:
                raise self._open_quote(error.line) from None
            unfinished = error
        columns = {each: pl.Series(cells[each::width], dtype=pl.String) for each in range(width)}
        batch = Batch(columns, np.array(lines), block.share)
        return _without_filler(batch, self.names, blanks), unfinished

    def _is_row(self, record: Record) -> bool:
        """True for a row of the table and False for a blank or a comment. Else an error."""
        cells, width, dialect = record.cells, len(self.names), self._dialect
        if record.blank:
            return len(cells) == dialect.fields  # filler, which goes later unless it counts
        if self._swallows_rows(record):
            raise self._open_quote(record.line)
        usual = len(cells) in (width, dialect.fields, dialect.header_fields)
        if usual and not any(map(tidy, cells[width:])):
            return True
        if cells[0].startswith(("#", "```") if len(cells) == 1 else "# "):
            return False
        more = len(cells) > width
        remedy = "Quote any cell that holds the separator" if more else "Mend or remove the line"
        first = record.line == self._lines_before_rows + 1
        skip = "labels with --skip-after-header N" if first else "end notes with --skip-footer N"
        raise FileError(
            f"{self.name}, line {record.line}: the row has {'more' if more else 'fewer'} cells "
            f"than the {width} of line {dialect.header_line}.\n"
            f"{remedy}, set --separator or --skip-rows, or drop {skip}."
        )

    def _swallows_rows(self, record: Record) -> bool:
        """Whether each line of a quoted cell is a whole row: then its quotes are two strays."""
        separator = self._dialect.separator
        lines = separator.join(record.cells).split("\n")
        if len(lines) == 1 or any(line.count(separator) != len(record.cells) - 1 for line in lines):
            return False
        columns = zip(*(line.split(separator) for line in lines), strict=True)
        return any(all(FIGURE.fullmatch(tidy(cell)) for cell in column) for column in columns)

    def _open_quote(self, line: int) -> FileError:
        return FileError(
            f"{self.name}, line {line}: a quote opens a cell and is not closed at its end. "
            "Close it or remove it."
        )


def _may_start_filler(cells: pl.Series, name: str) -> bool:
    return trim_all(cells).is_in(["", *_letter_cases(name)]).any()


def _without_filler(batch: Batch, names: Sequence[str], blanks: bool) -> Batch:
    """The batch without its repeated headers and, unless they count, its blank rows."""
    first, filler = trim_all(batch.columns[0]), []
    for texts in [names] if blanks else ([""] * len(names), names):
        rows = first.is_in(_letter_cases(texts[0])).arg_true()
        for position in range(1, len(names)):
            if rows.is_empty():
                break
            cells = trim_all(batch.columns[position].gather(rows))
            rows = rows.filter(cells.is_in(_letter_cases(texts[position])))
        filler += rows.to_list()
    return batch.without(filler)


def _letter_cases(text: str) -> list[str]:
    return [text, text.lower(), text.upper(), text.capitalize(), text.title()]


def _is_float(text: str) -> bool:
    try:
        float(text or "0")
    except ValueError:
        return text in USUAL_MARKERS
    return True
