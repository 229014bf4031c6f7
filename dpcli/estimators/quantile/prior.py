"""Where a quantile is looked for first. That steers a search, and enters no interval."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.units import Floats

ANYWHERE = Bounds(-LARGEST_BOUND, LARGEST_BOUND)
# Sizes that are in doubt vary by about this in their logarithm, and may be any that a float holds.
LOG_SPREAD, LOG_REACH = 3.5, 240
# The chance that a spread says nothing: before any answer, if it is guessed, and if measured.
BLIND, GUESSED, MEASURED = 0.9, 0.3, 0.003
# The weight of all ties at numbers as round as the spread, against all untied values. It falls by
# this power of the roundness, which halves it with each digit.
TIE_WEIGHT, TIE_POWER = 0.6, 0.3
KNOTS, FLOAT_DIGITS = 400, 16


@dataclass(frozen=True)
class Prior:
    centre: float
    spread: float
    doubt: float
    limits: Bounds

    @classmethod
    def blind(cls, bounds: Bounds | None) -> "Prior":
        """Most columns crowd towards 0."""
        if bounds is None:
            return cls(0.0, 10.0, BLIND, ANYWHERE)
        return cls(bounds.clip(0), bounds.width, GUESSED / 2, bounds)

    def moved(self, centre: float, spread: float = 0, doubt: float = GUESSED) -> "Prior":
        """A spread of 0 is that of tied values, and says nothing of the others."""
        if spread <= 0:
            spread, doubt = abs(centre) / 2 or self.spread, max(doubt, GUESSED)
        return Prior(self.limits.clip(centre), min(spread, self.limits.width), doubt, self.limits)

    def towards(self, own: float, share: float) -> "Prior":
        """From one quantile to another, as in a bell curve, if the spread was measured."""
        if self.doubt >= GUESSED / 2:
            return self
        steps = NormalDist().inv_cdf(share) - NormalDist().inv_cdf(own)
        return self.moved(self.centre + steps * self.spread, self.spread, self.doubt)

    def knots(self, count: int) -> Floats:
        """Ascending, with at most so many on each side of the centre, closest at its spread."""
        reach = np.arcsinh(LOG_REACH / LOG_SPREAD)
        distances = self.spread * np.exp(LOG_SPREAD * np.sinh(np.linspace(-reach, reach, count)))
        sides = self.centre + np.concatenate([-distances, [0], distances])
        return np.unique(np.append(sides.clip(*self.limits), self.limits))

    def below(self, values: Floats) -> Floats:
        """The weight up to each value, from an arbitrary origin."""
        return np.interp(values, *self._table)

    def value_at(self, weights: Floats) -> Floats:
        return np.interp(weights, *self._table[::-1])

    def tie(self, values: Floats, steps: Floats) -> Floats:
        """The weight of a tie at each value, which is a multiple of its step."""
        steps = np.minimum(steps, self.spread)
        near = self.below(values + steps / 2) - self.below(values - steps / 2)
        return TIE_WEIGHT * near * (steps / self.spread) ** TIE_POWER

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        knots = self.knots(KNOTS)
        distances = (knots - self.centre) / self.spread
        logs = np.log(np.maximum(np.abs(distances), 1e-300)) / LOG_SPREAD
        any_size = np.sign(distances) * (1 + _bell(logs)) / 2
        return knots, ((1 - self.doubt) * _bell(distances) + self.doubt * any_size) / 2


def roundest(lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    """The decimal with the fewest digits in each range, and the power of ten that divides it.

    Tied values are nearly always such numbers.
    """
    middle = best = (lo + hi) / 2
    powers = np.floor(np.log10(np.maximum(hi - lo, 1e-290)))
    steps = hi - lo
    for _ in range(FLOAT_DIGITS):
        # Dividing by a whole number gives the very float that the decimal is read as.
        up, down = 10.0 ** np.maximum(powers, 0), 10.0 ** np.maximum(-powers, 0)
        with np.errstate(over="ignore"):
            rounded = np.rint(middle * down / up) * up / down + 0.0
        if not (inside := (lo <= rounded) & (rounded <= hi)).any():
            break
        best, steps = np.where(inside, rounded, best), np.where(inside, up / down, steps)
        powers += 1
    return best, steps


def just_below(values: Floats) -> Floats:
    return np.nextafter(values, -np.inf)


def in_turn(evens: Floats, odds: Floats) -> Floats:
    """Interleaved along the last axis."""
    both = np.empty((*evens.shape[:-1], evens.shape[-1] + odds.shape[-1]))
    both[..., ::2], both[..., 1::2] = evens, odds
    return both


def _bell(numbers: Floats) -> Floats:
    """From -1 to 1, as Student's distribution with two degrees of freedom rises."""
    return numbers / np.hypot(1, numbers)
