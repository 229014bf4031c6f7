"""The options of `rate`: which problem takes which, and what each may be."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from typing import Any

from dpcli.core.errors import UsageError, check_choice
from dpcli.rates.sizes import Sizes

STUDY = ("users", "rows_per_user", "alpha")
# The sizes that each problem takes, by their names in `Sizes`.
PROBLEMS = {
    "mean": (*STUDY, "delta", "dim", "ball"),
    "sparse-mean": (*STUDY, "dim", "sparsity"),
    "density": (*STUDY, "smoothness"),
    "curve": (*STUDY, "points_per_curve", "smoothness"),
    "transfer-mean": (*STUDY, "shift"),
    "regress": (*STUDY, "dim", "shift"),
    "sparse-regress": (*STUDY, "dim", "sparsity", "shift"),
    "cover": (*STUDY, "dim", "ball", "sparsity"),
}


@dataclass(frozen=True)
class Rule:
    allows: Callable[[float], bool]
    wanted: str
    example: str


def _is_count(number: float) -> bool:
    return number >= 1 and number.is_integer()


def _is_positive(number: float) -> bool:
    return 0 < number < math.inf


COUNT = "a whole number from 1 to 1e308"
RULES = {
    "users": Rule(_is_count, COUNT, "1000"),
    # T and m may be averages.
    "rows_per_user": Rule(lambda number: number >= 1, "a number from 1 to 1e308, or inf", "50"),
    "points_per_curve": Rule(lambda number: 1 <= number < math.inf, "a number from 1 up", "5"),
    "alpha": Rule(_is_positive, "a finite number above 0", "1"),
    "delta": Rule(lambda number: 0 <= number < 1, "at least 0 and below 1", "1e-6"),
    "dim": Rule(_is_count, COUNT, "10"),
    "sparsity": Rule(_is_count, COUNT, "4"),
    "smoothness": Rule(_is_positive, "a finite number above 0", "2"),
    "shift": Rule(lambda number: 0 <= number < math.inf, "a finite number from 0 up", "0.1"),
    "error": Rule(_is_positive, "a finite number above 0", "0.5"),
    "spread": Rule(lambda number: 0 <= number < math.inf, "a finite number from 0 up", "2"),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_number(name: str, typed: float | str) -> float:
    """The value of a numeric option. Whole numbers come back as int where that is exact."""
    rule, number = RULES[name], math.nan
    with suppress(ValueError, TypeError, OverflowError):
        number = float("inf" if typed == "∞" else typed)
    # float() reads 1e999 as infinity, which is not what was typed.
    overflowed = math.isinf(number) and any(map(str.isdigit, str(typed)))
    if overflowed or not rule.allows(number):
        raise UsageError(
            f"{flag(name)} must be {rule.wanted}, not '{typed}'. Try {flag(name)} {rule.example}."
        )
    return int(number) if number.is_integer() and number < 2**53 else number


def parse_sizes(problem: str, typed: Mapping[str, Any]) -> dict[str, Any]:
    """Each size that the problem takes: as typed, by default, or None where it is left open."""
    takes = PROBLEMS[check_choice("PROBLEM", problem, PROBLEMS)]
    given: dict[str, Any] = {}
    for name, value in typed.items():
        if value is None:
            continue
        if name not in takes:
            others = ", ".join(other for other, names in PROBLEMS.items() if name in names)
            raise UsageError(
                f"{flag(name)} has no effect on the rate of {problem}.\n"
                f"Leave it out, or name a problem that takes it: {others}."
            )
        given[name] = (
            check_choice("--ball", value, ("l2", "box"))
            if name == "ball"
            else parse_number(name, value)
        )
    if given.get("sparsity", 1) > given.get("dim", math.inf):
        raise UsageError("--sparsity cannot exceed --dim. Lower the one or raise the other.")
    if problem == "cover":
        takes = _cover_takes(given)
    sizes = _defaults(problem, given) | given
    return {name: sizes.get(name) for name in takes}


def _cover_takes(given: Mapping[str, Any]) -> tuple[str, ...]:
    if given.get("rows_per_user", math.inf) != math.inf:
        raise UsageError("cover is the risk at T = inf. Leave out --rows-per-user.")
    if "sparsity" in given and "ball" in given:
        raise UsageError("--ball and --sparsity name two different spaces. Keep one.")
    return (*STUDY, "dim", "sparsity" if "sparsity" in given else "ball")


def _defaults(problem: str, given: Mapping[str, Any]) -> dict[str, Any]:
    defaults: dict[str, Any] = {
        size.name: size.default for size in fields(Sizes) if size.default is not MISSING
    }
    if problem == "cover":
        defaults["rows_per_user"] = math.inf
    # A sparse vector has no usual length; and whoever asks for a ball's formulas wants d in them.
    wants_vector_formulas = given.keys() & {"ball", "delta"} and not given.keys() & set(STUDY)
    if problem.startswith("sparse") or "sparsity" in given or wants_vector_formulas:
        del defaults["dim"]
    return defaults
