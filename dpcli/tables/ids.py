"""Give each id one spelling. A person under two would be protected only half as well.

A cell's spelling depends on that cell alone, so nobody has a say in who another row belongs to.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dpcli.tables.cells import Markers, bytes_of, tidy_all
from dpcli.tables.index import ABSENT, Codes, Labels
from dpcli.tables.part import MOST_EXACT_FLOAT, Batch, Part

# Invisible marks, and the escapes of a workbook, which outlive it in what is made from it.
UNSEEN = r"[\p{Cf}\x00-\x08\x0e-\x1f\x7f]"
SPACES = r"(?:\s|_x000[9ADad]_)+"
# How a spreadsheet is told to keep digits as text: ="007" and '007.
AS_TEXT = r"""^(?:="([0-9A-Za-z-]*)"|'([0-9]+))$"""
WHOLE = r"^\+?(-?[0-9]+)(?:[.,]0*)?$"
GROUPED = r"^[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+|(?:\.[0-9]{3})+|(?:[ '’][0-9]{3})+)(?:[.,]0{1,2})?$"
# With a point or a plus, since 12e34 may well be a code.
EXPONENT = r"^(?<sign>-?)(?<unit>[0-9])(?:[.,](?<rest>[0-9]+)[eE]\+?|[eE]\+)(?<power>[0-9]{1,2})$"
HEX = "[0-9a-fA-F]"
UUID = rf"^(?:0x|\{{)?({HEX}{{8}})-?({HEX}{{4}})-?({HEX}{{4}})-?({HEX}{{4}})-?({HEX}{{12}})\}}?$"
BYTES = "^0x([0-9a-f]{34,})$"
CASELESS = r"^(?:(?:0x|\{)?[0-9a-fA-F-]{32,}\}?|[^@ ]+@[^@ ]+\.[^@ ]+)$"
# The usual ids, which are spelled already. Finding them first spares them all the other patterns.
PLAIN = (
    r"^(?:[0-9]+|[A-Za-z][0-9A-Za-z-]{0,30}|[a-z][0-9a-z.@-]*|(?:[1-9a-f]|0[0-9a-f])[0-9a-f-]*"
    r"|[A-Za-z][0-9A-Za-z-]*(?:_[0-9A-Za-wyz-][0-9A-Za-z-]*)+)$"
)
ROUNDED = (
    "the id is a rounded number, as spreadsheets write long ones, so people cannot be told apart.\n"
    "Export the table again from its source, with this column as text."
)


class Ids(Labels):
    """Codes for the ids of users or sites. `decimal` tells whether 1,000 is one or a thousand."""

    def __init__(self, markers: Markers, decimal: str = ".") -> None:
        self._decimal = decimal
        super().__init__([*markers.labels, *spelled_ids(markers.declared, decimal)])

    def read(self, part: Part, batch: Batch, position: int) -> Codes:
        """Like `add`, but refuses ids that have lost digits."""
        known, cells = len(self.texts), batch.columns[position]
        codes, limit = self.add(cells), part.most_exact(position)
        if _are_rounded(self.texts[known:], limit).any():
            # In its one spelling too, in which a query's statistics read it after its conditions.
            rounded = _are_rounded(cells, limit) | _are_rounded(self._tidy(cells), MOST_EXACT_FLOAT)
            if len(rows := np.flatnonzero(rounded.to_numpy() & (codes != ABSENT))):
                raise part.fault(int(batch.lines[rows[0]]), position, ROUNDED)
        return codes

    def _tidy(self, texts: pl.Series) -> pl.Series:
        return spelled(texts, self._decimal)


def id_texts(part: Part, batch: Batch, position: int, markers: Markers, decimal: str) -> pl.Series:
    """A batch's ids in their one spelling, and null where missing."""
    cells = batch.columns[position]
    if position in part.spelled or (not markers.declared and _are_digits(cells)):
        return cells
    ids = Ids(markers, decimal)
    codes = ids.read(part, batch, position)
    return ids.texts.gather(codes).set(pl.Series(codes == ABSENT), None)


def _are_digits(texts: pl.Series) -> bool:
    """Such ids are spelled already, and are told far sooner than by a pattern."""
    letters = bytes_of(texts)
    return bool(texts.str.len_bytes().min()) and bool((letters - ord("0") < 10).all())


def spelled_ids(ids: Sequence[str], decimal: str = ".") -> list[str]:
    """Typed or listed ids, as a table's are spelled."""
    return spelled(pl.Series(ids, dtype=pl.String), decimal).to_list() if ids else []


def spelled(texts: pl.Series, decimal: str) -> pl.Series:
    if _are_digits(texts):
        return texts
    if (floats := texts.str.contains(r"^[0-9]+\.0$")).any():  # the commonest case, the quick way
        texts = texts.str.strip_suffix(".0").zip_with(floats, texts)
    if not len(odd := (~texts.str.contains(PLAIN)).arg_true()):
        return texts
    words = _as_word(_bare(texts.gather(odd)))
    return texts.clone().scatter(odd, _as_number(words, decimal))


def _bare(texts: pl.Series) -> pl.Series:
    seen = texts.str.normalize("NFKC").str.replace_all(UNSEEN, "").str.replace_all(SPACES, " ")
    return tidy_all(tidy_all(seen).str.replace(AS_TEXT, "${1}${2}"))


def _as_word(texts: pl.Series) -> pl.Series:
    """Letter case means nothing in a UUID, a hash or an email address."""
    text = pl.first()
    word = pl.when(text.str.contains(CASELESS)).then(text.str.to_lowercase()).otherwise(text)
    dashed = word.str.replace(UUID, "${1}-${2}-${3}-${4}-${5}")
    # Bytes come as 0x and their digits, and sixteen of them are nearly always a UUID.
    wrapped = pl.when(text.str.contains(r"^(?:0x|\{)")).then(dashed.str.replace(BYTES, "${1}"))
    return texts.to_frame().select(wrapped.otherwise(word)).to_series()


def _as_number(texts: pl.Series, decimal: str) -> pl.Series:
    """A whole number as its digits. Leading zeros stay: 007 is not 7."""
    text, exact = pl.first(), pl.col("number").abs() < MOST_EXACT_FLOAT
    grouped = text.str.contains(GROUPED) & ~text.str.contains(rf"^[0-9]+[{decimal}]000$")
    digits = (
        pl.when(grouped)
        .then(text.str.replace_all(r"[.,]0{1,2}$|[^0-9]", ""))
        .when(text.str.contains(EXPONENT) & exact & (pl.col("number") % 1 == 0))
        .then(pl.col("number").cast(pl.Int64, strict=False).cast(pl.String))
        .otherwise(text.str.replace(WHOLE, "${1}"))
    )
    return texts.to_frame("text").with_columns(number=_number(text)).select(digits).to_series()


def _number(text: pl.Expr) -> pl.Expr:
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _are_rounded(texts: pl.Series, most_exact: int) -> pl.Series:
    """Floats that are too large to hold every id, and those written with fewer digits than it has.

    R and Java shorten round numbers without loss: 1e+05, 1.2e+07 and 1.23E7.
    """
    digits = len(str(most_exact))
    likely = texts.str.contains(rf"[.,][0-9]+[eE]|[0-9][eE]\+|[0-9]{{{digits}}}[.,]0")
    if not likely.any():
        return likely.fill_null(False)
    text = pl.first()
    pieces = text.str.extract_groups(EXPONENT).struct
    written, power = pieces["rest"].fill_null("").str.len_bytes(), pieces["power"].cast(pl.UInt32)
    shortened = (written < power) & text.str.contains(r"E\+|[0-9]{2}e\+")
    is_float = text.str.contains(EXPONENT) | text.str.contains(r"^-?[0-9]+[.,]0$")
    rounded = shortened | (is_float & (_number(text).abs() >= most_exact))
    return tidy_all(texts).to_frame().select(rounded.fill_null(False)).to_series()
