"""The options of `rate`: which problem takes which, and what each may be."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any, TypeVar

from dpcli.core.budget import DELTA
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.numbers import Number, between, from_zero, positive, whole
from dpcli.core.options import flag
from dpcli.rates.sizes import Sizes

Item = TypeVar("Item")

STUDY = ("users", "rows_per_user", "alpha")
# The sizes that each problem takes, by their names in `Sizes`.
PROBLEMS = {
    "mean": (*STUDY, "delta", "dim", "ball", "correlation"),
    "sparse-mean": (*STUDY, "dim", "sparsity", "correlation"),
    "density": (*STUDY, "smoothness", "correlation"),
    "curve": (*STUDY, "points_per_curve", "smoothness", "correlation"),
    "transfer-mean": (*STUDY, "shift", "correlation"),
    "regress": (*STUDY, "dim", "shift", "correlation"),
    "sparse-regress": (*STUDY, "dim", "sparsity", "shift", "correlation"),
    "cover": (*STUDY, "dim", "ball", "sparsity"),
}


RULES = {
    "users": whole(1000),
    # T and m may be averages.
    "rows_per_user": between("1", "inf", "50"),
    "points_per_curve": Number("a finite number from 1 up", lambda x: 1 <= x < math.inf, "5"),
    "alpha": positive("1"),
    "delta": DELTA,
    "dim": whole(10),
    "sparsity": whole(4),
    "smoothness": positive("2"),
    "shift": from_zero("0.1"),
    "error": positive("0.5"),
    "spread": from_zero("2"),
    "row_spread": from_zero("10"),
    "correlation": between("0", "1", "0.1"),
}


def parse_number(name: str, typed: float | str) -> float:
    """The value of a numeric option. Whole numbers come back as int where that is exact."""
    number = float(RULES[name].read(flag(name), typed))
    return int(number) if number.is_integer() and number < 2**53 else number


def parse_list(typed: Any, parse: Callable[[Any], Item]) -> list[Item]:
    """One value, a list of them, or text with commas between them. Repeats count once."""
    if isinstance(typed, str):
        typed = [item.strip() for item in typed.split(",")]
    # An empty list is refused as any other value that is not a number.
    items = list(typed) if isinstance(typed, Iterable) else []
    return list(dict.fromkeys(map(parse, items or [typed])))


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
