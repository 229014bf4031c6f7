"""A density, from cosines or from shares at knots or in bins."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats
from dpcli.privacy.steps.density import Bins, Cosines, Smear, bin_centres, cosines
from dpcli.statistics import density
from dpcli.study.readout.asked import Asked, Finished, between
from dpcli.study.readout.solve import (
    REACH,
    is_clear,
    weighted_means,
)
from dpcli.study.readout.totals import Totals

# A density is added up, and its quantiles are found, on a grid of this many points.
FINE_GRID = 4097


def shape(asked: Asked, totals: Totals) -> Finished | None:
    (first, *rest), found = totals.popitem()
    step: Any = rest[-1] if rest else first
    ends = Bounds(first.lo, first.hi) if isinstance(first, Bins) else asked.reading.bounds[0]
    assert ends is not None
    places = sorted(found)
    terms = [found[place] for place in places]
    if not all(is_clear(each.units, each.units_error) for each in terms):
        return None
    if isinstance(step, Cosines):
        # Up to the last that adds more shape than noise.
        gains = np.cumsum([each.mean**2 - 2 * each.mean_variance for each in terms])
        count = int(np.argmax(gains)) + 1
        places, terms = places[:count], terms[:count]
    grid = np.linspace(0, 1, FINE_GRID)
    flat, basis = _basis(step, grid, places)
    below = (np.cumsum(basis, axis=0) - (basis + basis[0]) / 2) / (FINE_GRID - 1)
    (heights, errors), (cdf, cdf_errors) = (weighted_means(each, terms) for each in (basis, below))
    heights, cdf = np.maximum(flat + heights, 0) / ends.width, np.clip(flat * grid + cdf, 0, 1)
    columns = (ends.lo + grid * ends.width, heights, errors / ends.width, cdf, cdf_errors)
    shown = np.linspace(0, 1, asked.options.get("points", 201))
    table = np.transpose([np.interp(shown, grid, column) for column in columns]).tolist()
    record = partial(
        density.DensityRelease,
        column=asked.reading.columns[0],
        bounds=ends,
        terms=len(terms),
        points=[density.Point(*each) for each in table],
        quantiles=[_quantile(share, columns[0], cdf, cdf_errors) for share in asked.shares()],
    )
    limit = f", with a limit on each {asked.unit}'s weight" if terms[0].limit.in_ball else ""
    return Finished(
        f"distribution smoothed to {len(terms)} terms{between(ends)}{limit}", (), record
    )


def _basis(step: Any, grid: Floats, places: Sequence[int]) -> tuple[float, Floats]:
    """A density on [0, 1] is this constant, plus these columns times the step's numbers."""
    if isinstance(step, Cosines):
        return 1, cosines(grid, np.add(places, 1))
    if isinstance(step, Smear):
        centres, each = bin_centres(step.count)[places], np.eye(len(places))
        return 0, step.count * np.transpose([np.interp(grid, centres, row) for row in each])
    hats = np.maximum(1 - np.abs(np.subtract.outer(grid * step.gaps, places)), 0)
    return 0, hats * step.gaps * np.where(np.isin(places, (0, step.gaps)), 2, 1)


def _quantile(share: float, values: Floats, cdf: Floats, errors: Floats) -> density.Quantile:
    rising = np.maximum.accumulate([cdf + REACH * errors, cdf, cdf - REACH * errors], axis=1)
    lo, value, hi = values[np.minimum((rising < share).sum(axis=1), len(values) - 1)].tolist()
    error = (hi - lo) / (2 * REACH)
    return density.Quantile(q=share, value=value, std_error=error, interval=(lo, hi))
