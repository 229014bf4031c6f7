"""All that a run keeps of a table whose people need no protection."""

from msgspec import Struct

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.errors import UsageError

SHARES = (0.02, 0.1, 0.5, 0.9, 0.98)
FEWEST_UNITS = 5
# A side of the median has at least this share of the spread, as few units may look lopsided.
LEAST_SIDE = 0.3
# Without bounds, the range reaches this many times as far as a side.
STAND_IN_REACH = 30
# Nearly all lie within so many sides, and within so many times the reach of the outer quantiles.
SUPPORT_REACH, OUTER_REACH = 3, 1.8


class PublicColumn(Struct, frozen=True, forbid_unknown_fields=True):
    units: int
    quantiles: tuple[float, float, float, float, float]  # at SHARES

    def __post_init__(self) -> None:
        first, *_, last = self.quantiles
        in_order = list(self.quantiles) == sorted(self.quantiles)
        if not (in_order and -LARGEST_BOUND <= first < last <= LARGEST_BOUND):
            raise ValueError("the quantiles are out of order")

    @property
    def median(self) -> float:
        return self.quantiles[2]

    def window(self, reach: float) -> Bounds:
        """`reach` times as far from the median as most units lie, on each side."""
        first, low, median, high, last = self.quantiles
        # The outer quantiles speak where most units share one value.
        sides = max(median - low, (median - first) / 4), max(high - median, (last - median) / 4)
        even = sum(sides) / 2
        # The longer side of a lopsided sample is longer still in its tail.
        below, above = (
            reach * max(side * max(side / even, 1), LEAST_SIDE * 2 * even) for side in sides
        )
        return Bounds(max(median - below, -LARGEST_BOUND), min(median + above, LARGEST_BOUND))

    @property
    def support(self) -> Bounds:
        """Where nearly all lie."""
        (lo, hi), (first, *_, last) = self.window(SUPPORT_REACH), self.quantiles
        below, above = (self.median + OUTER_REACH * (end - self.median) for end in (first, last))
        return Bounds(max(min(lo, below), -LARGEST_BOUND), min(max(hi, above), LARGEST_BOUND))

    @property
    def spread(self) -> float:
        """A little over the standard deviation, for a bell shape."""
        return self.window(1).width / 2

    @property
    def stand_in(self) -> Bounds:
        """For a column without bounds."""
        return self.window(STAND_IN_REACH)


PublicData = dict[str, PublicColumn]


def column_of(public: PublicData, name: str) -> PublicColumn:
    found = public.get(name) or {key.casefold(): each for key, each in public.items()}.get(
        name.casefold()
    )
    if found is None:
        raise UsageError(
            f"--public-data has no column '{name}' with {FEWEST_UNITS} people or more that differ. "
            "Give a table like FILE, or name another --value-col."
        )
    return found
