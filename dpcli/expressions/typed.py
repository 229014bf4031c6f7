"""Give an expression its types, and with them the way in which each column is read.

An operator or a constant nearly always says what a column must be, whatever the table holds. The
column's own type is asked for only where nothing else does, as in `a < b`.
"""

import re
from collections.abc import Sequence
from typing import Protocol

from dpcli.core.errors import FileError, UsageError
from dpcli.core.kinds import Kind
from dpcli.core.periods import SECONDS_IN, parse_time
from dpcli.core.wording import quoted
from dpcli.expressions.record import Expression, Type, check_size, column, constant, label, read

N, B, T, S = Type.NUMBER, Type.TRUTH, Type.TIME, Type.TEXT
# The types of the operands, and then of the result.
SIGNATURES: dict[str, tuple[Type, ...]] = {
    **dict.fromkeys(("*", "/", "//", "%", "power", "log", "round", "whole"), (N, N, N)),
    **dict.fromkeys(("negate", "abs", "sign", "sqrt", "exp", "ln"), (N, N)),
    **dict.fromkeys(("floor", "ceil", "trunc"), (N, N)),
    **dict.fromkeys(("lower", "upper"), (S, S)),
    **dict.fromkeys(("trim", "ltrim", "rtrim"), (S, S, S)),
    **dict.fromkeys(("left", "right"), (S, N, S)),
    **dict.fromkeys(("contains", "starts_with", "ends_with", "matches"), (S, S, B)),
    "not": (B, B),
    "length": (S, N),
    "position": (S, S, N),
    "substring": (S, N, N, S),
    "replace": (S, S, S, S),
    "split_part": (S, S, N, S),
    "part": (T, N),
    "truncate": (T, T),
    "difference": (T, T, N),
    **dict.fromkeys(("add_days", "add_months"), (T, N, T)),
    "format": (T, S, S),
}
ANY_NUMBER_OF = {"and": B, "or": B, "concat": S}
# All their operands but the first are constants.
OF_CONSTANTS = ("round", "replace", "split_part", "trim", "ltrim", "rtrim")
EQUALITIES = ("=", "!=", "same", "in")
COMPARISONS = (*EQUALITIES, "<", "<=", ">", ">=")
CASTS = {"to_number": N, "to_truth": B, "to_time": T, "to_date": T, "to_text": S}
OF_KIND = {
    **dict.fromkeys((Kind.NUMBER, Kind.BOOLEAN, Kind.DURATION), N),
    **dict.fromkeys((Kind.TEXT, Kind.LETTERS), S),
    Kind.DATE: T,
}
# With a leading zero, or with more digits than a float holds, it is a code.
NUMERAL = r"[-+]?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]*)?|\.[0-9]+)"
CLOCK = r"([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?"
MONTH = r"^\s*[0-9]{4}-[0-9]{2}\s*$"
MOST_EXACT = 2**53
BLANK_AMONG_NUMBERS = r"(?i)^\s*(?:n\.?a\.?|none|null|[-+]?nan|nat|\.)\s*$"
AMOUNTS = (Kind.NUMBER, Kind.BOOLEAN)
TRUTHS = {"true": 1.0, "false": 0.0}
SERIAL_DATES = "If they are a spreadsheet's serial dates, save them as 2024-01-31."


class Columns(Protocol):
    """What is known of a table's columns. The defaults are for when no table is at hand."""

    def find(self, name: str, flag: str) -> str: ...

    def has(self, name: str) -> bool:
        """Whether a column is known to have this name."""
        return False

    def kind(self, column: str) -> Kind:
        """Only to refuse by."""
        return Kind.EMPTY

    def proved_kind(self, column: str) -> Kind:
        """The same, where no one unit has decided it."""
        return self.kind(column)

    def shows(self, column: str, pattern: str | None = None) -> bool:
        """Whether cells hold this pattern or, without one, words. No one unit decides it."""
        return True


