"""Read dates and times as seconds since 1970 on the wall clock.

A time is taken as written. If a zone is given, one that has an offset is converted to it.
"""

import re
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.bounds import DAY
from dpcli.core.units import Floats, Ints
from dpcli.tables.cells import PADDING, Markers, bytes_of, filled, trim_all
from dpcli.tables.numbers import Form, NotPlainError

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
OFFSET = r"(?:(?<side>[-+])(?<ahead>[01][0-9]):?(?<minutes_ahead>[0-5][0-9])?)?"
MOMENT = rf"^{WEEKDAY}{DATE}(?:(?:[t:]|,?\s+){TIME}\s?(?<utc>z|utc|gmt)?{OFFSET})?$"
AS_SAS_WRITES = r"^([0-9]{1,2})([a-z]{3})([0-9]{4}\b|[0-9]{2}\b)"  # 15JAN2024
ISO = re.compile(
    r"(?a)(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:[T ](?P<hour>\d\d):(?P<minute>\d\d)"
    r"(?::(?P<seconds>\d\d)(?:\.(?P<fraction>\d{1,6})\d*)?)?(?P<offset>Z|[-+][01]\d:[0-5]\d)?)?"
)
SLAB = 2**14  # so many texts stay in the processor's cache
MOST_SHAPES, SHORTEST = 8, len("2024-01")
LAST_SHORT_YEAR = 68  # as in POSIX, 31-Jan-68 is in 2068 and 31-Jan-69 in 1969
YEAR_1, YEAR_10000 = -62_135_596_800, 253_402_300_800


