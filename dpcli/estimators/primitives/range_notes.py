"""What a release says of the ranges that `column_ranges` found."""

from collections.abc import Sequence
from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.notes import RANGE_SEARCHED, Note, Stage
from dpcli.core.wording import listed
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.column_ranges import ColumnRange

MOST_COLUMNS_NAMED = 30


def range_notes(
    allowance: Allowance,
    columns: Sequence[str],
    declared: Sequence[Bounds | None],
    ranges: Sequence[ColumnRange],
) -> list[Note]:
    """What was done about the columns without bounds, in a private run."""
    if None not in declared or allowance.model == Model.NONE:
        return []
    doubtful = {
        name: each.searched
        for name, each in zip(columns, ranges, strict=True)
        if each.searched and each.searched.doubtful
    }
    if not doubtful:
        return [RANGE_SEARCHED]
    note = max(doubtful.values(), key=lambda each: each.outside).note
    return [replace(note, text=f"in {listed(list(doubtful), MOST_COLUMNS_NAMED)}, {note.text}")]


def looking_stages(whole: Allowance, rest: Allowance) -> list[Stage]:
    """What it cost to look at the columns, if anything."""
    looked = rest.budget != whole.budget
    return [whole.less(rest).stage("found where the data lie")] if looked else []


def range_stages(
    columns: Sequence[str], declared: Sequence[Bounds | None], ranges: Sequence[ColumnRange]
) -> list[Stage]:
    """The range that each column without bounds was given."""
    return [
        Stage(f"{name} was given the range {each.bounds.lo:.6g} to {each.bounds.hi:.6g}")
        for name, bounds, each in zip(columns, declared, ranges, strict=True)
        if bounds is None
    ][:MOST_COLUMNS_NAMED]
