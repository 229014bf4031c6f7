"""`dpcli.mean` with a target: one site's means, borrowing from the sites that agree with it."""

from collections.abc import Sequence
from functools import partial

from dpcli.api.describe import SWAMPED, make_release, rate_beside
from dpcli.api.job import Job, make_request
from dpcli.api.mean_notes import estimand
from dpcli.api.options import Common
from dpcli.api.transfer_mean_sites import (
    TransferRelease,
    check_target,
    find_target,
    looking_steps,
    range_notes,
    with_sources,
)
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.queries import Asking, Setting
from dpcli.core.release import Estimate, Release
from dpcli.core.request import AsMeans
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.spans import can_search, find_spans
from dpcli.estimators.regress.sums import reach_95
from dpcli.estimators.transfer import Borrowed
from dpcli.estimators.transfer_mean import transfer_mean


def plan_transfer_mean(common: Common, names: list[str], method: str, target: str) -> Job[Release]:
    check_target(common)
    if method not in ("auto", "direct"):
        raise UsageError(f"With --target each site sends one direct mean. Drop --method {method}.")
    request = make_request(common, names, AsMeans())
    return Job(
        request,
        partial(_estimate, common, names, request.bounds, target),
        lambda setting: not can_search(Allowance.whole(setting), request.bounds),
    )


def _estimate(
    common: Common,
    names: list[str],
    declared: Sequence[Bounds | None],
    target: str,
    setting: Setting,
) -> Asking[TransferRelease]:
    site, whole = find_target(setting, target), Allowance.whole(setting)
    spans, rest = yield from find_spans(whole, declared, wanted=())
    bounds = [span.bounds for span in spans]
    fit = yield from transfer_mean(rest, bounds, site)
    estimates = _estimates(names, bounds, fit)
    swamped = any(
        2 * reach_95(1) * each.std_error >= span.width
        for each, span in zip(estimates, bounds, strict=True)
    )
    scale = max(each.width for each in bounds) / 2
    release = make_release(
        common,
        setting,
        command="mean",
        method="transfer",
        estimand=estimand(common).removesuffix(", a user at each site"),
        estimates=estimates,
        minimax=rate_beside("transfer-mean", common, setting, scale),
        steps=[
            *looking_steps(whole, rest),
            f"{rest.describe()} paid for each site's mean and spread",
        ],
        notes=[*range_notes(whole, names, declared, spans), *([SWAMPED] if swamped else [])],
    )
    return with_sources(release, setting, site, fit.sources)


def _estimates(names: list[str], bounds: list[Bounds], fit: Borrowed) -> list[Estimate]:
    intervals, worst_cases = fit.intervals()
    return [
        Estimate(
            name=name,
            estimate=span.clip(fit.value[index]),
            std_error=min(float(fit.covariance[index, index]) ** 0.5, span.width),
            interval=(span.clip(intervals[index, 0]), span.clip(intervals[index, 1])),
            worst_case_interval=(
                span.clip(worst_cases[index, 0]),
                span.clip(worst_cases[index, 1]),
            ),
            bounds=span,
        )
        for index, (name, span) in enumerate(zip(names, bounds, strict=True))
    ]
