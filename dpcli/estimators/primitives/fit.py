"""What a method finds out about one mean, and the error bars that follow."""

import math
from dataclasses import dataclass, replace

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.release import Estimate
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.intervals import normal_cdf, proven_bias, stands_out


@dataclass(frozen=True)
class Fit:
    method: str
    average: Average  # of the units' numbers, clipped as `clipped_to` says
    bounds: Bounds
    window: Bounds | None = None  # None where the method kept the whole bounds
    # Confidence limits on how far the mean over the bounds lies from that over the window.
    excess: tuple[float, float] = (0.0, 0.0)
    steps: tuple[Stage, ...] = ()
    guarded: bool = False  # what lies outside the window was measured too
    searched: bool = False  # the bounds were found, not declared
    crowded: bool = False  # the answers show many units outside the window
    misled: bool = False  # public data proved unlike the units

    @property
    def clipped_to(self) -> Bounds:
        """The interval is for the mean of the numbers counted between these."""
        return self.bounds if self.guarded else self.window or self.bounds

    @property
    def limit(self) -> Bounds | None:
        """That, where the run chose it. The title must name it."""
        return self.clipped_to if self.searched or self.clipped_to != self.bounds else None

    @property
    def swamped(self) -> bool:
        """The noise is as wide as the range, so that the estimate says next to nothing."""
        return 2 * self.average.margin >= self.clipped_to.width

    def as_estimate(self, name: str) -> Estimate:
        value = self.clipped_to.clip(self.average.value)
        lo, hi = map(self.clipped_to.clip, self.average.interval)
        lo, hi = min(lo, value), max(hi, value)
        return Estimate(
            name=name,
            estimate=value,
            std_error=self._std_error(value),
            interval=(lo, hi),
            worst_case_interval=(
                self.bounds.clip(lo + self.excess[0]),
                self.bounds.clip(hi + self.excess[1]),
            ),
            bounds=self.bounds,
            window=self.window,
        )

    def _std_error(self, value: float) -> float:
        """Beside a bound, clipping the estimate removes part of its error."""
        error = self.average.error
        if self.swamped or error == 0:
            return error
        room = min(value - self.bounds.lo, self.bounds.hi - value, 10 * error) / error
        density = math.exp(-(room**2) / 2) / math.sqrt(2 * math.pi)
        return error * math.sqrt(normal_cdf(room) - room * density + room**2 * normal_cdf(-room))


def guarded(tight: Average, wide: Average) -> Average:
    """The quieter figure, unless the wide one shows it to be off, with the wide interval."""
    gap, error = wide.value - tight.value, math.hypot(wide.error, tight.error)
    off = stands_out(gap, error, wide.error / (tight.error or 1e-300), wide.reach)
    variance = tight.variance + float(proven_bias(gap, error, wide.reach)) ** 2
    return wide if off else replace(tight, variance=variance, ends=wide.interval)


def exact_estimate(name: str, found: Average, bounds: Bounds | None) -> Estimate:
    """Without privacy: the mean with its ordinary sampling interval."""
    return Estimate(
        name=name,
        estimate=found.value,
        std_error=found.error,
        interval=found.interval,
        worst_case_interval=found.interval,
        bounds=bounds,
    )


def final_step(allowance: Allowance, where: str, paid_for: str = "mean") -> Stage:
    return allowance.stage(
        f"{'answered' if allowance.model.is_local else 'paid for the ' + paid_for} {where}"
    )


def with_steps(fits: list[Fit], *earlier: Stage, method: str | None = None) -> list[Fit]:
    """The fits with these steps before their own."""
    return [replace(fit, method=method or fit.method, steps=earlier + fit.steps) for fit in fits]
