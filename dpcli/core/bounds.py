"""Declared ranges, and the forms in which `--bounds` may be given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from dpcli.core.errors import UsageError

# "LO:HI", "COLUMN=LO:HI", a pair, a list of the text forms, or a mapping from column to either.
BoundsOption = str | Sequence[Any] | Mapping[str, Any] | None

# Within these limits variances stay finite and a range holds many distinct floats.
LARGEST_BOUND = 1e100
SMALLEST_RELATIVE_WIDTH = 1e-12
# It offers no numbers, as they would be pasted whatever the column holds.
ASK_FOR_BOUNDS = "Give --bounds LO:HI, the least and the most that a value can be."


EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY = 86_400


class Bounds(NamedTuple):
    lo: float
    hi: float

    @property
    def width(self) -> float:
        return self.hi - self.lo

    @property
    def centre(self) -> float:
        return (self.lo + self.hi) / 2

    def __str__(self) -> str:
        return f"{self.lo:,.12g} to {self.hi:,.12g}"

    def clip(self, value: float) -> float:
        return float(min(max(value, self.lo), self.hi))

    def narrowed(self, lo: float, hi: float) -> "Bounds":
        """The part of these bounds from `lo` to `hi`, kept wide enough to compute with."""
        least = min(self.width, SMALLEST_RELATIVE_WIDTH * max(-self.lo, self.hi))
        start = min(self.clip(lo), self.hi - least)
        return Bounds(start, self.clip(max(hi, start + least)))


@dataclass(frozen=True)
class DeclaredBounds:
    """What `--bounds` said. A date counts as seconds since 1970, in UTC."""

    default: Bounds | None
    by_column: dict[str, Bounds]
    dated: frozenset[str | None]  # the columns whose bounds were dates; None for the default


def parse_bounds(option: BoundsOption) -> DeclaredBounds:
    found: dict[str | None, Bounds] = {}
    dated = set()
    for column, text in _entries(option):
        if column in found:
            whose = "without a column" if column is None else f"for '{column}'"
            raise UsageError(f"--bounds stands twice {whose}. Keep one, or write COLUMN=LO:HI.")
        found[column], is_dated = _parse_range(text)
        if is_dated:
            dated.add(column)
    by_column = {column: bounds for column, bounds in found.items() if column is not None}
    return DeclaredBounds(found.get(None), by_column, frozenset(dated))


def _entries(option: BoundsOption) -> list[tuple[str | None, str]]:
    if option is None:
        return []
    if isinstance(option, Mapping):
        if not all(isinstance(column, str) for column in option):
            raise UsageError("--bounds takes a mapping from the names of columns to their ranges.")
        return [(column, _as_text(bounds)) for column, bounds in option.items()]
    if isinstance(option, Sequence) and all(isinstance(item, str) for item in option):
        texts = [option] if isinstance(option, str) else option
        parts = [text.rpartition("=") for text in texts]
        return [(column if equals else None, text) for column, equals, text in parts]
    return [(None, _as_text(option))]


def _as_text(bounds: Any) -> str:
    if isinstance(bounds, Sequence) and not isinstance(bounds, str):
        return ":".join(map(str, bounds))
    return str(bounds)


def _parse_range(text: str) -> tuple[Bounds, bool]:
    # A time of day holds colons of its own, so each colon is tried as the divider.
    for position in (index for index, letter in enumerate(text) if letter == ":"):
        for parse in (_number, _seconds):
            try:
                bounds = Bounds(parse(text[:position]), parse(text[position + 1 :]))
            except ValueError:
                continue
            return _checked(bounds, text), parse is _seconds
    raise UsageError(f"--bounds cannot be '{text}'. Write LO:HI or COLUMN=LO:HI, with numbers.")


def _number(text: str) -> float:
    return float(text.replace("−", "-"))


def _seconds(text: str) -> float:
    moment = datetime.fromisoformat(text.strip())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _checked(bounds: Bounds, text: str) -> Bounds:
    if not all(abs(end) <= LARGEST_BOUND for end in bounds):
        raise UsageError(f"--bounds {text} must be finite numbers within ±1e100.")
    if bounds.lo >= bounds.hi:
        raise UsageError(f"--bounds {text} must have LO below HI.")
    if bounds.width < max(1 / LARGEST_BOUND, SMALLEST_RELATIVE_WIDTH * max(map(abs, bounds))):
        raise UsageError(f"--bounds {text} is too narrow to compute with. Widen it.")
    return bounds


def is_endless(interval: Sequence[float]) -> bool:
    """JSON has no infinity, so an interval that says nothing ends near the largest bound."""
    return interval[1] - interval[0] > LARGEST_BOUND / 1e3
