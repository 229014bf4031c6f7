"""The page's tables: the terminal's figures, with labels, and laid out for a wider sheet."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby

from dpcli.core.release import Estimate, Release
from dpcli.core.selection import ALL
from dpcli.core.view import EstimateTable, GroupTable, in_percent, share_title
from dpcli.core.wording import Rounding, to_precision
from dpcli.render.cross_table import LEAST_FILLED, error_captions, keys_in_order, with_error
from dpcli.render.group_table import MOST_SHOWN, Listing, labels_of, listings, name_title
from dpcli.render.page.drawing import Marks, marks_of
from dpcli.run.report.labels import Labels
from dpcli.statistics import view_of
from dpcli.statistics.query import QueryRelease, spelled

# In letters: what a printed page holds beside the keys, and what lies between two columns.
ROOM, GAP = 76, 2
MOST_CELLS = 5000
# An error of this size leaves no digit after the point.
WHOLE_ERROR = 10
LARGEST_WRITTEN_OUT = 1e15
# Each with the title of its column.
Keys = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Cell:
    text: str = ""
    error: str = ""
    kind: str = "figure"  # or "key", "total" for the key of one, or "interval"
    lost: bool = False


Line = Sequence[Cell]


@dataclass(frozen=True)
class Table:
    titles: Line
    lines: Sequence[Line]
    across: str = ""  # the column that the figures' titles are keys of
    caption: str = ""
    marks: Marks | None = None
    stacked: bool = False  # each error stands below its figure


def tables_of(
    section: EstimateTable | GroupTable, release: Release, labels: Labels
) -> Iterator[Table | str]:
    if view_of(release).counts:
        section = replace(section, estimates=list(map(_whole_ends, section.estimates)))
    if isinstance(release, QueryRelease):
        yield from _query_tables(release, labels)
        yield from _left_out(len(release.rows), release)
        yield " ".join(error_captions(release.estimates))
    elif crossed := list(_cross_tables(section, release, labels)):
        yield from crossed
        yield " ".join(error_captions(section.estimates))
    elif section.estimates:
        yield from _long_tables(section, release, labels)


def _long_tables(
    section: EstimateTable | GroupTable, release: Release, labels: Labels
) -> Iterator[Table | str]:
    if (asked := release.population) and asked.baseline:
        named = replace(asked, baseline=labels.of_key(release.by[0], asked.baseline))
        release = replace(release, population=named)
    counts = view_of(release).counts
    figures, *differences = listings(section, release, rounded=_rounding(counts))
    marks = marks_of(figures.estimates, counts) if isinstance(section, GroupTable) else None
    yield replace(long_table(figures, labels), marks=marks)
    yield from _left_out(len(section.estimates), release)
    yield from (long_table(each, labels) for each in differences)


def long_table(listing: Listing, labels: Labels) -> Table:
    kinds = ["interval" if "interval" in title else "figure" for title in listing.columns]
    lines = [
        [
            *_key_cells(labels_of(each, listing.name_title).items(), each, labels),
            *(Cell(t, kind=k, lost=bool(each.lost)) for t, k in zip(texts, kinds, strict=True)),
        ]
        for each, *texts in zip(listing.estimates, *listing.columns.values(), strict=True)
    ]
    keys = _key_titles(labels_of(listing.estimates[0], listing.name_title))
    return Table([*keys, *map(Cell, listing.columns)], lines)


def _cross_tables(
    section: EstimateTable | GroupTable, release: Release, labels: Labels
) -> Iterator[Table]:
    """Nothing where the estimates differ in one way only, or would leave most cells blank."""
    estimates = section.estimates
    if release.population or not 0 < len(estimates) <= MOST_CELLS:
        return
    title, rounded = name_title(section), _rounding(view_of(release).counts)
    across = _best_across([labels_of(each, title) for each in estimates])
    if across is None:
        return
    yield from _wide(estimates, title, across, labels, "", rounded)
    if shares := in_percent(estimates):
        for table in _wide(shares, title, across, labels, "%", to_precision):
            yield replace(table, caption=f"As a {share_title(release)}")


def _best_across(keyed: Sequence[dict[str, str]]) -> str | None:
    """The column with the fewest keys, as a page is taller than it is wide. The last wins a tie."""
    counts = {title: len({each[title] for each in keyed}) for title in reversed(keyed[0])}
    varying = [title for title, count in counts.items() if count > 1]
    if len(varying) < 2:
        return None
    across = min(varying, key=counts.__getitem__)
    lines = {_without(each, across) for each in keyed}
    return across if len(keyed) >= LEAST_FILLED * len(lines) * counts[across] else None


def _wide(
    estimates: Sequence[Estimate],
    title: str,
    across: str,
    labels: Labels,
    unit: str,
    rounded: Rounding,
) -> Iterator[Table]:
    found = {(_without(k, across), k[across]): e for e in estimates for k in [labels_of(e, title)]}
    down, keys = keys_in_order(found)
    if len(list(groupby(key for _, key in found))) == len(keys):  # they come column by column
        keys, down = keys_in_order([cell[::-1] for cell in found])
    stubs = {line: _key_cells(line, each, labels) for (line, _), each in found.items()}
    heads = {key: _key_cells([(across, key)], each, labels)[0] for (_, key), each in found.items()}
    columns = [
        [Cell(heads[key].text), *(_figure(found.get((line, key)), unit, rounded) for line in down)]
        for key in keys
    ]
    stub_lines = [_key_titles(dict(down[0])), *(stubs[line] for line in down)]
    return (replace(each, across=across) for each in _fitted(stub_lines, columns))


def _query_tables(release: QueryRelease, labels: Labels) -> Iterator[Table]:
    def figure(each: Estimate) -> Cell:
        counts = each.name in release.counts
        return _figure(_whole_ends(each) if counts else each, "", _rounding(counts))

    estimates = iter(release.estimates)
    keys = [name for name, noisy in zip(release.columns, release.noisy, strict=True) if not noisy]
    titles = [Cell(name) for name in compress(release.columns, release.noisy)]
    stubs, figures = [_key_titles(keys)], [titles]
    for row in release.rows[:MOST_SHOWN]:
        stubs.append([])
        figures.append([])
        for name, noisy, value in zip(release.columns, release.noisy, row, strict=False):
            if noisy:
                figures[-1].append(Cell() if value is None else figure(next(estimates)))
            else:
                key = "" if value is None else str(spelled(value))
                stubs[-1].append(Cell(labels.of_key(name, key), kind="key"))
    return _fitted(stubs, list(zip(*figures, strict=True)))


def _fitted(stubs: Sequence[Line], columns: Sequence[Line]) -> Iterator[Table]:
    """Each starts with the titles. Columns that a sheet cannot hold go on in another table."""
    stacked = sum(_width(each, stacked=False) for each in columns) > ROOM
    parts = math.ceil(sum(_width(each, stacked) for each in columns) / ROOM)
    most = math.ceil(len(columns) / parts)
    for first in range(0, len(columns), most):
        figures = zip(*columns[first : first + most], strict=True)
        titles, *lines = ([*keys, *cells] for keys, cells in zip(stubs, figures, strict=True))
        yield Table(titles, lines, stacked=stacked)


def _width(column: Line, stacked: bool) -> int:
    title, *cells = column
    texts = (each.text + ("" if stacked else each.error) for each in cells)
    return GAP + max(map(len, [*title.text.split(), *texts]))


def _whole_ends(count: Estimate) -> Estimate:
    """Outwards, so that a noisy count never looks exact."""
    lo, hi = count.interval
    return replace(count, interval=(math.floor(lo), math.ceil(hi))) if lo < hi else count


def _rounding(counts: bool) -> Rounding:
    def rounded(value: float, error: float) -> str:
        text = to_precision(value, max(error, WHOLE_ERROR) if counts else error)
        is_long = "e+" in text and abs(value) < LARGEST_WRITTEN_OUT
        return f"{float(text):,.0f}" if is_long else text

    return rounded


def _figure(estimate: Estimate | None, unit: str, rounded: Rounding) -> Cell:
    if estimate is None:
        return Cell()
    return Cell(*with_error(estimate, unit, rounded), lost=bool(estimate.lost))


def _key_titles(titles: Iterable[str]) -> list[Cell]:
    return [Cell(each, kind="key") for each in titles]


def _key_cells(keys: Iterable[tuple[str, str]], estimate: Estimate, labels: Labels) -> list[Cell]:
    return [
        Cell(labels.of_key(title, key), kind="total" if key == ALL else "key")
        if title in (estimate.group or ())
        else Cell(labels.of_name(key), kind="key")
        for title, key in keys
    ]


def _without(keys: dict[str, str], title: str) -> Keys:
    return tuple(each for each in keys.items() if each[0] != title)


def _left_out(lines: int, release: Release) -> list[str]:
    return [f"{release.name}.csv lists {lines - MOST_SHOWN:,} more."] if lines > MOST_SHOWN else []
