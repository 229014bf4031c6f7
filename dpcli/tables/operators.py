"""Each operator of a typed expression, in polars. None can fail on a value: it gives a blank.

A number is a float, and so is a time: seconds since 1970 on the wall clock.
"""

import operator as python
from collections.abc import Callable
from typing import Any

import polars as pl

from dpcli.core.periods import MONTHS_IN, SECONDS_IN
from dpcli.expressions.record import Expression, Type
from dpcli.tables.dates import as_moments, as_seconds

TYPES: dict[Type | None, Any] = {
    Type.NUMBER: pl.Float64,
    Type.TIME: pl.Float64,
    Type.TEXT: pl.String,
    Type.TRUTH: pl.Boolean,
}
STEPS = {"year": "1y", "quarter": "1q", "month": "1mo", "week": "1w", "day": "1d"}
STEPS |= {"hour": "1h", "minute": "1m", "second": "1s"}
PARTS = {"dow": "weekday", "isodow": "weekday", "doy": "ordinal_day"}
LONGEST_MADE = 10_000  # or a text that grows for one value only could fill the memory
MOST_PLACES = 2**31


def _whole(number: pl.Expr) -> pl.Expr:
    return number.clip(-MOST_PLACES, MOST_PLACES).cast(pl.Int64, strict=False)


def _trunc(number: pl.Expr) -> pl.Expr:
    return number.abs().floor() * number.sign()


def _round(number: pl.Expr, places: float) -> pl.Expr:
    scale = 10.0 ** int(min(max(places, -300), 300))
    rounded = (number * scale).round(mode="half_away_from_zero")
    return pl.when(rounded.is_finite()).then(_divided(rounded, pl.lit(scale))).otherwise(number)


