"""`density`: the density, distribution function and quantiles of one column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, cast

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import SWAMPED, Note, warning
from dpcli.core.numbers import Number, positive, whole
from dpcli.core.options import METHOD, OUTPUT, Names, option
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.release import Range, Release
from dpcli.core.request import AsBins, AsRows, Request
from dpcli.core.view import Chart, EstimateTable, Section, View, plain_estimate
from dpcli.core.wording import listed
from dpcli.estimators.density import BINS, MOST_TERMS
from dpcli.rates.sizes import DEFAULT_SMOOTHNESS
from dpcli.statistics.common import Common
from dpcli.statistics.draft import MISLED, Draft, rate_beside
from dpcli.statistics.informed import Informed, public_note
from dpcli.statistics.job import (
    Header,
    Job,
    make_request,
    one_column,
    value_columns,
)
from dpcli.statistics.statistic import columns_option

if TYPE_CHECKING:
    from dpcli.estimators.density.estimate import Series
    from dpcli.estimators.density.quantiles import Reading
    from dpcli.estimators.primitives.allowance import Allowance

MOST_POINTS = 10_001
MOST_NAMED = 5
# The default grid has a multiple of this many gaps, and at least two for each term.
USUAL_GAPS = 200
# The estimate is swamped where the distribution function is this uncertain in the middle.
SWAMPED_CDF_ERROR = 0.125
# Standard errors on each side of a 95% band.
BAND_REACH = 1.96
SHARE = Number("between 0 and 1", lambda share: 0 < share < 1, "0.5 for the median")

SMOOTHING = Note(
    "smoothing", "The band leaves out smoothing, which lowers sharp peaks and rounds off steps."
)
SPIKY = warning(
    "spikes",
    "the column has spikes that a smooth curve cannot draw, so the heights and the mode mislead. "
    "If many rows share a value, use `dpcli histogram`; if the peak is only narrow, give tighter "
    "--bounds.",
)
CLIPPED = Note("clipped", "Users who are far from the others count for less. That is left out too.")


@dataclass(frozen=True)
class Point:
    x: float
    density: float
    std_error: float
    cdf: float
    cdf_std_error: float


@dataclass(frozen=True, kw_only=True)
class Quantile:
    q: float
    value: float
    std_error: float
    interval: Range  # 95%


@dataclass(frozen=True, kw_only=True)
class DensityRelease(Release):
    """Error bars are for noise, or for sampling under `none`. Only a quantile's has smoothing."""

    column: str
    bounds: Range
    terms: int
    points: list[Point]
    quantiles: list[Quantile]


def _chart(release: DensityRelease) -> Chart:
    points = release.points
    return Chart(
        x=[point.x for point in points],
        y=[point.density for point in points],
        x_label=release.column,
        y_label="density",
        band=(
            [max(point.density - BAND_REACH * point.std_error, 0) for point in points],
            [point.density + BAND_REACH * point.std_error for point in points],
        ),
        area=True,
        marks={f"q = {each.q:g}": each.value for each in release.quantiles},
    )


def _body(release: DensityRelease) -> list[Section]:
    quantiles = [
        plain_estimate(f"{each.q:g}", each.value, each.std_error, each.interval)
        for each in release.quantiles
    ]
    return (
        [_chart(release), "", EstimateTable(quantiles, "quantile")]
        if quantiles
        else [_chart(release)]
    )


