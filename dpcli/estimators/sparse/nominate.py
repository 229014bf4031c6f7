"""A shortlist of the coordinates that are worth estimating.

In a wide table, two searches make up for each other where a holder or the sites add the noise. A
sum of the units' marks finds any number of entries that single units can see. Private choices find
a few that show only in a party's total.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.spans import in_just_one
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.clip import choose_cap
from dpcli.estimators.primitives.selection import (
    POWER,
    SPARE,
    bonferroni_threshold,
    laplace_share,
    top_k,
)
from dpcli.estimators.primitives.sums import noisy_sum, sum_error
from dpcli.estimators.sparse.choices import CHOICE_ROUNDS, with_choices
from dpcli.estimators.sparse.screen import CHOICE, MANY_SPARE, in_sizes, screen
from dpcli.estimators.sparse.space import Shortlist, Space
from dpcli.privacy.steps.basic import Norm
from dpcli.privacy.steps.sparse import Marks

# The published half of the local users selects.
SELECTING_SHARE = 0.5
# For the size of a usual unit's largest value, which lies within these shares of the reach.
SIZE_SHARE, SIZES = 0.03, Bounds(2.0**-10, 1)
# From this many sites on, each sends a few hashed sums in place of one for every coordinate.
MANY_SITES = 200
# A sum has an ℓ₁ budget, which noise uses up faster than it does a sign's. So marks are sharper.
MARK_POWER = 6
# The marks get what it takes to find an entry that has this share of them, within these shares.
WANTED_MARK, MARKS_SHARES = 0.04, (0.05, 0.4)


def ask_users(allowance: Allowance, space: Space, sparsity: int | None) -> Asking[Shortlist]:
    selecting, others = allowance.take(SELECTING_SHARE)
    if space.long:
        marked = yield from screen(selecting, space, sparsity)
    else:
        marked = yield from _with_size(*selecting.take(2 * SIZE_SHARE), space, sparsity)
    parties = in_just_one(others.parties, marked.rest.parties)
    return replace(marked, rest=replace(others, parties=parties))


def ask_holders(allowance: Allowance, space: Space, sparsity: int | None) -> Asking[Shortlist]:
    """In a wide table."""
    by_chance = bonferroni_threshold(space.count, 1 / len(allowance.parties))
    wanted = by_chance * sum_error(allowance, space.count, "l1") / (WANTED_MARK * allowance.units)
    for_size, rest = allowance.take(SIZE_SHARE)
    for_marks, rest = rest.take(float(np.clip(wanted, *MARKS_SHARES)))
    if allowance.rounds > CHOICE_ROUNDS:
        for_marks = for_marks.before(CHOICE_ROUNDS)
    marked = yield from _with_size(for_size, for_marks, space, sparsity)
    return (yield from with_choices(replace(marked, rest=rest), space, sparsity))


def _with_size(
    for_size: Allowance, for_marks: Allowance, space: Space, sparsity: int | None
) -> Asking[Shortlist]:
    """Marks have no scale, so a size is measured beside them to say what they could miss."""
    hashed = for_marks.model.is_local or len(for_marks.parties) >= MANY_SITES
    largest = (*space.scaled(space.everything), Norm("max"))
    asking: list[Asking[Any]] = [
        choose_cap(for_size, largest, for_size.listed / 2, SIZES, start=0.3),
        (screen if hashed else _sum_marks)(for_marks, space, sparsity),
    ]
    size, marked = yield from together(asking)
    step = for_size.stage("measured the usual size")
    marked = replace(marked, steps=(step, *marked.steps), size=size or 1.0)
    if hashed:
        return in_sizes(marked, for_marks, space)
    # An entry of that size shares a unit's marks with the others, and with about two of its zeros.
    seen = marked.missed < 1 / (len(marked.indices) + 3)
    return replace(marked, missed=marked.size if seen else 1)


def _sum_marks(allowance: Allowance, space: Space, sparsity: int | None) -> Asking[Shortlist]:
    """`missed` is a share of the units' marks."""
    marks = (*space.scaled(space.everything), Marks(MARK_POWER))
    sums = yield from noisy_sum(allowance, marks, space.count, "l1")
    # A unit's squared marks add up to at most 1, which the zeros share about evenly.
    error, sizes = math.sqrt(sums.variances[0] + sums.count / space.count), np.abs(sums.values)
    strict, lenient = (
        bonferroni_threshold(space.count, laplace_share(sums.reach), zeros) * error
        for zeros in (SPARE / 4, MANY_SPARE)
    )
    # Where an entry barely stands out, others like it will have barely failed to.
    least = float(np.clip(sizes[sizes > strict].min(initial=np.inf) / 2, lenient, strict))
    kept = top_k(sizes, min(int(np.sum(sizes > least)), CHOICE * (sparsity or space.count)))
    step = allowance.stage("summed the marks on large coordinates")
    return Shortlist(np.sort(kept), (least + POWER * error) / sums.count, allowance, (step,))
