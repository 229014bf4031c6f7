"""Steps for a density. Bins are equal and lie side by side over the bounds, taken as [0, 1]."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.steps import Step
from dpcli.core.units import Floats, Ints


@dataclass(frozen=True)
class RowQuantiles(Step):
    """For each share, the unit's own row of the nearest rank."""

    shares: tuple[float, ...]


@dataclass(frozen=True)
class Bins(Step):
    """The share of the unit's rows in each of `count` bins from `lo` to `hi`, or nearest to it."""

    lo: float
    hi: float
    count: int


@dataclass(frozen=True)
class Cosines(Step):
    """From shares in bins, the unit's mean of the first `terms` of `cosines`, at bins' centres."""

    terms: int


@dataclass(frozen=True)
class Knots(Step):
    """From shares in bins, shares at the `gaps` + 1 points 0, 1/gaps, ..., 1.

    A bin's share is divided between the two nearest points, so that its centre of mass stays put.
    """

    gaps: int


def bin_centres(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def cosines(places: Floats, orders: Floats | Ints) -> Floats:
    """(places, orders): √2·cos(π·order·place). With the constant 1, an orthonormal basis."""
    return math.sqrt(2) * np.cos(np.pi * np.outer(places, orders))