@dataclass(frozen=True, kw_only=True)
class Density(Informed[DensityRelease]):
    """Estimate a column's density, distribution function and quantiles.

    Example: dpcli density data.csv --user-col id --alpha 1 --bounds 0:100 --quantile 0.5
    """

    name = "density"
    summary = "Density, distribution function and quantiles of a column."
    record = DensityRelease
    searches_rows = True
    view = View(
        body=_body,
        csv=lambda release: ([each.name for each in fields(Point)], map(astuple, release.points)),
        plain=lambda release: ((point.x, point.density) for point in release.points),
        asides=lambda release: (f"Quantile {each.q}: {each.value}" for each in release.quantiles),
        figure=lambda release: (f"{release.column}: {release.estimand}", _chart(release)),
    )

    value_col: Names = columns_option("Default: the one other numeric column.")
    smoothness: float | None = option(
        "B", METHOD, "Sobolev order. Default: learnt.", number=positive("2")
    )
    terms: int | None = option(
        "M", METHOD, "Cosines in the basis. Default: learnt.", number=whole(16, most=MOST_TERMS)
    )
    quantile: float | Sequence[float] | None = option(
        "Q", OUTPUT, "Such as 0.5, at no further cost. Repeatable.", number=SHARE, repeatable=True
    )
    points: int | None = option(
        "K",
        OUTPUT,
        "Size of the output grid. Default: 201 or more.",
        number=whole(201, 2, MOST_POINTS),
    )

    def relies_on_rows(self, model: Model) -> bool:
        return True

    def plan(self, common: Common, header: Header) -> Job:
        from dpcli.estimators.density.range import can_find_range
        from dpcli.estimators.density.ranged import density_rounds

        names = [one_column(self.name, value_columns(common, header, self.value_col))]
        if self.smoothness and self.terms and common.model.is_trusted:
            # Other models still use it for their rate.
            raise UsageError(
                "--smoothness only helps to choose what --terms fixes. Give one of them."
            )
        request = make_request(common, names, AsRows())
        public = next(iter(self.public_columns(names) or ()), None)
        # Exact quantiles need the rows themselves, and so does a range within the bounds.
        if request.bounds[0] and not public and not (common.model == Model.NONE and self.quantile):
            request = replace(request, layout=AsBins(BINS))
        return Job(
            request,
            partial(self._estimate, common, request, public),
            lambda whole: public is not None or can_find_range(whole),
            partial(density_rounds, bounded=None not in request.bounds, informed=bool(public)),
        )

    def _series(self, request: Request, allowance: Allowance, bounds: Bounds) -> Asking[Series]:
        from dpcli.estimators.density.estimate import density_series

        to_bin = None if isinstance(request.layout, AsBins) else bounds
        return density_series(allowance, to_bin, self.terms, self.smoothness)

    def _estimate(
        self, common: Common, request: Request, public: PublicColumn | None, whole: Allowance
    ) -> Asking[Draft]:
        from dpcli.estimators.density import quantiles, shape
        from dpcli.estimators.density.ranged import informed_series, ranged_series

        (declared,), series_in = request.bounds, partial(self._series, request)
        ranged = yield from (
            informed_series(whole, declared, public, series_in)
            if public
            else ranged_series(whole, declared, series_in)
        )
        bounds, series, span = ranged.bounds, ranged.series, declared or ranged.bounds
        notes = [*ranged.notes, *([public_note([public])] if public else [])]
        notes += [MISLED] if ranged.misled else []
        found, terms = shape.Curves(series), len(series.values)
        gaps = USUAL_GAPS * math.ceil(2 * terms * (span.width / bounds.width) / USUAL_GAPS)
        points = self.points or min(gaps + 1, MOST_POINTS)
        swamped = common.budget is not None and found.rank_error(0.5) >= SWAMPED_CDF_ERROR
        shares = cast("Sequence[float]", self.quantile or ())
        if common.model == Model.NONE:
            readings = yield from quantiles.exact_readings(whole, shares)
        else:
            readings = quantiles.read_quantiles(found, bounds, shares)
        if ranged.stages and bounds != declared:  # declared bounds are part of the estimand
            notes += _cut_off(shares, readings)
            readings = [quantiles.past_the_ends(each, bounds, declared) for each in readings]
        notes += [SWAMPED] * swamped + [SPIKY] * series.spiky
        own = "average of the users' own distributions"
        order = self.smoothness or DEFAULT_SMOOTHNESS
        return Draft(
            method="cosine series",
            estimand=own if common.by_user else "distribution of the rows",
            # A density on [-1, 1] is divided by half of the range to be in the column's units.
            minimax=rate_beside(
                "density", common, whole.setting, 2 / bounds.width, smoothness=order
            ),
            stages=[*ranged.stages, *series.steps],
            notes=[*notes, SMOOTHING, *[CLIPPED] * series.clipped],
            record=partial(
                DensityRelease,
                column=request.columns[0],
                bounds=span,
                terms=terms,
                points=[Point(*each) for each in shape.tabulated(found, bounds, span, points)],
                quantiles=list(map(_quantile, shares, readings)),
            ),
        )


def _quantile(share: float, reading: Reading) -> Quantile:
    lo, hi = reading.interval
    return Quantile(
        q=share, value=reading.value, std_error=(hi - lo) / (2 * BAND_REACH), interval=(lo, hi)
    )


def _cut_off(shares: Sequence[float], readings: Sequence[Reading]) -> list[Note]:
    cut = [f"{share:g}" for share, each in zip(shares, readings, strict=True) if each.outside]
    if not cut:
        return []
    outside = math.ceil(1000 * max(each.outside for each in readings)) / 10
    text = (
        f"up to {outside:g}% of the distribution may lie beyond an end of the range that was "
        f"found, so --quantile {listed(cut, MOST_NAMED)} may lie beyond its interval. Give wider "
        "--bounds, or use `dpcli quantile`."
    )
    return [warning("quantile-cut-off", text)]
