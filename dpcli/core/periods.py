"""Periods of the calendar, as keys spell them. A time is seconds since 1970 on the wall clock."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from dpcli.core.errors import UsageError
from dpcli.core.options import text

EPOCH = datetime(1970, 1, 1)
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY, MINUTE = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[T ][0-9]{2}:[0-9]{2}"
FORMS = {
    "year": "[1-9][0-9]{3}",
    "quarter": "[0-9]{4}-Q[1-4]",
    "month": "[0-9]{4}-[0-9]{2}",
    "week": "[0-9]{4}-W[0-9]{2}",
    "day": DAY,
    "minute": DAY + MINUTE,
    "second": DAY + MINUTE + ":[0-9]{2}",
}
MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
SECONDS_IN = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
# What may follow a column's name and a colon, with an example of its keys.
UNITS = {
    "year": "2013..2015",
    "quarter": "2013-Q1..2013-Q4",
    "month": "2013-01..2013-12",
    "week": "2013-W01..2013-W52",
    "day": "2013-01-01..2013-01-31",
    "weekday": "Mon..Sun",
    "hour": "0..23",
}
# Units whose keys may be plain numbers, which come again each year, month or day.
CYCLES = {"quarter": range(1, 5), "month": range(1, 13), "day": range(1, 32), "hour": range(24)}


class Period(NamedTuple):
    unit: str
    start: datetime

    @property
    def end(self) -> datetime:
        if self.unit in SECONDS_IN:
            return self.start + timedelta(seconds=SECONDS_IN[self.unit])
        years, month = divmod(self.start.month - 1 + MONTHS_IN[self.unit], 12)
        return datetime(self.start.year + years, month + 1, 1)

    def __str__(self) -> str:
        start, whole = self.start, self.start.isoformat(" ")
        if self.unit == "quarter":
            return f"{whole[:4]}-Q{(start.month + 2) // 3}"
        if self.unit == "week":
            return "{:04}-W{:02}".format(*start.isocalendar())
        return whole[: {"year": 4, "month": 7, "day": 10, "minute": 16, "second": 19}[self.unit]]

    def through(self, last: "Period") -> Iterator["Period"]:
        period = self
        while period.start <= last.start:
            yield period
            period = Period(self.unit, period.end)


def period_of(unit: str, moment: datetime) -> Period:
    """The week, month, quarter or year that holds this moment."""
    day = datetime(moment.year, moment.month, moment.day)
    if unit == "week":
        return Period(unit, day - timedelta(days=day.weekday()))
    return Period(unit, day.replace(month=day.month - (day.month - 1) % MONTHS_IN[unit], day=1))


def parse_period(key: str) -> Period | None:
    key = key.upper()
    unit = next((unit for unit, form in FORMS.items() if re.fullmatch(form, key)), None)
    if unit is None or key.startswith("9999"):  # its end would have five digits
        return None
    if unit == "quarter":
        key = f"{key[:4]}-{3 * int(key[-1]) - 2:02}"
    with suppress(ValueError):
        return Period(
            unit, datetime.fromisoformat((key + "-01-01")[:10] if unit in MONTHS_IN else key)
        )
    return None


def parse_weekday(key: str) -> str | None:
    named = (day for day in DAY_NAMES if len(key) > 2 and day.startswith(key.lower()))
    return next(named, "")[:3].title() or None


def parse_time(typed: str, zone: str | None = None) -> float | None:
    """A day, or a time in one, as ISO 8601 writes it."""
    try:
        moment = datetime.fromisoformat(typed) if re.match(DAY, typed) else None
        if moment and moment.tzinfo and zone:
            moment = moment.astimezone(_zone(zone)).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    if moment and moment.tzinfo:
        raise UsageError(
            f"The time {typed} has a zone, and cells are taken as written.\n"
            "Drop the zone, or say which to use, as in --time-zone UTC."
        )
    return None if moment is None else seconds(moment)


def seconds(moment: datetime) -> float:
    return (moment - EPOCH).total_seconds()


def written(time: float) -> str:
    """To the second, and a midnight as its day."""
    return (EPOCH + timedelta(seconds=round(time))).isoformat(" ").removesuffix(" 00:00:00")


def check_zone(flag: str, given: Any) -> str:
    from zoneinfo import available_timezones

    # A system lists these beside its zones.
    known = {name.casefold(): name for name in available_timezones() - {"localtime", "Factory"}}
    if text(flag, given).casefold() not in known:
        raise UsageError(f"{flag} cannot be '{given}'. Give a name such as UTC or Europe/Paris.")
    return known[given.casefold()]


def _zone(name: str) -> Any:
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)
