"""The one record of a row expression. It sees a single row, and cannot fail on a value."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from dpcli.core.errors import UsageError
from dpcli.core.kinds import Kind

MOST_CHARACTERS, MOST_TERMS, MOST_DEPTH, MOST_BRACKETS = 20_000, 5000, 100, 30


class Type(StrEnum):
    NUMBER = "a number"
    TRUTH = "true or false"
    TIME = "a date"
    TEXT = "text"


KIND_OF: dict[Type | None, Kind] = {
    Type.NUMBER: Kind.NUMBER,
    Type.TRUTH: Kind.BOOLEAN,
    Type.TIME: Kind.DATE,
    Type.TEXT: Kind.TEXT,
}


class Expression(Struct, frozen=True, cache_hash=True):
    """A `column` or a `constant`, or an operator of `typed.SIGNATURES` with its operands.

    Once it is typed, a column has become one of the `READS`.
    """

    operator: str
    operands: tuple["Expression", ...] = ()
    value: str | float | bool | None = None  # a column's name, a constant, or a unit of time
    type: Type | None = None

    def walk(self) -> Iterator["Expression"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def columns(self) -> list[str]:
        named = (each for each in self.walk() if each.operator in ("column", *READS))
        return list(dict.fromkeys(str(each.value) for each in named))


# How a column's cells are read. A file with any other cell is refused, but for `any_time`, which
# leaves that cell blank. A `clock` is a number, or a time of day such as 14:30. A `cell` is text
# as it stands in the file, and an `id` is that in its one spelling.
READS = {
    "number": Type.NUMBER,
    "clock": Type.NUMBER,
    "time": Type.TIME,
    "any_time": Type.TIME,
    "cell": Type.TEXT,
    "id": Type.TEXT,
}


def call(operator: str, *operands: Expression, unit: str | None = None) -> Expression:
    return Expression(operator, operands, unit)


def column(name: str) -> Expression:
    return Expression("column", value=name)


def read(how: str, name: str) -> Expression:
    return Expression(how, value=name, type=READS[how])


def label(name: str) -> Expression:
    """A column's text without its padding, or a blank where it is marked as missing."""
    return Expression("label", (read("cell", name),), type=Type.TEXT)


def constant(value: str | float | bool | None, type: Type | None = None) -> Expression:
    """Text and NULL get their type from what they meet."""
    if isinstance(value, bool):
        type = Type.TRUTH
    elif isinstance(value, int | float):
        value, type = float(value), type or Type.NUMBER
    return Expression("constant", value=value, type=type)


def is_known(value: Expression) -> Expression:
    """IS NOT NULL, of a value that has its type already."""
    return Expression("not", (Expression("is_null", (value,), type=Type.TRUTH),), type=Type.TRUTH)


def reads_times(expression: Expression) -> bool:
    return any(each.type == Type.TIME for each in expression.walk())


def check_size(expression: Expression) -> Expression:
    """A part that is used twice counts twice, so the count stops as soon as it passes the limit."""
    level, terms = [expression], 0
    for _ in range(MOST_DEPTH):
        if (terms := terms + len(level)) > MOST_TERMS:
            break
        if not (level := [operand for each in level for operand in each.operands]):
            return expression
    raise too_large()


def too_large() -> UsageError:
    return UsageError(
        f"it has over {MOST_CHARACTERS:,} characters, {MOST_TERMS:,} terms, {MOST_BRACKETS} nested "
        f"brackets or {MOST_DEPTH} nested operators. Simplify it."
    )
