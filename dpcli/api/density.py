"""`dpcli.density`: the density, distribution function and quantiles of one column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Unpack

import numpy as np

from dpcli.api.describe import ASSUMED_RANGE, SEARCHED_RANGE, SWAMPED, make_release, rate_beside
from dpcli.api.job import Command, Header, Job, choose_columns, make_request
from dpcli.api.options import Common, Names, Options, check_sole_method, whole_number
from dpcli.api.run import run
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting
from dpcli.core.release import Range, Release
from dpcli.core.request import AsBins, AsRows
from dpcli.core.steps.density import Bins
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.density.estimate import Series, density_series
from dpcli.estimators.density.range import can_find_range, exact_range, find_range
from dpcli.estimators.density.shape import Shape
from dpcli.estimators.density.spectrum import MOST_TERMS
from dpcli.estimators.intervals import NORMAL_95
from dpcli.estimators.range_search import ASSUMED_RANGE as UNIT_RANGE
from dpcli.rates.sizes import DEFAULT_SMOOTHNESS

if TYPE_CHECKING:
    from dpcli.tables import Source

BINS = 1024
MOST_POINTS = 10_001
# The default grid has a multiple of this many gaps, and at least two for each term.
USUAL_GAPS = 200
# The estimate is swamped where the distribution function is this uncertain in the middle.
SWAMPED_CDF_ERROR = 0.125


@dataclass(frozen=True, kw_only=True)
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
    """Error bars are for noise, or for sampling under `none`. They leave out smoothing."""

    column: str
    bounds: Range
    terms: int
    points: list[Point]
    quantiles: list[Quantile]


def density(
    source: "Source",
    *,
    value_col: Names = None,
    quantile: float | Sequence[float] | None = None,
    smoothness: float | None = None,
    terms: int | None = None,
    points: int | None = None,
    method: str | None = None,
    **options: Unpack[Options],
) -> DensityRelease:
    """Estimate the density of one column. The keywords are the flags of `dpcli density`."""
    own = {"quantile": quantile, "smoothness": smoothness, "terms": terms, "points": points}
    return run(COMMAND, source, options, value_col=value_col, method=method, **own)


def plan(
    common: Common,
    header: Header,
    *,
    value_col: Names = None,
    quantile: float | Sequence[float] | None = None,
    smoothness: float | None = None,
    terms: int | None = None,
    points: int | None = None,
    method: str | None = None,
) -> Job[DensityRelease]:
    check_sole_method("density", method)
    names = choose_columns(header, value_col, "--value-col", common.roles)
    if len(names) > 1:
        raise UsageError(
            f"density takes one column, not {len(names)}. Name one, as in --value-col {names[0]}."
        )
    if smoothness is not None and not (isinstance(smoothness, Real) and 0 < smoothness < math.inf):
        raise UsageError(f"--smoothness must be a number above 0, such as 2, not {smoothness}.")
    if smoothness and terms and (common.model.is_central or common.model == Model.FEDERATED):
        # Other models still use it for their rate.
        raise UsageError("--smoothness only helps to choose what --terms fixes. Give one of them.")
    bounds = make_request(common, names, AsRows()).bounds[0]
    wanted = _Density(
        common,
        names[0],
        bounds,
        _checked_quantiles(quantile),
        smoothness,
        whole_number("--terms", terms, most=MOST_TERMS),
        whole_number("--points", points, least=2, most=MOST_POINTS),
    )
    request = make_request(common, names, AsBins(BINS) if bounds else AsRows())
    return Job(request, wanted.estimate, lambda each: not can_find_range(Allowance.whole(each)))


COMMAND = Command("density", (Model.USER_LDP, *(m for m in Model if m != Model.USER_LDP)), plan)


def _checked_quantiles(quantile: float | Sequence[float] | None) -> list[float]:
    shares = [] if quantile is None else np.atleast_1d(quantile).tolist()
    for share in shares:
        if not (isinstance(share, float) and 0 < share < 1):
            raise UsageError(
                f"--quantile must lie between 0 and 1, not {share}. The median is 0.5."
            )
    return shares


@dataclass(frozen=True)
class _Density:
    common: Common
    column: str
    bounds: Bounds | None
    quantiles: list[float]
    smoothness: float | None
    terms: int | None
    points: int | None

    def estimate(self, setting: Setting) -> Asking[DensityRelease]:
        allowance, bounds = Allowance.whole(setting), self.bounds
        steps, notes = [], []
        if bounds is None and setting.model == Model.NONE:
            bounds = yield from exact_range(allowance)
            notes.append("The range was set from the data, and values beyond it count as its edge.")
        elif bounds is None and can_find_range(allowance):
            bounds, allowance, step = yield from find_range(allowance)
            steps, notes = [step], [SEARCHED_RANGE]
        elif bounds is None:
            bounds, notes = UNIT_RANGE, [ASSUMED_RANGE]
        bins = () if self.bounds else (Bins(*bounds, BINS),)
        series = yield from density_series(allowance, bins, self.terms, self.smoothness)
        shape = Shape(series)
        order = self.smoothness or DEFAULT_SMOOTHNESS
        release = make_release(
            self.common,
            setting,
            command="density",
            method="cosine series",
            estimand=self._estimand(),
            # A density on [-1, 1] is divided by half of the range to be in the column's units.
            minimax=rate_beside(
                "density", self.common, setting, 2 / bounds.width, smoothness=order
            ),
            steps=[*steps, *series.steps],
            notes=[*notes, *self._notes(shape)],
        )
        return DensityRelease(
            **vars(release),
            column=self.column,
            bounds=bounds,
            terms=len(series.values),
            points=_points(shape, bounds, self.points or _usual_points(series)),
            quantiles=[_quantile(shape, bounds, share) for share in self.quantiles],
        )

    def _estimand(self) -> str:
        if self.common.by_user:
            return "average of the users' own distributions"
        return "distribution of the rows"

    def _notes(self, shape: Shape) -> list[str]:
        notes = ["Error bars leave out smoothing, which lowers sharp peaks and rounds off steps."]
        if shape.series.clipped:
            notes.append("Users who are far from the others count for less. That is left out too.")
        middle = np.array([shape.quantile(0.5)])
        if self.common.budget and shape.cdf_error(middle)[0] >= SWAMPED_CDF_ERROR:
            notes.insert(0, SWAMPED)
        return notes


def _usual_points(series: Series) -> int:
    return USUAL_GAPS * math.ceil(2 * len(series.values) / USUAL_GAPS) + 1


def _points(shape: Shape, bounds: Bounds, count: int) -> list[Point]:
    places = np.linspace(0, 1, count)
    columns = (
        np.linspace(*bounds, count),
        shape.density(places) / bounds.width,
        shape.density_error(places) / bounds.width,
        shape.cdf(places),
        shape.cdf_error(places),
    )
    return [
        Point(x=x, density=height, std_error=error, cdf=cdf, cdf_std_error=cdf_error)
        for x, height, error, cdf, cdf_error in np.column_stack(columns).tolist()
    ]


def _quantile(shape: Shape, bounds: Bounds, share: float) -> Quantile:
    places = (shape.quantile(share), *shape.quantile_interval(share))
    value, lo, hi = (bounds.clip(bounds.lo + bounds.width * place) for place in places)
    return Quantile(q=share, value=value, std_error=(hi - lo) / (2 * NORMAL_95), interval=(lo, hi))
