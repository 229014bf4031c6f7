"""The sparse mean without privacy."""

import numpy as np

from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.intervals import normal_cdf, student_95
from dpcli.estimators.primitives.selection import POWER, bonferroni_threshold, top_k

# A mean this far below the units' spread is a rounding error.
ROUNDING = 1e-9


def exact_entries(
    allowance: Allowance, signed: np.ndarray, sparsity: int | None
) -> Asking[tuple[dict[int, Average], float]]:
    """The entries, largest first, and about the largest that could be left out.

    With a sparsity they are the largest means. Without, they are those that sampling does not
    explain; where values cannot cancel, that is every mean but 0.
    """
    means, variances = yield from exact_moments(allowance, ())
    sizes, errors, freedom = (
        np.abs(means),
        np.sqrt(variances / allowance.units),
        allowance.units - 1,
    )
    tested = signed & (sparsity is None)
    thresholds = (
        np.where(tested, _student(bonferroni_threshold(len(means)), freedom), ROUNDING) * errors
    )
    passed = np.flatnonzero(sizes > thresholds)
    listed = passed[top_k(sizes[passed], sparsity or len(passed))]
    limits = np.where(tested, thresholds + POWER * errors, sizes)
    entries = {
        int(at): Average(float(means[at]), float(errors[at]) ** 2, student_95(freedom))
        for at in listed
    }
    return entries, float(np.max(np.delete(limits, listed), initial=0))


def _student(normal: float, freedom: int) -> float:
    """The point of Student's law that has the same tail as this normal one."""
    from scipy.special import stdtrit

    return -float(stdtrit(max(freedom, 1), normal_cdf(-normal)))
