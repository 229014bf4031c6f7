"""What a request computes from each row. What cannot be meant is refused here, at no cost."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from dpcli.core.errors import UsageError
from dpcli.core.kinds import Kind
from dpcli.core.periods import parse_period, parse_time, seconds
from dpcli.core.request import AsKeys, Request
from dpcli.core.selection import Condition, Derived, Grouping, period_unit
from dpcli.core.wording import listed, quoted
from dpcli.expressions.conditions import AMOUNT
from dpcli.expressions.record import KIND_OF, Expression, Type, call, column, constant, read
from dpcli.expressions.syntax import parse_sql
from dpcli.expressions.typed import CLOCK, NUMERAL, Columns, Typer, check_holds

LEADING_ZERO, PERCENT, PERIOD = r"^\s*0[0-9]", "%", r"^\s*[0-9]{4}-[0-9QqWw][0-9]"
ALSO_AMONG_NUMBERS = r"(?i)[-(]?[$€£¥]?[0-9.,' ]+[)$€£¥%]?|-?inf|yes|no|[tf]|#?n/?a|null|nan|none"


class Keyed(NamedTuple):
    """Where a row's key comes from: its time if it has one, and otherwise its text."""

    grouping: Grouping
    text: Expression | None
    time: Expression | None = None
    has_codes: bool = False  # cells have leading zeros, so a key with one is matched as written


class Formulas(NamedTuple):
    values: tuple[Expression, ...]
    tests: tuple[Expression, ...]
    matches: tuple[tuple[Keyed, bool], ...]  # each with whether a row must have a listed key
    by: tuple[Keyed, ...]
    key: Expression | None  # of `AsKeys`

    def expressions(self) -> Iterator[Expression]:
        keyed = [*(each for each, _ in self.matches), *self.by]
        sources = (source for each in keyed for source in (each.text, each.time))
        return filter(None, (*self.values, *self.tests, *sources, self.key))

    def texts(self) -> Iterator[str]:
        """The keys and constants that cells are compared with."""
        for keyed in (*(each for each, _ in self.matches), *self.by):
            yield from keyed.grouping.listed
        nodes = (node for each in self.expressions() for node in each.walk())
        yield from (str(node.value) for node in nodes if node.operator == "constant")


def formulas_of(request: Request, columns: Columns) -> Formulas:
    typer, layout = typer_of(request.derived, columns, request.time_zone), request.layout
    tests, matches = [], []
    for condition in request.where:
        with naming(f"--where {quoted(str(condition))}"):
            if condition.operator in ("=", "!="):
                grouping = Grouping(condition.column, condition.values)
                matches.append((_keyed(grouping, typer), condition.operator == "="))
            else:
                tests.append(_test(condition, typer))
    by = []
    for grouping in request.by:
        with naming(f"--by {grouping.column}"):
            by.append(_keyed(grouping, typer))
    needed = [each.grouping for each, wanted in matches if wanted]
    _check_possible(tests, [*needed, *(each for each in request.by if not each.other)])
    values = tuple(_value(name, request, typer) for name in request.columns)
    key = _text(layout.column, typer) if isinstance(layout, AsKeys) else None
    return Formulas(values, tuple(tests), tuple(matches), tuple(by), key)


def typer_of(derived: Iterable[Derived], columns: Columns, zone: str | None) -> Typer:
    """Each derived column may use those before it."""
    typer = Typer(columns, zone)
    for each in derived:
        with naming(f"--derive {each.name}"):
            if columns.has(each.name):
                raise UsageError("the table has a column of this name. Choose a new one.")
            typer.derived[each.name.casefold()] = typer.typed(parse_sql(each.sql))
    return typer


def columns_in(condition: Condition) -> list[str]:
    if condition.operator != "sql":
        return [condition.column]
    with naming(f"--where {quoted(str(condition))}"):
        return parse_sql(*condition.values).columns


