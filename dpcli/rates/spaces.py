"""Bounds on the covering number N(r) of the ball, the box and sparse vectors, in ℓ₂ distance.

So that floats suffice at any size, a radius is given by its depth, ln(space's radius / r), and
ln N(r) is given per free coordinate.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Space:
    """Vectors of length `dim` in the unit ball, or in [-1, 1] with at most `free` non-zero."""

    dim: int
    free: int
    is_ball: bool

    @property
    def squared_radius(self) -> int:
        return 1 if self.is_ball else self.free


def entropy_at_most(space: Space, depth: float) -> float:
    """Ball: (1 + 2/r)^d. Otherwise a grid on each support, with e^depth cells a side."""
    if space.is_ball:
        return depth + math.log(2 + math.exp(-depth))
    return depth + _log_choose(space.dim, space.free, per=space.free)


def entropy_at_least(space: Space, depth: float) -> float:
    """By volume: balls that cover a set are together at least as large."""
    if space.is_ball:
        return depth
    free = space.free
    one_support = depth + math.log(2) - _log_ball_volume(free)
    if free == space.dim:
        return one_support
    radius = math.sqrt(free) * math.exp(-depth)
    supports = _log_choose(space.dim, free, per=free)
    bounds = [one_support]
    # No ball holds two vectors of different supports whose entries all exceed √2·r in size.
    if math.sqrt(2) * radius < 1:
        bounds.append(supports + one_support + math.log1p(-math.sqrt(2) * radius))
    # The supports of two sign vectors in one ball differ by at most 2r² swaps.
    if 2 * radius * radius < free:
        swaps = int(2 * radius * radius)
        dropped = _log_choose(free, swaps, per=free)
        added = _log_choose(space.dim - free + swaps, swaps, per=free)
        bounds.append(supports - dropped - added)
    return max(bounds)


def _log_ball_volume(dim: int) -> float:
    """Per coordinate, for the ball of radius √dim."""
    half = dim / 2
    rest = (math.log(math.pi) + math.log(dim)) / 2 + _stirling_error(half)
    return math.log(2 * math.pi * math.e) / 2 - rest / dim


def _log_choose(total: int, chosen: int, *, per: int) -> float:
    """ln C(total, chosen) / per. For large totals a difference of lgamma cancels out."""
    few, many = sorted((chosen, total - chosen))
    if few == 0:
        return 0.0
    leading = few / per * math.log(total / few) + many * math.log1p(few / many) / per
    root = (math.log(total / many / (2 * math.pi)) - math.log(few)) / 2
    errors = _stirling_error(total) - _stirling_error(few) - _stirling_error(many)
    return leading + (root + errors) / per


def _stirling_error(number: float) -> float:
    """ln(number!) less Stirling's formula. From 1,000 on, one term of its series is enough."""
    if number >= 1000:
        return 1 / 12 / number
    stirling = number * math.log(number / math.e) + math.log(2 * math.pi * number) / 2
    return math.lgamma(number + 1) - stirling
