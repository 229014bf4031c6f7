"""`--public-data`, for the statistics whose search it can steer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dpcli.core.notes import Note
from dpcli.core.options import METHOD, Names, as_given, option
from dpcli.core.public_data import PublicColumn, column_of
from dpcli.core.release import Record
from dpcli.statistics.statistic import Statistic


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
        f"The {max(each.units for each in columns):,} units of --public-data were treated as "
        "public, and are not protected. They steered the search, and are no part of the estimate.",
    )
