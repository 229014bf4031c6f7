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
from dpcli.estimators.primitives.clip import in_column
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.local_sums import column_allowances
from dpcli.estimators.primitives.sums import sum_error
from dpcli.estimators.scalar.mean import can_adapt, scalar_mean
from dpcli.privacy.steps.basic import Holding
from dpcli.privacy.steps.step import Summary
from dpcli.privacy.steps.vectors import Rotate, rotation

# Each window takes some hundredths of a second to find, and a ball does about as well by now.
MOST_WINDOWS = 48
# Gaussian noise on all columns at once is not given up for windows if it is this much quieter.
MOST_NOISE_RATIO = 1.5
# After a rotation a row's coordinate has 1/width of its variance on average. Some have more.
ROTATION_SLACK = 2.0


def column_by_column(
    allowance: Allowance,
    vector: Summary,
    bounds: Sequence[Bounds | None],
    method: str,
    public: Sequence[PublicColumn] | None = None,
) -> Asking[list[Fit]]:
    parts = column_allowances(allowance, len(bounds))
    steers = [public[at] if public else None for at in range(len(bounds))]
    columns = zip(parts, bounds, steers, strict=True)
    fits = yield from together(
        [
            in_column(at, scalar_mean(part, (*vector, Holding((at,))), ends, method, known))
            for at, (part, ends, known) in enumerate(columns)
        ]
    )
    windows = sum(fit.window is not None for fit in fits)
    outcome = "" if method == "direct" else f"; {windows or 'none'} of the {len(fits)} had a window"
    step = replace(parts[0].stage(outcome), opening="Each column was estimated alone, with")
    used = next((fit.method for fit in fits if fit.method != "direct"), "direct")
    return [replace(fit, method=used, steps=(step,)) for fit in fits]


def columns_can_adapt(allowance: Allowance, width: int, method: str) -> bool:
    """Whether a window for each column is worth looking for. Depends on public numbers alone."""
    if width > MOST_WINDOWS:
        return False
    part = column_allowances(allowance, width)[0]
    keeps_up = sum_error(part) <= MOST_NOISE_RATIO * sum_error(allowance, width)
    return can_adapt(part, eager=method == "adaptive") and keeps_up


def rotated_two_stage(
    allowance: Allowance, vector: Summary, bounds: Sequence[Bounds]
) -> Asking[list[Fit]]:
    """`two-stage` on a ball. A random rotation spreads a row's length over all coordinates."""
    width, seed = len(bounds), child_seed(allowance.seed, "rotation")
    rows = (allowance.setting.rows_per_unit or 1) * max(width / ROTATION_SLACK, 1)
    narrower = replace(allowance, setting=replace(allowance.setting, rows_per_unit=rows))
    fits = yield from column_by_column(narrower, (*vector, Rotate(seed)), bounds, "two-stage")
    back = rotation(seed, width)
    values = back @ [fit.clipped_to.clip(fit.average.value) for fit in fits]
    variances = back**2 @ [fit.average.variance for fit in fits]
    excesses = np.abs(back) @ [max(-fit.excess[0], fit.excess[1]) for fit in fits]
    steps = (Stage("The rows were turned by a public random rotation"), *fits[0].steps)
    # No title could name windows that lie askew, so the interval is the worst case.
    margins = fits[0].average.reach * np.sqrt(variances) + excesses
    return [
        Fit(
            "two-stage",
            Average(value, variance, ends=(value - margin, value + margin)),
            ends,
            steps=steps,
        )
        for ends, (value, variance, margin) in zip(
            bounds, np.column_stack([values, variances, margins]).tolist(), strict=True
        )
    ]