def _divided(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    """polars would multiply by a constant's inverse, and 3 / 10 would not be 0.3."""
    return top / (bottom + top.is_null())


def _substring(text: pl.Expr, start: pl.Expr, length: pl.Expr) -> pl.Expr:
    """Places count from 1, or from the end if negative."""
    start, length = _whole(start), _whole(length)
    first = start + pl.when(start < 0).then(text.str.len_chars()).otherwise(-1)
    ends = (first + length.clip(upper_bound=0)).clip(0), (first + length.clip(0)).clip(0)
    return pl.when(length.is_not_null()).then(text.str.slice(ends[0], ends[1] - ends[0]))


def _position(text: pl.Expr, part: pl.Expr) -> pl.Expr:
    before = text.str.split(part).list.first().str.len_chars().fill_null(0) * (part != "")
    return (before + 1) * text.str.contains(part, literal=True)


def _split_part(text: pl.Expr, mark: str, place: float) -> pl.Expr:
    index = int(min(max(place, -MOST_PLACES), MOST_PLACES))
    part = text.str.split(mark).list.get(index - (index > 0), null_on_oob=True)
    return pl.when(text.is_not_null()).then(part.fill_null("") if index else pl.lit(""))


def _replace(text: pl.Expr, old: str, new: str) -> pl.Expr:
    growth = max(len(new) / max(len(old), 1), 1)
    short = pl.when(text.str.len_chars() * growth <= LONGEST_MADE).then(text)
    return short.str.replace_all(old, new, literal=True) if old else text


def _concat(first: pl.Expr, *rest: pl.Expr) -> pl.Expr:
    length = pl.sum_horizontal(each.str.len_chars().cast(pl.Int64) for each in (first, *rest))
    return pl.concat_str(pl.when(length <= LONGEST_MADE).then(first), *rest)


def _case(*operands: pl.Expr) -> pl.Expr:
    chain: Any = pl
    for test, result in zip(operands[:-1:2], operands[1::2], strict=True):
        chain = chain.when(test).then(result)
    return chain.otherwise(operands[-1])


def _part(time: pl.Expr, unit: str) -> pl.Expr:
    if unit == "epoch":
        return time
    part = getattr(as_moments(time).dt, PARTS.get(unit, unit))()
    return part % 7 if unit == "dow" else part


def _difference(end: pl.Expr, start: pl.Expr, unit: str) -> pl.Expr:
    """The boundaries between them, or the whole weeks."""
    if unit == "week":
        return _trunc(_divided(_difference(end, start, "day"), pl.lit(7.0)))
    if unit in SECONDS_IN:
        last, first = (each.floor().cast(pl.Int64) // SECONDS_IN[unit] for each in (end, start))
    else:
        days = (as_moments(each).dt for each in (end, start))
        last, first = ((12 * day.year() + day.month() - 1) // MONTHS_IN[unit] for day in days)
    return (last - first).cast(pl.Float64)


def _number_as_text(number: pl.Expr) -> pl.Expr:
    return number.replace(-0.0, 0.0).cast(pl.String).str.strip_suffix(".0")


def _time_as_text(time: pl.Expr) -> pl.Expr:
    return as_moments(time).dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")


# These take each operand after the first as a plain value, and then the unit if there is one.
OF_CONSTANTS: dict[str, Callable[..., pl.Expr]] = {
    "round": _round,
    "whole": lambda x, end: pl.when(x.round().is_between(-end, end, "left")).then(x.round()),
    "trim": lambda text, marks: text.str.strip_chars(marks),
    "ltrim": lambda text, marks: text.str.strip_chars_start(marks),
    "rtrim": lambda text, marks: text.str.strip_chars_end(marks),
    "clip": pl.Expr.clip,
    "replace": _replace,
    "split_part": _split_part,
    "matches": lambda text, pattern: text.str.contains(pattern),
    "format": lambda time, form: as_moments(time).dt.to_string(form),
    "add_months": lambda time, count: as_seconds(as_moments(time).dt.offset_by(f"{count:.0f}mo")),
}
OPERATORS: dict[str, Callable[..., pl.Expr]] = {
    **{"=": python.eq, "!=": python.ne, "<": python.lt, "<=": python.le},
    **{">": python.gt, ">=": python.ge, "+": python.add, "-": python.sub, "*": python.mul},
    **{name: getattr(pl.Expr, name) for name in ("abs", "sign", "sqrt", "exp", "floor", "ceil")},
    "/": _divided,
    "//": lambda top, bottom: _trunc(_divided(top, bottom)),
    "%": lambda top, bottom: top.abs() % (bottom.abs() + top.is_null()) * top.sign(),
    "power": lambda x, y: x ** (y + x.is_null()),
    "negate": python.neg,
    "trunc": _trunc,
    "ln": pl.Expr.log,
    "log": lambda x, base: _divided(x.log10(), base.log10()),
    "and": pl.all_horizontal,
    "or": pl.any_horizontal,
    "not": python.invert,
    "same": pl.Expr.eq_missing,
    "is_null": pl.Expr.is_null,
    "in": lambda value, *items: pl.any_horizontal(value == each for each in items),
    "case": _case,
    "coalesce": pl.coalesce,
    "nullif": lambda value, other: pl.when(value.ne_missing(other)).then(value),
    "greatest": pl.max_horizontal,
    "least": pl.min_horizontal,
    "concat": _concat,
    "lower": lambda text: text.str.to_lowercase(),
    "upper": lambda text: text.str.to_uppercase(),
    "length": lambda text: text.str.len_chars(),
    "left": lambda text, count: text.str.head(_whole(count)),
    "right": lambda text, count: text.str.tail(_whole(count)),
    "substring": _substring,
    "position": _position,
    "contains": lambda text, part: text.str.contains(part, literal=True),
    "starts_with": lambda text, part: text.str.starts_with(part),
    "ends_with": lambda text, part: text.str.ends_with(part),
    "add_days": lambda time, days: as_seconds(as_moments(time + days * SECONDS_IN["day"])),
    "part": _part,
    "truncate": lambda time, unit: as_seconds(as_moments(time).dt.truncate(STEPS[unit])),
    "difference": _difference,
}
# By what is cast. Text becomes a number or a time as a cell does, which is not here.
CASTS: dict[tuple[str, Type | None], Callable[[pl.Expr], pl.Expr]] = {
    ("to_number", Type.TRUTH): python.pos,
    ("to_truth", Type.NUMBER): lambda number: number != 0,
    ("to_text", Type.TRUTH): lambda truth: truth.cast(pl.String),
    ("to_text", Type.NUMBER): _number_as_text,
    ("to_text", Type.TIME): _time_as_text,
}


def applied(node: Expression, operands: list[pl.Series]) -> pl.Series:
    """Each operand has one value for each row, or one for all."""
    name, unit = node.operator, [node.value] if node.value else []
    if max(map(len, operands)) == 1:  # polars rounds a lone row otherwise than one among others
        return applied(node, [operands[0].new_from_index(0, 2), *operands[1:]]).head(1)
    known = [pl.lit(each[0], each.dtype) if len(each) == 1 else pl.lit(each) for each in operands]
    if name in OF_CONSTANTS:
        found = OF_CONSTANTS[name](known[0], *(each.value for each in node.operands[1:]))
    else:
        found = (CASTS.get((name, node.operands[0].type)) or OPERATORS[name])(*known, *unit)
    values = pl.select(found).to_series().cast(TYPES[node.type])
    if node.type == Type.NUMBER and not (finite := values.is_finite()).all():
        return values.set(~finite.fill_null(False), None)
    return values