def as_moments(seconds: pl.Expr) -> pl.Expr:
    known = pl.when(seconds.is_between(YEAR_1, YEAR_10000, "left")).then(seconds)
    return (known * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def as_seconds(moments: pl.Expr) -> pl.Expr:
    ticks = moments.dt.epoch("us")
    return ticks / (1e6 + ticks.is_null())  # by a constant, polars would multiply and miss a bit


def to_seconds(texts: pl.Series, zone: str | None, day_first: bool | None) -> Floats:
    """NaN for the cells that are no dates and, where the order is not known, for 01/02/2024."""
    one, other = _both_ways(texts, zone)
    if day_first is None:
        return np.where(np.abs(one - other) > 0, np.nan, np.fmax(one, other))
    return one if day_first else other


def plain_seconds(texts: pl.Series, zone: str | None, markers: Markers | None) -> Floats:
    """For cells that need no survey. With `markers`, any other cell that is no date needs one."""
    one, other = _both_ways(texts, zone)
    if one is not other and not np.array_equal(one, other, equal_nan=True):
        raise NotPlainError
    rows = np.flatnonzero(np.isnan(one))
    if markers and len(rows) and not trim_all(texts.gather(rows)).is_in(markers.values).all():
        raise NotPlainError
    return one


def _both_ways(texts: pl.Series, zone: str | None) -> tuple[Floats, Floats]:
    """With the day first, and with the month first. Either way, a cell is read by itself alone."""
    seconds, sizes = np.full(len(texts), np.nan), filled(texts).str.len_bytes().to_numpy()
    left = sizes >= SHORTEST
    for _ in range(MOST_SHAPES):
        if not left.any() or not (shape := ISO.fullmatch(texts[int(left.argmax())])):
            break
        if (alike := left & (sizes == len(shape[0]))).all():
            seconds = _of_shape(texts, shape, zone)
        else:
            seconds[alike] = _of_shape(texts.filter(alike), shape, zone)
        left &= np.isnan(seconds)
    rows = np.flatnonzero(left)
    if not len(rows):
        return seconds, seconds
    both = np.array([seconds, seconds])
    both[:, rows] = _each_once(texts.gather(rows), zone).to_numpy().T
    return both[0], both[1]


def _of_shape(texts: pl.Series, shape: re.Match[str], zone: str | None) -> Floats:
    """Of texts as long as an ISO shape. Those that have it are many times as quick to read."""
    letters = bytes_of(texts).reshape(len(texts), -1)
    slabs = (letters[start : start + SLAB] for start in range(0, len(letters), SLAB))
    wall = np.concatenate([_from_digits(each, shape) for each in slabs])
    if not ((offset := shape["offset"]) and zone):
        return wall
    ahead = 0 if offset == "Z" else 3600 * int(offset[:3]) + 60 * int(offset[0] + offset[4:])
    return pl.select(_in_zone(pl.lit(wall - ahead), zone)).to_series().to_numpy()


def _from_digits(letters: NDArray[np.uint8], shape: re.Match[str]) -> Floats:
    """polars would also take 24-01-31 and 10:5:60, and whether it is asked hangs on another's cell.

    `letters` is (texts, places). Those with another offset than the shape's are left out too.
    """
    offset = shape["offset"] or ""
    model = shape[0].removesuffix(offset)
    least, most = (re.sub("[0-9]", digit, model) + offset for digit in "09")
    lo, hi = (np.frombuffer(each.encode(), np.uint8) for each in (least, most.replace(":9", ":5")))
    digits = letters.ravel() - np.frombuffer(lo.tobytes() * len(letters), np.uint8)
    within = digits <= np.frombuffer((hi - lo).tobytes() * len(letters), np.uint8)
    fits = within.all() or within.reshape(letters.shape).all(axis=1)
    pairs = digits * 10  # at each place, the number that it makes with the next one
    pairs[:-1] += digits[1:]

    def number(name: str) -> Any:
        start, end = shape.span(name)
        found = digits[start :: len(lo)].astype(np.int32) if (end - start) % 2 else np.int32(0)
        for place in range(start + (end - start) % 2, end, 2):
            found = np.add(100 * found, pairs[place :: len(lo)], dtype=np.int32)
        return found

    year, month, day, hour = map(number, ("year", "month", "day", "hour"))
    months, starts = 12 * year + month - 1, _month_starts()
    days = starts.take(months, mode="clip") + day - 1
    fits &= (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (hour < 24)
    fits &= days < starts.take(months + 1, mode="clip")
    seconds = days * float(DAY) + (60 * (60 * hour + number("minute")) + number("seconds"))
    if fraction := shape["fraction"]:
        ticks = seconds.astype(np.int64) * 10**6 + number("fraction") * 10 ** (6 - len(fraction))
        seconds = ticks / 1e6
    return np.where(fits, seconds, np.nan)


@cache
def _month_starts() -> Ints:
    """In days since 1970, from January of the year 0."""
    return np.arange("0000-01", "10000-02", dtype="M8[M]").astype("M8[D]").astype(np.int32)


def _in_zone(utc: pl.Expr, zone: str) -> pl.Expr:
    there = as_moments(utc).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return as_seconds(there.dt.replace_time_zone(None))


def _each_once(texts: pl.Series, zone: str | None = None) -> pl.DataFrame:
    distinct = texts.unique()
    readings = _readings(distinct, zone).with_columns(text=distinct)
    every = texts.to_frame("text").join(readings, on="text", how="left", maintain_order="left")
    return every.drop("text")


def _readings(texts: pl.Series, zone: str | None) -> pl.DataFrame:
    """Each text's seconds with the day first and with the month first; null if there is none."""
    bare = texts.str.strip_chars(PADDING).str.to_lowercase()
    pieces = bare.str.replace(AS_SAS_WRITES, "${1}-${2}-${3}").str.extract_groups(MOMENT)
    first, second, third = (pl.col(name) for name in ("first", "second", "third"))
    month_first, month_second = (each.str.contains("^[a-z]") for each in (first, second))
    # Only beside a month's name is it clear which of the numbers a short year is.
    short, is_short = third.cast(pl.Int32), third.str.len_bytes() == 2
    long_year = (short + pl.when(short > LAST_SHORT_YEAR).then(1900).otherwise(2000)).cast(str)
    year = pl.when(is_short & (month_first | month_second)).then(long_year).otherwise(third)
    usual, swapped = _midnight(year, second, first), _midnight(year, first, second)
    # 2024-01 is a month, where 2024.01 and 2024 12 are more likely something else.
    day = pl.when(third.is_null() & pl.col("dashed")).then(pl.lit("1")).otherwise(third)
    year_first = pl.when(first.str.contains("^[0-9]{4}$")).then(_midnight(first, second, day))
    clear = year_first.when(month_first).then(swapped).when(month_second).then(usual)
    frame = pieces.struct.unnest().with_columns(dashed=texts.str.contains(r"[0-9]-[01][0-9]"))
    days = frame.with_columns(
        day_first=clear.otherwise(usual), month_first=clear.otherwise(swapped)
    )
    return days.select(**{name: _time(pl.col(name), zone) for name in ("day_first", "month_first")})


def _midnight(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    full_year = pl.when(year.str.len_bytes() == 4).then(year)
    text = pl.concat_str(full_year, month.replace(MONTH_NUMBERS), day, separator="-")
    return text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64) * 86_400


def _time(midnight: pl.Expr, zone: str | None) -> pl.Expr:
    hour, minute, seconds, ahead, minutes_ahead = (
        pl.col(name).str.head(len("59.999999")).str.replace(",", ".").cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "seconds", "ahead", "minutes_ahead")
    )
    wall = as_seconds(as_moments(midnight + 60 * (60 * hours_of_day(hour) + minute) + seconds))
    if zone is None:
        return wall
    offset = (60 * ahead + minutes_ahead) * pl.when(pl.col("side") == "-").then(-60).otherwise(60)
    has_offset = pl.coalesce("utc", "side").is_not_null()
    return pl.when(has_offset).then(_in_zone(wall - offset, zone)).otherwise(wall)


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
    dated = cells["text"].str.contains(f"(?i){MOMENT}|{AS_SAS_WRITES}")
    if not (likely := dated & (cells["form"] == Form.WORD.value)).any():
        return cells
    words = cells.filter(likely)
    one, other = _both_ways(words["text"], None)
    forms = np.select(
        [one == other, np.abs(one - other) > 0, ~np.isnan(one), ~np.isnan(other)],
        range(4),
        default=4,
    )
    names = [Form.DATE, Form.EITHER_FIRST, Form.DAY_FIRST, Form.MONTH_FIRST, Form.WORD]
    named = pl.Series([each.value for each in names]).gather(forms)
    return pl.concat([cells.filter(~likely), words.with_columns(form=named)])
