"""Selection where parties are many: each sends a hashed, signed sum of its units' marks.

Fresh parties answer in each round. An entry that has been found is taken out of the question, so
that it stops drowning the smaller ones. After a round that found nothing, the least likely
coordinates are taken out instead.
"""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.steps.sparse import Marks
from dpcli.core.units import Floats
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.sparse.luck import POWER, luck
from dpcli.estimators.sparse.sketch import MOST_NUMBERS, ask_sketch, buckets_for, odds_buckets
from dpcli.estimators.sparse.space import Shortlist, Space, largest

ROUND_SHARES = (0.3, 0.2, 0.2, 0.15, 0.15)
# Cubes nearly silence noise beside a clear entry, and keep 77% of the signal of a faint one.
MARK_POWER = 3
# Later rounds ask about fewer coordinates, so each counts this many times the one before.
LATER_WEIGHT = 1.25
# The share of the coordinates that outlives a round that found nothing, and the fewest.
SURVIVORS, FEWEST_SURVIVORS = 0.5, 8
# The zeros that may be expected on the shortlist, without and with a declared sparsity.
SPARE, SPARE_IF_DECLARED = 0.5, 2.0
# Fewer buckets than a lone entry would like, since a user's marks are several.
BUCKET_SHARE = 0.25
# The mean of a sign's correlation with one of many small terms, over that term's share.
SIGN_GAIN = math.sqrt(2 / math.pi)


def screen(allowance: Allowance, space: Space, sparsity: int | None) -> Asking[Shortlist]:
    """The shortlist's `rest` holds the parties that were not needed."""
    buckets, unasked = _buckets(allowance), allowance
    sums, variances, scores = np.zeros((3, space.count))
    active, sure = space.everything, space.everything[:0]
    threshold = luck(2 * space.count)  # twice the tries pays for looking after every round
    rounds, precision = 0, 0.0
    while rounds < len(ROUND_SHARES) and len(active) and len(sure) < (sparsity or space.count):
        share = ROUND_SHARES[rounds] / sum(ROUND_SHARES[rounds:])
        group, unasked = unasked.take_parties(round(share * len(unasked.parties)))
        marks = (*space.scaled(active), Marks(MARK_POWER))
        found = yield from ask_sketch(group, marks, len(active), buckets, loud=True)
        weight, rounds = LATER_WEIGHT**rounds, rounds + 1
        sums[active] += weight * found.sums
        variances[active] += weight**2 * found.squares
        scores[active] = np.abs(sums[active]) / np.sqrt(np.maximum(variances[active], 1e-300))
        precision += found.signal**2 / max(float(found.squares.mean()), 1)
        passed = scores[active] > threshold
        sure, active = np.union1d(sure, active[passed]), active[~passed]
        if not passed.any() and rounds < len(ROUND_SHARES):
            kept = max(round(SURVIVORS * len(active)), FEWEST_SURVIVORS, 2 * (sparsity or 0))
            active = np.sort(active[largest(scores[active], kept)])

    spare = SPARE if sparsity is None else SPARE_IF_DECLARED
    least = luck(space.count, chance=spare)
    room = (sparsity or space.count) - len(sure)
    best = active[largest(scores[active], max(room, 0))]
    likely = best[(scores[best] > least) | (np.arange(len(best)) + len(sure) == 0)]
    needed = (least + POWER) / math.sqrt(max(precision, 1e-12))
    asked = replace(allowance, parties=np.setdiff1d(allowance.parties, unasked.parties, True))
    step = f"{asked.describe()} marked large coordinates in {rounds} round{'s' * (rounds != 1)}"
    missed = _smallest_entry(needed, space, allowance.setting.rows_per_unit or 1, buckets)
    return Shortlist(np.union1d(sure, likely), sure, missed, unasked, (step,))


def _buckets(allowance: Allowance) -> int:
    if allowance.model.is_local:
        return odds_buckets(allowance, BUCKET_SHARE)
    # As many as leave each bucket with about as much of the units' own scatter as of noise.
    balanced = allowance.information / allowance.units
    return buckets_for(min(balanced, MOST_NUMBERS / len(allowance.parties)))


def _smallest_entry(needed: float, space: Space, rows: float, buckets: int) -> float:
    """The share of its reach at which an entry earns the score `needed` from each unit.

    It is worked out for the noisiest rows that the bounds allow, from units that are alike.
    """
    if space.long:
        return min(needed / SIGN_GAIN, 1)
    noise = np.array([NormalDist().inv_cdf((point + 0.5) / 200) for point in range(200)])
    loudest = math.sqrt(2 * math.log(space.count)) + 1

    def marks(numbers: Floats) -> Floats:
        return np.clip(numbers / loudest, -1, 1) ** MARK_POWER

    entries = np.geomspace(1e-4 / math.sqrt(rows), 1, 400)
    own = marks(entries[:, None] * math.sqrt(rows) + noise)
    others = (space.count - 1) * np.mean(marks(noise) ** 2)
    gains = SIGN_GAIN * np.mean(own / np.sqrt(own**2 + others + 1e-300), axis=1) / buckets**0.5
    return float(entries[np.argmax(gains >= needed)]) if gains[-1] >= needed else 1.0
