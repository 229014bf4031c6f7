"""`dpcli.curve`: the mean curve of a value over time, from a few points a subject."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dpcli.api.describe import make_release, rate_beside
from dpcli.api.job import Command, Header, Job, choose_columns, make_request
from dpcli.api.options import Common, Names, Options, check_sole_method, whole_number
from dpcli.api.regress import MODELS
from dpcli.api.run import run
from dpcli.api.transfer_mean_sites import looking_steps, range_notes, range_steps
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting
from dpcli.core.release import WARNING, Range, Release
from dpcli.core.request import AsRows
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.curve.estimate import (
    MOST_TERMS,
    Curve,
    default_terms,
    exact_curve,
    private_curve,
)
from dpcli.estimators.intervals import NORMAL_95
from dpcli.estimators.regress.spans import Span, can_search, find_spans
from dpcli.rates.sizes import DEFAULT_SMOOTHNESS

if TYPE_CHECKING:
    from dpcli.tables import Source

DEFAULT_POINTS, MOST_POINTS = 101, 100_000
SMOOTHNESS_RANGE = (0.5, 10)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The years 1 to 9999, in seconds since 1970, less a day at each end.
CALENDAR = Bounds(-62_135_510_400.0, 253_402_214_400.0)
# Noise dominates when the usual band is this share of the values' bounds.
SWAMPED_BAND = 0.3
# Times are scarce where the band is this many times its narrowest.
SCARCE_BAND = 6

SWAMPED = (
    f"{WARNING}noise dominates this curve. More subjects at each site, tighter --bounds or a "
    "larger --alpha would help."
)
SCARCE = "Where times are scarce, the band is wide and the curve follows its neighbours."
TRIMMED = "Subjects far from the curve are left out if they are too few to show through the noise."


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


@dataclass(frozen=True)
class _Problem:
    common: Common
    columns: tuple[str, ...]  # the time, then the value
    declared: Sequence[Bounds | None]
    dated: bool
    smoothness: float
    terms: int | None
    points: int


def curve(
    source: "Source",
    *,
    time_col: str | None = None,
    value_col: Names = None,
    smoothness: float | None = None,
    terms: int | None = None,
    points: int | None = None,
    method: str | None = None,
    **options: Unpack[Options],
) -> CurveRelease:
    """Estimate a mean curve over time. The keywords are the flags of `dpcli curve`."""
    own = {"smoothness": smoothness, "terms": terms, "points": points}
    return run(
        COMMAND, source, options, time_col=time_col, value_col=value_col, method=method, **own
    )


def plan(
    common: Common,
    header: Header,
    *,
    time_col: str | None = None,
    value_col: Names = None,
    smoothness: float | None = None,
    terms: int | None = None,
    points: int | None = None,
    method: str | None = None,
) -> Job[CurveRelease]:
    check_sole_method("curve", method)
    if time_col is None:
        raise UsageError("curve needs --time-col, the column that says when a value was measured.")
    (time,) = choose_columns(header, time_col, "--time-col", common.roles)
    values = choose_columns(header, value_col, "--value-col", [*common.roles, time])
    if len(values) > 1:
        raise UsageError(f"curve takes one value, not {len(values)}. Name it with --value-col.")
    request = make_request(common, [time, *values], AsRows(time), time)
    problem = _Problem(
        common=common,
        columns=request.columns,
        declared=request.bounds,
        dated=_is_dated(common, header, time),
        smoothness=_checked_smoothness(smoothness),
        terms=whole_number("--terms", terms, most=MOST_TERMS),
        points=whole_number("--points", points, least=2, most=MOST_POINTS) or DEFAULT_POINTS,
    )

    def assumes_range(setting: Setting) -> bool:
        return not _lacks_dates(problem) and not can_search(
            Allowance.whole(setting), request.bounds
        )

    return Job(request, partial(_estimate, problem), assumes_range)


COMMAND = Command("curve", MODELS, plan)


def _checked_smoothness(smoothness: float | None) -> float:
    least, most = SMOOTHNESS_RANGE
    if smoothness is not None and not least <= smoothness <= most:
        raise UsageError(f"--smoothness must be from {least} to {most}, not {smoothness:g}. Try 2.")
    return float(smoothness or DEFAULT_SMOOTHNESS)


def _is_dated(common: Common, header: Header, time: str) -> bool:
    """Whether the times are dates. Their bounds must be of the same kind."""
    declared, dated = common.bounds, header.holds_dates(time)
    source = time if time in declared.by_column else None
    if (source or declared.default) and dated != (source in declared.dated):
        kind, example = ("dates", "2020-01-01:2024-12-31") if dated else ("numbers", "0:100")
        raise UsageError(
            f"Column '{time}' holds {kind}, and its bounds do not.\n"
            f"Give it bounds of its own, such as --bounds {time}={example}."
        )
    return dated


def _lacks_dates(problem: _Problem) -> bool:
    return problem.dated and problem.declared[0] is None


def _estimate(problem: _Problem, setting: Setting) -> Asking[CurveRelease]:
    common, (time, value), whole = problem.common, problem.columns, Allowance.whole(setting)
    if _lacks_dates(problem) and not can_search(whole, problem.declared):
        raise UsageError(
            f"There are too few units at this α to find the dates of '{time}' privately.\n"
            f"Declare them, such as --bounds {time}=2020-01-01:2024-12-31."
        )
    per_subject = (setting.rows_per_unit or 1) if common.by_user else 1
    terms = problem.terms or default_terms(whole.units * per_subject, problem.smoothness)
    fit, spans = yield from _fit(problem, whole, terms)
    limits = spans[1].bounds if spans else problem.declared[1]
    points = _points(problem, fit, limits)
    sizes = {"smoothness": problem.smoothness, "points_per_curve": per_subject}
    release = make_release(
        common,
        setting,
        command="curve",
        method="splines",
        estimand=f"mean curve of {value} over {time}",
        minimax=rate_beside("curve", common, setting, limits and limits.width / 2, **sizes),
        steps=fit.steps,
        notes=[
            *range_notes(whole, problem.columns, problem.declared, spans),
            *_notes(fit, points, limits if common.budget else None),
        ],
    )
    return CurveRelease(
        **vars(release),
        time_column=time,
        value_column=value,
        bounds=limits,
        terms=terms,
        smoothness=problem.smoothness,
        points=points,
    )


def _fit(problem: _Problem, whole: Allowance, terms: int) -> Asking[tuple[Curve, list[Span]]]:
    """The curve and, in a private run, the spans of the times and the values."""
    if whole.model == Model.NONE:
        (times,), _ = yield from find_spans(whole, problem.declared[:1], wanted=())
        fit = yield from exact_curve(whole, times.seen, terms, problem.smoothness)
        return fit, []
    (times, values), rest = yield from find_spans(whole, problem.declared, wanted=[1], at_least=[1])
    fit = yield from private_curve(rest, times.seen, values, terms, problem.smoothness)
    found = range_steps(problem.columns[1:], problem.declared[1:], [values])
    return replace(fit, steps=(*looking_steps(whole, rest), *found, *fit.steps)), [times, values]


def _points(problem: _Problem, fit: Curve, limits: Bounds | None) -> list[Point]:
    limits = limits or Bounds(-math.inf, math.inf)
    times = np.linspace(*fit.times, problem.points)
    heights, errors = fit.at(times)
    heights, errors = np.clip(heights, *limits), np.minimum(errors, limits.width / 2)
    return [
        Point(
            x=x,
            estimate=height,
            std_error=error,
            interval=(
                limits.clip(height - NORMAL_95 * error),
                limits.clip(height + NORMAL_95 * error),
            ),
            time=_iso(x) if problem.dated else None,
        )
        for x, height, error in zip(times.tolist(), heights.tolist(), errors.tolist(), strict=True)
    ]


def _iso(seconds: float) -> str:
    moment = EPOCH + timedelta(seconds=round(CALENDAR.clip(seconds), 3))
    return moment.isoformat().replace("+00:00", "Z")


def _notes(fit: Curve, points: list[Point], limits: Bounds | None) -> list[str]:
    errors = np.array([point.std_error for point in points])
    if limits is not None and 2 * NORMAL_95 * np.median(errors) >= SWAMPED_BAND * limits.width:
        return [SWAMPED]
    scarce = errors.max() > SCARCE_BAND * errors.min()
    return [*([SCARCE] if scarce else []), *([TRIMMED] if fit.trimmed else [])]
