"""`mean --target`: the means at one site, borrowing from the sites that agree with it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from dpcli.core.bounds import ASK_FOR_BOUNDS
from dpcli.core.notes import SWAMPED
from dpcli.core.queries import Asking
from dpcli.core.request import AsMeans, Request
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, counted_between, rate_beside
from dpcli.statistics.job import Job, make_request
from dpcli.statistics.target import find_target, with_sources

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance

SEARCH_ROUNDS = Rounds(1, 4)
# An error of this share of the bounds makes an interval about as wide as they are.
SWAMPED_ERROR = 0.24


def plan_transfer(common: Common, names: list[str], target: str) -> Job:
    from dpcli.estimators.primitives.scales import can_find_ranges

    request = make_request(common, names, AsMeans(own_blanks=len(names) > 1))
    searches = None in request.bounds
    return Job(
        request,
        partial(_transfer, common, request, target),
        partial(can_find_ranges, bounds=request.bounds),
        lambda _: ONE_ROUND.plus(SEARCH_ROUNDS if searches else 0),
        plans_by_size=searches or common.hides_sizes,
    )


def _transfer(common: Common, request: Request, target: str, whole: Allowance) -> Asking[Draft]:
    from dpcli.estimators.primitives.clip import NoRangeError
    from dpcli.estimators.primitives.scales import find_ranges, scales_stages
    from dpcli.estimators.transfer_mean import column_number, transfer_mean

    setting, names = whole.setting, request.columns
    site = find_target(common, setting, target)
    searched = [at for at, ends in enumerate(request.bounds) if ends is None]
    numbers = [column_number(at, len(names)) for at in searched]
    try:
        clips, rest = yield from find_ranges(whole.before(1), numbers)
    except NoRangeError:
        if len(names) == 1:
            raise
        raise NoRangeError(
            f"{ASK_FOR_BOUNDS} Or leave a blank column out of --value-col."
        ) from None
    found = {at: clip.bounds for at, clip in zip(searched, clips, strict=True)}
    bounds = [ends or found[at] for at, ends in enumerate(request.bounds)]
    estimates, sources = yield from transfer_mean(rest.until(whole), names, bounds, site)
    swamped = any(
        each.std_error >= SWAMPED_ERROR * ends.width
        for each, ends in zip(estimates, bounds, strict=True)
    )
    draft = Draft(
        method="transfer",
        estimand="mean of the users' means" if common.by_user else "mean of the rows",
        limits=counted_between({name: found.get(at) for at, name in enumerate(names)}),
        estimates=estimates,
        minimax=rate_beside("transfer-mean", common, setting, max(b.width for b in bounds) / 2),
        stages=[*scales_stages(whole, rest), rest.stage("paid for each site's mean and spread")],
        notes=[SWAMPED] if swamped else [],
    )
    return with_sources(draft, common, setting, site, sources)
