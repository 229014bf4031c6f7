"""A side of a density's range as studies of format 1 asked for it. Nothing here may change."""

import math

from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.distances import probe, survey
from dpcli.privacy.steps.step import Summary


def reach(allowance: Allowance, distance: Summary, greatest: float) -> Asking[float]:
    first, second = allowance.take(0.65)
    distances = yield from survey(first, distance, greatest / 2**16, greatest / 2, greatest)
    distances = yield from probe(second, distances, distances.holding(0.88))
    left_out = 0.025 * math.sqrt(allowance.setting.rows_per_unit or 1)
    return 1.2 * distances.holding(1 - min(left_out, 0.08))
