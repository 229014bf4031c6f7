"""Read JSON Lines: one object a line, whose keys name the columns.

Every cell is read as text. Inferred types would let one row's 1.5 turn another's long id into a
float.
"""

import re
from collections.abc import Collection, Generator, Iterator

import msgspec
import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.request import ReadOptions
from dpcli.tables.containers import Stored
from dpcli.tables.limits import MAX_COLUMNS
from dpcli.tables.part import Batch, Part
from dpcli.tables.text import read_blocks

BLOCK_BYTES = 2**20
# A comment is no JSON, but is better refused by this reader than as a CSV file's fault.
JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?(?:(?:#|//|```).*\n)*\s*\{\s*"[^"\n]*"\s*:')
STRING = r'"(?:[^"\\]|\\.)*"'
KEY = rf"[{{,]\s*{STRING}\s*:\s*"
# polars refuses Python's NaN, and would spell out a rounded id as if it had all its digits.
ODD = r'NaN|-?Infinity|\[[^"{}]*(?:NaN|Infinity)[^"{}]*\]|-?(?:[0-9.]+[eE]|[0-9]{16})[-+0-9.eE]*'
# It also refuses half of an emoji, as a text that was cut short may end in.
HALF_LETTER = r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\(ud[89a-f]..)"


class JsonPart(Part):
    form, has_header = "JSON Lines", False
    first_cell = -1  # no column: one row's key could change which of those comes first

    def __init__(self, stored: Stored, options: ReadOptions) -> None:
        self._stored, self.path = stored, stored.path
        self.name, self.size, self.container = stored.name, stored.size, stored.container
        self.encoding = options.encoding or "utf-8"  # the format knows no other
        keys: dict[str, msgspec.Raw] = {}
        # Any row may bring a new key. polars would infer nested types too, at a quadratic cost.
        decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
        for rows, _ in self._rows():
            for line, text in rows.iter_rows():
                try:
                    keys |= decode(text)
                except (msgspec.DecodeError, RecursionError):
                    raise self._not_json(f"line {line}") from None
            if len(keys) > MAX_COLUMNS:
                raise FileError(f"{self.name} has over {MAX_COLUMNS:,} keys. Keep fewer.")
        self.names = tuple(sorted(keys))  # or the first row would choose their order for everybody

    def batches(
        self,
        wanted: Collection[int],
        numeric: Collection[int] = (),
        small: bool = False,
        blanks: bool = False,
    ) -> Generator[Batch, None, None]:
        keys = {at: self.names[at] for at in wanted if at != self.first_cell}
        schema = dict.fromkeys(keys.values(), pl.String)
        for rows, share in self._rows():
            try:
                frame = pl.read_ndjson(rows["text"].str.join("\n").item().encode(), schema=schema)
            except pl.exceptions.PolarsError:
                raise self._not_json(f"from line {rows['line'][0]} on") from None
            columns = {at: frame[key] for at, key in keys.items()}
            if self.first_cell in wanted:
                first = rows["text"].str.extract(rf"^{KEY}({STRING})")
                columns[self.first_cell] = first.str.json_decode(pl.String)
            yield Batch(columns, rows["line"].cast(pl.Int64).to_numpy(), share)

    def _rows(self) -> Iterator[tuple[pl.DataFrame, float]]:
        """Each line and its text. A null is made blank, to differ from a key that is absent."""
        text = pl.col("text").str.replace_all(rf"({KEY})(?:null|({ODD}))", '${1}"${2}"')
        text = text.str.replace_all(HALF_LETTER, "${1}${2}")
        for block in read_blocks(self._stored, self.encoding, BLOCK_BYTES):
            texts = pl.Series("text", block.data.decode().split("\n")).str.strip_chars()
            rows = texts.to_frame().with_row_index("line", block.first_line).filter(texts != "")
            if rows.height:
                yield rows.with_columns(text), block.share

    def _not_json(self, place: str) -> FileError:
        return FileError(
            f"{self.name}, {place}: a line is not one JSON object. "
            "Write one object a line, or export the table as CSV."
        )
