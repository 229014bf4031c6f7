"""Read durations as seconds. A time of day is the duration since midnight."""

import polars as pl

from dpcli.core.bounds import DAY
from dpcli.core.units import Floats
from dpcli.tables.cells import PADDING
from dpcli.tables.dates import PAST_THE_HOUR, hours_of_day
from dpcli.tables.numbers import Form

# As spreadsheets, Python and pandas write them: 26:03:04, 1 day, 2:03:04 and -1 days +23:59:59.
CLOCK = (
    rf"^(?:(?<days>-?[0-9]{{1,6}}) days?,? \+?|(?<minus>-))?(?<hour>[0-9]{{1,6}}){PAST_THE_HOUR}$"
)
ISO = (
    r"^(?<minus>-)?p(?:(?<days>[0-9]{1,6})d)?(?:t(?:(?<hour>[0-9]{1,9})h)?"
    r"(?:(?<minute>[0-9]{1,9})m)?(?:(?<seconds>[0-9]{1,12}(?:[.,][0-9]+)?)s)?)?$"
)
LIKELY = r"^[^:]{0,20}[0-9]:[0-9]|^\s*-?[pP][tT]?[0-9]"
SHORT = r"^\s*-?[0-9]+:[0-9]{2}\s*$"
SECONDS_IN = {"days": DAY, "hour": 3600, "minute": 60, "seconds": 1}


def with_duration_forms(cells: pl.DataFrame) -> pl.DataFrame:
    """Classified `cells` in some order, with the words that are durations marked as such."""
    likely = (cells["form"] == Form.WORD.value) & cells["text"].str.contains(LIKELY)
    if not likely.any():
        return cells
    words = cells.filter(likely)
    form = (
        pl.when(pl.Series(to_durations(words["text"])).is_nan())
        .then(pl.lit(Form.WORD.value))
        .when(pl.col("text").str.contains(SHORT))
        .then(pl.lit(Form.SHORT_DURATION.value))
        .otherwise(pl.lit(Form.DURATION.value))
    )
    return pl.concat([cells.filter(~likely), words.with_columns(form=form)])


def to_durations(texts: pl.Series) -> Floats:
    """The cells as seconds, with NaN for those that are no durations. 14:30 is 14½ hours."""
    texts = texts.str.strip_chars(PADDING).str.to_lowercase()
    clock, iso = (_pieces(texts, pattern) for pattern in (CLOCK, ISO))
    hour = pl.when(pl.col("half").is_null()).then("hour").otherwise(hours_of_day(pl.col("hour")))
    clock = clock.with_columns(hour=hour)
    seconds = clock.select(pl.when(pl.col("hour").is_not_null()).then(_seconds())).to_series()
    return seconds.fill_null(iso.select(_seconds()).to_series()).to_numpy()


def _pieces(texts: pl.Series, pattern: str) -> pl.DataFrame:
    pieces = texts.str.extract_groups(pattern).struct.unnest()
    return pieces.with_columns(pl.col(*SECONDS_IN).str.replace(",", ".").cast(pl.Float64))


def _seconds() -> pl.Expr:
    total = pl.sum_horizontal(pl.col(name) * length for name, length in SECONDS_IN.items())
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    return pl.when(pl.any_horizontal(pl.col(*SECONDS_IN).is_not_null())).then(sign * total)
