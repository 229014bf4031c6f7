"""From SQL to an expression. sqlglot parses; only the nodes that are listed here are taken.

The dialect is DuckDB's. sqlglot takes a quarter of a second to load, so nothing else imports it.
"""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate, takewhile
from operator import add, mul, neg, pos, sub
from typing import Any

from dpcli.core.errors import UsageError
from dpcli.core.periods import MONTHS_IN, SECONDS_IN
from dpcli.core.wording import quoted
from dpcli.expressions.record import (
    MOST_BRACKETS,
    MOST_CHARACTERS,
    Expression,
    call,
    check_size,
    column,
    constant,
    too_large,
)

PAIR = "this expression"
COMPARISONS = {"EQ": "=", "NEQ": "!=", "LT": "<", "LTE": "<=", "GT": ">", "GTE": ">="}
# By sqlglot's name for a node: the operator, and sqlglot's names for the operands.
PLAIN = {
    **{name: (name.lower(), "this") for name in ("Not", "Abs", "Sign", "Sqrt", "Exp", "Ln")},
    **{name: (name.lower(), "this") for name in ("Floor", "Ceil", "Trunc", "Lower", "Upper")},
    **{name: (name.lower(), PAIR) for name in ("Left", "Right", "Contains", "Nullif")},
    **{name: (name.lower(), "this expressions") for name in ("Coalesce", "Greatest", "Least")},
    "Neg": ("negate", "this"),
    "Mul": ("*", PAIR),
    "IntDiv": ("//", PAIR),
    "Mod": ("%", PAIR),
    "Pow": ("power", PAIR),
    "NullSafeEQ": ("same", PAIR),
    "Length": ("length", "this"),
    "StartsWith": ("starts_with", PAIR),
    "EndsWith": ("ends_with", PAIR),
    "StrPosition": ("position", "this substr"),
    "Replace": ("replace", "this expression replacement"),
    "SplitPart": ("split_part", "this delimiter part_index"),
    "Date": ("to_date", "this"),
}
EXACT: dict[str, Any] = {"Add": add, "Sub": sub, "Mul": mul, "Neg": neg, "Paren": pos}
PARTS = {
    **{name: name.lower() for name in ("Year", "Quarter", "Month", "Week", "Day")},
    **{name: name.lower() for name in ("Hour", "Minute", "Second")},
    "DayOfMonth": "day",
    "WeekOfYear": "week",
    "DayOfWeek": "dow",
    "DayOfWeekIso": "isodow",
    "DayOfYear": "doy",
    "TimeToUnix": "epoch",
}
OTHER_PARTS = {"dayofweek": "dow", "weekday": "dow", "dayofweekiso": "isodow", "dayofyear": "doy"}
LENGTHS = (*MONTHS_IN, *SECONDS_IN)
WHOLE_BITS = {"TINYINT": 7, "SMALLINT": 15, "INT": 31, "BIGINT": 63}
CASTS = {
    **dict.fromkeys(("DOUBLE", "FLOAT", "DECIMAL", *WHOLE_BITS), "to_number"),
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), "to_text"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"), "to_time"),
    "DATE": "to_date",
    "BOOLEAN": "to_truth",
}
TIME_FORMAT = r"(?:%-?[YymdHIMSj]|%[aAbBpGVu%]|[^%])*"
MOST_PATTERN = 200  # polars may refuse a much longer one, and only once a row reaches it
BARE_DATE = r"[0-9]{4} - [0-9]{1,2} - [0-9]{1,2}|[0-9]{1,2} / [0-9]{1,2} / [0-9]{4}"
QUOTING = "Put text in 'single quotes', and a column's name in \"double quotes\" if it needs any."


