"""Private top-k selection: each party names the coordinates in which its total is largest."""

import math

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import (
    POWER,
    SPARE,
    bonferroni_threshold,
    laplace_share,
    top_k,
)
from dpcli.estimators.primitives.vector_averages import noise_of, summed_averages
from dpcli.estimators.sparse.ranges import usual_size
from dpcli.estimators.sparse.space import Shortlist, Space, coordinates
from dpcli.privacy.mechanisms.select_largest import SelectLargest
from dpcli.privacy.steps.step import Summary

# Shares of the budget, each of what the earlier stages left. About half remains for the estimates.
SCALE_SHARE, CHOICES_SHARE, CHECK_SHARE = 0.05, 0.36, 0.18
# A site's choices are mostly noise unless its units times α come to this.
LEAST_POWER = 20
# The entry that choices are planned for, as a share of the scale: the units' usual size.
CHOSEN_SIZE = 0.25
# A curator makes at least this many choices, and all sites together this many.
FEWEST_CHOICES, FEWEST_CHOICES_OF_SITES = 4, 12
MOST_CHOICES = 256
# Choices with few votes are checked only while the error stays below this share of the scale.
CHECK_ERROR = 0.12
# A further round makes up to this many times as many choices, if it can afford that many more.
AGAIN = 3
# Choices are drawn one at a time, so this many over all parties keeps a run quick.
MOST_VOTES = 1200
# For the scale, the choices and their check.
CHOICE_ROUNDS = 3


def can_select(allowance: Allowance) -> bool:
    parties = len(allowance.parties)
    return parties == 1 or allowance.units / parties * allowance.alpha >= LEAST_POWER


def select_top_k(
    known: Shortlist, space: Space, sparsity: int | None, noise: float, expected: int = 0
) -> Asking[Shortlist]:
    """Add to a shortlist. A noisy mean of each choice then weeds out those that were noise."""
    for_scale, rest = known.rest.take(SCALE_SHARE)
    for_choices, rest = rest.take(CHOICES_SHARE)
    for_check, rest = rest.take(CHECK_SHARE)
    voters, _ = for_choices.take_parties(MOST_VOTES)
    others = space.without(known.indices)
    wanted = None if sparsity is None else sparsity - len(known.indices)
    count = _choices_each(voters, len(others), wanted, expected)
    spare = min(
        int(CHECK_ERROR / math.sqrt(noise_of(for_check, 1, "box"))), FEWEST_CHOICES_OF_SITES
    )

    scale = yield from usual_size(for_scale, space, others)
    choices, unchosen = yield from _vote(
        voters, space.scaled(others, scale), len(others), count, spare
    )
    real, unchecked = yield from _check(
        for_check, space.scaled(others[choices], scale), len(choices), count
    )
    indices = np.union1d(known.indices, others[choices][real[: 2 * (wanted or len(real))]])

    # A party's own mean strays by sampling, and an entry must beat most of the zeros that do.
    sampling = (
        bonferroni_threshold(space.count)
        / 2
        * noise
        / math.sqrt(voters.units / len(voters.parties))
    )
    missed = min(known.missed, math.hypot(max(unchosen, unchecked) * scale, sampling))
    step = known.rest.less(rest).stage(f"picked and checked {coordinates(len(choices))}")
    longer = Shortlist(indices, missed, rest, (*known.steps, step))
    # If every choice was real, there may be more entries like the last. Votes add up, so each of
    # several parties may miss those more often.
    size = min(unchecked, 1) * math.sqrt(len(voters.parties))
    more = min(AGAIN * count, int(_affordable(voters, len(others), size) / AGAIN))
    unfinished = len(real) >= count and len(indices) < (sparsity or space.count)
    if unfinished and more >= count and rest.rounds >= CHOICE_ROUNDS:
        return (yield from select_top_k(longer, space, sparsity, noise, more))
    return longer


def _vote(
    voters: Allowance, summary: Summary, among: int, count: int, spare: int
) -> Asking[tuple[Ints, float]]:
    """The places of the most picked, ascending, and the size at which an entry is among them.

    Those with too few votes to rule out chance make up the number `spare`.
    """
    mechanism = SelectLargest(Budget(voters.budget.alpha), among, count)
    (report,) = yield [voters.query(summary, mechanism)]
    votes, parties = np.bincount(report.values.ravel(), minlength=among), len(voters.parties)
    enough = _chance_votes(parties * count / among, among) if parties > 1 else 1
    fewest = max(min(int(np.sum(votes > 0)), spare), 1)
    choices = top_k(votes.astype(float), max(int(np.sum(votes >= enough)), fewest))
    # The share of the parties that must choose an entry for it to have enough in 19 runs of 20.
    share = min((enough + POWER * math.sqrt(enough) + 1) / max(len(report.parties), 1), 0.95)
    return np.sort(choices), count * math.log(among / count * share / (1 - share) + 1) / _power(
        voters
    )


def _check(
    allowance: Allowance, summary: Summary, choices: int, count: int
) -> Asking[tuple[Ints, float]]:
    """The places of the choices that stand out, largest first, and the size that one could miss."""
    found = yield from summed_averages(allowance, summary, choices, "box")
    sizes, error = np.abs(found.values), math.sqrt(found.variances[0])
    least = bonferroni_threshold(choices, laplace_share(found.reach), SPARE) * error
    real = top_k(sizes, int(np.sum(sizes > least)))
    # Where each party's `count` choices ran out, the next entry may be as large as the last.
    return real, POWER * error + (float(sizes[real[count - 1]]) if len(real) >= count else least)


def _power(voters: Allowance) -> float:
    """A lone choice's odds grow e-fold with each 1/power of the scale that an entry has."""
    return voters.units / len(voters.parties) * voters.alpha / 4


def _affordable(voters: Allowance, among: int, size: float) -> float:
    """The choices that a party can make and still find entries of this share of the scale."""
    return size * _power(voters) / (math.log(among) + 2)


def _choices_each(voters: Allowance, among: int, wanted: int | None, expected: int) -> int:
    parties, affordable = len(voters.parties), _affordable(voters, among, CHOSEN_SIZE)
    # A larger budget goes half on more entries, and half on smaller ones.
    affordable = min(affordable, math.sqrt(FEWEST_CHOICES * affordable))
    fewest = (wanted or FEWEST_CHOICES) if parties == 1 else FEWEST_CHOICES_OF_SITES // parties
    most = min(2 * wanted if wanted else MOST_CHOICES, MOST_VOTES // parties, among)
    return min(max(int(affordable), fewest, expected, 1), most)


def _chance_votes(mean: float, tries: int) -> int:
    """The fewest votes that only about one of `tries` zeros gets, by Poisson's law."""
    from scipy.special import pdtrc

    return 1 + int(np.argmax(tries * pdtrc(np.arange(3 * mean + 29), mean) <= 1))
