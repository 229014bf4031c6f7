"""Measuring T privately. A factor of two is close enough."""

import math
from dataclasses import replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.cdf import Shares, noisy_cdf, normalised, weighted_quantiles

# Of log₂ of a user's rows. Those with more count as 65,536.
LOGARITHMS = Bounds(0.0, 16.0)
# The information that the measurement takes, and the largest share of the allowance: where T only
# goes into the rate, and where the method needs it.
LOCAL_COSTS = (20, 0.05), (60, 0.15)
TRUSTED_COSTS = (200, 0.02), (400, 0.1)
LOCAL_ROUNDS = 6
# Users' logarithms are taken to be logistic with one of these scales, and small ones to be usual.
SPREADS, PRIOR_SLOPE = np.array([0.2, 0.5, 1.0]), 0.25
# The share of the users who have a value, since the others are above no threshold: prior weight.
USABLE = {1.0: 12, 0.75: 2, 0.5: 1, 0.3: 1}


def rounds_for_rows(allowance: Allowance) -> int:
    return 2 if allowance.model.is_local else 1


def with_rows(whole: Allowance, needed: bool) -> Asking[Allowance]:
    """What is left once T is measured, which is `needed` by the method or only printed."""
    local = whole.model.is_local
    information, most = (LOCAL_COSTS if local else TRUSTED_COSTS)[needed]
    share = information / max(whole.information, 1)
    own = replace(whole, seed=child_seed(whole.seed, "rows"))
    asked, rest = own.take(min(share if local else math.sqrt(share), most))
    asked = replace(asked, about_rows=True)
    found = yield from (_local_median(asked) if local else _mean(asked))
    return replace(rest, setting=replace(whole.setting, rows_per_unit=round(2**found)))


def _mean(allowance: Allowance) -> Asking[float]:
    """Drawn towards one row where noise rules."""
    found = yield from average(allowance, (), LOGARITHMS)
    return LOGARITHMS.clip(found.value / (1 + found.variance * PRIOR_SLOPE**2))


def _local_median(allowance: Allowance) -> Asking[float]:
    """A noisy bisection: each round asks at the median of what is believed so far."""
    places = np.arange(-1, LOGARITHMS.hi, 0.25)
    heard, weights = Shares.empty(), normalised(-PRIOR_SLOPE * places)
    limited = allowance.rounds < math.inf
    for group in allowance.divide(rounds_for_rows(allowance) if limited else LOCAL_ROUNDS):
        asked = weighted_quantiles(places, weights, [0.25, 0.5, 0.75] if limited else [0.5])
        # Never at a whole number, where many users may be tied.
        heard += yield from noisy_cdf(group, (), np.log2(np.maximum(2**asked // 1, 1) + 0.5))
        weights = _likely_medians(places, heard)
    return LOGARITHMS.clip(float(weighted_quantiles(places, weights, [0.5])[0]))


def _likely_medians(places: Floats, heard: Shares) -> Floats:
    gaps = (heard.thresholds - places[:, None]) / SPREADS[:, None, None]
    # (usable, spreads, places, thresholds)
    above = np.array([*USABLE])[:, None, None, None] / (1 + np.exp(gaps))
    misses = (above - heard.above) ** 2 @ (1 / heard.variances)
    prior = np.log([*USABLE.values()])[:, None, None] - PRIOR_SLOPE * places
    return normalised(prior - misses / 2).sum(axis=(0, 1))
