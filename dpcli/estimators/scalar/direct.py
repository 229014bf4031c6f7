"""`direct`: one round over the whole bounds. Unbiased, and assumes nothing."""

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import average
from dpcli.estimators.fit import Fit


def direct(allowance: Allowance, summary: Summary, bounds: Bounds) -> Asking[Fit]:
    found = yield from average(allowance, summary, bounds)
    return Fit("direct", found, bounds, steps=(final_step(allowance, "over the whole bounds"),))


def final_step(allowance: Allowance, where: str) -> str:
    verb = "answered" if allowance.model.is_local else "paid for the mean"
    return f"{allowance.describe()} {verb} {where}"