@contextmanager
def naming(flag: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{flag}: {error}") from None


def _value(name: str, request: Request, typer: Typer) -> Expression:
    is_time = name == request.time_column
    if (derived := typer.derived.get(name.casefold())) is None:
        if not is_time:
            return read("number", name)
        # Declared bounds have said what the column is.
        said = request.dated or (request.bounds[0] and typer.columns.kind(name) == Kind.DATE)
        dated = said or typer.columns.proved_kind(name) == Kind.DATE
        return read("time" if dated else "clock", name)
    with naming(f"The derived column '{name}'"):
        wanted = Type.TIME if request.dated or derived.type == Type.TIME else Type.NUMBER
        return typer.typed(column(name), wanted if is_time else Type.NUMBER)


def _text(name: str, typer: Typer) -> Expression:
    if name.casefold() in typer.derived:
        return typer.typed(call("to_text", column(name)))
    return read("cell", name)


def _test(condition: Condition, typer: Typer) -> Expression:
    if condition.operator != "sql":
        return typer.typed(_compared(condition, typer), Type.TRUTH)
    test = typer.typed(parse_sql(*condition.values), Type.TRUTH)
    if not test.columns:
        raise UsageError("it names no column. Write a column's name without single quotes.")
    return test


def _compared(condition: Condition, typer: Typer) -> Expression:
    """A period is passed only at its end, so `at<=2024-03` holds all of March."""
    name, operator, (limit,) = condition.column, condition.operator, condition.values
    if re.fullmatch(CLOCK, limit):
        return call(operator, column(name), constant(limit))
    period, amount = parse_period(limit), re.fullmatch(AMOUNT, limit)
    if amount and not (period and typer.typed(column(name)).type == Type.TIME):
        number = float(amount[1].replace("−", "-"))
        if amount[2] == PERCENT and not _has_percents(name, typer):
            raise UsageError(
                f"no cell of '{name}' has a percent sign. "
                f"Write {number / 100:g} if it holds shares, and otherwise {number:g}."
            )
        return call(operator, column(name), constant(number))
    time = seconds(period.start) if period else parse_time(limit, typer.zone)
    if time is None:
        raise UsageError(f"{quoted(limit)} is neither a number nor a date such as 2024-01-31.")
    if period and operator in ("<=", ">"):
        operator, time = "<" if operator == "<=" else ">=", seconds(period.end)
    return call(operator, column(name), constant(time, Type.TIME))


def _has_percents(name: str, typer: Typer) -> bool:
    return name.casefold() not in typer.derived and typer.columns.shows(name, PERCENT)


def _keyed(grouping: Grouping, typer: Typer) -> Keyed:
    name, columns, keys = grouping.column, typer.columns, grouping.listed
    unit = period_unit(grouping)
    if derived := typer.derived.get(name.casefold()):
        if grouping.period or (unit and derived.type == Type.TIME):
            return Keyed(grouping, None, typer.typed(column(name), Type.TIME))
        if misfit := _misfit(keys, None, KIND_OF[derived.type]):
            raise UsageError(f"'{name}' holds {misfit}\nFor text, CAST its columns AS TEXT.")
        return Keyed(grouping, _text(name, typer))
    if grouping.period:
        return Keyed(grouping, None, typer.typed(column(name), Type.TIME))
    kind = columns.kind(name)
    if unit not in (None, "year") and (kind != Kind.TEXT or not columns.shows(name, PERIOD)):
        check_holds(name, kind, Type.TIME)
    elif (misfit := _misfit(keys, unit, kind)) and not columns.shows(name):
        raise UsageError(f"column '{name}' holds {misfit}")
    # The two ways to read differ only in whether a stray cell is refused.
    time = read("time" if kind == Kind.DATE else "any_time", name) if unit else None
    zeros = any(re.match(LEADING_ZERO, key) and key.isdigit() for key in keys)
    return Keyed(grouping, read("cell", name), time, zeros and columns.shows(name, LEADING_ZERO))


def _misfit(keys: Sequence[str], unit: str | None, kind: Kind) -> str | None:
    """Why these keys could match no cell of such a column."""
    if keys and kind == Kind.DATE and unit is None:
        return "dates. Give keys of one form: 2024, 2024-Q1, 2024-01, 2024-W05 or 2024-01-31."
    if kind in (Kind.NUMBER, Kind.BOOLEAN) and keys and all(map(_is_no_number, keys)):
        return f"{kind}s, and no cell can be {listed(list(map(quoted, keys)), 3)}."
    return None


def is_word(key: str) -> bool:
    return not re.fullmatch(f"(?i){AMOUNT}|true|false", key)


def _is_no_number(key: str) -> bool:
    return is_word(key) and not re.fullmatch(ALSO_AMONG_NUMBERS, key)


def _check_possible(tests: Sequence[Expression], matches: Sequence[Grouping]) -> None:
    """All conditions must hold, and those about one column may leave it nothing."""
    allowed: dict[object, set[object]] = {}
    for each in matches:
        sort, keys = _meanings(each)
        if keys:
            allowed[each.column, sort] = allowed.get((each.column, sort), keys) & keys
    ends: dict[Expression, tuple[float, float]] = {}
    for subject, operator, value in _simple(tests):
        if operator == "=":
            allowed[subject] = allowed.get(subject, {value}) & {value}
        elif isinstance(value, float):
            lo, hi = ends.get(subject, (-math.inf, math.inf))
            if "=" not in operator:
                value = math.nextafter(value, math.inf if operator == ">" else -math.inf)
            ends[subject] = (max(lo, value), hi) if ">" in operator else (lo, min(hi, value))
    if not all(allowed.values()) or any(lo > hi for lo, hi in ends.values()):
        raise UsageError(
            "--where: no row can pass, as all conditions must hold at once.\n"
            "For one or the other, list keys as C=A,B, or join conditions with OR."
        )


def _meanings(grouping: Grouping) -> tuple[str, set[object]]:
    """The sort of its keys, and what they stand for. Nothing where a cell could match two."""
    keys, unit = grouping.listed, period_unit(grouping)
    if unit and all(map(parse_period, keys)):
        return unit, set(map(parse_period, keys))
    if not unit and all(re.fullmatch(NUMERAL, key) for key in keys):
        return "number", set(map(float, keys))
    if unit or any(re.search("(?i)[0-9]|^(?:[tf]|yes|no)$", key) for key in keys):
        return "", set()
    return "word", {" ".join(key.casefold().split()) for key in keys}


def _simple(tests: Sequence[Expression]) -> Iterator[tuple[Expression, str, object]]:
    """The comparisons with a constant that every row must pass."""
    for test in tests:
        if test.operator == "and":
            yield from _simple(test.operands)
        elif test.operator in ("=", "<", "<=", ">", ">=") and not test.operands[1].operands:
            subject, limit = test.operands
            if limit.operator == "constant":
                yield subject, test.operator, limit.value
