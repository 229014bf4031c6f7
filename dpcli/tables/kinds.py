"""Tell from samples which columns hold numbers and which hold dates."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from enum import StrEnum

import polars as pl

from dpcli.tables.cells import Markers
from dpcli.tables.dates import with_date_forms
from dpcli.tables.numbers import NUMBER_FORMS, Form, classify
from dpcli.tables.part import Batch, Part
from dpcli.tables.survey import DATE_FORMS, stacked

SAMPLE_CELLS = 128  # a column, spread over a batch
# Fewer numbers than this in a sample may be ids or codes that happen to hold only digits.
TELLING_NUMBERS = 16


class Kind(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    TEXT = "text"
    EMPTY = "empty"


def kind_of(counts: Mapping[Form, int], one_word: bool = False) -> Kind:
    """A column's kind. Stray words do not change it: they are reported when it is read."""
    numbers, dates = (
        sum(counts.get(form, 0) for form in forms) for forms in (NUMBER_FORMS, DATE_FORMS)
    )
    booleans, words = counts.get(Form.BOOLEAN, 0), counts.get(Form.WORD, 0)
    if not numbers + dates + booleans + words:
        return Kind.EMPTY
    if dates > numbers and dates >= words:
        return Kind.DATE
    if numbers + booleans >= words + dates or (numbers and one_word):
        return Kind.BOOLEAN if booleans > numbers else Kind.NUMBER
    return Kind.TEXT


def sample_kinds(
    parts: Sequence[Part], columns: Collection[str], markers: Markers
) -> dict[str, Kind]:
    """Each column's kind, from the first batch in which it has a value."""
    kinds = dict.fromkeys(columns, Kind.EMPTY)
    for part in parts:
        unknown = {
            part.matches(column)[0]: column
            for column, kind in kinds.items()
            if kind == Kind.EMPTY and part.matches(column)
        }
        if not unknown:
            continue
        with closing(part.batches(set(unknown), small=True)) as batches:
            for batch in batches:
                for narrow in (_thinned, pl.Series.unique):  # a sample can miss rare values
                    cells = {position: narrow(batch.columns[position]) for position in unknown}
                    for position, kind in _kinds(cells, markers).items():
                        kinds[unknown.pop(position)] = kind
                    if not unknown:
                        break
                if not unknown:
                    break
    return kinds


def _thinned(column: pl.Series) -> pl.Series:
    return column.gather_every(max(len(column) // SAMPLE_CELLS, 1))


def _kinds(columns: Mapping[int, pl.Series], markers: Markers) -> dict[int, Kind]:
    """The kinds of the columns that hold a value."""
    # Plain numbers are the usual case, and are told far sooner than the patterns are compiled.
    cells = stacked(columns)
    cells = cells.filter(~cells["text"].fill_null("").is_in(markers.values))
    odd = cells["position"].filter(
        ~cells["text"].cast(pl.Float64, strict=False).is_finite().fill_null(False)
    )
    plain = dict.fromkeys(set(cells["position"]).difference(odd), Kind.NUMBER)
    if odd.is_empty():
        return plain
    cells = with_date_forms(classify(cells.filter(~pl.col("position").is_in(list(plain))), markers))
    groups = cells.group_by("position", "form").agg(pl.len(), pl.n_unique("text"))
    counts: dict[int, dict[Form, int]] = {}
    with_one_word = set()
    for position, form, count, distinct in groups.iter_rows():
        if form != Form.MISSING:
            counts.setdefault(position, {})[Form(form)] = count
        if form == Form.WORD and distinct == 1:
            with_one_word.add(position)
    return plain | {each: kind_of(forms, each in with_one_word) for each, forms in counts.items()}


def check_still_text(part: Part, batch: Batch, positions: Collection[int]) -> None:
    """Refuse if a column that began as text, and so is no default column, turns to numbers."""
    for position in positions:
        sample = _thinned(batch.columns[position]).drop_nulls()
        numbers = sample.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if numbers.is_finite().sum() > max(len(sample) / 2, TELLING_NUMBERS):
            complaint = "the column began with text, and holds numbers from about here on."
            remedy = "Mend it, or name the columns to use."
            raise part.fault(int(batch.lines[0]), position, f"{complaint}\n{remedy}")
