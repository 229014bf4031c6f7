"""Private top-k selection: each party names the coordinates in which its total is largest."""

import math
from dataclasses import replace

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import (
    POWER,
    SPARE,
    bonferroni_threshold,
    laplace_share,
    top_k,
)
from dpcli.estimators.primitives.sums import noisy_sum
from dpcli.estimators.sparse.space import Shortlist, Space, coordinates
from dpcli.privacy.mechanisms.select_largest import SelectLargest

CHOICE_ROUNDS = 2
# Of the budget that is left. It is less once there are entries, whose estimates need the rest.
SHARE, SHARE_BESIDE_OTHERS = 0.42, 0.24
# Of that, for the check.
CHECK_SHARE = 0.3
# Choices are planned for an entry of this share of the units' usual size.
CHOSEN_SIZE = 0.25
FEWEST_CHOICES, MOST_CHOICES = 4, 256
# More are made, twice as many, while over this share of them are real.
MOSTLY = 0.75
# Choices are drawn one at a time, so this many over all parties keeps a run quick.
MOST_VOTES = 1200


def with_choices(
    known: Shortlist, space: Space, sparsity: int | None, fewest: int = FEWEST_CHOICES
) -> Asking[Shortlist]:
    """Add to a shortlist, with values clipped to its size. A noisy sum weeds out idle choices."""
    others, wanted = space.without(known.indices), (sparsity or space.count) - len(known.indices)
    if wanted <= 0 or known.rest.rounds < CHOICE_ROUNDS:
        return known
    spent, rest = known.rest.take(SHARE_BESIDE_OTHERS if len(known.indices) else SHARE)
    for_check, for_choices = spent.take(CHECK_SHARE)
    voters, _ = for_choices.take_parties(MOST_VOTES)
    parties, lone = len(voters.parties), _smallest_entry(voters, len(others))
    # A larger budget goes half on more entries, and half on smaller ones.
    affordable = int(math.sqrt(FEWEST_CHOICES * CHOSEN_SIZE / lone))
    count = max(affordable, wanted if sparsity else fewest)
    count = min(count, 2 * wanted, MOST_CHOICES, len(others))
    each = max(min(int(CHOSEN_SIZE / lone), count, MOST_VOTES // parties), -(-count // parties))
    if each * lone > (1 if len(known.indices) else 2):
        return known
    mechanism = SelectLargest(Budget(voters.budget.alpha), len(others), each)
    (report,) = yield [voters.query(space.scaled(others, known.size), mechanism)]
    votes = np.bincount(report.values.ravel(), minlength=len(others))
    chosen = others[np.sort(top_k(votes.astype(float), count))]

    sums = yield from noisy_sum(for_check, space.scaled(chosen, known.size), count)
    sizes, error = np.abs(sums.values) / sums.count, float(sums.errors[0]) / sums.count
    least = bonferroni_threshold(count, laplace_share(sums.reach), SPARE / 4) * error
    real = chosen[sizes > least]
    # If every choice was real, there may be more entries as large as the last.
    unchosen = float(sizes.min()) if len(real) == count < len(others) else least
    # A party's own mean strays by sampling, and an entry must beat most of the zeros that do.
    missed = math.hypot(
        max(each * lone, unchosen + POWER * error), (voters.units / parties) ** -0.5
    )
    step = spent.stage(f"chose and checked {coordinates(count)}")
    longer = replace(
        known,
        indices=np.union1d(known.indices, real),
        missed=min(known.missed, missed * known.size),
        rest=rest,
        steps=(*known.steps, step),
    )
    if len(real) <= MOSTLY * count:
        return longer
    return (yield from with_choices(longer, space, sparsity, 2 * count))


def _smallest_entry(voters: Allowance, among: int) -> float:
    """The share of the size at which an entry wins, if each party makes one choice.

    Its odds grow e-fold with each 4/α of a party's total, and must lift it clear of chance votes.
    """
    rivals = among / len(voters.parties)
    odds = 1 + 4 * math.sqrt(rivals) + 5 * rivals
    return math.log(odds) * 4 * len(voters.parties) / (max(voters.units, 1) * voters.alpha)
