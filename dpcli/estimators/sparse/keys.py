"""Means of all the keys of a long table at once. A unit's entries share one ℓ₁ budget."""

import math

import numpy as np

from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.selection import (
    POWER,
    SPARE,
    bonferroni_threshold,
    laplace_share,
    top_k,
)
from dpcli.estimators.primitives.vector_averages import Averages, summed_averages
from dpcli.estimators.sparse.sketch import MOST_NUMBERS, ask_sketch, buckets_for, odds_buckets
from dpcli.estimators.sparse.space import Measured, Shortlist, Space, coordinates

# Between the two powers of two beside the best number of buckets, this choices the nearer.
BUCKET_SHARE = 0.7
# Of a budget, for the shortlist of sites that cannot each send a number for every key.
SHORTLIST_SHARE = 0.5
FEWEST_SHORTLISTED, MOST_SHORTLISTED = 16, 1024
# What is taken off a variance is itself noisy, so this share of it always stays.
FLOOR = 0.05


def key_means(allowance: Allowance, space: Space, indices: Ints) -> Asking[Measured]:
    if allowance.model.is_local:
        found = yield from _local_means(allowance, space, indices)
    else:
        found = yield from summed_averages(allowance, space.scaled(indices), len(indices), "l1")
    reach = space.reach[indices]
    values, errors = found.values * reach, np.sqrt(found.variances) * reach

    def fit(place: int) -> Fit:
        mean = Average(float(values[place]), float(errors[place]) ** 2, found.reach)
        return Fit("direct", mean, space.bounds(indices[place]))

    step = allowance.stage(f"estimated {coordinates(len(indices))} at once")
    return Measured(indices, values, errors, laplace_share(found.reach), fit, (step,))


def local_key_variance(allowance: Allowance) -> float:
    """Of one user's answer about a rare key, as a share of the squared reach."""
    buckets, odds = odds_buckets(allowance, BUCKET_SHARE), math.expm1(min(allowance.alpha, 60))
    return (1 + 2 * buckets / odds) ** 2 / buckets


def fits_at_once(allowance: Allowance, space: Space) -> bool:
    """Whether every party can answer about every key without a parties × keys array."""
    parties = len(allowance.parties)
    return allowance.model.is_local or parties == 1 or parties * space.count <= 2 * MOST_NUMBERS


def shortlist_keys(allowance: Allowance, space: Space, most: int | None) -> Asking[Shortlist]:
    """Under a trusted model, from hashed sums. With `most`, only keys that stand out."""
    search, rest = allowance.take(SHORTLIST_SHARE)
    room, summary = MOST_NUMBERS // len(allowance.parties), space.scaled(space.everything)
    if fits_at_once(allowance, space):
        found = yield from summed_averages(search, summary, space.count, "l1")
    else:
        buckets = buckets_for(min(room, space.count))
        scores = yield from ask_sketch(search, summary, space.count, buckets)
        units = max(scores.units, 1)
        found = Averages(scores.sums / units, scores.squares / units**2)
    sizes, error = np.abs(found.values), math.sqrt(np.median(found.variances))
    best = top_k(sizes, most or min(max(room // 2, FEWEST_SHORTLISTED), MOST_SHORTLISTED))
    if most:
        best = best[
            sizes[best]
            > bonferroni_threshold(space.count, laplace_share(found.reach), SPARE) * error
        ]
    missed = np.max(np.delete(sizes, best), initial=0) + POWER * error if error else 1
    step = search.stage("made a shortlist of the keys")
    return Shortlist(np.sort(best), float(missed), rest, (step,))


def _local_means(allowance: Allowance, space: Space, indices: Ints) -> Asking[Averages]:
    """Each user draws one key by its size, and sends its bucket and sign."""
    buckets = odds_buckets(allowance, BUCKET_SHARE)
    scores = yield from ask_sketch(allowance, space.scaled(indices), len(indices), buckets)
    if not scores.units:
        return Averages(np.zeros(len(indices)), np.ones(len(indices)))
    means = scores.sums / scores.signal
    variances = np.maximum(scores.squares, 1) / scores.signal**2
    # That holds the units' mean square, which is no error. It is at least their squared mean.
    mean_square = np.minimum(means**2, 1)
    if space.counts and allowance.model == Model.ITEM_LDP:
        # A row holds 0 or 1, so it is known; but the rows that were not asked may differ.
        asked = scores.units / len(allowance.setting.party_sizes)
        mean_square += asked * (np.clip(means, 0, 1) - np.clip(means, 0, 1) ** 2)
    variances = np.maximum(variances - mean_square / scores.units, variances * FLOOR)
    return Averages(means, variances + np.minimum(means**2, 1) * allowance.setting.usable.error)
