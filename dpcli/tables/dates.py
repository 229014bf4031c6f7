"""Read dates and times as seconds since 1970. A time with no zone counts as UTC."""

import polars as pl

from dpcli.core.units import Floats
from dpcli.tables.cells import PADDING
from dpcli.tables.numbers import Form

MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelling: str(number)
    for number, name in enumerate(MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
PIECE = r"[0-9]{1,4}|[a-z]{3,9}"
DATE = rf"(?<first>{PIECE})[-/. ] ?(?<second>{PIECE})(?:[-/.,]? ?\b(?<third>[0-9]{{1,4}}))?"
PAST_THE_HOUR = (
    r":(?<minute>[0-5][0-9])(?::(?<seconds>[0-5][0-9](?:[.,][0-9]+)?))?\s?(?<half>[ap]m)?"
)
TIME = rf"(?<hour>[0-9]{{1,2}}){PAST_THE_HOUR}"
ZONE = r"\s?(?:z|utc|gmt)?(?:(?<side>[-+])(?<ahead>[01][0-9]):?(?<minutes_ahead>[0-5][0-9])?)?"
MOMENT = rf"^{WEEKDAY}{DATE}(?:(?:t|,?\s+){TIME}{ZONE})?$"
LAST_SHORT_YEAR = 68  # as in POSIX, 31-Jan-68 is in 2068 and 31-Jan-69 in 1969


def _readings(texts: pl.Series) -> pl.DataFrame:
    """Each text's seconds with the day first and with the month first; null if there is none."""
    pieces = texts.str.strip_chars(PADDING).str.to_lowercase().str.extract_groups(MOMENT)
    first, second, third = (pl.col(name) for name in ("first", "second", "third"))
    year_first = first.str.contains("^[0-9]{4}$")
    month_named = first.str.contains("^[a-z]")
    # Only beside a month's name is it clear which of the numbers a short year is.
    short = third.cast(pl.Int32)
    long_year = (short + pl.when(short > LAST_SHORT_YEAR).then(1900).otherwise(2000)).cast(str)
    named = month_named | second.str.contains("^[a-z]")
    year = pl.when(named & (third.str.len_bytes() == 2)).then(long_year).otherwise(third)
    usual, swapped = _midnight(year, second, first), _midnight(year, first, second)
    # 2024-01 is a month, where 2024.01 and 2024 12 are more likely something else.
    day = pl.when(third.is_null() & pl.col("dashed")).then(pl.lit("1")).otherwise(third)
    in_order = _midnight(first, second, day)
    frame = pieces.struct.unnest().with_columns(dashed=texts.str.contains(r"[0-9]-[01][0-9]"))
    return frame.select(
        day_first=pl.when(year_first)
        .then(in_order)
        .when(month_named)
        .then(swapped)
        .otherwise(usual)
        + _time_of_day(),
        month_first=pl.when(year_first)
        .then(in_order)
        .when(named & ~month_named)
        .then(usual)
        .otherwise(swapped)
        + _time_of_day(),
    )


def _midnight(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    full_year = pl.when(year.str.len_bytes() == 4).then(year)
    text = pl.concat_str(full_year, month.replace(MONTH_NUMBERS), day, separator="-")
    return text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64) * 86_400


def _time_of_day() -> pl.Expr:
    hour, minute, seconds, ahead, minutes_ahead = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "seconds", "ahead", "minutes_ahead")
    )
    offset = (60 * ahead + minutes_ahead) * pl.when(pl.col("side") == "-").then(-1).otherwise(1)
    return 60 * (60 * hours_of_day(hour) + minute - offset) + seconds


def hours_of_day(hour: pl.Expr) -> pl.Expr:
    """The hours since midnight, given the column `half`; null if the day has no such hour."""
    half = pl.col("half")
    return (
        pl.when(half.is_null() & (hour <= 24))
        .then(hour)
        .when(hour <= 12)
        .then(hour % 12 + 12 * (half == "pm"))
    )


def with_date_forms(cells: pl.DataFrame) -> pl.DataFrame:
    """Classified `cells` in some order, with the words that are dates marked as such."""
    likely = cells.select(
        (pl.col("form") == Form.WORD.value) & pl.col("text").str.contains(f"(?i){MOMENT}")
    ).to_series()
    if not likely.any():
        return cells
    words = cells.filter(likely)
    day_first, month_first = pl.col("day_first"), pl.col("month_first")
    forms = _each_once(words["text"]).select(
        form=pl.when(day_first == month_first)
        .then(pl.lit(Form.DATE.value))
        .when(day_first != month_first)
        .then(pl.lit(Form.EITHER_FIRST.value))
        .when(day_first.is_not_null())
        .then(pl.lit(Form.DAY_FIRST.value))
        .when(month_first.is_not_null())
        .then(pl.lit(Form.MONTH_FIRST.value))
        .otherwise(pl.lit(Form.WORD.value))
    )
    return pl.concat([cells.filter(~likely), words.with_columns(forms)])


def to_seconds(texts: pl.Series, day_first: bool) -> Floats:
    """The cells as seconds since 1970, with NaN for those that are not dates."""
    return _each_once(texts)["day_first" if day_first else "month_first"].to_numpy()


def _each_once(texts: pl.Series) -> pl.DataFrame:
    distinct = texts.unique()
    readings = _readings(distinct).with_columns(text=distinct)
    return texts.to_frame("text").join(readings, on="text", how="left", maintain_order="left")
