"""Tell a short form of `--where` from SQL. What could be read either way is refused."""

import re
from collections.abc import Callable
from typing import Any, cast

from dpcli.core.errors import UsageError
from dpcli.core.periods import parse_period
from dpcli.core.selection import Condition, listed_keys
from dpcli.expressions.typed import CLOCK

SHORT = re.compile(r"(?s)(.+?)\s*(!=|<=|>=|=|<|>)\s*(.*)")
SQL_IN_NAME = r"""(?i)[()+*/%|"']|\s-|-\s|^-|(?:^|\s)(?:not|and|or|in|is|like|between|case)\s"""
SQL_IN_KEYS = (
    r"(?is)^[=<>]\s*[-\w. ']+$|(?:^|[\s(,|])'.*'"
    r"|,\s*[^\W\d]\w*\s*=|\s(?:and|or)\s.*(?:[=<>]|\s(?:in|is|i?like|between)\b)"
)
# Digits, with the sign of a currency or of percent; or a time with its zone.
AMOUNT = r"[$€£¥]?([-+−]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)\s*(%|[$€£¥])?"
MOMENT = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[-+0-9:. TZ]*"
WORD = r"[^\W\d]\w*"


def read_condition(typed: str, has: Callable[[str], bool]) -> Condition:
    """`has` tells whether a column is known to have a name."""
    match = SHORT.fullmatch(typed)
    if not match or not _is_name(match[1], has):
        return Condition("", "sql", (typed,))
    column, operator, rest = match.groups()
    if operator in ("=", "!="):
        if _is_sql(re.sub('"[^"]*"', "", rest), has):
            return Condition("", "sql", (typed,))
        _check_one_reading(column, operator, rest, has)
        return Condition(column, cast("Any", operator), listed_keys("--where", rest))
    if re.fullmatch(f"{AMOUNT}|{MOMENT}|{CLOCK}", rest) or parse_period(rest):
        return Condition(column, cast("Any", operator), (rest,))
    return Condition("", "sql", (typed,))


def _is_name(text: str, has: Callable[[str], bool]) -> bool:
    pieces = [each for each in text.split("-") if not each.isdigit()]
    is_difference = "-" in text and all(map(has, pieces))
    return has(text) or not (is_difference or re.search(SQL_IN_NAME, text))


def _is_sql(keys: str, has: Callable[[str], bool]) -> bool:
    """Whether what follows the = goes on as a condition, or quotes text as SQL does."""
    named = re.findall(rf"(?i)({WORD})\s*(?:[=<>]|!=)|\s(?:and|or)\s+(?:not\s+)?({WORD})$", keys)
    return bool(re.search(SQL_IN_KEYS, keys)) or any(has("".join(each)) for each in named)


def _check_one_reading(column: str, operator: str, rest: str, has: Callable[[str], bool]) -> None:
    start = f"--where {column}{operator}{rest}"
    if not rest or rest.upper() == "NULL":
        negation = " NOT" if operator == "!=" else ""
        raise UsageError(
            f"{start}: an empty cell equals nothing. Write {column} IS{negation} NULL."
        )
    names = re.findall(rf"\b({WORD})\b(?!\()", rest)
    is_list = "," in rest and "(" not in rest
    if has(rest.strip('"')) or (names and all(map(has, names)) and not is_list):
        key = rest.strip('"')
        raise UsageError(
            f"{start} could mean a key or a column.\n"
            f"Write {column}{operator}'{key}' for the text, or ({column}{operator}{rest})."
        )
