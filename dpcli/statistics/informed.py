"""`--public-data`, for the statistics whose search it can steer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dpcli.core.notes import Note, warning
from dpcli.core.options import METHOD, Names, as_given, option
from dpcli.core.public_data import SHARES, PublicColumn, column_of
from dpcli.core.release import Estimate, Range, Record
from dpcli.statistics.statistic import Statistic

FAR_FROM_PUBLIC = warning(
    "public-mismatch",
    "the private answers do not match --public-data, so the search began in the wrong place. The "
    "interval allows for that, but dropping it would give a smaller error.",
)


@dataclass(frozen=True, kw_only=True)
class Informed(Statistic[Record]):
    searches_rows: ClassVar[bool] = False  # for where the rows lie, and not the units' means

    value_col: Names = None
    # A table, until `with_public_read` puts its summaries here.
    public_data: Any = option(
        "FILE", METHOD, "A like table that needs no protection, to steer by.", check=as_given
    )

    def public_columns(self, names: Sequence[str]) -> list[PublicColumn] | None:
        if self.public_data is None:
            return None
        return [column_of(self.public_data, name) for name in names]


def public_note(columns: Sequence[PublicColumn]) -> Note:
    return Note(
        "public-data",
        f"The {max(each.units for each in columns):,} people in --public-data were treated as "
        "public, and are not protected. They steered the search, and are no part of the estimate.",
    )


def steering_notes(
    columns: Sequence[PublicColumn], names: Sequence[str], estimates: Sequence[Estimate]
) -> list[Note]:
    """For a search that public data only starts, and does not confine."""
    supports = {name: each.support for name, each in zip(names, columns, strict=True)}
    # Public data says nothing of where the farthest quantiles lie.
    known = [each for each in estimates if SHARES[0] <= (each.q or 0.5) <= SHARES[-1]]
    near = {each.name for each in known if _overlap(each.interval, supports[each.name])}
    misled = any(each.name not in near for each in known)
    return [public_note(columns), *[FAR_FROM_PUBLIC] * misled]


def _overlap(first: Range, second: Range) -> bool:
    return first[0] <= second[1] and second[0] <= first[1]
