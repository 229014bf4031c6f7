"""Selection in a wide table, where a curator or the sites add the noise.

Two searches make up for each other. A noisy sum of the units' marks finds any number of entries
that single units can see. Private picks find a few that show only in a party's total.
"""

import math

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.mechanisms import SelectLargest, quietest_sum
from dpcli.core.queries import Asking
from dpcli.core.steps.sparse import Marks
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.sparse.keys import noisy_totals
from dpcli.estimators.sparse.luck import POWER, luck
from dpcli.estimators.sparse.ranges import usual_size
from dpcli.estimators.sparse.screen import screen
from dpcli.estimators.sparse.space import Shortlist, Space, coordinates, largest

# Shares of the budget, each of what the earlier stages left. About half remains for the estimates.
MARKS_SHARE, SCALE_SHARE, PICKS_SHARE, CHECK_SHARE = 0.12, 0.06, 0.28, 0.15
# The share for the marks where sites are too small to pick, and where they are too few to vote.
MARKS_ALONE_SHARE, MARKS_FEW_SITES_SHARE = 0.5, 0.25
# A sum has an ℓ₁ budget, which noise uses up faster than it does a sign's. So marks are sharper.
MARK_POWER = 6
# From this many sites on, each sends a few hashed sums in place of one for every coordinate.
MANY_SITES = 200
# A party's picks are mostly luck unless its units times α come to this.
LEAST_PICKING_POWER = 20
# A party makes as many picks as can each find an entry of this share of the units' usual size.
PICKED_SIZE = 0.25
FEWEST_PICKS, MOST_PICKS = 3, 256
# Picks are drawn one at a time, so this many over all parties keeps a run quick.
MOST_VOTES = 1200
# The zeros that may be expected to pass the check.
SPARE = 0.3


def nominate(allowance: Allowance, space: Space, sparsity: int | None) -> Asking[Shortlist]:
    parties = len(allowance.parties)
    can_pick = parties == 1 or allowance.units / parties * allowance.alpha >= LEAST_PICKING_POWER
    share = MARKS_FEW_SITES_SHARE if 1 < parties < MANY_SITES else MARKS_SHARE
    for_marks, rest = allowance.take(share if can_pick else MARKS_ALONE_SHARE)
    search = screen if parties >= MANY_SITES else _sum_marks
    marked = yield from search(for_marks, space, sparsity)
    sure, steps = marked.sure, marked.steps
    if not can_pick or len(sure) in (sparsity, space.count):
        return Shortlist(marked.indices, sure, marked.missed, rest, steps)

    for_scale, rest = rest.take(SCALE_SHARE)
    for_picks, rest = rest.take(PICKS_SHARE)
    for_check, rest = rest.take(CHECK_SHARE)
    others = space.without(sure)
    scale = yield from usual_size(for_scale, space, others)
    picks, missed = yield from _vote(for_picks, space, others, scale, sparsity)
    nominees = np.union1d(picks, marked.indices)
    # Entries beyond the scale would all look alike, and the check must rank them.
    shrink = 1 if sparsity and len(sure) > sparsity else scale
    totals = yield from noisy_totals(
        for_check, space.scaled(nominees, shrink), len(nominees), "box"
    )
    sizes, known = np.abs(totals.values), np.isin(nominees, sure)
    least = luck(len(nominees), totals.reach, SPARE) * totals.error
    passed = known | (sizes > least) | (sizes == sizes.max()) & ~known.any()
    kept = nominees[passed][largest(sizes[passed], 2 * (sparsity or space.count))]
    spent = for_scale.alpha + for_picks.alpha + for_check.alpha
    steps += (f"α = {spent:.3g} picked and checked {coordinates(len(nominees))}",)
    missed = min(marked.missed, max(missed * scale, (least + POWER * totals.error) * shrink))
    return Shortlist(np.sort(kept), np.intersect1d(sure, kept), missed, rest, steps)


def _sum_marks(allowance: Allowance, space: Space, sparsity: int | None) -> Asking[Shortlist]:
    marks = (*space.scaled(space.everything), Marks(MARK_POWER))
    totals = yield from noisy_totals(allowance, marks, space.count, "l1")
    # A unit's squared marks add up to at most 1, which zeros share about evenly.
    error = math.sqrt(totals.error**2 + 1 / (allowance.units * space.count))
    least = luck(space.count, totals.reach) * error
    sizes = np.abs(totals.values)
    sure = np.flatnonzero(sizes > least)
    # An entry that stands clear of a unit's own noise gets at least a quarter of its marks.
    clear = (math.sqrt(2 * math.log(space.count)) + 2) / (
        allowance.setting.rows_per_unit or 1
    ) ** 0.5
    missed = min(clear, 1) if least + POWER * error < 0.25 else 1
    step = f"{allowance.describe()} summed the marks on large coordinates"
    return Shortlist(np.union1d(sure, largest(sizes, 1)), sure, missed, allowance, (step,))


def _vote(
    allowance: Allowance, space: Space, among: Ints, scale: float, sparsity: int | None
) -> Asking[tuple[Ints, float]]:
    """The most picked coordinates, and the share of `scale` at which an entry is among them."""
    voters, _ = allowance.take_parties(MOST_VOTES)
    parties = len(voters.parties)
    # A pick's odds grow e-fold with each 1/power of the scale that an entry has.
    power = voters.units / parties * voters.alpha / 4
    affordable = PICKED_SIZE * power / (math.log(len(among)) + 2)
    most = min(2 * sparsity if sparsity else MOST_PICKS, MOST_VOTES // parties, len(among))
    fewest = 1 if parties > 1 else sparsity or FEWEST_PICKS
    count = min(max(int(affordable), fewest), most)
    mechanism = SelectLargest(Budget(voters.budget.alpha), len(among), count)
    (report,) = yield [voters.query(space.scaled(among, scale), mechanism)]
    votes = np.bincount(report.values.ravel(), minlength=len(among))
    least = _lucky_votes(parties * count / len(among), len(among)) if parties > 1 else 1
    best = largest(votes.astype(float), MOST_PICKS + (sparsity or 0))
    # The share of the parties that must pick an entry for it to have enough votes.
    needed = min((least + POWER * math.sqrt(least) + 1) / parties, 0.95)
    missed = count * math.log(len(among) / count * needed / (1 - needed) + 1) / power
    return among[best[votes[best] >= least]], missed + _own_noise(voters, scale)


def _own_noise(voters: Allowance, scale: float) -> float:
    """How far a party's mean strays by sampling, as a share of the scale."""
    return 2 / math.sqrt(voters.units / len(voters.parties))


def _lucky_votes(mean: float, tries: int) -> int:
    """The fewest votes that only about one of `tries` zeros gets, by Poisson's law."""
    votes: Floats = np.arange(1.0, 3 * mean + 30)
    chances = np.exp(np.cumsum(np.log(mean / votes)) - mean)
    return int(votes[np.argmax(tries * np.cumsum(chances[::-1])[::-1] <= 1)])
