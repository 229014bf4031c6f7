"""`direct` for several numbers: one round over the whole box or ball."""

import math
from collections.abc import Sequence

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average, averages_of
from dpcli.estimators.primitives.fit import Fit, final_step
from dpcli.estimators.primitives.intervals import fieller
from dpcli.estimators.primitives.local_sums import column_allowances
from dpcli.estimators.primitives.sums import Shape, noisy_sum, sum_error
from dpcli.privacy.steps.basic import Holding, onto_unit_range
from dpcli.privacy.steps.groups import Sides
from dpcli.privacy.steps.step import Summary

# Up to this many columns, a holder takes a pass over the data for each.
MOST_APART = 48


def direct_vector(
    allowance: Allowance, vector: Summary, bounds: Sequence[Bounds], on_ball: bool
) -> Asking[list[Fit]]:
    width, scaled = len(bounds), (*vector, onto_unit_range(*bounds))
    # At a large α a ball is best measured as the box around it.
    if on_ball and sum_error(allowance, width, "l2") < sum_error(allowance, width, "box"):
        sums = yield from noisy_sum(allowance, scaled, width, "l2", counted=True)
        found = averages_of(sums, list(bounds))
    elif not allowance.model.is_local and (width > MOST_APART or _is_gaussian(allowance, width)):
        found = yield from _at_once(allowance, scaled, bounds)
    else:
        parts = zip(column_allowances(allowance, width), bounds, strict=True)
        found = yield from together(
            [
                average(part, (*vector, Holding((at,))), ends)
                for at, (part, ends) in enumerate(parts)
            ]
        )
    steps = (final_step(allowance, f"over the whole {'ball' if on_ball else 'bounds'}"),)
    return [
        Fit("direct", mean, ends, steps=steps) for mean, ends in zip(found, bounds, strict=True)
    ]


def _is_gaussian(allowance: Allowance, width: int) -> bool:
    """Whether Gaussian noise on all columns at once is the quieter."""
    return sum_error(allowance, 2 * width, "l2") < math.sqrt(width) * sum_error(allowance, 1, "l1")


def _at_once(
    allowance: Allowance, scaled: Summary, bounds: Sequence[Bounds]
) -> Asking[list[Average]]:
    """Each column's two `Sides` add up to its own count, and differ by its sum."""
    width = len(bounds)
    shape: Shape = "l2" if _is_gaussian(allowance, width) else "l1"
    cap = math.sqrt(width) if shape == "l2" else width
    sums = yield from noisy_sum(allowance, (*scaled, Sides(-1.0, 1.0)), 2 * width, shape, cap)
    (above, below), variances = np.split(sums.values, 2), 2 * sums.variances[:width]
    counts = np.maximum(above + below, np.sqrt(variances))
    means, ends = (
        (above - below) / counts,
        fieller(above - below, above + below, (variances, variances), sums.reach),
    )
    variances = variances * (1 + np.minimum(means**2, 1)) / counts**2
    return [
        Average(mean, variance, sums.reach, (lo, hi), count).onto(window)
        for window, (mean, variance, lo, hi, count) in zip(
            bounds, np.column_stack([means, variances, ends, counts]).tolist(), strict=True
        )
    ]
