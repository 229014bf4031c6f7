"""Selection where parties are many: each sends a hashed, signed sum of its units' marks.

Fresh parties answer in each round. An entry that has been found is taken out of the question, so
that it stops drowning the smaller ones. After a round that found nothing, the least likely
coordinates are taken out instead.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import POWER, SPARE, bonferroni_threshold, top_k
from dpcli.estimators.sparse.sketch import MOST_NUMBERS, ask_sketch, buckets_for, odds_buckets
from dpcli.estimators.sparse.space import Shortlist, Space
from dpcli.privacy.steps.sparse import Marks

ROUND_SHARES = (0.3, 0.2, 0.2, 0.15, 0.15)
# Cubes nearly silence noise beside a clear entry, and keep 77% of the signal of a faint one.
MARK_POWER = 3
# Later rounds ask about fewer coordinates, so each counts this many times the one before.
LATER_WEIGHT = 1.25
# The chance that a round takes some zero for an entry. That costs only a place on the shortlist.
MISTAKEN = 0.015
# The share of the coordinates that outlives a round that found nothing, and the fewest.
SURVIVORS, FEWEST_SURVIVORS = 0.5, 8
# The zeros that may be expected on the shortlist where a declared sparsity limits its length.
SPARE_IF_DECLARED = 2.0
# Scores rank entries only roughly, so the estimates choose among this many for each one wanted.
CHOICE = 2
# Fewer buckets than a lone entry would like, since a user's marks are several.
BUCKET_SHARE = 0.25
# The usual square of the mark on an entry that has yet to be found.
RIVAL = 0.4
# The correlation of a sum's sign with one of its many terms, over that term's share of the norm.
SIGN_GAIN = math.sqrt(2 / math.pi)


@dataclass(frozen=True)
class RoundScore:
    """What a round added to a usual coordinate's score."""

    signal: float  # if every unit had marked that coordinate alone
    variance: float
    found_before: int


def screen(
    allowance: Allowance, space: Space, sparsity: int | None, noise: float
) -> Asking[Shortlist]:
    """The shortlist's `rest` holds the parties that were not needed.

    `noise` is the standard deviation of a unit's zeros, as a share of the reach.
    """
    buckets, unasked, wanted = _buckets(allowance), allowance, sparsity or space.count
    sums, variances, scores = np.zeros((3, space.count))
    active, found = space.everything, space.everything[:0]
    rounds: list[RoundScore] = []
    shares = ROUND_SHARES[: allowance.turns(len(ROUND_SHARES))[0]]
    for turn, share in enumerate(shares):
        size = round(len(unasked.parties) * share / sum(shares[turn:]))
        group, unasked = unasked.take_parties(size)
        marks = (*space.scaled(active), Marks(MARK_POWER))
        heard = yield from ask_sketch(group, marks, len(active), buckets, loud=True)
        weight = LATER_WEIGHT**turn
        rounds.append(
            RoundScore(weight * heard.signal, weight**2 * heard.squares.mean(), len(found))
        )
        sums[active] += weight * heard.sums
        variances[active] += weight**2 * heard.squares
        # At a zero the signs are fair coins, so its score has no longer tails than a normal one.
        scores[active] = np.abs(sums[active]) / np.sqrt(np.maximum(variances[active], 1e-300))
        passed = scores[active] > bonferroni_threshold(space.count, chance=MISTAKEN)
        found = np.append(found, active[top_k(scores[active], int(passed.sum()))])
        active = active[~passed]
        if not len(active) or len(found) >= wanted:
            break
        if not passed.any():
            kept = max(round(SURVIVORS * len(active)), FEWEST_SURVIVORS, 2 * (sparsity or 0))
            active = np.sort(active[top_k(scores[active], kept)])

    least = bonferroni_threshold(
        space.count, chance=SPARE if sparsity is None else SPARE_IF_DECLARED
    )
    best = active[top_k(scores[active], max(wanted - len(found), 0))]
    listed = np.union1d(found[: CHOICE * wanted], best[scores[best] > least])
    asked = allowance.without(unasked)
    turns = f"{len(rounds)} round{'s' * (len(rounds) != 1)}"
    missed = _smallest_entry(least + POWER, rounds, space, noise, len(listed), buckets)
    step = asked.stage(f"marked large coordinates in {turns}")
    return Shortlist(listed, missed, unasked, (step,))


def _buckets(allowance: Allowance) -> int:
    if allowance.model.is_local:
        return odds_buckets(allowance, BUCKET_SHARE)
    # As many as leave each bucket with about as much of the units' own scatter as of noise.
    balanced = allowance.information / allowance.units
    return buckets_for(min(balanced, MOST_NUMBERS / len(allowance.parties)))


def _smallest_entry(
    score: float,
    rounds: Sequence[RoundScore],
    space: Space,
    noise: float,
    listed: int,
    buckets: int,
) -> float:
    """The share of its reach at which an entry is expected to earn this score."""
    needed = score * math.sqrt(sum(each.variance for each in rounds))
    if space.long:
        # A unit's weights add up to at most 1, so a key earns about its share or more.
        signal = SIGN_GAIN * sum(each.signal for each in rounds)
        return needed / signal if needed < signal else 1.0
    normal = np.array([NormalDist().inv_cdf((point + 0.5) / 100) for point in range(100)])
    loudest = math.sqrt(2 * math.log(space.count)) + 1
    entries = np.geomspace(1e-4 * noise, 1, 300)
    own = np.clip((entries[:, None] / noise + normal) / loudest, -1, 1) ** MARK_POWER
    zeros = space.count * math.prod(range(1, 2 * MARK_POWER, 2)) / loudest ** (2 * MARK_POWER)
    earned = sum(
        each.signal * _gain(own, zeros + RIVAL * max(listed - each.found_before, 0), buckets)
        for each in rounds
    )
    return float(entries[np.asarray(earned > needed)].min(initial=1))


def _gain(own: Floats, others: float, buckets: int) -> Floats:
    """What one unit adds to a score, on average over each row of marks.

    `others` is the sum of its other marks' squares. With few buckets the mark sways a sign; with
    many it has a bucket to itself, which is drawn by its square.
    """
    share = own / np.sqrt(own**2 + others)
    swayed, drawn = SIGN_GAIN * share / math.sqrt(buckets), share * np.abs(share)
    return np.maximum(swayed.mean(axis=1), drawn.mean(axis=1))
