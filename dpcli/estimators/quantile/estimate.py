"""Each group's quantiles: the values at which the units' sums of 1[x ≤ t] − q add up to 0.

Near a quantile a unit's rows cancel in that sum, so it needs a far smaller cap than their number
would. A rough pass finds where to measure the sums, and the last pass searches under their cap.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.models import Model
from dpcli.core.queries import Asking, together
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.caps import Cap, best_cap
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.fit import final_step
from dpcli.estimators.primitives.tails import Sizes, measure_tails
from dpcli.estimators.quantile import bisection, selection
from dpcli.estimators.quantile.grid import Guess
from dpcli.estimators.quantile.rough import probe_shares, rough_guesses
from dpcli.estimators.quantile.search import ONE_ROW, Column, Found, Search
from dpcli.privacy.mechanisms.exact_quantiles import ExactQuantiles
from dpcli.privacy.steps.ranks import RankSize, Sharing

# Of what is left, for measuring the sums.
CAP_SHARE = 0.2
# At the median the cut falls on both sides, and partly cancels. Far out it all falls on one.
BIAS_WEIGHTS = (0.25, 2.0)
# Without bounds, an open end is put this many spreads away.
OPEN_END = 1000.0


def group_quantiles(
    allowance: Allowance, column: Column, shares: Sequence[float]
) -> Asking[Figures]:
    """A figure for each group and each of `shares` in turn."""
    if allowance.model == Model.NONE:
        exact = ExactQuantiles(None, column.of, column.index, tuple(shares))
        (report,) = yield [allowance.query(column.cells, exact)]
        return Figures.exact(report.values[0], np.zeros(report.values.size))
    distinct, places = np.unique(shares, return_inverse=True)
    probes = probe_shares(allowance, distinct)
    guesses, rest = yield from rough_guesses(allowance, column, distinct, probes)
    stages, cap = [allowance.less(rest).stage("found a rough place")], ONE_ROW
    if column.by_user:
        spent, rest = rest.take(CAP_SHARE)
        cap = yield from _find_cap(spent, rest, column, distinct, probes, guesses)
        stages.append(spent.stage("found a cap"))
    method = selection if allowance.model.is_central else bisection
    searches = [Search(column, *each, cap) for each in zip(distinct.tolist(), guesses, strict=True)]
    parts = zip(rest.divide(len(searches)), searches, strict=True)
    found = yield from together([method.with_interval(*each) for each in parts])
    where = f"under a cap of {cap.size:,.4g}" if column.by_user else "with no cap"
    stages.append(final_step(rest, where, "quantiles"))
    return replace(_figures(found, searches, places), stages=tuple(stages), cap=cap)


def _find_cap(
    allowance: Allowance,
    rest: Allowance,
    column: Column,
    shares: Floats,
    probes: Sequence[float],
    guesses: Sequence[Guess],
) -> Asking[Cap]:
    """One cap for all quantiles, which will share `rest`."""
    model, groups = allowance.model, column.groups
    sharing: Sharing = "roots" if model.is_central else "l2" if model.is_local else "l1"
    sizes, limit = Sizes(1, 4, 2.0**32), math.inf
    if column.of == "users":
        sizes, limit = Sizes(2.0**-6, 1, groups + 1), groups ** (0.5 if model.is_local else 1)
    points = tuple(guess.centre for guess in guesses)
    step = RankSize(column.of, column.index, tuple(probes), points, sharing)
    tails = yield from measure_tails(allowance, (*column.cells, step), sizes)
    if not tails.seen and column.of == "users" and groups == 1:
        return ONE_ROW
    final = rest.divide(len(shares))[0]
    noise = selection.noise(final) if model.is_central else bisection.noise(final, groups)
    weight = float(np.interp(np.abs(shares - 0.5).max(), (0, 0.5), BIAS_WEIGHTS))
    return best_cap(tails, noise, weight / groups**1.5, limit)


def _figures(found: Sequence[Found], searches: Sequence[Search], places: np.ndarray) -> Figures:
    """`places` gives the search of each figure that a group has."""
    every = np.array([_closed(*each) for each in zip(found, searches, strict=True)])
    # True quantiles ascend, so sorting the estimates and each end only brings them closer.
    order = np.argsort(every[:, 0], axis=0, kind="stable")
    lows, highs = np.sort(every[:, 1], axis=0), np.sort(every[:, 2], axis=0)
    values, errors, lost = (np.take_along_axis(every[:, at], order, axis=0) for at in (0, 3, 4))
    values, lows, highs, errors, lost = (
        each[places].T.ravel() for each in (values, lows, highs, errors, lost)
    )
    intervals = np.column_stack([lows, highs])
    return Figures(values, errors, intervals, intervals, lost > 0, ())


def _closed(found: Found, search: Search) -> Floats:
    """Rows of values, finite low and high ends, errors, and 1 where noise hides the figure."""
    values, bounds = found.values, search.column.bounds
    lows, highs = np.minimum(found.lows, values), np.maximum(found.highs, values)
    if bounds is None:
        lost = np.isinf(highs - lows)
        far = OPEN_END * np.maximum(np.abs(values), search.guess.spread)
        lows, highs = np.maximum(lows, values - far), np.minimum(highs, values + far)
    else:
        values, lows, highs = np.clip([values, lows, highs], *bounds)
        lost = highs - lows > bounds.width / 2
    errors = (highs - lows) / 2 / np.where(lost, 2, found.reach)
    return np.array([values, lows, highs, errors, lost])
