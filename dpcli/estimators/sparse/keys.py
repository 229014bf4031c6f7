"""Means of many keys of a long table at once. A unit's entries share one ℓ₁ budget."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.local_sums import COUNTING_SHARE, answer_variance, usable_share
from dpcli.estimators.primitives.selection import (
    POWER,
    SPARE,
    bonferroni_threshold,
    laplace_share,
    top_k,
)
from dpcli.estimators.primitives.sums import Shape, Sums, noisy_sum
from dpcli.estimators.sparse.sketch import (
    MOST_NUMBERS,
    buckets_for,
    odds_buckets,
    sketch_sums,
    sketch_variance,
)
from dpcli.estimators.sparse.space import Measured, Shortlist, Space, coordinates
from dpcli.privacy.steps.sparse import WithRest
from dpcli.privacy.steps.step import Summary

# Between the two powers of two beside the best number of buckets, this chooses the nearer.
BUCKET_SHARE = 0.7
# Of a budget, for the shortlist of sites that cannot each send a number for every key.
SHORTLIST_SHARE = 0.5
FEWEST_SHORTLISTED, MOST_SHORTLISTED = 16, 1024
# Two counts that differ by this many standard errors are not of the same units.
OTHER_SITES = 4


def key_means(
    allowance: Allowance, space: Space, indices: Ints, sparse: bool = False
) -> Asking[Measured]:
    """One round. With `sparse`, few of the keys are expected to matter."""
    summary, width, setting = space.scaled(indices), len(indices), allowance.setting
    if allowance.model.is_local:
        sums, likely = yield from _local_sums(allowance, space, summary, width)
    elif space.counts and not sparse and setting.roster is None and setting.size_error:
        sums, likely = yield from _shares_and_rest(allowance, summary, width, setting.size_error)
    else:
        sums = likely = yield from noisy_sum(allowance, summary, width, "l1", counted=True)
    # The figures may lean on a likelier count of the units than their intervals can.
    (values, variances, _), ends, reach = likely.means(), sums.means()[2], float(space.reach[0])

    def fit(at: int) -> Fit:
        mean = Average(
            float(values[at]), float(variances[at]), sums.reach, tuple(ends[at].tolist())
        )
        return Fit("direct", mean.onto(Bounds(-reach, reach)), space.bounds(indices[at]))

    errors = reach * sums.errors / max(likely.count, likely.count_variance**0.5, 1e-9)
    step = allowance.stage(f"estimated {coordinates(width)} at once")
    return Measured(indices, reach * values, errors, sums.reach, fit, (step,))


def _shares_and_rest(
    allowance: Allowance, summary: Summary, width: int, size_error: float
) -> Asking[tuple[Sums, Sums]]:
    """With one more cell for all else, the cells add up to a count that costs no budget.

    Where the few cells that stand out explain that count, they give a quieter one.
    """
    cells = yield from noisy_sum(allowance, (*summary, WithRest()), width + 1, "l1")
    count, variance = float(cells.values.sum()), float(cells.variances.sum())
    # The run's first count is pooled with it, unless that was clearly of other sites.
    first_variance = len(allowance.parties) * size_error**2
    if abs(cells.count - count) < OTHER_SITES * math.sqrt(variance + first_variance):
        weight = variance / (variance + first_variance)
        count, variance = count + weight * (cells.count - count), variance * (1 - weight)
    sums = Sums(cells.values[:-1], cells.variances[:-1], cells.reach, count, variance)
    clear = cells.values > bonferroni_threshold(width, laplace_share(cells.reach)) * cells.errors
    few, few_variance = float(cells.values[clear].sum()), float(cells.variances[clear].sum())
    if clear.any() and count - few < cells.reach * math.sqrt(max(variance - few_variance, 0)):
        return sums, replace(sums, count=few, count_variance=few_variance)
    return sums, sums


def local_key_variance(allowance: Allowance, space: Space, width: int) -> tuple[float, bool]:
    """Of one user's answer about a rare key, over the squared reach; and whether it is hashed."""
    hashed = sketch_variance(allowance, odds_buckets(allowance, BUCKET_SHARE))
    whole = answer_variance(allowance.budget, width, "counts") if space.ends[0, 0] == 0 else np.inf
    return min(hashed, whole), hashed <= whole


def _local_sums(
    allowance: Allowance, space: Space, summary: Summary, width: int
) -> Asking[tuple[Sums, Sums]]:
    """Each user draws one key by its size, and sends that or, if keys are many, a hash of it."""
    if not local_key_variance(allowance, space, width)[1]:
        shape: Shape = "counts" if space.counts else "shares"
        sums = yield from noisy_sum(allowance, summary, width, shape, counted=True)
        # At least those who drew a key have a value.
        least = min(float(sums.values.sum()), allowance.listed)
        return sums, replace(sums, count=max(sums.count, least))
    (counting, rest), buckets = (
        allowance.take(COUNTING_SHARE),
        odds_buckets(allowance, BUCKET_SHARE),
    )
    asking: list[Asking[Any]] = [sketch_sums(rest, summary, width, buckets), usable_share(counting)]
    sums, (usable, variance) = yield from together(asking)
    sums = replace(sums, count=sums.count * min(usable, 1), count_variance=sums.count**2 * variance)
    return sums, sums


def fits_at_once(allowance: Allowance, space: Space) -> bool:
    """Whether every party can answer about every key without a parties × keys array."""
    parties = len(allowance.parties)
    return allowance.model.is_local or parties == 1 or parties * space.count <= 2 * MOST_NUMBERS


def shortlist_keys(allowance: Allowance, space: Space, most: int | None) -> Asking[Shortlist]:
    """Where a holder or the sites add the noise. With `most`, only keys that stand out."""
    search, rest = allowance.take(SHORTLIST_SHARE)
    room, summary = MOST_NUMBERS // len(allowance.parties), space.scaled(space.everything)
    if fits_at_once(allowance, space):
        sums = yield from noisy_sum(search, summary, space.count, "l1")
    else:
        buckets = buckets_for(min(room, space.count))
        sums = yield from sketch_sums(search, summary, space.count, buckets)
    sizes, error = np.abs(sums.values), float(np.median(sums.errors))
    best = top_k(sizes, most or min(max(room // 2, FEWEST_SHORTLISTED), MOST_SHORTLISTED))
    if most:
        level = bonferroni_threshold(space.count, laplace_share(sums.reach), SPARE)
        best = best[sizes[best] > level * error]
    missed = (np.delete(sizes, best).max(initial=0) + POWER * error) / max(sums.count, 1)
    step = search.stage("made a shortlist of the keys")
    return Shortlist(np.sort(best), float(missed), rest, (step,))
