"""Tell from samples which columns hold numbers and which hold dates."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import polars as pl

from dpcli.core.kinds import NUMERIC_KINDS, Kind
from dpcli.tables.cells import Markers
from dpcli.tables.numbers import NUMBER_FORMS, WORD_FORMS, Form
from dpcli.tables.part import Batch, Part
from dpcli.tables.survey import DATE_FORMS, DURATION_FORMS, Findings, Style, stacked, with_forms

SAMPLE_CELLS = 128  # a column, spread over a batch
# Up to this many cells may be flukes: stray words, or codes that happen to hold only digits.
TELLING_CELLS = 16


def kind_of(counts: Mapping[Form, int], one_word: bool = False) -> Kind:
    """A column's kind. Stray words do not change it: they are reported when it is read."""
    numbers, dates, durations = (
        sum(counts.get(form, 0) for form in forms)
        for forms in (NUMBER_FORMS, DATE_FORMS, DURATION_FORMS)
    )
    booleans, letters = counts.get(Form.BOOLEAN, 0), counts.get(Form.T, 0) + counts.get(Form.F, 0)
    words = counts.get(Form.WORD, 0) + durations + letters
    if counts.get(Form.T) and letters == words + numbers + dates + booleans:
        return Kind.LETTERS
    if not numbers + dates + booleans + words:
        return Kind.EMPTY
    if dates > numbers and dates >= words:
        return Kind.DATE
    if numbers + booleans >= words + dates or (numbers and one_word):
        return Kind.BOOLEAN if booleans > numbers else Kind.NUMBER
    return Kind.DURATION if 2 * durations > words + dates else Kind.TEXT


@dataclass
class _Sample:
    counts: Counter[Form] = field(default_factory=Counter)
    words: set[str] = field(default_factory=set)  # some of them

    @property
    def kind(self) -> Kind:
        return kind_of(self.counts, one_word=len(self.words) == 1)

    @property
    def settled(self) -> bool:
        """A few words in a sparse column may be strays, with the numbers yet to come."""
        return (
            self.kind not in (Kind.EMPTY, Kind.TEXT)
            or sum(map(self.counts.__getitem__, WORD_FORMS)) > TELLING_CELLS
        )


def sample_kinds(
    parts: Sequence[Part], columns: Collection[str], markers: Markers
) -> dict[str, Kind]:
    """Each column's kind, from as much of the table's start as it takes to tell."""
    samples = {column: _Sample() for column in columns}
    for part in parts:
        unsettled = {
            part.matches(column)[0]: sample
            for column, sample in samples.items()
            if not sample.settled and part.matches(column)
        }
        if not unsettled:
            continue
        with closing(part.batches(set(unsettled), small=True)) as batches:
            for batch in batches:
                _note(
                    stacked({each: batch.columns[each] for each in unsettled}), unsettled, markers
                )
                unsettled = {
                    each: sample for each, sample in unsettled.items() if not sample.settled
                }
                if not unsettled:
                    break
    return {column: sample.kind for column, sample in samples.items()}


def _note(cells: pl.DataFrame, samples: Mapping[int, _Sample], markers: Markers) -> None:
    # Plain numbers are the usual case, and are told far sooner than the patterns are compiled.
    cells = cells.filter(~cells["text"].fill_null("").is_in(markers.values))
    plain = cells["text"].cast(pl.Float64, strict=False).is_finite().fill_null(False)
    for position, count in cells["position"].filter(plain).value_counts().iter_rows():
        samples[position].counts[Form.WHOLE] += count
    if plain.all():
        return
    groups = (
        with_forms(cells.filter(~plain), markers)
        .group_by("position", "form")
        .agg(pl.len(), first=pl.min("text"), last=pl.max("text"))
    )
    for position, form, count, *texts in groups.iter_rows():
        samples[position].counts[Form(form)] += count
        if form in (*WORD_FORMS, *DURATION_FORMS):
            samples[position].words.update(texts)


def check_kind(part: Part, position: int, found: Findings, style: Style, told: Kind | None) -> None:
    """Each file is read in its own style, but all must hold what the run was planned for."""
    kind = Kind.DATE if style.dates else Kind.DURATION if style.durations else Kind.NUMBER
    line = found.line(*NUMBER_FORMS, *DATE_FORMS, *DURATION_FORMS)
    if told in NUMERIC_KINDS and (letter := found.line(Form.T, Form.F)):
        line, kind = letter, Kind.LETTERS  # or one user's 1s could make numbers of the others' text
    if line and told is not None and kind != (Kind.NUMBER if told in NUMERIC_KINDS else told):
        complaint = f"the cell holds a {kind}, unlike those at the table's start. Write all alike."
        raise part.fault(line, position, complaint)


def check_still_text(part: Part, batch: Batch, positions: Collection[int]) -> None:
    """Refuse if a column that began as text, and so is no default column, turns to numbers."""
    for position in positions:
        cells = batch.columns[position].drop_nulls()
        sample = cells.gather_every(max(len(cells) // SAMPLE_CELLS, 1))
        numbers = sample.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if numbers.is_finite().sum() > max(len(sample) / 2, TELLING_CELLS):
            complaint = "the column began with text, and holds numbers from about here on."
            remedy = "Mend it, or name the columns to use."
            raise part.fault(int(batch.lines[0]), position, f"{complaint}\n{remedy}")
