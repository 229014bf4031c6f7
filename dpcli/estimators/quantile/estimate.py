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
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.caps import Cap, best_cap
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.fit import final_step
from dpcli.estimators.primitives.tails import Sizes, measure_tails, tails_rounds
from dpcli.estimators.primitives.totals import cap_rounds
from dpcli.estimators.quantile import bisection, selection
from dpcli.estimators.quantile.error_bars import as_figures
from dpcli.estimators.quantile.grid import Guess
from dpcli.estimators.quantile.rough import probe_shares, rough_guesses, rough_rounds
from dpcli.estimators.quantile.search import ONE_ROW, Column, Search
from dpcli.privacy.mechanisms.exact_quantiles import ExactQuantiles
from dpcli.privacy.steps.ranks import MOST_SHARES, RankSize, Sharing

MOST_QUANTILES = MOST_SHARES
# Of what is left, for measuring the sums.
CAP_SHARE = 0.2
# In rows. A user's mean rank may be far below one of them, but a cap on rows must leave one whole.
ROW_SIZES, LEAST_MEAN = Sizes(1, 4, 2.0**32), 2.0**-6
# At the median the cut falls on both sides, and partly cancels. Far out it all falls on one.
BIAS_WEIGHTS = (0.25, 2.0)


def quantile_stages(
    allowance: Allowance, column: Column, shares: Sequence[float]
) -> tuple[Rounds, Rounds, Rounds]:
    """The rounds of the rough passes, of the cap, and of the last pass."""
    must_cap = column.by_user and column.of == "rows"
    lone_median = column.groups == 1 and set(shares) == {0.5}
    rough = rough_rounds(allowance, lone_median, must_cap or column.bounds is None)
    return (
        Rounds(0, 0) if column.public else rough,
        cap_rounds(allowance, ROW_SIZES, not must_cap) if column.by_user else Rounds(0, 0),
        selection.FINAL if allowance.model.is_central else bisection.FINAL,
    )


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
    for_rough, for_cap, for_last = quantile_stages(allowance, column, shares)
    first = allowance.sharing(for_rough, for_cap.plus(for_last))
    guesses, rest = yield from rough_guesses(first, column, distinct, probes)
    stages = [allowance.less(rest).stage("found a rough place")] * (rest is not first)
    rest = rest.until(allowance)
    cap = Cap(_largest(rest, column)) if column.by_user else ONE_ROW
    capping = rest.sharing(for_cap, for_last)
    if column.by_user and capping.rounds >= tails_rounds(rest, ROW_SIZES).least:
        spent, rest = rest.take(CAP_SHARE)
        cap = yield from _find_cap(spent.until(capping), rest, column, distinct, probes, guesses)
        stages.append(spent.stage("found a cap"))
    method = selection if allowance.model.is_central else bisection
    searches = [Search(column, *each, cap) for each in zip(distinct.tolist(), guesses, strict=True)]
    parts = rest.divide(len(searches))
    found = yield from together(list(map(method.with_interval, parts, searches)))
    noise = _noise(parts[0], column.groups) * column.groups / max(allowance.units, 1)
    where = f"under {cap}" if column.by_user else "with no cap"
    stages.append(final_step(rest, where, "quantiles"))
    return replace(as_figures(found, searches, places, noise), stages=tuple(stages))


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
    sizes = Sizes(LEAST_MEAN, 1, groups + 1) if column.of == "users" else ROW_SIZES
    points = tuple(guess.centre for guess in guesses)
    step = RankSize(column.of, column.index, tuple(probes), points, sharing)
    tails = yield from measure_tails(allowance, (*column.cells, step), sizes)
    if not tails.seen and column.of == "users" and groups == 1:
        return ONE_ROW
    if model.is_trusted:  # the units that were given no size are whole under any cap
        tails = replace(tails, units=max(tails.units, allowance.units))
    noise = _noise(rest.divide(len(shares))[0], groups)
    weight = float(np.interp(np.abs(shares - 0.5).max(), (0, 0.5), BIAS_WEIGHTS))
    return best_cap(tails, noise, weight / groups**1.5, _largest(allowance, column))


def _largest(allowance: Allowance, column: Column) -> float:
    """The size that no user exceeds."""
    power = 0.5 if allowance.model.is_local else 1
    return column.groups**power if column.of == "users" else math.inf


def _noise(allowance: Allowance, groups: int) -> float:
    if allowance.model.is_central:
        return selection.noise(allowance)
    return bisection.noise(allowance, groups)
