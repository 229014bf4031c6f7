"""What a method finds out about one mean, and the error bars that follow."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.release import Estimate
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.intervals import normal_cdf
from dpcli.estimators.primitives.range_search import Range


@dataclass(frozen=True)
class Fit:
    method: str
    average: Average  # of the units' numbers clipped to the window
    bounds: Bounds
    window: Bounds | None = None  # None where the method kept the whole bounds
    # Confidence limits on how far the mean over the bounds lies from that over the window.
    excess: tuple[float, float] = (0.0, 0.0)
    steps: tuple[Stage, ...] = ()
    # How far below and above the estimate the interval reaches for what was likely cut off.
    cut: tuple[float, float] = (0.0, 0.0)
    suspect: bool = False  # the answers show units beyond the window, which `cut` cannot bound
    searched: Range | None = None  # where the bounds were not declared
    # Where public data proved unlike the units: whether the method could then do without it.
    misled: Literal["overruled", "unmended"] | None = None

    @property
    def outside(self) -> float:
        """An upper limit on the share of the units beyond the window."""
        return max(self.average.outside) if self.window else 0.0

    @property
    def swamped(self) -> bool:
        """The interval is as wide as the bounds, so that the estimate says next to nothing."""
        return 2 * self.average.margin >= self.bounds.width

    def as_estimate(self, name: str) -> Estimate:
        clip, margin = self.bounds.clip, self.average.margin
        value = (self.window or self.bounds).clip(self.average.value)
        # An uncertain cut and the noise are independent, and the worst case is not left to chance.
        below, above = (math.hypot(margin, cut) for cut in self.cut)
        worst = (max(below, margin - self.excess[0]), max(above, margin + self.excess[1]))
        return Estimate(
            name=name,
            estimate=value,
            std_error=self._std_error(value),
            interval=(clip(value - below), clip(value + above)),
            worst_case_interval=(clip(value - worst[0]), clip(value + worst[1])),
            bounds=self.bounds,
            window=self.window,
        )

    def _std_error(self, value: float) -> float:
        """Beside a bound, clipping the estimate removes part of its error."""
        error = math.sqrt(self.average.variance)
        if self.swamped or error == 0:
            return error
        room = min(value - self.bounds.lo, self.bounds.hi - value, 10 * error) / error
        density = math.exp(-(room**2) / 2) / math.sqrt(2 * math.pi)
        return error * math.sqrt(normal_cdf(room) - room * density + room**2 * normal_cdf(-room))


def excess_from_shares(found: Average, window: Bounds, bounds: Bounds) -> tuple[float, float]:
    """The worst case: every unit that may be outside the window lies at the bound."""
    below, above = found.outside
    return -below * (window.lo - bounds.lo), above * (bounds.hi - window.hi)


def exact_estimate(name: str, found: Average, bounds: Bounds | None) -> Estimate:
    """Without privacy: the mean with its ordinary sampling interval."""
    interval = (found.value - found.margin, found.value + found.margin)
    return Estimate(
        name=name,
        estimate=found.value,
        std_error=math.sqrt(found.variance),
        interval=interval,
        worst_case_interval=interval,
        bounds=bounds,
    )


def final_step(allowance: Allowance, where: str, paid_for: str = "mean") -> Stage:
    return allowance.stage(
        f"{'answered' if allowance.model.is_local else 'paid for the ' + paid_for} {where}"
    )


def with_steps(fits: list[Fit], *earlier: Stage, method: str | None = None) -> list[Fit]:
    """The fits with these steps before their own."""
    return [replace(fit, method=method or fit.method, steps=earlier + fit.steps) for fit in fits]


def in_range(fit: Fit, found: Range) -> Fit:
    """Allow for what a range that was searched for cuts off, where no window lies inside it."""
    reached = (a == b for a, b in zip(fit.window or fit.bounds, fit.bounds, strict=True))
    below, above = (
        own + cut if at_end else own
        for own, cut, at_end in zip(fit.cut, found.cut, reached, strict=True)
    )
    return replace(fit, cut=(below, above), searched=found, steps=(found.stage, *fit.steps))
