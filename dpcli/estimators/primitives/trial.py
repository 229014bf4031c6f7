"""Trying a window on private answers, which may overrule one that public data suggests."""

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.privacy.steps.basic import Cell, Excess, Norm
from dpcli.privacy.steps.step import Summary

# A trial of the window takes this much information, and at most this share.
TRIAL_INFORMATION, TRIAL_SHARE = 30, 0.2
# It is overruled if more than this share of the units surely lies outside.
TOO_MANY = 0.3


def try_window(whole: Allowance, number: Summary, window: Bounds) -> Asking[tuple[bool, Allowance]]:
    """Whether it stands, and what is left to spend."""
    share = TRIAL_INFORMATION / max(whole.information, 1)
    trial, rest = whole.take(min(share if whole.model.is_local else 4 * share**0.5, TRIAL_SHARE))
    outside = yield from share_outside(trial, number, window)
    return outside.value - outside.margin < TOO_MANY, rest


def share_outside(allowance: Allowance, number: Summary, window: Bounds) -> Asking[Average]:
    return average(allowance, (*number, Excess(*window), Norm(), Cell((0.0,))), Bounds(0, 1))
