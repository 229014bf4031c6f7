"""Which estimates to list: those that neither the noise nor the choice of units explains."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.selection import POWER, bonferroni_threshold, top_k
from dpcli.estimators.primitives.vector_averages import summed_averages
from dpcli.estimators.sparse.space import Measured, Space
from dpcli.privacy.clipping import Shape
from dpcli.privacy.steps.basic import Power

# The chance that a zero passes where a declared sparsity leaves room for it beside a clear entry.
LENIENT = 0.05


@dataclass(frozen=True)
class Listing:
    fits: dict[int, Fit]
    missed: float


def list_entries(
    measured: Measured, space: Space, sparsity: int | None, sampling: Floats, selected: bool
) -> Listing:
    """`sampling` is how far from 0 the table's own mean may lie by the choice of units."""
    sizes, errors = _sizes(measured, space), measured.errors
    lenient = np.hypot(bonferroni_threshold(1, measured.laplace_share, LENIENT) * errors, sampling)
    # Only zeros can be listed by mistake, and nearly all of them fail the lenient test.
    # Selection lets through few of them, unless they are skewed values that cancel.
    suspect = space.signed[measured.indices] | (not selected)
    zeros = int(np.sum(suspect & (sizes <= lenient))) + 1
    thresholds = np.hypot(bonferroni_threshold(zeros, measured.laplace_share) * errors, sampling)
    if sparsity is not None and len(sizes) <= 2 * sparsity and np.any(sizes > thresholds):
        thresholds = lenient
    passed = np.flatnonzero(sizes > thresholds)
    listed = passed[top_k(sizes[passed], sparsity or len(passed))]
    limits = np.minimum(thresholds + POWER * errors, space.reach[measured.indices])
    missed = float(np.max(np.delete(limits, listed), initial=limits.min()))
    if len(listed) == sparsity:
        # A larger entry can lose the last place by the noise on both.
        last = listed[-1]
        missed = max(missed, float(sizes[last] + POWER * math.sqrt(2) * errors[last]))
    return Listing({int(measured.indices[at]): measured.fit(at) for at in listed}, missed)


def sampling_limits(
    allowance: Allowance | None, measured: Measured, space: Space, units: int
) -> Asking[Floats]:
    """A true mean of 0 is not exactly 0 over the units at hand. These are limits on how far.

    Under a trusted model `allowance` measures the units' mean square, where that could matter.
    """
    indices, sizes = measured.indices, _sizes(measured, space)
    widest = space.signed[indices] * space.reach[indices] / math.sqrt(units)
    if allowance is None:
        # Those who answered are a fresh sample, whose error already holds most of this one.
        return bonferroni_threshold(len(indices)) * np.minimum(widest, measured.errors / 2)
    limits = bonferroni_threshold(space.count) * widest
    strict = bonferroni_threshold(len(indices), measured.laplace_share) * measured.errors
    small = (limits > 0) & (sizes <= np.hypot(limits, strict))
    if small.any() and allowance.rounds >= 1:
        squares = (*space.scaled(indices[small]), Power(2))
        shape: Shape = "l1" if space.long else "box"
        found = yield from summed_averages(allowance, squares, int(small.sum()), shape)
        most = np.maximum(found.values, 0) + found.reach * np.sqrt(found.variances)
        limits[small] *= np.sqrt(np.minimum(most, 1))
    return limits


def _sizes(measured: Measured, space: Space) -> Floats:
    """How far each estimate lies from 0, on a side that the bounds allow."""
    lo, hi = space.ends[measured.indices].T
    return np.abs(
        np.clip(measured.values, np.where(lo < 0, -np.inf, 0), np.where(hi > 0, np.inf, 0))
    )
