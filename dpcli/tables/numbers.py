"""Read numbers as people write them."""

from enum import StrEnum

import numpy as np
import polars as pl

from dpcli.core.units import Floats
from dpcli.tables.cells import PADDING, Markers


class Form(StrEnum):
    """What a cell can be, judged by that cell alone."""

    MISSING = "missing"
    BIT = "bit"  # 0 or 1
    WHOLE = "whole"  # 12, 1 234, 1e5, inf: the same under either decimal mark
    POINT = "point"  # 1.5, 1,234,567: a number only if the decimal mark is a point
    COMMA = "comma"
    LONE_POINT = "lone point"  # 1.234: a different number under each decimal mark
    LONE_COMMA = "lone comma"
    BOOLEAN = "boolean"
    T = "t"  # a boolean beside other booleans, and otherwise a word
    F = "f"
    DATE = "date"  # 2024-01-31, 31 Jan 2024, 02/02/2024
    DAY_FIRST = "day first"  # 31/01/2024
    MONTH_FIRST = "month first"
    EITHER_FIRST = "either first"  # 01/02/2024
    DURATION = "duration"  # 1:30:00, 2:30 PM, PT90M
    SHORT_DURATION = "short duration"  # 1:30, of hours or of minutes
    WORD = "word"


NUMBER_FORMS = (Form.BIT, Form.WHOLE, Form.POINT, Form.COMMA, Form.LONE_POINT, Form.LONE_COMMA)
WORD_FORMS = (Form.WORD, Form.T, Form.F)
BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
WITH_LETTERS = BOOLEANS | {"t": "1", "f": "0"}
SPACERS = " '’\u00a0\u2009\u202f"  # between thousands, under either decimal mark
CURRENCY = r"(?:[A-Z]{0,2}\$|\p{Sc})"
SIGN = rf"(?:{CURRENCY}|%)"
SIMPLE = r"^-?[0-9]+([.,][0-9]+)?$"
NOT_A_NUMBER = r"^[-+]?(?i:nan)$"


class NotPlainError(Exception):
    """A cell is more than a plain number, so its column must be surveyed before it is read."""


def _grammar(decimal: str, thousands: str) -> str:
    fraction = rf"[{decimal}][0-9]*"
    ungrouped = rf"(?:[0-9]+(?:{fraction})?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    in_threes = rf"[1-9][0-9]{{0,2}}(?:(?:[{SPACERS}][0-9]{{3}})+|(?:[{thousands}][0-9]{{3}})+)"
    indian = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    return rf"^[-+]?(?:{ungrouped}|(?:{in_threes}{indian})(?:{fraction})?|(?i:inf|infinity))$"


def _bare(text: pl.Expr) -> pl.Expr:
    """Trimmed text without its currency or percent sign, and with an ordinary minus."""
    return (
        text.str.replace_many(["−", "–", "∞"], ["-", "-", "inf"])
        .str.replace(rf"^(?:{CURRENCY}\s*-|-\s*{CURRENCY})$", "0")  # an accountant's zero
        .str.replace(rf"^([-+(]?){SIGN}\s*|\s*{SIGN}(\)?)$", "${1}${2}")
        .str.replace(r"^\(([0-9.,].*)\)$", "-${1}")
        .str.replace(r"^((?:[0-9.,].*)?[0-9])-$", "-${1}")  # but 5,- is a price of 5
    )


def _is_missing(text: pl.Expr, markers: Markers) -> pl.Expr:
    return text.is_null() | text.is_in(markers.values) | text.str.contains(NOT_A_NUMBER)


