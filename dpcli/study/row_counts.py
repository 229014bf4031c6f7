"""Measuring T privately. One file shows its median for free, but no party tells a row count."""

import math
from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Setting
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import average
from dpcli.study.messages import CommandName, Study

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


def relies_on_rows(study: Study) -> bool:
    """Whether T shapes the method, and not only the rate that is printed beside it."""
    if study.options.get("method") in ("two-stage", "vote") or study.command in (
        "curve",
        "density",
    ):
        return True
    wide_and_local = study.model == "user-ldp" and "key_col" not in study.options
    return study.command == "sparse-mean" and not wide_and_local


def set_aside_for_rows(
    setting: Setting, command: CommandName
) -> tuple[Allowance, Allowance] | None:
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
