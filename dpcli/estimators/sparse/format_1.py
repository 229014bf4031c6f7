"""How studies of format 1 narrowed a range that was searched for. Nothing here may change."""

import math

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.privacy.steps.basic import Cell
from dpcli.privacy.steps.step import Summary


def narrowed(allowance: Allowance, size: Summary, reach: float) -> Asking[tuple[float, Allowance]]:
    needed = 1 / (4 * (0.05 / 3) ** 2 * max(allowance.information, 1e-9))
    share = np.clip(needed if allowance.model.is_local else math.sqrt(needed), 0.03, 0.12)
    asked, rest = allowance.take(float(share))
    thresholds = [reach / 16, reach / 8, reach / 4]
    above = yield from together(
        [
            average(part, (*size, Cell((threshold,))), Bounds(0, 1))
            for part, threshold in zip(asked.divide(3), thresholds, strict=True)
        ]
    )
    holding = [
        1.5 * threshold
        for threshold, found in zip(thresholds, above, strict=True)
        if found.value <= min(2 * math.sqrt(found.variance), 0.3)
    ]
    return min(holding, default=reach), rest
