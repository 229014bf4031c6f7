"""Means of all the keys of a long table at once. A unit's entries share one ℓ₁ budget."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.mechanisms import Shape, quietest_sum
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import Average
from dpcli.estimators.fit import Fit
from dpcli.estimators.intervals import LAPLACE_95, NORMAL_95
from dpcli.estimators.sparse.luck import POWER, luck
from dpcli.estimators.sparse.sketch import MOST_NUMBERS, ask_sketch, buckets_for, odds_buckets
from dpcli.estimators.sparse.space import Measured, Shortlist, Space, coordinates, largest

# Between the two powers of two beside the best number of buckets, this picks the nearer.
BUCKET_SHARE = 0.7
# Of a budget, for the shortlist of sites that cannot each send a number for every key.
SHORTLIST_SHARE = 0.5
FEWEST_SHORTLISTED, MOST_SHORTLISTED = 16, 1024


@dataclass(frozen=True)
class Totals:
    """Noisy means over the units, which all have the same error."""

    values: Floats
    error: float
    reach: float = NORMAL_95


def noisy_totals(
    allowance: Allowance, summary: Summary, width: int, shape: Shape
) -> Asking[Totals]:
    mechanism = quietest_sum(allowance.budget, width, shape)
    (report,) = yield [allowance.query(summary, mechanism)]
    if not len(report.parties):
        return Totals(np.zeros(width), 1.0)
    units, sites = allowance.units_at(report.parties), len(report.parties)
    variance = sites * mechanism.variance / units**2 + 1 / (3 * mechanism.grid**2)
    reach = NORMAL_95 + (0 if mechanism.budget.delta else (LAPLACE_95 - NORMAL_95) / sites)
    values = report.values.sum(axis=0, dtype=float) / mechanism.grid / units
    return Totals(values, math.sqrt(variance), reach)


def key_means(allowance: Allowance, space: Space, indices: Ints) -> Asking[Measured]:
    if allowance.model.is_local:
        values, errors = yield from _local_means(allowance, space, indices)
        reach = NORMAL_95
    else:
        totals = yield from noisy_totals(allowance, space.scaled(indices), len(indices), "l1")
        values, errors, reach = totals.values, np.full(len(indices), totals.error), totals.reach
    values, errors = values * space.reach[indices], errors * space.reach[indices]

    def fit(place: int) -> Fit:
        found = Average(float(values[place]), float(errors[place]) ** 2, reach)
        return Fit("direct", found, space.bounds(indices[place]))

    step = f"{allowance.describe()} estimated {coordinates(len(indices))} at once"
    return Measured(indices, values, errors, reach, fit, step)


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
    room = MOST_NUMBERS // len(allowance.parties)
    if fits_at_once(allowance, space):
        totals = yield from noisy_totals(search, space.scaled(space.everything), space.count, "l1")
    else:
        buckets = buckets_for(min(room, space.count))
        scores = yield from ask_sketch(search, space.scaled(space.everything), space.count, buckets)
        units = max(scores.units, 1)
        totals = Totals(scores.sums / units, math.sqrt(np.median(scores.squares)) / units)
    sizes = np.abs(totals.values)
    best = largest(sizes, most or min(max(room // 2, FEWEST_SHORTLISTED), MOST_SHORTLISTED))
    if most:
        least = luck(space.count, totals.reach, chance=1) * totals.error
        best = best[(sizes[best] > least) | (best == best[0])]
    missed = np.max(np.delete(sizes, best), initial=0) + POWER * totals.error
    step = f"{search.describe()} made a shortlist of the keys"
    return Shortlist(np.sort(best), best[:0], float(missed), rest, (step,))


def _local_means(
    allowance: Allowance, space: Space, indices: Ints
) -> Asking[tuple[Floats, Floats]]:
    """Each user draws one key by its size, and sends its bucket and sign."""
    buckets = odds_buckets(allowance, BUCKET_SHARE)
    scores = yield from ask_sketch(allowance, space.scaled(indices), len(indices), buckets)
    if not scores.units:
        return np.zeros(len(indices)), np.ones(len(indices))
    means = scores.sums / scores.signal
    seen = np.clip(means, -1, 1)
    # How the units differ is no error, as far as all were asked. Only counts reveal all of it.
    asked = scores.units / len(allowance.setting.party_sizes)
    ones = space.counts and allowance.setting.rows_per_unit == 1 and allowance.model == "item-ldp"
    known = (seen**2 + ones * asked * np.maximum(seen - seen**2, 0)) / scores.units
    variances = np.maximum(scores.squares, 1) / scores.signal**2
    return means, np.sqrt(np.maximum(variances - known, variances / 20))
