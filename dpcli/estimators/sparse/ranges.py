"""How large the units' entries are, found privately."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.quantiles import quantile_cell, rank_error
from dpcli.estimators.primitives.range_search import Range, search_range
from dpcli.estimators.sparse.space import Space
from dpcli.privacy.steps.basic import Cell, Columns, Norm, Power
from dpcli.privacy.steps.sparse import DEVIATION_PER_SIZE, Subset
from dpcli.privacy.steps.step import Summary

# As shares of the reach.
SIZES = tuple(2.0 ** (np.arange(-15, 1) * 2 / 3))
# A quantile that may miss by more than this share of the units says too little.
MOST_OUTSIDE = 0.3

# The units' noise is measured on a logarithmic scale of this many steps, up to the reach.
NOISE_STEPS = 32
# The standard error wanted, as a share of that scale, and the least and most spent on it.
NOISE_ERROR, NOISE_SHARES = 0.06, (0.01, 0.05)
# The scale starts at this share of the noise of independent rows, or of the reach if that is less.
QUIETEST_OF_ROWS, QUIETEST = 0.5, 0.1

# The standard error wanted of the share of values that are not 0, and the least and most spent.
HELD_ERROR, HELD_SHARES = 0.07, (0.005, 0.1)


def usual_size(allowance: Allowance, space: Space, indices: Ints) -> Asking[float]:
    """A share of the reach that few units exceed in any of these coordinates. Not local."""
    outside = rank_error(allowance, len(SIZES))
    if outside > MOST_OUTSIDE:
        return 1.0
    cells = (*space.scaled(indices), Norm("max"), Cell(SIZES[:-1]))
    return float(SIZES[(yield from quantile_cell(allowance, cells, len(SIZES), 1 - outside))])


def zeros_noise(allowance: Allowance, space: Space) -> Asking[tuple[float, Allowance, Stage]]:
    """The standard deviation of a unit's zeros over the reach, what is left, and the step taken.

    Units differ far more than their rows alone explain, so it cannot be worked out from T.
    """
    asked, rest = allowance.take(_share_for(allowance, NOISE_ERROR, NOISE_SHARES))
    least = min(QUIETEST_OF_ROWS / math.sqrt(allowance.setting.rows_per_unit or 1), QUIETEST)
    totals = np.geomspace(least, 1, NOISE_STEPS) * space.count / DEVIATION_PER_SIZE
    step = (*space.scaled(space.everything), Norm("l1"), Cell(tuple(totals.tolist())))
    scale = Bounds(0, NOISE_STEPS)
    found = yield from average(asked, step, scale)
    height = scale.clip(found.value) / NOISE_STEPS
    return least ** (1 - height), rest, asked.stage("measured the usual size of a value")


def share_held(allowance: Allowance, indices: Ints) -> Asking[tuple[float, Allowance, Stage]]:
    """The share of the units' values there that are not 0, what is left, and the step taken."""
    asked, rest = allowance.take(_share_for(allowance, HELD_ERROR, HELD_SHARES))
    count = (Columns(tuple(indices.tolist())), Power(1), Cell((0.0,)), Norm("l1"))
    found = yield from average(asked, count, Bounds(0, len(indices)))
    return found.value / len(indices), rest, asked.stage("measured how many values are 0")


def shared_range(
    allowance: Allowance, declared: Sequence[Bounds | None], long: bool
) -> Asking[tuple[Range, Allowance]]:
    """One range for all that have no bounds, found from each unit's largest, and what is left."""
    bounded = tuple(index for index, each in enumerate(declared) if each is not None)
    size: Summary = (
        *([Subset(bounded, drop=True)] if bounded else []),
        Norm("l1" if long else "max"),
    )
    found, rest = yield from search_range(allowance, size)
    reach = found.bounds.hi
    stage = allowance.less(rest).stage(f"found the range ±{reach:g}")
    return replace(found, bounds=Bounds(-reach, reach), cut=(found.cut[1],) * 2, stage=stage), rest


def _share_for(allowance: Allowance, error: float, limits: tuple[float, float]) -> float:
    """The part of an allowance that measures a share with this standard error."""
    needed = 1 / (4 * error**2 * max(allowance.information, 1e-9))
    return float(np.clip(needed if allowance.model.is_local else math.sqrt(needed), *limits))