@lru_cache(maxsize=256)
def parse_sql(sql: str) -> Expression:
    import sqlglot

    brackets = re.findall(r"[()]", re.sub("'[^']*'", "", sql))
    depths = accumulate(1 if each == "(" else -1 for each in brackets)
    if len(sql) > MOST_CHARACTERS or max(depths, default=0) > MOST_BRACKETS:
        raise too_large()
    try:
        # As an expression, so that no statement is ever taken for a command and logged.
        (tree,) = sqlglot.Dialect.get_or_raise("duckdb").parse_into(sqlglot.exp.Condition, sql)
        return check_size(from_tree(tree))
    except RecursionError:
        raise too_large() from None
    except (sqlglot.errors.SqlglotError, ValueError, LookupError, AttributeError, TypeError):
        raise UsageError(f"it cannot be read as SQL.\n{QUOTING}") from None


def from_tree(node: Any) -> Expression:
    name = type(node).__name__
    if name in EXACT and (number := _exact(node)) is not None and math.isfinite(number):
        return constant(float(number))
    if name in PLAIN:
        operator, keys = PLAIN[name]
        return call(operator, *_operands(node, keys))
    if name in COMPARISONS:
        return _comparison(node, COMPARISONS[name])
    if name in PARTS:
        return call("part", *_operands(node, "this"), unit=PARTS[name])
    if name in SPECIAL:
        return SPECIAL[name](node)
    raise _refused(node)


def _exact(node: Any) -> Decimal | None:
    """Numbers as typed are decimals: 0.06 + 0.01 is 0.07, which as floats it falls short of."""
    name = type(node).__name__
    if name == "Literal" and node.is_number and math.isfinite(float(node.this)):
        return Decimal(repr(float(node.this)))
    if name not in EXACT:
        return None
    if name == "Sub":
        _check_no_bare_date(node)
    numbers = list(takewhile(lambda each: each is not None, map(_exact, node.iter_expressions())))
    is_whole = len(numbers) == len(list(node.iter_expressions()))
    return EXACT[name](*numbers) if is_whole else None


def _operands(node: Any, keys: str, handled: str = "") -> list[Expression]:
    """Refuses a node with any other part, such as the subquery of an IN."""
    known = {*keys.split(), *handled.split()}
    if any(each.arg_key not in known for each in node.iter_expressions()):
        raise _refused(node)
    found = (node.args.get(key) for key in keys.split())
    lists = (each if isinstance(each, list) else [each] for each in found if each is not None)
    return [from_tree(each) for items in lists for each in items]


def _refused(node: Any) -> UsageError:
    from sqlglot import exp

    shown = quoted(node.sql("duckdb", unsupported_level="IGNORE"))
    if node.find(exp.AggFunc, exp.Window, exp.Query):
        return UsageError(f"{shown} looks at other rows, and an expression sees only its own.")
    return UsageError(f"{shown} is not among the operators and functions in docs/expressions.md.")


def _literal(node: Any) -> Expression:
    if not node.is_string and not math.isfinite(float(node.this)):
        raise UsageError(f"{quoted(node.this)} is too large a number.")
    return constant(node.this if node.is_string else float(node.this))


def _column(node: Any) -> Expression:
    if type(node.this).__name__ != "Identifier":
        raise _refused(node)
    return column(".".join(part.name for part in node.parts))  # as in Sepal.Length


def _comparison(node: Any, operator: str) -> Expression:
    if any(type(each).__name__ in COMPARISONS for each in node.iter_expressions()):
        raise UsageError("comparisons cannot be chained. Join them with AND, or use BETWEEN.")
    operands = _operands(node, PAIR)
    if constant(None) in operands:
        raise UsageError("nothing compares with NULL. Write IS NULL or IS NOT NULL.")
    return call(operator, *operands)


def _connected(node: Any) -> Expression:
    return call(node.key, *map(from_tree, node.flatten(unnest=False)))


def _in(node: Any) -> Expression:
    if len(operands := _operands(node, "this expressions")) < 2:
        raise UsageError("IN needs a list, as in IN (1, 2).")
    return call("in", *operands)


