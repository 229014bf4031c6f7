"""`curve`: the mean curve of a value over time, from a few points a subject."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from dpcli.core.bounds import DAY, EPOCH, Bounds
from dpcli.core.errors import UsageError
from dpcli.core.kinds import Kind
from dpcli.core.models import Model
from dpcli.core.notes import Note, warning
from dpcli.core.numbers import between, whole
from dpcli.core.options import DATA, METHOD, OUTPUT, Names, option
from dpcli.core.queries import Asking
from dpcli.core.release import Range, Release
from dpcli.core.request import AsRows, Request
from dpcli.core.view import Chart, EstimateTable, Lines, Section, View, plain_estimate
from dpcli.core.wording import to_precision
from dpcli.estimators.curve import MOST_SPLINES
from dpcli.rates.sizes import DEFAULT_SMOOTHNESS
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, named_limits, rate_beside
from dpcli.statistics.header import Header
from dpcli.statistics.job import Job, choose_columns, make_request, value_columns
from dpcli.statistics.pull import fit_limits
from dpcli.statistics.statistic import TRUSTED_MODELS, Statistic, columns_option

if TYPE_CHECKING:
    from dpcli.estimators.curve.estimate import Curve
    from dpcli.estimators.primitives.allowance import Allowance

DEFAULT_POINTS, MOST_POINTS = 101, 100_000
# The years 1 to 9999, in seconds since 1970, less a day at each end.
CALENDAR = Bounds(-62_135_510_400.0, 253_402_214_400.0)
# Noise dominates when the usual error is this share of the values' bounds: a band of 0.3.
SWAMPED_ERROR = 0.0765
# Times are scarce where the band is this many times its narrowest.
SCARCE_BAND = 6
# The table lists the two ends and the points that cut the time into this many stretches.
LISTED_STRETCHES = 5

NOISY_CURVE = warning(
    "noise-dominates",
    "noise dominates this curve. More subjects at each site, tighter --bounds or a larger --alpha "
    "would help.",
)
SCARCE = Note(
    "scarce-times", "Where times are scarce, the band is wide and the curve is mostly a guess."
)


@dataclass(frozen=True, kw_only=True)
class Point:
    x: float  # for dates, seconds since 1970 in UTC
    estimate: float
    std_error: float
    interval: Range  # 95%, at this point alone
    time: str | None = None  # x in ISO 8601, where the times are dates


@dataclass(frozen=True, kw_only=True)
class CurveRelease(Release):
    time_column: str
    value_column: str
    bounds: Range | None  # of the values
    terms: int
    smoothness: float
    points: list[Point]

    def to_dict(self) -> dict[str, Any]:
        record = super().to_dict()
        for point in record["points"]:
            if point["time"] is None:
                del point["time"]
        return record


def _chart(release: CurveRelease) -> Chart:
    points = release.points
    return Chart(
        x=[point.x for point in points],
        y=[point.estimate for point in points],
        x_label=release.time_column,
        y_label=release.value_column,
        band=([point.interval[0] for point in points], [point.interval[1] for point in points]),
        dated=points[0].time is not None,
    )


def _body(release: CurveRelease) -> list[Section]:
    points, span = release.points, release.points[-1].x - release.points[0].x
    places = {
        round(step * (len(points) - 1) / LISTED_STRETCHES) for step in range(LISTED_STRETCHES + 1)
    }
    listed = [
        plain_estimate(_when(point, span), point.estimate, point.std_error, point.interval)
        for point in (points[place] for place in sorted(places))
    ]
    return [_chart(release), "", EstimateTable(listed, release.time_column)]


def _when(point: Point, span: float) -> str:
    if point.time is None:
        return to_precision(point.x, span / 20)
    day, _, time = point.time.partition("T")
    return day if span > 50 * DAY else f"{day} {time[:8]}"


def _csv(release: CurveRelease) -> tuple[Sequence[str], Lines]:
    dated = release.points[0].time is not None
    header = ("x", "estimate", "std_error", "interval_lo", "interval_hi", "time")
    width = len(header) - (not dated)
    return header[:width], (
        (each.x, each.estimate, each.std_error, *each.interval, each.time)[:width]
        for each in release.points
    )


@dataclass(frozen=True, kw_only=True)
class MeanCurve(Statistic[CurveRelease]):
    """Estimate a mean curve over time. It has no local model.

    Example: dpcli curve data.csv --site-col site --user-col id --time-col day --alpha 1
    """

    name = "curve"
    summary = "Mean curve over time, from a few points a subject."
    models = TRUSTED_MODELS
    record = CurveRelease
    view = View(
        body=_body,
        csv=_csv,
        plain=lambda release: ([each.time or each.x, each.estimate] for each in release.points),
        figure=lambda release: (
            f"Mean of {release.value_column} over {release.time_column}",
            _chart(release),
        ),
    )

    time_col: str | None = option("C", DATA, "When a value was measured: numbers or dates.")
    value_col: Names = columns_option("Default: the other numeric column.")
    smoothness: float | None = option(
        "B", METHOD, "Sobolev order. Default: 2.", number=between("0.5", "10", "2")
    )
    terms: int | None = option(
        "M", METHOD, "Splines. Default: by the table's size.", number=whole(12, most=MOST_SPLINES)
    )
    points: int | None = option(
        "K", OUTPUT, "Size of the output grid. Default: 101.", number=whole(101, 2, MOST_POINTS)
    )

    def relies_on_rows(self, model: Model) -> bool:
        return True

    def plan(self, common: Common, header: Header) -> Job:
        from dpcli.estimators.curve.estimate import curve_rounds
        from dpcli.estimators.primitives.scales import can_find_ranges

        if self.time_col is None:
            raise UsageError(
                "curve needs --time-col, the column that says when a value was measured."
            )
        (time,) = choose_columns(header, [self.time_col], "--time-col", common.roles)
        values = value_columns(common, header, self.value_col, taken=[time])
        if len(values) > 1:
            raise UsageError(f"curve takes one value, not {len(values)}. Name it with --value-col.")
        request = make_request(common, [time, *values], AsRows(time), time)
        dated = _is_dated(common, header, time)

        def can_search(whole: Allowance) -> bool:
            enough = can_find_ranges(whole, request.bounds)
            if dated and request.bounds[0] is None and not enough:
                raise UsageError(
                    f"There is too little data at this α to find the dates of '{time}' privately.\n"
                    f"Declare them, as --bounds {time}=YYYY-MM-DD:YYYY-MM-DD."
                )
            return enough

        estimate = partial(self._estimate, common, request, dated)
        return Job(request, estimate, can_search, lambda _: curve_rounds(request))

    def _estimate(
        self, common: Common, request: Request, dated: bool, whole: Allowance
    ) -> Asking[Draft]:
        from dpcli.estimators.curve.estimate import default_terms, table_curve

        (time, value), smoothness = request.columns, float(self.smoothness or DEFAULT_SMOOTHNESS)
        per_subject = (whole.setting.rows_per_unit or 1) if common.by_user else 1
        terms = self.terms or default_terms(whole.units * per_subject, smoothness)
        fit = yield from table_curve(whole, request, terms, smoothness)
        limits = fit.values.bounds if common.budget else request.bounds[1]
        table = fit.tabulated(self.points or DEFAULT_POINTS, limits or Bounds(-math.inf, math.inf))
        points = [
            Point(
                x=x,
                estimate=height,
                std_error=error,
                interval=(lo, hi),
                time=_iso(x) if dated else None,
            )
            for x, height, error, lo, hi in table
        ]
        sizes = {"smoothness": smoothness, "points_per_curve": per_subject}
        return Draft(
            method="splines",
            estimand=f"mean curve of {value} over {time}",
            limits=_limits(common, request, fit, dated),
            minimax=rate_beside(
                "curve", common, whole.setting, limits and limits.width / 2, **sizes
            ),
            stages=fit.steps,
            notes=_notes(points, limits if common.budget else None),
            record=partial(
                CurveRelease,
                time_column=time,
                value_column=value,
                bounds=limits,
                terms=terms,
                smoothness=smoothness,
                points=points,
            ),
        )


def _is_dated(common: Common, header: Header, time: str) -> bool:
    """Whether the times are dates. Their bounds must be of the same kind."""
    declared, dated = common.bounds, header.kind(time) == Kind.DATE
    source = time if time in declared.by_column else None
    if header.kind(time) == Kind.EMPTY:
        return source in declared.dated
    if (source or declared.default) and dated != (source in declared.dated):
        kind, example = ("dates", "YYYY-MM-DD:YYYY-MM-DD") if dated else ("numbers", "LO:HI")
        raise UsageError(
            f"Column '{time}' holds {kind}, and its bounds do not.\n"
            f"Give it bounds of its own, as --bounds {time}={example}."
        )
    return dated


def _limits(common: Common, request: Request, fit: Curve, dated: bool) -> str:
    terms = len(fit.plain.coefficients)
    basis = f"smoothed to {terms} splines" if terms > 1 else "smoothed to a constant"
    if common.budget is None:
        return basis
    (time, value), found = request.columns, {}
    if request.bounds[0] is None:
        first, last = (_iso(end) if dated else f"{end:,.12g}" for end in fit.times)
        found[time] = f"between {first} and {last}"
    if request.bounds[1] is None:
        found[value] = "between {:,.12g} and {:,.12g}".format(*fit.values.bounds)
    weighed = fit_limits(common, fit.capped, "a penalty" if fit.has_ridge else None)
    return ", ".join(filter(None, [basis, named_limits(found, 2, "counted"), weighed]))


def _iso(seconds: float) -> str:
    moment = EPOCH + timedelta(seconds=round(CALENDAR.clip(seconds), 3))
    return moment.isoformat().replace("+00:00", "Z")


def _notes(points: list[Point], limits: Bounds | None) -> list[Note]:
    errors = sorted(point.std_error for point in points)
    if limits is not None and errors[len(errors) // 2] >= SWAMPED_ERROR * limits.width:
        return [NOISY_CURVE]
    return [SCARCE] if errors[-1] > SCARCE_BAND * errors[0] else []
