"""Selection where parties are many: each sends a hashed, signed sum of its units' marks.

Fresh parties answer in each round. An entry that has been found is taken out of the question, so
that it stops drowning the smaller ones. After a later round that found nothing, the least likely
half of the coordinates is taken out instead.
"""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import POWER, SPARE, bonferroni_threshold, top_k
from dpcli.estimators.sparse.sketch import MOST_NUMBERS, buckets_for, odds_buckets, sketch_sums
from dpcli.estimators.sparse.space import Shortlist, Space
from dpcli.privacy.steps.sparse import Marks

ROUNDS = 5
# Cubes nearly silence noise beside a clear entry, and keep 77% of the signal of a faint one.
MARK_POWER = 3
# The zeros that may be expected on a shortlist where more entries are known to be likely.
MANY_SPARE = 2.0
# Scores rank entries only roughly, so the estimates choose among this many for each one wanted.
CHOICE = 2
# Fewer buckets than a lone entry would like, since a user's marks are several.
BUCKET_SHARE = 0.25
# The correlation of a sum's sign with one of its many terms, over that term's share of the norm.
SIGN_GAIN = math.sqrt(2 / math.pi)


def screen(allowance: Allowance, space: Space, sparsity: int | None) -> Asking[Shortlist]:
    """`rest` has the parties that were not needed, and `missed` is a share of the units' marks."""
    buckets, unasked, wanted = _buckets(allowance), allowance, sparsity or space.count
    sums, variances, scores = np.zeros((3, space.count))
    active, found, counted = space.everything, space.everything[:0], 0.0
    rounds, _ = allowance.turns(ROUNDS)
    for turn in range(rounds):
        group, unasked = unasked.take_parties(round(len(unasked.parties) / (rounds - turn)))
        marks = (*space.scaled(active), Marks(MARK_POWER))
        heard = yield from sketch_sums(group, marks, len(active), buckets, loud=True)
        sums[active] += heard.values
        variances[active] += heard.variances
        counted, variance = counted + heard.count, variances[active].mean()
        # At a zero the signs are fair coins, so its score has no longer tails than a normal one.
        scores[active] = np.abs(sums[active]) / np.sqrt(variances[active])
        passed = scores[active] > bonferroni_threshold(space.count * rounds)
        found = np.append(found, active[top_k(scores[active], int(passed.sum()))])
        active = active[~passed]
        if not len(active) or len(found) >= wanted:
            break
        if turn and not passed.any():
            kept = max(len(active) // 2, CHOICE * (sparsity or 4))
            active = np.sort(active[top_k(scores[active], kept)])
    least = bonferroni_threshold(space.count, chance=MANY_SPARE if sparsity else SPARE)
    best = active[top_k(scores[active], max(wanted - len(found), 0))]
    listed = np.union1d(found[: CHOICE * wanted], best[scores[best] > least])
    missed = (least + POWER) * math.sqrt(variance) / (SIGN_GAIN * counted)
    step = allowance.without(unasked).stage("marked large coordinates")
    return Shortlist(listed, missed, unasked, (step,))


def in_sizes(marked: Shortlist, allowance: Allowance, space: Space) -> Shortlist:
    """With `missed` as the entry that earns those marks, in a wide table.

    That is rough: it takes a unit's zeros to be normal noise, the largest of the usual size.
    """
    largest = math.sqrt(2 * math.log(space.count + 1))
    normal = np.array([NormalDist().inv_cdf((point + 0.5) / 100) for point in range(100)])
    entries = np.geomspace(1e-3, 3 * largest, 200)  # in standard deviations of that noise
    own = np.clip(entries[:, None] + normal, -largest - 1, largest + 1) ** MARK_POWER
    zeros = space.count * math.prod(range(1, 2 * MARK_POWER, 2))
    shares = own / np.sqrt(own**2 + zeros)
    # With few buckets a mark sways a sign; with many it has one to itself, drawn by its square.
    swayed = shares.mean(axis=1) / math.sqrt(_buckets(allowance))
    earned = np.maximum(swayed, (shares * np.abs(shares)).mean(axis=1))
    missed = (entries[earned > marked.missed] * marked.size / largest).min(initial=1)
    return replace(marked, missed=float(missed))


def _buckets(allowance: Allowance) -> int:
    if allowance.model.is_local:
        return odds_buckets(allowance, BUCKET_SHARE)
    # As many as leave each bucket with about as much of the units' own scatter as of noise.
    balanced = allowance.information / allowance.units
    return buckets_for(min(balanced, MOST_NUMBERS / len(allowance.parties)))
