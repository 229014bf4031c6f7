"""How a release is laid out, as plain data. `cli` draws it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic

from dpcli.core.release import Estimate, Range, Record, Release

Lines = Iterable[Sequence[Any]]
ESTIMATE_COLUMNS = (
    *("name", "estimate", "std_error", "interval_lo", "interval_hi"),
    *("worst_case_lo", "worst_case_hi"),
)


@dataclass(frozen=True)
class Chart:
    """A curve with its error band."""

    x: Sequence[float]  # ascending
    y: Sequence[float]
    x_label: str
    y_label: str
    band: tuple[Sequence[float], Sequence[float]] | None = None  # its lower and upper edge
    area: bool = False  # fill from 0, in place of a line
    dated: bool = False  # x is in seconds since 1970
    marks: Mapping[str, float] = field(default_factory=dict)  # labelled x; in the figure only


@dataclass(frozen=True)
class EstimateTable:
    estimates: Sequence[Estimate]
    label: str = "column"


Section = EstimateTable | Chart | str


def estimates_csv(release: Release) -> tuple[Sequence[str], Lines]:
    return ESTIMATE_COLUMNS, (
        (each.name, each.estimate, each.std_error, *each.interval, *each.worst_case_interval)
        for each in release.estimates
    )


def named_estimates(release: Release) -> Lines:
    return ([each.name, each.estimate] for each in release.estimates)


def plain_estimate(name: str, value: float, error: float, interval: Range) -> Estimate:
    """One that has no worse case than its interval."""
    return Estimate(
        name=name, estimate=value, std_error=error, interval=interval, worst_case_interval=interval
    )


@dataclass(frozen=True)
class View(Generic[Record]):
    body: Callable[[Record], list[Section]]  # the table's top part, above the facts
    plain: Callable[[Record], Lines]
    csv: Callable[[Record], tuple[Sequence[str], Lines]] = estimates_csv
    # What was asked for but has no place in `csv` or `plain`. It goes to standard error.
    asides: Callable[[Record], Iterable[str]] = lambda _: ()
    figure: Callable[[Record], tuple[str, Chart]] | None = None  # for `--plot`, with its subject
