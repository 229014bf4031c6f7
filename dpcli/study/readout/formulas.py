"""The figures of a statistic that is a formula of the means of a row's terms."""

from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.quotients import Quotients, rooted
from dpcli.core.release import Estimate
from dpcli.statistics.pull import fit_limits
from dpcli.study.readout.asked import Asked, Finished, estimate_of
from dpcli.study.readout.solve import REACH, Figure
from dpcli.study.readout.totals import Totals


def formula_figures(asked: Asked, totals: Totals) -> Finished:
    statistic, columns = asked.statistic, asked.reading.columns
    by_name = [
        _figures(asked, totals, name, tuple(places))
        for name, places in statistic.parts(columns).items()
    ]
    estimates = [each for in_group in zip(*by_name, strict=True) for each in in_group]
    limits = [fit_limits(asked.common, True, None)]
    return Finished(statistic.estimand(columns), estimates, limits=limits)


def _figures(
    asked: Asked, totals: Totals, name: str, places: tuple[int, ...]
) -> list[Estimate | None]:
    """From the totals under the widest cap, which gives the size the most weight."""
    formula = asked.statistic.formula
    sources: Any = totals.items()
    own = [(step, found) for (step,), found in sources if step.columns == places]
    own = [
        each for each in own if [*zip(each[0].left, each[0].right, strict=True)] == formula.terms
    ]
    if not own:
        return [None] * len(asked.groups)
    step, found = max(own, key=lambda each: each[0].mix[-1])
    cells = np.array([(each.value, each.variance) for _, each in sorted(found.items())])
    values, variances = cells.T.reshape(2, -1, step.outputs)
    mix = np.reshape(step.mix, (step.outputs, -1))
    quotients = Quotients(formula, values, np.sqrt(variances), REACH, mix, step.scale)
    *figures, lost = quotients.figures(formula.limits(asked.reading.bounds[places[0]]))
    rows = zip(asked.groups, *(rooted(*figures) if formula.root else figures), lost, strict=True)
    return [
        estimate_of(name, Figure(value, error, Bounds(*ends)), group=group, lost=bool(hidden))
        for group, value, error, ends, hidden in rows
    ]
