"""`density`: the density, distribution function and quantiles of one column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import SWAMPED
from dpcli.core.numbers import Number, positive, whole
from dpcli.core.options import METHOD, OUTPUT, Names, option
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.release import Range, Release
from dpcli.core.request import AsBins, AsRows, Request
from dpcli.core.view import Chart, EstimateTable, Section, View, plain_estimate
from dpcli.estimators.density import BINS, MOST_TERMS
from dpcli.rates.sizes import DEFAULT_SMOOTHNESS
from dpcli.statistics.common import Common
from dpcli.statistics.draft import MISLED, Draft, counted_between, rate_beside
from dpcli.statistics.header import Header
from dpcli.statistics.informed import Informed, public_note
from dpcli.statistics.job import Job, make_request, one_column, value_columns
from dpcli.statistics.statistic import columns_option

if TYPE_CHECKING:
    from dpcli.estimators.density.estimate import Series
    from dpcli.estimators.density.quantiles import Reading
    from dpcli.estimators.primitives.allowance import Allowance

MOST_POINTS = 10_001
# The default grid has a multiple of this many gaps, and at least two for each term.
USUAL_GAPS = 200
# The estimate is swamped where the distribution function is this uncertain in the middle.
SWAMPED_CDF_ERROR = 0.125
# Standard errors on each side of a 95% band.
BAND_REACH = 1.96
SHARE = Number("between 0 and 1", lambda share: 0 < share < 1, "0.5 for the median")
CSV_COLUMNS = ("x", "density", "std_error", "cdf", "cdf_std_error", "interval_lo", "interval_hi")


@dataclass(frozen=True)
class Point:
    x: float
    density: float
    std_error: float  # ±1.96 of these holds the interval
    cdf: float
    cdf_std_error: float
    interval: Range | None = None  # 95%, of the density; None in the releases of an earlier dpcli

    @classmethod
    def of(cls, row: Sequence[float]) -> Point:
        x, density, error, cdf, cdf_error, lo, hi = row
        return cls(x, density, error, cdf, cdf_error, (lo, hi))

    @property
    def band(self) -> Range:
        margin = BAND_REACH * self.std_error
        return self.interval or (self.density - margin, self.density + margin)


@dataclass(frozen=True, kw_only=True)
class Quantile:
    q: float
    value: float
    std_error: float
    interval: Range  # 95%


@dataclass(frozen=True, kw_only=True)
class DensityRelease(Release):
    """The points' error bars are for the smoothed curve, and a quantile's for the column itself."""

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
        band=([max(each.band[0], 0) for each in points], [each.band[1] for each in points]),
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
        csv=lambda release: (
            CSV_COLUMNS,
            ((*astuple(each)[:-1], *each.band) for each in release.points),
        ),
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

    def plan(self, common: Common, header: Header) -> Job:
        from dpcli.estimators.density.ranged import density_rounds
        from dpcli.estimators.primitives.clip import can_search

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
            lambda whole: public is not None or can_search(whole),
            partial(density_rounds, bounded=None not in request.bounds, informed=bool(public)),
            counts_usable=True,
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
        curves, terms = shape.Curves(series), len(series.values)
        gaps = USUAL_GAPS * math.ceil(2 * terms * (span.width / bounds.width) / USUAL_GAPS)
        table = shape.tabulated(curves, bounds, span, self.points or min(gaps + 1, MOST_POINTS))
        shares = cast("Sequence[float]", self.quantile or ())
        if common.model == Model.NONE:
            readings = yield from quantiles.exact_readings(whole, shares)
        else:
            readings = quantiles.read_quantiles(curves, bounds, span, shares)
        notes = [public_note([public])] if public else []
        if ranged.misled:
            notes.append(MISLED)
        if common.budget is not None and curves.rank_error >= SWAMPED_CDF_ERROR:
            notes.append(SWAMPED)
        (name,) = request.columns
        limits = [
            f"smoothed to {terms} term{'s' if terms > 1 else ''}",
            counted_between({name: None if bounds == declared else bounds}),
        ]
        own = "average of the users' own distributions"
        order = self.smoothness or DEFAULT_SMOOTHNESS
        return Draft(
            method="cosine series",
            estimand=own if common.by_user else "distribution of the rows",
            limits=", ".join(filter(None, limits)),
            # A density on [-1, 1] is divided by half of the range to be in the column's units.
            minimax=rate_beside(
                "density", common, whole.setting, 2 / bounds.width, smoothness=order
            ),
            stages=[*ranged.stages, *series.stages],
            notes=notes,
            record=partial(
                DensityRelease,
                column=name,
                bounds=span,
                terms=terms,
                points=list(map(Point.of, table)),
                quantiles=list(map(_quantile, shares, readings)),
            ),
        )


def _quantile(share: float, reading: Reading) -> Quantile:
    lo, hi = reading.interval
    return Quantile(
        q=share, value=reading.value, std_error=(hi - lo) / (2 * BAND_REACH), interval=(lo, hi)
    )
