"""How the units are spread over numbered cells, under any private model."""

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.local_sums import hashed_shares
from dpcli.estimators.primitives.sums import noisy_sum
from dpcli.privacy.mechanisms.select_largest import SelectLargest
from dpcli.privacy.steps.basic import OneHot
from dpcli.privacy.steps.step import Summary


def cell_shares(allowance: Allowance, summary: Summary, cells: int) -> Asking[tuple[Floats, float]]:
    """The noisy share of units whose `summary` names each cell, and the variance of a small one."""
    if allowance.model.is_local:
        found = yield from hashed_shares(allowance, summary, cells)
        if found is None:
            return np.full(cells, 1 / cells), 1.0
        return found.values, float(found.variances[0])
    sums = yield from noisy_sum(allowance, (*summary, OneHot(cells)), cells, "l1", counted=True)
    shares, variances, _ = sums.means()
    return shares, float(variances.min())


def fullest_cell(allowance: Allowance, summary: Summary, cells: int) -> Asking[int]:
    """The winner of a private vote in which each unit names one cell."""
    if allowance.model.is_central:
        mechanism = SelectLargest(Budget(allowance.budget.alpha), cells, signed=False)
        (report,) = yield [allowance.query((*summary, OneHot(cells)), mechanism)]
        return int(report.values[0, 0])
    shares, _ = yield from cell_shares(allowance, summary, cells)
    return int(np.argmax(shares))
