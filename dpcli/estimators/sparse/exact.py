"""The sparse mean without privacy."""

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average
from dpcli.estimators.primitives.exact import exact_columns
from dpcli.estimators.primitives.intervals import student_95
from dpcli.estimators.primitives.selection import FALSE_ALARM, POWER, top_k

# A mean this far below the units' spread is a rounding error.
ROUNDING = 1e-9


def exact_entries(
    allowance: Allowance, signed: np.ndarray, sparsity: int | None
) -> Asking[tuple[dict[int, Average], float]]:
    """The entries, largest first, and about the largest that could be left out.

    With a sparsity they are the largest means. Without, they are those that sampling does not
    explain; where values cannot cancel, that is every mean but 0.
    """
    means, variances, units = yield from exact_columns(allowance, ())
    sizes, errors = np.abs(means), np.sqrt(variances / np.maximum(units, 1))
    freedom, tested = np.maximum(units - 1, 1), signed & (sparsity is None)
    thresholds = np.where(tested, _student(freedom, len(means)), ROUNDING) * errors
    passed = np.flatnonzero(sizes > thresholds)
    listed = passed[top_k(sizes[passed], sparsity or len(passed))]
    limits = np.where(tested, thresholds + POWER * errors, sizes)
    entries = {
        int(at): Average(float(means[at]), float(errors[at]) ** 2, student_95(int(freedom[at])))
        for at in listed
    }
    return entries, float(np.max(np.delete(limits, listed), initial=0))


def _student(freedom: Floats, tries: int) -> Floats:
    """The standard errors that any of so many zeros is unlikely to reach."""
    from scipy.special import stdtrit

    return -stdtrit(freedom, FALSE_ALARM / (2 * tries))
