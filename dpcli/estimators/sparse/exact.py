"""The sparse mean without privacy."""

import math

import numpy as np

from dpcli.core.mechanisms import ExactMoments
from dpcli.core.queries import Asking
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import Average
from dpcli.estimators.intervals import student_95
from dpcli.estimators.ranking import largest
from dpcli.estimators.sparse.luck import POWER, luck

# A mean this far below the units' spread is a rounding error.
ROUNDING = 1e-9


def exact_entries(
    allowance: Allowance, signed: np.ndarray, sparsity: int | None
) -> Asking[tuple[dict[int, Average], float]]:
    """The entries, largest first, and about the largest that could be left out.

    With a sparsity they are the largest means. Without, they are those that sampling does not
    explain; where values cannot cancel, that is every mean but 0.
    """
    (report,) = yield [allowance.query((), ExactMoments())]
    means, variances = report.values[0].reshape(2, -1)
    sizes, errors, freedom = (
        np.abs(means),
        np.sqrt(variances / allowance.units),
        allowance.units - 1,
    )
    tested = signed & (sparsity is None)
    thresholds = np.where(tested, _student(luck(len(means)), freedom), ROUNDING) * errors
    passed = np.flatnonzero(sizes > thresholds)
    listed = passed[largest(sizes[passed], sparsity or len(passed))]
    limits = np.where(tested, thresholds + POWER * errors, sizes)
    entries = {
        int(at): Average(float(means[at]), float(errors[at]) ** 2, student_95(freedom))
        for at in listed
    }
    return entries, float(np.max(np.delete(limits, listed), initial=0))


def _student(normal: float, freedom: int) -> float:
    """About the point of Student's law that has the same tail as this normal one."""
    freedom = max(freedom, 1)
    return math.sqrt(freedom * math.expm1(normal**2 / (freedom - 0.5)))
