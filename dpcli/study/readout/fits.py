"""A regression or a curve, in the data's units."""

from datetime import timedelta
from functools import partial

import numpy as np

from dpcli.core.bounds import EPOCH, LARGEST_BOUND
from dpcli.core.selection import indicators
from dpcli.privacy.steps.regression import spline_basis
from dpcli.statistics import curve
from dpcli.statistics.pull import fit_limits
from dpcli.study.readout.asked import Asked, Finished, estimate_of
from dpcli.study.readout.least_squares import Fit, least_squares
from dpcli.study.readout.solve import (
    Figure,
)
from dpcli.study.readout.totals import Totals


def fitted(asked: Asked, totals: Totals) -> Finished | None:
    # A step of a logistic fit is no figure by itself: only its estimator knows how far it errs.
    if asked.options.get("family") == "logistic":
        return None
    fit = least_squares(totals)
    return (_curve if fit.splines else _regression)(asked, fit) if fit else None


def _limits(asked: Asked, fit: Fit, penalty: str) -> list[str | None]:
    cut = None in asked.reading.bounds and min(fit.scaling.hi) < LARGEST_BOUND
    return [
        "within the ranges that were found" if cut else None,
        fit_limits(asked.common, True, penalty if fit.penalty else None),
    ]


def _regression(asked: Asked, fit: Fit) -> Finished:
    columns = [*indicators(asked.reading.by), *asked.reading.columns]
    *features, response = (columns[index] for index in fit.scaling.columns)
    centre, scale = np.array(fit.scaling.centre), np.array(fit.scaling.scale)
    to_data = np.diag(scale[-1] / np.append(1, scale[:-1]))
    to_data[0, 1:] = -centre[:-1] * np.diag(to_data)[1:]
    values, errors = fit.at(to_data)
    values[0] += centre[-1]
    estimates = map(estimate_of, ["(intercept)", *features], map(Figure.around, values, errors))
    chosen = " on the features that were chosen" if len(features) < len(columns) - 1 else ""
    limits = _limits(asked, fit, f"a ridge of {fit.penalty:.2g} on the scaled slopes")
    return Finished(f"regression of {response}{chosen}", list(estimates), limits=limits)


def _curve(asked: Asked, fit: Fit) -> Finished:
    (time, value), scaling, terms = asked.reading.columns, fit.scaling, len(fit.coefficients)
    places, declared = np.linspace(-1, 1, asked.options.get("points", 101)), asked.common.bounds
    heights, errors = fit.at(spline_basis(places, terms))
    times = (scaling.centre[0] + scaling.scale[0] * places).tolist()
    heights, errors = scaling.centre[1] + scaling.scale[1] * heights, scaling.scale[1] * errors
    dated = (time if time in declared.by_column else None) in declared.dated
    figures = map(Figure.around, heights.tolist(), errors.tolist())
    record = partial(
        curve.CurveRelease,
        time_column=time,
        value_column=value,
        bounds=(scaling.lo[1], scaling.hi[1]),
        terms=terms,
        smoothness=float(asked.options.get("smoothness", 2)),
        points=[_point(*each, dated) for each in zip(times, figures, strict=True)],
    )
    limits = [f"smoothed to {terms} splines", *_limits(asked, fit, "a penalty")]
    return Finished(f"mean curve of {value} over {time}", (), record, limits)


def _point(x: float, figure: Figure, dated: bool) -> curve.Point:
    moment = EPOCH + timedelta(seconds=round(curve.CALENDAR.clip(x), 3))
    time = moment.isoformat().replace("+00:00", "Z") if dated else None
    value, error, interval = figure
    return curve.Point(x=x, estimate=value, std_error=error, interval=interval, time=time)