def _between(node: Any) -> Expression:
    if node.args.get("symmetric"):
        raise _refused(node)
    value, low, high = _operands(node, "this low high")
    return call("and", call(">=", value, low), call("<=", value, high))


def _is(node: Any) -> Expression:
    value, other = _operands(node, PAIR)
    if other == constant(None):
        found = call("is_null", value)
    else:
        found = call("same", call("not", value), call("not", other))
    return call("not", found) if node.args.get("negate") else found


def _like(node: Any, escape: str = "") -> Expression:
    if node.key not in ("like", "ilike"):
        raise _refused(node)
    value, pattern = _operands(node, PAIR)
    if not node.expression.is_string or len(str(pattern.value)) > MOST_PATTERN:
        raise UsageError(f"LIKE takes a pattern in quotes, of up to {MOST_PATTERN} characters.")
    pieces = re.findall(f"(?s){re.escape(escape)}.|.", str(pattern.value))
    wild = {"%": ".*", "_": "."}
    body = "".join(wild.get(each) or f"\\x{{{ord(each[-1]):x}}}" for each in pieces)
    flags = "is" if node.key == "ilike" else "s"
    found = call("matches", value, constant(f"(?{flags})^{body}$"))
    return call("not", found) if node.args.get("negate") else found


def _case(node: Any) -> Expression:
    """Its operands are each condition and its result, and then the result for all else."""
    subject, operands = _operands(node, "this", "ifs default"), []
    for branch in node.args["ifs"]:
        test, result = _operands(branch, "this true")
        operands += [call("=", *subject, test) if subject else test, result]
    return call("case", *operands, *_operands(node, "default", "this ifs") or [constant(None)])


def _sum(node: Any) -> Expression:
    """A month has no one length, so an interval of months is no number."""
    _check_no_bare_date(node)
    if node.key == "add" and node.this.key == "interval":
        node = type(node)(this=node.expression, expression=node.this)
    if node.expression.key == "interval" and (unit := _length(node.expression)) in MONTHS_IN:
        months = _count(node.expression) * MONTHS_IN[unit] * (1 if node.key == "add" else -1)
        if abs(months) > 12 * 10_000 or months % 1:
            raise _refused(node.expression)
        return call("add_months", from_tree(node.this), constant(months))
    left, right = _operands(node, PAIR)
    if node.expression.key == "interval" and left.operator == "column":  # which is then of dates
        return call("add_days", left, right if node.key == "add" else call("negate", right))
    return call("+" if node.key == "add" else "-", left, right)


def _quotient(node: Any) -> Expression:
    _check_no_bare_date(node)
    return call("/", *_operands(node, PAIR))


def _check_no_bare_date(node: Any) -> None:
    if node.expression.is_number and re.fullmatch(BARE_DATE, node.sql()):
        raise UsageError("a date without quotes is arithmetic. Write it as '2024-01-31'.")


def _interval(node: Any) -> Expression:
    """In days, as the difference of two times is."""
    if (unit := _length(node)) in MONTHS_IN:
        raise UsageError(f"an interval of {unit}s can only be added to a date, or taken from one.")
    return constant(_count(node) * SECONDS_IN[unit] / SECONDS_IN["day"])


def _count(interval: Any) -> float:
    count = from_tree(interval.this)
    if count.operator != "constant" or not math.isfinite(float(str(count.value))):
        raise UsageError("an interval takes a plain number. To add a column of days, just add it.")
    return float(str(count.value))


def _length(node: Any) -> str:
    return _unit(node.args.get("unit"), LENGTHS)


def _unit(node: Any, known: tuple[str, ...] = tuple(dict.fromkeys(PARTS.values()))) -> str:
    name = node.name.lower() if node else ""
    unit = OTHER_PARTS.get(name, name.removesuffix("s"))
    if unit not in known:
        raise UsageError(f"{quoted(name)} is no unit of time here. Use {', '.join(known)}.")
    return unit


