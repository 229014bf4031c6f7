"""Measuring T privately, where the median row count is not public."""

import math
from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking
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
# The most that is spent on T only to print the rate beside the estimate.
FOR_THE_RATE = 0.03


def rounds_for_rows(allowance: Allowance) -> int:
    return 2 if allowance.model.is_local else 1


def with_rows(whole: Allowance, roughly: bool, needed: bool) -> Asking[Allowance]:
    """The allowance with T measured, unless that costs too much. It is `needed` by the method.

    Local users who were asked stay listed, and look like any who are silent from then on.
    """
    if whole.model.is_local:
        share = (ROUGH_INFORMATION if roughly else LOCAL_INFORMATION) / whole.information
        most = LOCAL_SHARE
    else:
        share = max(math.sqrt(SITE_INFORMATION / whole.information), SITE_SHARES[0])
        most = SITE_SHARES[1] if needed else FOR_THE_RATE
    if share > most:
        return whole
    taken, left = replace(whole, seed=child_seed(whole.seed, "rows"), about_rows=True).take(share)
    setting = replace(whole.setting, rows_per_unit=(yield from _measure(taken)))
    return replace(whole, setting=setting, budget=left.budget)


def _measure(allowance: Allowance) -> Asking[int]:
    """The geometric mean of the users' row counts, from units that hold log₂ of theirs."""
    window = LOGARITHMS
    if allowance.model.is_local:
        first, allowance = allowance.take(0.5)
        rough = window.clip((yield from average(first, (), window)).value)
        window = window.narrowed(rough - SECOND_REACH, rough + SECOND_REACH)
    return round(2 ** window.clip((yield from average(allowance, (), window)).value))
