"""The mean of vectors whose size is not known beforehand, with noise to suit their real size.

Each unit reports in one of several bins, by the length of its vector, and each bin has its own
scale. As a unit is in one bin only, all bins together cost what one sum does. The collector
adds up the bins that hold somebody, and leaves out the empty outer ones with their large noise.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.noisy_means import Envelope, Means, mean_of_sums, unit_noise
from dpcli.estimators.primitives.selection import errors_to_stand_out
from dpcli.privacy.steps.regression import NormBins
from dpcli.privacy.steps.step import Summary, as_tuple

# Radii halve from the longest possible vector down to about this, for data scaled to a spread of 1.
SHORTEST, MOST_BINS = 1 / 16, 24
# The chance that an empty bin passes for occupied, next to one that is. It falls tenfold with
# each bin farther out, where the mistake would bring in more noise, down to the least.
NEAR_FALSE_ALARM, LEAST_FALSE_ALARM = 0.01, 1e-7
# A unit's mean slack in a bin, by the norm.
USUAL_SLACK = {1: 0.3, 2: 0.68}
# The units of an outer bin may well point one way. Their sum is taken to have this length each.
COHERENCE = 0.6
# Beyond the last bin that is seen, each is taken to hold a share of the one before that lies
# within these limits. At a half, every further bin would matter as much as the last.
TAIL_DECAYS = (0.1, 0.45)
# Bins that need more than this share of the units to stand out do worse than a fixed radius.
COARSEST_VISIBLE = 0.02


@dataclass(frozen=True)
class Reach:
    """What is known of the units' vectors beforehand."""

    largest: Floats  # the size of each coordinate, at most
    l1_per_l2: float  # the ratio of a usual vector's norms
    l1_limit: float = math.inf  # on the ℓ₁ norm, where there is a better one than `largest` gives
    # Bins out to this many times the usual length count, though they seem empty.
    stretch: float = 0.0


@dataclass(frozen=True)
class BinnedMeans:
    trimmed: Means  # its variances allow for a tail just out of sight
    whole: Means | None  # from all bins, and so unbiased; None where that is `trimmed`
    mean_square: float  # of the units' ℓ₂ lengths, roughly


def can_see_bins(allowance: Allowance) -> bool:
    """Whether a bin with a modest share of the units would stand out."""
    errors = errors_to_stand_out(len(allowance.parties), NEAR_FALSE_ALARM)
    return errors * unit_noise(allowance) / USUAL_SLACK[1] <= COARSEST_VISIBLE


def binned_means(
    allowance: Allowance, summary: Summary, reach: Reach, by_site: bool
) -> Asking[BinnedMeans]:
    width = len(reach.largest)
    usual = Envelope(width, reach.l1_per_l2, 1).quietest(allowance)[0]
    power = 2 if usual.shape == "l2" and usual.budget.delta else 1
    longest = min(float(np.linalg.norm(reach.largest, power)), reach.l1_limit)
    halvings = max(math.ceil(math.log2(longest / SHORTEST)), 1)
    count = min(halvings, MOST_BINS)
    radii = longest / 2 ** np.linspace(halvings - 1, 0, count)
    mechanism = allowance.noisy_sum(count * (width + 1), "l1" if power == 1 else "l2")
    step = NormBins(power, as_tuple(radii))
    found = yield from mean_of_sums(allowance, (*summary, step), mechanism, by_site)
    sums = found.values.reshape(-1, count, width + 1)  # (sites, bins, the vector and its slack)
    noise = found.variances.min(axis=1, keepdims=True)
    # In standard errors, over all sites.
    signals = np.tensordot(1 / noise[:, 0], sums, 1) / math.sqrt(np.sum(1 / noise))
    seen = _seen(signals, len(allowance.parties))
    mean_square = _mean_square(signals[:, -1], radii, seen)
    last = int(np.flatnonzero(seen)[-1]) if seen.any() else count - 1
    last = max(last, int(np.sum(radii < reach.stretch * math.sqrt(mean_square))))
    weights = _weights(signals[:, -1] / USUAL_SLACK[power], last, width)

    def total(weights: Floats) -> Means:
        values = np.einsum("k,skw->sw", weights * radii, sums[..., :-1])
        variances = noise * float(weights @ radii**2) + values**2 * found.count_error
        return replace(found, values=values, variances=variances)

    in_l2 = mean_square / (reach.l1_per_l2**2 if power == 1 else 1)
    return BinnedMeans(total(weights), total(np.ones(count)) if last < count - 1 else None, in_l2)


def _seen(signals: Floats, parties: int) -> Floats:
    """Which bins stand out, by their slack or by any coordinate of their sum."""
    width = signals.shape[1] - 1
    slack, largest = signals[:, -1], np.abs(signals[:, :-1]).max(axis=1)
    seen = np.zeros(len(signals))
    for place in range(len(signals)):
        gap = place - 1 - np.flatnonzero(seen)[-1] if seen.any() else 2
        chance = max(NEAR_FALSE_ALARM / 10.0**gap, LEAST_FALSE_ALARM)
        by_slack = slack[place] > errors_to_stand_out(parties, chance)
        seen[place] = by_slack or largest[place] > errors_to_stand_out(parties, chance / 2 / width)
    return seen


def _mean_square(slack: Floats, radii: Floats, seen: Floats) -> float:
    shares = np.maximum(slack, 1) * seen
    # Lengths in a bin run from half its radius to the whole.
    return float(np.average(radii**2, weights=shares) if seen.any() else radii[-1] ** 2 / 4) / 2


def _weights(units: Floats, last: int, width: int) -> Floats:
    """1 up to the last bin. Beyond it, Wiener's weight for what a bin is likely to hold.

    A bin's weight is also the share of its noise variance that remains as error, whether
    through the noise let in or the units left out. `units` counts them in standard errors.
    """
    weights = np.ones(len(units))
    if last + 1 < len(units):
        hidden = math.hypot(max(units[last + 1], 0), 1 / USUAL_SLACK[1])
        fading = _decay(units[: last + 1]) ** np.arange(len(units) - last - 1)
        likely = COHERENCE * hidden / math.sqrt(width) * fading
        weights[last + 1 :] = likely**2 / (likely**2 + 1)
    return weights


def _decay(units: Floats) -> float:
    """From the last three bins: a power law keeps its ratio, and a lighter tail's ratio falls."""
    third, second, last = np.maximum(np.append([1, 1], units)[-3:], 1)
    ratio = last / second
    if ratio >= 1:
        return TAIL_DECAYS[0]
    return float(np.clip(ratio * min(ratio * third / second, 1), *TAIL_DECAYS))