def _cast(node: Any) -> Expression:
    kind, sizes = node.to.this.name, [int(each.name) for each in node.to.expressions]
    if kind not in CASTS:
        raise _refused(node)
    cast = call(CASTS[kind], *_operands(node, "this", "to"))
    if kind in WHOLE_BITS:
        return call("whole", cast, constant(2.0 ** WHOLE_BITS[kind]))
    return call("round", cast, constant([*sizes, 0][1])) if kind == "DECIMAL" and sizes else cast


def _named(node: Any) -> Expression:
    """The functions that sqlglot has no node for."""
    name, operands = node.name.lower(), node.expressions
    if name in ("date_part", "datepart") and len(operands) == 2:
        return call("part", from_tree(operands[1]), unit=_unit(operands[0]))
    if name in OTHER_PARTS and len(operands) == 1:
        return call("part", from_tree(operands[0]), unit=OTHER_PARTS[name])
    raise _refused(node)


def _formatted(node: Any, form: str | None = None) -> Expression:
    value, *given = _operands(node, "this format")
    form = form or str(given[0].value if given[0].operator == "constant" else "%")
    # Without a %, polars takes it for the name of a format.
    if len(form) > MOST_PATTERN or "%" not in form or not re.fullmatch(TIME_FORMAT, form):
        raise _refused(node)
    return call("format", value, constant(form))


def _with_default(operator: str, keys: str, default: Expression) -> Callable[[Any], Expression]:
    """For a function whose last operand may be left out."""
    count = len(keys.split())
    return lambda node: call(operator, *[*_operands(node, keys), default][:count])


def _log(node: Any) -> Expression:
    *base, value = _operands(node, PAIR)
    return call("log", value, *base or [constant(10)])


def _concat(node: Any) -> Expression:
    """CONCAT skips blanks, and || gives one."""
    texts = [call("to_text", each) for each in _operands(node, "this expression expressions")]
    if node.key == "concat":
        texts = [call("coalesce", each, constant("")) for each in texts]
    return call("concat", *texts)


def _trim(node: Any) -> Expression:
    operator = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position"), "trim")
    return _with_default(operator, PAIR, constant(" "))(node)


def _truncated(node: Any) -> Expression:
    return call("truncate", *_operands(node, "this", "unit"), unit=_length(node))


SPECIAL: dict[str, Callable[[Any], Expression]] = {
    "Paren": lambda node: from_tree(node.this),
    "Column": _column,
    "Literal": _literal,
    "Boolean": lambda node: constant(bool(node.this)),
    "Null": lambda node: constant(None),
    "Pi": lambda node: constant(math.pi),
    "And": _connected,
    "Or": _connected,
    "In": _in,
    "Between": _between,
    "Is": _is,
    "NullSafeNEQ": lambda node: call("not", call("same", *_operands(node, PAIR))),
    "Like": _like,
    "ILike": _like,
    "Escape": lambda node: _like(node.this, node.expression.name[:1]),
    "Case": _case,
    "If": _with_default("case", "this true false", constant(None)),
    "Add": _sum,
    "Sub": _sum,
    "Div": _quotient,
    "Interval": _interval,
    "Cast": _cast,
    "TryCast": _cast,
    "Round": _with_default("round", "this decimals", constant(0)),
    "Log": _log,
    "Substring": _with_default("substring", "this start length", constant(2**31)),
    "Trim": _trim,
    "Concat": _concat,
    "DPipe": _concat,
    "Extract": lambda node: call("part", from_tree(node.expression), unit=_unit(node.this)),
    "TimestampTrunc": _truncated,
    "DateTrunc": _truncated,
    "DateDiff": lambda node: call("difference", *_operands(node, PAIR, "unit"), unit=_length(node)),
    "TimeToStr": _formatted,
    "Dayname": lambda node: _formatted(node, "%A"),
    "Monthname": lambda node: _formatted(node, "%B"),
    "Anonymous": _named,
}
