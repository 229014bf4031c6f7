"""Measuring T privately. One file shows its median for free, but no party tells a row count."""

import math
from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Setting
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average

# Of log₂ of a user's rows. Those with more count as 65,536.
LOGARITHMS = Bounds(0.0, 16.0)
# Half of the users are asked later, within this reach of the first result.
SECOND_REACH = 3.5
# What the measurement needs, as n·tanh²(α/2) or its like at sites, to find T within about 50%.
LOCAL_INFORMATION, SITE_INFORMATION = 80, 400
# A density only asks of T whether to look for a narrower ball, so a factor of 2 or 3 will do.
ROUGH_INFORMATION = 30
# If it would take a larger share than this, the estimator does without T.
LOCAL_SHARE, SITE_SHARES = 0.2, (0.01, 0.1)


def set_aside_for_rows(setting: Setting, command: str) -> tuple[Allowance, Allowance] | None:
    """What the measurement gets and what it leaves, or None if it costs too much."""
    whole = Allowance.whole(replace(setting, seed=child_seed(setting.seed, "rows")))
    if setting.model.is_local:
        needed = ROUGH_INFORMATION if command == "density" else LOCAL_INFORMATION
        share, most = needed / whole.information, LOCAL_SHARE
    else:
        least, most = SITE_SHARES
        share = max(math.sqrt(SITE_INFORMATION / whole.information), least)
    return whole.take(share) if share <= most else None


def measure_rows(allowance: Allowance) -> Asking[int]:
    """The geometric mean of the users' row counts, from units that hold log₂ of theirs."""
    window = LOGARITHMS
    if allowance.model.is_local:
        first, allowance = allowance.take(0.5)
        rough = window.clip((yield from average(first, (), window)).value)
        window = window.narrowed(rough - SECOND_REACH, rough + SECOND_REACH)
    return round(2 ** window.clip((yield from average(allowance, (), window)).value))
