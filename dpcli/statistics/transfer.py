"""`mean --target`: the means at one site, borrowing from the sites that agree with it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from dpcli.core.notes import SWAMPED
from dpcli.core.queries import Asking
from dpcli.core.request import AsMeans, Request
from dpcli.core.rounds import ONE_ROUND
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, rate_beside
from dpcli.statistics.job import Job, make_request
from dpcli.statistics.target import find_target, with_sources

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance


def plan_transfer(common: Common, names: list[str], target: str) -> Job:
    from dpcli.estimators.primitives.column_ranges import can_find_ranges, ranges_rounds

    request = make_request(common, names, AsMeans())
    estimate = partial(_transfer, common, request, target)
    plans = None in request.bounds or common.hides_sizes
    looking = ranges_rounds(request.bounds) if None in request.bounds else 0
    can_search = partial(can_find_ranges, bounds=request.bounds)
    return Job(request, estimate, can_search, lambda _: ONE_ROUND.plus(looking), plans)


def _transfer(common: Common, request: Request, target: str, whole: Allowance) -> Asking[Draft]:
    from dpcli.estimators.primitives.column_ranges import tight_ranges
    from dpcli.estimators.primitives.intervals import LAPLACE_95
    from dpcli.estimators.primitives.range_notes import looking_stages, range_notes
    from dpcli.estimators.transfer_mean import transfer_estimates, transfer_mean

    setting, site = whole.setting, find_target(common, whole.setting, target)
    ranges, rest = yield from tight_ranges(whole.before(1), request.bounds)
    rest = rest.until(whole)
    bounds = [each.bounds for each in ranges]
    fit = yield from transfer_mean(rest, bounds, site)
    estimates = transfer_estimates(request.columns, bounds, fit)
    swamped = any(
        2 * LAPLACE_95 * each.std_error >= ends.width
        for each, ends in zip(estimates, bounds, strict=True)
    )
    draft = Draft(
        method="transfer",
        estimand="mean of the users' means" if common.by_user else "mean of the rows",
        estimates=estimates,
        minimax=rate_beside("transfer-mean", common, setting, max(b.width for b in bounds) / 2),
        stages=[*looking_stages(whole, rest), rest.stage("paid for each site's mean and spread")],
        notes=[*range_notes(whole, request.columns, request.bounds, ranges), *[SWAMPED] * swamped],
    )
    return with_sources(draft, common, setting, site, fit.sources)
