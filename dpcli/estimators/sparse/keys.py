"""Means of many keys of a long table at once. A unit's entries share one ℓ₁ budget."""

from dataclasses import replace
from typing import Any

import numpy as np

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
from dpcli.estimators.primitives.sums import Sums, noisy_sum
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


def key_means(
    allowance: Allowance, space: Space, indices: Ints, sparse: bool = False
) -> Asking[Measured]:
    """One round. With `sparse`, few of the keys are expected to matter."""
    summary, width, count = space.scaled(indices), len(indices), None
    setting = allowance.setting
    if allowance.model.is_local:
        sums = yield from _local_sums(allowance, space, summary, width)
    elif space.counts and not sparse and setting.roster is None and setting.size_error:
        sums, count = yield from _shares_and_rest(allowance, summary, width, setting.size_error)
    else:
        sums = yield from noisy_sum(allowance, summary, width, "l1", counted=True)
    reach = float(space.reach[0])
    ends = reach * sums.means()[2]
    if count:
        sums = replace(sums, count=count[0], count_variance=count[1])
    values, variances, _ = sums.means()

    def fit(at: int) -> Fit:
        value, variance = reach * float(values[at]), reach**2 * float(variances[at])
        mean = Average(value, variance, sums.reach, tuple(ends[at].tolist()))
        return Fit("direct", mean, space.bounds(indices[at]))

    errors = reach * sums.errors / max(sums.count, sums.count_variance**0.5, 1)
    step = allowance.stage(f"estimated {coordinates(width)} at once")
    return Measured(indices, reach * values, errors, sums.reach, fit, (step,))


def _shares_and_rest(
    allowance: Allowance, summary: Summary, width: int, size_error: float
) -> Asking[tuple[Sums, tuple[float, float] | None]]:
    """With one more cell for all else, the cells add up to a count that costs no budget.

    Where the few cells that stand out explain that count, they give a quieter one, which is good
    for the figures though not for their intervals.
    """
    cells = yield from noisy_sum(allowance, (*summary, WithRest()), width + 1, "l1")
    count, variance = float(cells.values.sum()), float(cells.variances.sum())
    # The run's first count is pooled with it, unless that was clearly of other sites.
    first_variance = len(allowance.parties) * size_error**2
    if (cells.count - count) ** 2 < 16 * (variance + first_variance):
        weight = variance / (variance + first_variance)
        count, variance = count + weight * (cells.count - count), variance * (1 - weight)
    sums = Sums(cells.values[:-1], cells.variances[:-1], cells.reach, count, variance)
    clear = cells.values > bonferroni_threshold(width, laplace_share(cells.reach)) * cells.errors
    few = float(cells.values[clear].sum()), float(cells.variances[clear].sum())
    explained = clear.any() and count - few[0] < cells.reach * max(variance - few[1], 0) ** 0.5
    return sums, few if explained else None


def local_key_variance(allowance: Allowance, space: Space) -> float:
    """Of one user's answer about a rare key, as a share of the squared reach."""
    hashed = sketch_variance(allowance, odds_buckets(allowance, BUCKET_SHARE))
    if space.ends[0, 0] < 0:
        return hashed
    return min(hashed, answer_variance(allowance.budget, space.count, "counts"))


def _local_sums(allowance: Allowance, space: Space, summary: Summary, width: int) -> Asking[Sums]:
    """Each user draws one key by its size, and sends that or, if keys are many, a hash of it."""
    buckets = odds_buckets(allowance, BUCKET_SHARE)
    whole = answer_variance(allowance.budget, width, "counts")
    if space.ends[0, 0] == 0 and whole < sketch_variance(allowance, buckets):
        shape: Any = "counts" if space.counts else "shares"
        return (yield from noisy_sum(allowance, summary, width, shape, counted=True))
    counting, rest = allowance.take(COUNTING_SHARE)
    asking: list[Asking[Any]] = [sketch_sums(rest, summary, width, buckets), usable_share(counting)]
    sums, (usable, variance) = yield from together(asking)
    return replace(sums, count=sums.count * min(usable, 1), count_variance=sums.count**2 * variance)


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