class Typer:
    def __init__(self, columns: Columns, zone: str | None) -> None:
        self.columns, self.zone = columns, zone
        self.derived: dict[str, Expression] = {}  # typed, by their names in lower case

    def typed(self, expression: Expression, wanted: Type | None = None) -> Expression:
        found = self._inferred(expression)
        return check_size(self._as(found, wanted or self._common([found])))

    def _inferred(self, expression: Expression) -> Expression:
        """A column, text in quotes and NULL stay without a type."""
        operator, value = expression.operator, expression.value
        if operator == "column":
            return self.derived.get(str(value).casefold()) or self._column(str(value))
        if not expression.operands:
            return expression
        operands = [self._inferred(each) for each in expression.operands]
        if operator in CASTS:
            return self._cast(operator, *operands)
        if operator in ("+", "-"):
            return self._sum(operator, *operands)
        if operator in COMPARISONS:
            operands = self._compared(operator, *operands)
        *wanted, result = self._signature(operator, operands)
        if len(wanted) != len(operands):
            raise UsageError(f"{operator.upper()} takes {len(wanted)} arguments.")
        operands = list(map(self._as, operands, wanted))
        if operator in OF_CONSTANTS:
            operands[1:] = (_fixed(operator, each) for each in operands[1:])
        return Expression(operator, tuple(operands), value, result)

    def _column(self, name: str) -> Expression:
        try:
            return column(self.columns.find(name, ""))
        except UsageError as error:
            absent = str(error).removeprefix(": ").partition("\n")[0]
            raise UsageError(f"{absent}\nIf it is text, write it with single quotes.") from None

    def _compared(self, operator: str, *operands: Expression) -> list[Expression]:
        """Text in quotes means what it would in a cell of the column that it is compared with."""
        if operator in EQUALITIES:
            _check_exact(operands)
        names = [str(each.value) for each in operands if each.operator == "column"]
        texts = [each.value for each in operands if _is_quoted(each)]
        if len(names) != 1 or len(texts) != len(operands) - 1:
            return list(operands)
        (name,), quotes = names, list(map(str, texts))
        self._check_may_match(name, quotes)
        if all(re.fullmatch(CLOCK, text) for text in quotes):
            if (kind := self.columns.proved_kind(name)) in (Kind.DURATION, Kind.EMPTY):
                return list(map(_as_clock, operands))
            if kind != Kind.TEXT:  # one unit's cells may have hidden that the others are times
                raise UsageError(f"column '{name}' holds no times of day. Give a number or a date.")
        elif operator in EQUALITIES and self._holds_codes(name, quotes):
            return [self._as(each, S) for each in operands]
        return list(operands)

    def _holds_codes(self, name: str, texts: Sequence[str]) -> bool:
        """Such as 4280 and V30. As numbers they would be refused."""
        numerals = all(self._spelled(text) == N for text in texts)
        return numerals and self.columns.proved_kind(name) in AMOUNTS and self.columns.shows(name)

    def _check_may_match(self, name: str, texts: Sequence[str]) -> None:
        kind = self.columns.kind(name)
        if kind == Kind.LETTERS and any(text.lower() in TRUTHS for text in texts):
            raise UsageError(f"column '{name}' holds t or f. Write true or false without quotes.")
        for text in filter(None, texts) if kind == Kind.DATE else ():
            is_word = self._spelled(text) == S and not re.match(BLANK_AMONG_NUMBERS, text)
            if is_word and not (re.match(MONTH, text) and self.columns.shows(name, MONTH)):
                raise UsageError(
                    f"column '{name}' holds dates, and {quoted(text)} is none. "
                    "Write one as '2024-01-31'."
                )

    def _signature(self, operator: str, operands: Sequence[Expression]) -> Sequence[Type]:
        count = len(operands)
        if operator in SIGNATURES:
            return SIGNATURES[operator]
        if operator in ANY_NUMBER_OF:
            return [ANY_NUMBER_OF[operator]] * (count + 1)
        if operator == "case":
            result = self._common([*operands[1::2], operands[-1]])
            return [*[B, result] * (count // 2), result, result]
        if operator == "is_null" and self._is_plain_text(*operands):
            return [S, B]
        shared = self._common(operands)
        if operator in (*COMPARISONS, "is_null"):
            return [*[N if shared == B else shared] * count, B]
        return [shared] * (count + 1)

    def _common(self, operands: Sequence[Expression]) -> Type:
        """The type that all of these are to have."""
        types = {each.type for each in operands if each.type}
        loose = [each for each in operands if not each.type and each.value is not None]
        spelled = {self._spelled(str(each.value)) for each in loose if each.operator == "constant"}
        if not types and S not in spelled:
            named = (str(each.value) for each in loose if each.operator == "column")
            types = {own for name in named if (own := self._own_type(name))}
        if types == {N, B}:
            return N
        if len(types) > 1:
            raise UsageError(f"it mixes {' with '.join(sorted(types))}. CAST one of them.")
        types = types or spelled or {N}
        return types.pop() if len(types) == 1 else S

    def _is_plain_text(self, operand: Expression) -> bool:
        """Of a sparse column of text. Which cells are blank then does not hang on its type."""
        if operand.operator != "column":
            return False
        name = str(operand.value)
        try:
            self.columns.proved_kind(name)
        except FileError:
            return not self.columns.shows(name, BLANK_AMONG_NUMBERS)
        return False

    def _own_type(self, name: str) -> Type | None:
        return OF_KIND.get(self.columns.proved_kind(name))

    def _spelled(self, text: str) -> Type:
        if re.fullmatch(NUMERAL, text) or text.lower() in TRUTHS:
            return N
        return T if re.match("[0-9]{4}-", text) and parse_time(text, "UTC") is not None else S

    def _as(self, expression: Expression, wanted: Type) -> Expression:
        if expression.type == wanted:
            return expression
        if expression.operator == "column":
            return self._read(str(expression.value), wanted)
        if expression.type is None:
            return self._constant(expression.value, wanted)
        if (expression.type, wanted) == (B, N):
            return Expression("to_number", (expression,), type=N)
        remedy = "Write a date as '2024-01-31'." if wanted == T else "CAST it."
        remedy = "Compare it with something." if wanted == B else remedy
        raise UsageError(f"it has {expression.type} where {wanted} is needed. {remedy}")

    def _read(self, name: str, wanted: Type) -> Expression:
        if wanted == S:
            return label(name)
        check_holds(name, self.columns.kind(name), wanted)
        cells = read("time" if wanted == T else "number", name)
        return Expression("to_truth", (cells,), type=B) if wanted == B else cells

    def _constant(self, text: object, wanted: Type) -> Expression:
        if not isinstance(text, str) or wanted == S:
            return constant(text if isinstance(text, str) else None, wanted)
        if wanted == T and (time := parse_time(text, self.zone)) is not None:
            return constant(time, T)
        if wanted != T and text.lower() in TRUTHS:
            return constant(TRUTHS[text.lower()] if wanted == N else text.lower() == "true")
        if wanted == N and self._spelled(text.lstrip("0") or text) == N:
            return constant(float(text))
        example = {T: " Write one as '2024-01-31'.", B: " Compare it with something.", N: ""}
        raise UsageError(f"{quoted(text)} is not {wanted}.{example[wanted]}")

    def _sum(self, operator: str, left: Expression, right: Expression) -> Expression:
        """Two times differ by days, and days can be added to a time."""
        first, second = (self._common([each]) == T for each in (left, right))
        if operator == "+" and second:
            left, right, first, second = right, left, second, first
        if operator == "-" and second:
            gap = Expression("-", (self._as(left, T), self._as(right, T)), type=N)
            return Expression("/", (gap, constant(SECONDS_IN["day"])), type=N)
        if first:
            days = self._as(right, N)
            days = days if operator == "+" else Expression("negate", (days,), type=N)
            return Expression("add_days", (self._as(left, T), days), type=T)
        return Expression(operator, (self._as(left, N), self._as(right, N)), type=N)

    def _cast(self, operator: str, operand: Expression) -> Expression:
        """A column is cast cell by cell, so that one which does not fit is blank."""
        wanted = CASTS[operator]
        if operand.operator == "column":
            name = str(operand.value)
            if wanted == T and (kind := self.columns.kind(name)) != Kind.TEXT:
                check_holds(name, kind, T)
            operand = read("any_time", name) if wanted == T else self._read(name, S)
        elif operand.type is None:
            operand = self._as(operand, T if wanted == T else S)
        if (
            operand.type != wanted
            and S not in (operand.type, wanted)
            and T in (operand.type, wanted)
        ):
            raise UsageError(f"{operand.type} cannot be cast to {wanted}.")
        if (operand.type, wanted) == (S, B):
            operand = Expression("to_number", (operand,), type=N)
        if operand.type != wanted:
            name = "to_time" if wanted == T else operator
            operand = Expression(name, (operand,), type=wanted)
        return Expression("truncate", (operand,), "day", T) if operator == "to_date" else operand


def check_holds(name: str, kind: Kind, wanted: Type) -> None:
    """Spares a reading of the table, which would refuse the column at its first cell."""
    held = N if kind == Kind.LETTERS and wanted != T else OF_KIND.get(kind)
    if held in (None, N if wanted == B else wanted):
        return
    words, remedy = {
        N: ("numbers", SERIAL_DATES),
        T: ("dates", "Write a date as 2024-01-31, and in SQL with single quotes."),
        S: ("text", "See it with dpcli inspect. A CAST leaves cells that do not fit blank."),
    }[held or N]
    if kind == Kind.DURATION:
        words, remedy = "durations or times of day", "Compare them with '14:30:00', or as seconds."
    raise UsageError(f"column '{name}' holds {words}, where {wanted} is needed.\n{remedy}")


def _is_quoted(operand: Expression) -> bool:
    return operand.operator == "constant" and not operand.type and operand.value is not None


def _as_clock(operand: Expression) -> Expression:
    if operand.operator == "column":
        return read("clock", str(operand.value))
    hours, minutes, seconds = map(int, f"{operand.value}:0".split(":")[:3])
    return constant(60 * (60 * hours + minutes) + seconds)


def _check_exact(operands: Sequence[Expression]) -> None:
    if any(isinstance(each.value, float) and each.value >= MOST_EXACT for each in operands):
        raise UsageError("a number of over 15 digits is rounded. Put an id in 'single quotes'.")


def _fixed(operator: str, operand: Expression) -> Expression:
    if operand.operator == "negate":
        return constant(-float(str(_fixed(operator, *operand.operands).value)))
    if operand.operator != "constant" or operand.value is None:
        raise UsageError(f"{operator.upper()} takes constants after its first argument.")
    return operand
