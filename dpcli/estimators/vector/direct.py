"""`direct` for several numbers: one round over the whole box or ball. Unbiased."""

from collections.abc import Sequence

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.fit import Fit, final_step
from dpcli.estimators.primitives.vector_averages import Ball, ball_averages, box_averages, noise_of
from dpcli.privacy.steps.basic import onto_unit_range
from dpcli.privacy.steps.step import Summary


def direct_vector(
    allowance: Allowance, summary: Summary, bounds: Sequence[Bounds], on_ball: bool
) -> Asking[list[Fit]]:
    width, scaled = len(bounds), (*summary, onto_unit_range(*bounds))
    if direct_noise(allowance, width, on_ball) < noise_of(allowance, width, "box"):
        found = yield from ball_averages(allowance, scaled, Ball(np.zeros(width), 1.0))
    else:
        found = yield from box_averages(allowance, scaled, width)
    steps = (final_step(allowance, f"over the whole {'ball' if on_ball else 'bounds'}"),)
    return [
        Fit("direct", mean, ends, steps=steps)
        for mean, ends in zip(found.each(bounds), bounds, strict=True)
    ]


def direct_noise(allowance: Allowance, width: int, on_ball: bool) -> float:
    """The variance in a coordinate. At a large α a ball is best measured as the box around it."""
    box = noise_of(allowance, width, "box")
    return min(box, noise_of(allowance, width, "l2")) if on_ball else box
