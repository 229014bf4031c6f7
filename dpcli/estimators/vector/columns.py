"""Several means as scalar ones side by side, each with a part of the allowance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.vector_averages import column_allowances, noise_of
from dpcli.estimators.scalar.mean import can_adapt, scalar_mean
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.step import Summary
from dpcli.privacy.steps.vectors import Rotate, rotation

# Each window takes some hundredths of a second to find, and a ball does about as well by now.
MOST_WINDOWS = 48
# Gaussian noise on all columns at once is not given up for windows if it is this much quieter.
MOST_NOISE_RATIO = 2.0
# After a rotation a row's coordinate has 1/width of its variance on average. Some have more.
ROTATION_SLACK = 2.0


def column_by_column(
    allowance: Allowance,
    summary: Summary,
    bounds: Sequence[Bounds | None],
    methods: Sequence[str],
    public: Sequence[PublicColumn] | None = None,
) -> Asking[list[Fit]]:
    parts = column_allowances(allowance, len(bounds))
    fits = yield from together(
        [
            scalar_mean(
                part, (*summary, Columns((index,))), ends, method, public[index] if public else None
            )
            for index, (part, ends, method) in enumerate(zip(parts, bounds, methods, strict=True))
        ]
    )
    windows = sum(fit.window is not None for fit in fits)
    outcome = f"; {windows or 'none'} of the {len(fits)} inside a window"
    step = parts[0].stage(outcome * (set(methods) != {"direct"}))
    step = replace(step, opening="Each column was estimated alone, with")
    used = next((fit.method for fit in fits if fit.method != "direct"), "direct")
    return [replace(fit, method=used, steps=(step,)) for fit in fits]


def columns_can_adapt(allowance: Allowance, width: int) -> bool:
    """Whether a window for each column is worth looking for. Depends on public numbers alone."""
    if width > MOST_WINDOWS:
        return False
    part = column_allowances(allowance, width)[0]
    together_noise = noise_of(allowance, width, "box")
    return can_adapt(part) and noise_of(part, 1, "box") <= MOST_NOISE_RATIO * together_noise


def rotated_two_stage(
    allowance: Allowance, summary: Summary, bounds: Sequence[Bounds]
) -> Asking[list[Fit]]:
    """`two-stage` on a ball. A random rotation spreads a row's length over all coordinates."""
    width, seed = len(bounds), child_seed(allowance.seed, "rotation")
    rows = (allowance.setting.rows_per_unit or 1) * max(width / ROTATION_SLACK, 1)
    narrower = replace(allowance, setting=replace(allowance.setting, rows_per_unit=rows))
    fits = yield from column_by_column(
        narrower, (*summary, Rotate(seed)), bounds, ["two-stage"] * width
    )
    back = rotation(seed, width)
    values = back @ [(fit.window or fit.bounds).clip(fit.average.value) for fit in fits]
    variances = back**2 @ [fit.average.variance for fit in fits]
    excesses = np.abs(back) @ [max(-fit.excess[0], fit.excess[1]) for fit in fits]
    windowed = any(fit.window for fit in fits)
    steps = (Stage("The rows were turned by a public random rotation"), *fits[0].steps)
    reach = fits[0].average.reach
    return [
        Fit(
            "two-stage",
            Average(value, variance, reach),
            ends,
            ends if windowed else None,
            (-excess, excess),
            steps,
        )
        for ends, (value, variance, excess) in zip(
            bounds, np.column_stack([values, variances, excesses]).tolist(), strict=True
        )
    ]
