"""Selection in a wide table, where a curator or the sites add the noise.

Two searches make up for each other. A noisy sum of the units' marks finds any number of entries
that single units can see. Private choices find a few that show only in a party's total.
"""

import math
from dataclasses import replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import (
    POWER,
    SPARE,
    bonferroni_threshold,
    laplace_share,
    top_k,
)
from dpcli.estimators.primitives.vector_averages import noise_of, summed_averages
from dpcli.estimators.sparse.screen import screen
from dpcli.estimators.sparse.space import Shortlist, Space
from dpcli.estimators.sparse.top_k import CHOICE_ROUNDS, can_select, select_top_k
from dpcli.privacy.steps.sparse import Marks

# From this many sites on, each sends a few hashed sums in place of one for every coordinate.
MANY_SITES = 200
# A sum has an ℓ₁ budget, which noise uses up faster than it does a sign's. So marks are sharper.
MARK_POWER = 6
# The marks get what it takes to find an entry that has this share of them, within these shares
# of the budget. If they need the most, choices would starve the estimates and are left out.
WANTED_MARK, MARKS_SHARES = 0.04, (0.05, 0.5)
# Where sites are many, choices are so much the stronger that the marks get only this.
HASHED_MARKS_SHARE = 0.15
# Marks rank entries only roughly, so the estimates choose among this many for each that is wanted.
CHOICE = 4
# Choices are left out if an entry would have to be clear to lie this many standard errors from 0.
STARVED = 8


def nominate(
    allowance: Allowance, space: Space, sparsity: int | None, noise: float
) -> Asking[Shortlist]:
    """`noise` is the standard deviation of a unit's zeros, as a share of the reach."""
    clear = noise * (math.sqrt(2 * math.log(space.count)) + 2)
    nothing = space.everything[:0]
    if clear > 1 and can_select(allowance) and allowance.rounds >= CHOICE_ROUNDS:
        return (
            yield from select_top_k(Shortlist(nothing, 1, allowance, ()), space, sparsity, noise)
        )
    share = _marks_share(allowance, space)
    for_marks, rest = allowance.take(share)
    if len(allowance.parties) >= MANY_SITES:
        marked = yield from screen(
            for_marks.before(CHOICE_ROUNDS * (share < MARKS_SHARES[1])), space, sparsity, noise
        )
    else:
        marked = yield from _sum_marks(for_marks, space, sparsity, clear)
    marked = replace(marked, rest=rest)
    # Choices find entries that are not clear, and take about half of what is left to estimate with.
    error = 2 * math.sqrt(noise_of(rest, len(marked.indices) + 1, "box"))
    starved = share == MARKS_SHARES[1] or (len(marked.indices) and STARVED * error > clear)
    if starved or rest.rounds < CHOICE_ROUNDS or len(marked.indices) >= (sparsity or space.count):
        return marked
    return (yield from select_top_k(marked, space, sparsity, noise))


def _marks_share(allowance: Allowance, space: Space) -> float:
    if not can_select(allowance) or allowance.rounds <= CHOICE_ROUNDS:
        return MARKS_SHARES[1]
    if len(allowance.parties) >= MANY_SITES:
        return HASHED_MARKS_SHARE
    by_chance = bonferroni_threshold(space.count, laplace_share=1 / len(allowance.parties))
    error = math.sqrt(noise_of(allowance, space.count, "l1"))
    return float(np.clip(by_chance * error / WANTED_MARK, *MARKS_SHARES))


def _sum_marks(
    allowance: Allowance, space: Space, sparsity: int | None, clear: float
) -> Asking[Shortlist]:
    """An entry of the size `clear` stands out among a unit's zeros."""
    marks = (*space.scaled(space.everything), Marks(MARK_POWER))
    found = yield from summed_averages(allowance, marks, space.count, "l1")
    # A unit's squared marks add up to at most 1, which the zeros share about evenly.
    error = math.sqrt(found.variances[0] + 1 / (allowance.units * space.count))
    least = bonferroni_threshold(space.count, laplace_share(found.reach), SPARE) * error
    sizes = np.abs(found.values)
    kept = top_k(sizes, min(int(np.sum(sizes > least)), CHOICE * (sparsity or space.count)))
    # A clear entry shares a unit's marks with the others, and with about two of its zeros.
    missed = min(clear, 1) if least + POWER * error < 1 / (len(kept) + 3) else 1
    step = allowance.stage("summed the marks on large coordinates")
    return Shortlist(np.sort(kept), missed, allowance, (step,))