def classify(cells: pl.DataFrame, markers: Markers) -> pl.DataFrame:
    """`cells` in some order, with the `form` and the `sign` of each one's `text`."""
    text, bare = pl.col("text"), pl.col("bare")
    # Most cells need no cleaning, which costs far more than this test.
    simple = cells["text"].str.contains(SIMPLE).fill_null(False)
    cleaned = (
        cells.filter(~simple)
        .with_columns(text.str.strip_chars(PADDING))
        .with_columns(bare=_bare(text), sign=text.str.extract(SIGN, 0).fill_null(""))
    )
    point, comma = (bare.str.contains(_grammar(*marks)) for marks in (".,", ",."))
    form = (
        pl.when(_is_missing(text, markers))
        .then(pl.lit(Form.MISSING.value))
        .when(text.is_in(["0", "1"]))
        .then(pl.lit(Form.BIT.value))
        .when("point", "comma", bare.str.contains(".", literal=True))
        .then(pl.lit(Form.LONE_POINT.value))
        .when("point", "comma", bare.str.contains(",", literal=True))
        .then(pl.lit(Form.LONE_COMMA.value))
        .when("point", "comma")
        .then(pl.lit(Form.WHOLE.value))
        .when("point")
        .then(pl.lit(Form.POINT.value))
        .when("comma")
        .then(pl.lit(Form.COMMA.value))
        .when(text.str.contains(f"^(?i-u:{'|'.join(BOOLEANS)})$"))
        .then(pl.lit(Form.BOOLEAN.value))
        .when(text.is_in(["t", "f", "T", "F"]))
        .then(text.str.to_lowercase())
        .otherwise(pl.lit(Form.WORD.value))
    )
    return (
        pl.concat([cells.filter(simple).with_columns(bare=text, sign=pl.lit("")), cleaned])
        .with_columns(point=point, comma=comma)
        .select(*cells.columns, "sign", form=form)
    )


def to_numbers(texts: pl.Series, decimal: str | None, markers: Markers) -> Floats:
    """The cells' values, with NaN where missing. With no decimal mark, only plain ones are read."""
    swapped = texts.str.replace_many([",", "."], [".", ","]) if decimal == "," else texts
    quick = swapped.cast(pl.Float64, strict=False)
    numbers = quick.to_numpy(writable=True)
    if quick.null_count() == texts.null_count():
        return numbers
    rows = (quick.is_null() & texts.is_not_null()).arg_true()
    text = pl.col("text")
    number = _float(_plain(_bare(text), decimal)) if decimal else text.cast(float, strict=False)
    rest = pl.DataFrame({"text": texts.gather(rows).str.strip_chars(PADDING)}).select(
        pl.when(_is_missing(text, markers)).then(np.nan).otherwise(number)
    )
    if rest.to_series().has_nulls():
        raise NotPlainError
    numbers[rows.to_numpy()] = rest.to_series().to_numpy()
    return numbers


def numerals(texts: pl.Series, decimal: str, declared: bool = False) -> pl.Series:
    """Each text by itself, as a plain numeral if it is a number. `decimal` settles 1,234."""
    odd = texts.cast(pl.Float64, strict=False).is_null() | (declared and decimal == ",")
    if not len(rows := (odd & texts.is_not_null()).arg_true()):
        return texts
    bare = texts.gather(rows).to_frame().select(_bare(pl.first().str.strip_chars(PADDING)))
    text, orders = pl.first(), (",.", ".,") if decimal == "," else (".,", ",.")
    read = (pl.when(text.str.contains(_grammar(*of))).then(_plain(text, of[0])) for of in orders)
    return texts.clone().scatter(rows, bare.select(pl.coalesce(*read, text)).to_series())


def cast_numbers(texts: pl.Series, decimal: str, declared: bool) -> pl.Series:
    plain = numerals(texts, decimal, declared)
    if (numbers := plain.cast(pl.Float64, strict=False)).null_count() > plain.null_count():
        numbers = plain.to_frame().select(_float(pl.first())).to_series()
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def _plain(bare: pl.Expr, decimal: str) -> pl.Expr:
    spacers = [*SPACERS, "." if decimal == "," else ","]
    return bare.str.replace_many(spacers, [""]).str.replace(decimal, ".", literal=True)


def _float(plain: pl.Expr) -> pl.Expr:
    return plain.str.to_lowercase().replace(WITH_LETTERS).cast(pl.Float64, strict=False)
