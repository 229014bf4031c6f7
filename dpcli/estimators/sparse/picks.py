"""Selection by private picks: each party names the coordinates in which its total is largest."""

import math

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.mechanisms import SelectLargest
from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.sparse.luck import POWER, SPARE, laplace_share, luck
from dpcli.estimators.sparse.ranges import usual_size
from dpcli.estimators.sparse.space import Shortlist, Space, coordinates, largest
from dpcli.estimators.vector_averages import summed_averages

# Shares of the budget, each of what the earlier stages left. About half remains for the estimates.
SCALE_SHARE, PICKS_SHARE, CHECK_SHARE = 0.05, 0.36, 0.18
# A site's picks are mostly luck unless its units times α come to this.
LEAST_POWER = 20
# A party makes as many picks as can each find an entry of this share of the units' usual size.
PICKED_SIZE = 0.25
# All parties together make at least this many picks, and this many are checked even on one vote.
FEWEST_PICKS, FEWEST_PICKS_OF_SITES = 4, 12
MOST_PICKS = 256
# Picks are drawn one at a time, so this many over all parties keeps a run quick.
MOST_VOTES = 1200


def can_pick(allowance: Allowance) -> bool:
    parties = len(allowance.parties)
    return parties == 1 or allowance.units / parties * allowance.alpha >= LEAST_POWER


def pick(known: Shortlist, space: Space, sparsity: int | None, noise: float) -> Asking[Shortlist]:
    """Add to a shortlist. A noisy mean of each pick then weeds out those that were luck."""
    for_scale, rest = known.rest.take(SCALE_SHARE)
    for_picks, rest = rest.take(PICKS_SHARE)
    for_check, rest = rest.take(CHECK_SHARE)
    others = space.without(known.indices)
    scale = yield from usual_size(for_scale, space, others)
    voters, _ = for_picks.take_parties(MOST_VOTES)
    wanted = sparsity and sparsity - len(known.indices)
    count = _picks_each(voters, len(others), wanted)
    mechanism = SelectLargest(Budget(voters.budget.alpha), len(others), count)
    (report,) = yield [voters.query(space.scaled(others, scale), mechanism)]
    votes = np.bincount(report.values.ravel(), minlength=len(others))
    enough = _lucky_votes(len(voters.parties) * count / len(others), len(others))
    picks = others[_most_voted(votes, enough if len(voters.parties) > 1 else 1)]

    found = yield from summed_averages(for_check, space.scaled(picks, scale), len(picks), "box")
    error = math.sqrt(found.variances[0])
    least = luck(len(picks), laplace_share(found.reach), SPARE) * error
    sizes = np.abs(found.values)
    kept = largest(sizes, min(np.count_nonzero(sizes > least), 2 * (wanted or len(picks))))

    missed = max(_smallest_picked(voters, len(others), count, enough), least + POWER * error)
    if len(kept) >= count:
        # The picks ran out, so the next entry may be as large as the last.
        missed = max(missed, float(sizes[kept[count - 1]]) + POWER * error)
    sampling = luck(space.count) * noise / math.sqrt(voters.units / len(voters.parties))
    spent = for_scale.alpha + for_picks.alpha + for_check.alpha
    step = f"α = {spent:.3g} picked and checked {coordinates(len(picks))}"
    return Shortlist(
        np.union1d(known.indices, picks[kept]),
        min(known.missed, math.hypot(missed * scale, sampling / 2)),
        rest,
        (*known.steps, step),
    )


def _power(voters: Allowance) -> float:
    """A lone pick's odds grow e-fold with each 1/power of the scale that an entry has."""
    return voters.units / len(voters.parties) * voters.alpha / 4


def _picks_each(voters: Allowance, among: int, wanted: int | None) -> int:
    parties = len(voters.parties)
    affordable = PICKED_SIZE * _power(voters) / (math.log(among) + 2)
    fewest = (wanted or FEWEST_PICKS) if parties == 1 else FEWEST_PICKS_OF_SITES // parties
    most = min(2 * wanted if wanted else MOST_PICKS, MOST_VOTES // parties, among)
    return min(max(int(affordable), fewest, 1), most)


def _most_voted(votes: Ints, enough: int) -> Ints:
    """Ascending, and never empty."""
    cast = max(np.count_nonzero(votes), 1)
    count = max(np.count_nonzero(votes >= enough), min(cast, FEWEST_PICKS_OF_SITES))
    return np.sort(largest(votes.astype(float), count))


def _smallest_picked(voters: Allowance, among: int, count: int, enough: int) -> float:
    """The share of the scale at which an entry gets enough votes in 19 runs of 20."""
    share = min((enough + POWER * math.sqrt(enough) + 1) / len(voters.parties), 0.95)
    return count * math.log(among / count * share / (1 - share) + 1) / _power(voters)


def _lucky_votes(mean: float, tries: int) -> int:
    """The fewest votes that only about one of `tries` zeros gets, by Poisson's law."""
    votes: Floats = np.arange(1.0, 3 * mean + 30)
    chances = np.exp(np.cumsum(np.log(mean / votes)) - mean)
    return int(votes[np.argmax(tries * np.cumsum(chances[::-1])[::-1] <= 1)])
