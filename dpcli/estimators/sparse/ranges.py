"""How large the units' entries are, found privately."""

import math
from collections.abc import Sequence

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Cell
from dpcli.core.steps.sparse import ScatterZero, Size, Subset
from dpcli.core.units import Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.quantiles import quantile_cell, rank_error
from dpcli.estimators.range_search import search_range
from dpcli.estimators.sparse.space import Space
from dpcli.estimators.thresholds import ask_above

# As shares of the reach.
SIZES = tuple(2.0 ** (np.arange(-15, 1) * 2 / 3))
# A quantile that may miss by more than this share of the units says too little.
MOST_OUTSIDE = 0.3

# A local search leaves room for a long tail. These shares of its range are tried as tighter ones.
TIGHTER = (1 / 16, 1 / 8, 1 / 4)
# Trying them takes this many times √information users, within these shares.
TIGHTEN_COST, TIGHTEN_SHARES = 3.0, (0.03, 0.15)
# A range holds if the share of users above it is within this many standard errors of 0.
TIGHTEN_DOUBT = 2.0
TIGHTEN_MARGIN = 1.5


def usual_size(allowance: Allowance, space: Space, indices: Ints) -> Asking[float]:
    """A share of the reach that few units exceed in any of these coordinates. Not local."""
    outside = rank_error(allowance, len(SIZES))
    if outside > MOST_OUTSIDE:
        return 1.0
    cells = (*space.scaled(indices), Size(), Cell(SIZES[:-1]))
    return float(SIZES[(yield from quantile_cell(allowance, cells, len(SIZES), 1 - outside))])


def shared_range(
    allowance: Allowance, declared: Sequence[Bounds | None], long: bool
) -> Asking[tuple[Bounds, Allowance, str]]:
    """One range for all that have no bounds, what is left to spend, and the step taken."""
    bounded = tuple(index for index, each in enumerate(declared) if each is not None)
    size: Summary = (*([Subset(bounded, drop=True)] if bounded else []), Size(total=long))
    if not allowance.model.is_local:
        return (yield from search_range(allowance, size))
    scatter = ScatterZero(child_seed(allowance.seed, "zeros"))
    loose, rest, _ = yield from search_range(allowance, (*size, scatter))
    share = float(np.clip(TIGHTEN_COST / math.sqrt(allowance.information), *TIGHTEN_SHARES))
    asked, rest = rest.take(share)
    reach = yield from _tighten(asked, size, loose.hi)
    units = f"{allowance.units - rest.units:,} {allowance.describe().split()[-1]}"
    return Bounds(-reach, reach), rest, f"{units} found the range ±{reach:g}"


def _tighten(allowance: Allowance, size: Summary, loose: float) -> Asking[float]:
    tally = yield from ask_above(allowance, size, [loose * share for share in TIGHTER])
    reach = loose
    for threshold, yes, no in zip(
        tally.thresholds[::-1], tally.yes[::-1], tally.no[::-1], strict=True
    ):
        by_chance = (1 - tally.truthful) / 2
        doubt = TIGHTEN_DOUBT * math.sqrt((yes + no) * by_chance * (1 - by_chance))
        if yes + no and yes <= (yes + no) * by_chance + doubt:
            reach = TIGHTEN_MARGIN * float(threshold)
    return reach
