"""What a central model would give, for a local mean whose noise is large."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dpcli.core.notes import Note
from dpcli.core.release import Estimate
from dpcli.statistics.common import Common

if TYPE_CHECKING:
    from dpcli.estimators.primitives.figures import Figures

# The noise is large where a 95% interval takes over this share of the range that was asked about.
LARGE_NOISE = 0.05
# A holder's window is about this many times as wide as that of local users.
WIDER_WINDOW = 6
# A holder's means get about this share of α, and a cap that is this many times as large.
MEANS_SHARE, LARGER_CAP = 0.8, 2.5
LEAST_GAIN = 2


def columns_note(common: Common, units: int, means: Sequence[Estimate]) -> list[Note]:
    """The holder's error is that of Laplace noise, over the range that it is likely to keep."""
    if not common.model.is_local or common.budget is None:
        return []
    gains, alpha = [], MEANS_SHARE * float(common.budget.alpha) / len(means)
    for each in means:
        bounds, window, interval = (
            ends[1] - ends[0] if ends else math.inf
            for ends in (each.bounds, each.window, each.interval)
        )
        if interval > LARGE_NOISE * min(bounds, window):
            width = min(bounds, WIDER_WINDOW * window)
            gains.append(each.std_error / (math.sqrt(2) * width / (units * alpha)))
    return _note(common, min(gains, default=0))


def groups_note(
    common: Common, units: int, every: Sequence["Figures"], means: Sequence[Estimate]
) -> list[Note]:
    """Under one cap, the noise in a total is √(πn/2)/tanh(α/2) caps locally and √2/α centrally."""
    if not common.model.is_local or common.budget is None:
        return []
    asked = 2 * min((each.cap.size for each in every if each.cap), default=0)
    if not any(
        each.lost or each.interval[1] - each.interval[0] > LARGE_NOISE * asked for each in means
    ):
        return []
    alpha = float(common.budget.alpha)
    local = math.sqrt(math.pi * units / 2) / math.tanh(alpha / 2)
    return _note(common, local / (LARGER_CAP * math.sqrt(2) / alpha))


def _note(common: Common, gain: float) -> list[Note]:
    text = (
        f"Whoever holds the whole file can use --model {common.model.replace('ldp', 'cdp')}: the "
        f"public gets the same guarantee, with about 1/{float(f'{gain:.1g}'):,.0f} of this noise."
    )
    return [Note("more-trust", text)] * (gain >= LEAST_GAIN)
