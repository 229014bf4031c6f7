"""How a release is laid out, as plain data. `cli` draws it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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


@dataclass(frozen=True)
class GroupTable:
    """Estimates that their groups, quantiles or bins tell apart."""

    estimates: Sequence[Estimate]
    label: str  # for their names, which are shown only if they differ or nothing else is


@dataclass(frozen=True)
class Intervals:
    """Estimates with their intervals, side by side."""

    estimates: Sequence[Estimate]
    axis: str  # what the estimates measure


Section = EstimateTable | GroupTable | Chart | str


def estimates_csv(release: Release) -> tuple[Sequence[str], Lines]:
    return ESTIMATE_COLUMNS, (
        (each.name, each.estimate, each.std_error, *each.interval, *each.worst_case_interval)
        for each in release.estimates
    )


def with_population(
    release: Release, header: Sequence[str], lines: Lines
) -> tuple[Sequence[str], Lines]:
    """The `csv`, with more columns only where a flag asked for them."""
    if (asked := release.population) is None:
        return header, lines
    names = ["population_lo", "population_hi"]
    names += ["difference", "difference_lo", "difference_hi"] * (asked.baseline is not None)
    names += ["p_value"] * (asked.baseline is not None or asked.null is not None)
    return [*header, *(name + "_" * (name in release.by) for name in names)], (
        (*line, *map(_population_figures(each).get, names))
        for each, line in zip(release.estimates, lines, strict=True)
    )


def population_lines(release: Release) -> Iterable[str]:
    """What `plain` has no place for."""
    for each in release.estimates:
        if figures := _population_figures(each):
            named = ", ".join(f"{name} {value}" for name, value in figures.items())
            yield f"{' '.join([*keys_of(each), each.name])}: {named}"


def _population_figures(estimate: Estimate) -> dict[str, float]:
    figures = {
        **dict(
            zip(
                ("population_lo", "population_hi"), estimate.population_interval or (), strict=False
            )
        ),
        "difference": estimate.difference,
        **dict(
            zip(
                ("difference_lo", "difference_hi"), estimate.difference_interval or (), strict=False
            )
        ),
        "p_value": estimate.p_value,
    }
    return {name: value for name, value in figures.items() if value is not None}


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
    counts: bool = False  # its estimates are numbers of rows or users
    figure: Callable[[Record], tuple[str, Chart | Intervals]] | None = (
        None  # for `--plot`, with its subject
    )


def keys_of(estimate: Estimate) -> list[str]:
    return list((estimate.group or {}).values())


def grouped_csv(release: Release, more: Sequence[str] = ()) -> tuple[Sequence[str], Lines]:
    """The keys come first, ready for a join. `more` names the columns of a quantile or a bin."""
    own = ("name", *more, *ESTIMATE_COLUMNS[1:], "lost")
    header = [*release.by, *(f"{name}_" if name in release.by else name for name in own)]
    return header, (
        (
            *keys_of(each),
            name,
            *(each.bin or [each.q] * len(more)),
            *figures,
            str(each.lost).lower(),
        )
        for each, (name, *figures) in zip(release.estimates, estimates_csv(release)[1], strict=True)
    )


def with_shares_and_test(
    release: Release, header: Sequence[str], lines: Lines
) -> tuple[Sequence[str], Lines]:
    """The `csv`, with more columns only where a flag asked for them."""
    names = ["share", "share_lo", "share_hi"] if release.percent else []
    tested = {"p_value": release.test.p_value} if release.test else {}
    return [*header, *(name + "_" * (name in release.by) for name in [*names, *tested])], (
        (*line, *[each.share, *(each.share_interval or [None] * 2)][: len(names)], *tested.values())
        for each, line in zip(release.estimates, lines, strict=True)
    )


def keyed_estimates(release: Release) -> Lines:
    for each in release.estimates:
        share = ["" if each.share is None else each.share] if release.percent else []
        yield [*keys_of(each), *(each.bin or ())[:1], each.estimate, *share]


def share_title(release: Release) -> str:
    return "share of all" if release.percent == "all" else f"share of each {release.percent}"


def in_percent(estimates: Sequence[Estimate]) -> list[Estimate]:
    """Their shares as estimates of their own."""
    return [
        replace(each, name="%", estimate=100 * each.share, interval=(100 * lo, 100 * hi))
        for each in estimates
        if each.share is not None and each.share_interval
        for lo, hi in [each.share_interval]
    ]


def _grouped_figure(release: Release, label: str) -> tuple[str, Intervals]:
    if release.percent:
        subject = f"{release.estimand}, as a {share_title(release)}"
        return subject, Intervals(in_percent(release.estimates), label)
    return release.estimand, Intervals(release.estimates, label)


def grouped_view(label: str, more: Sequence[str] = ()) -> View[Release]:
    return View(
        body=lambda release: [GroupTable(release.estimates, label)] * bool(release.estimates),
        plain=keyed_estimates,
        csv=lambda release: with_shares_and_test(release, *grouped_csv(release, more)),
        figure=lambda release: _grouped_figure(release, label),
    )
