"""`dpcli.mean`: the mean of one or several columns."""

from functools import partial
from typing import TYPE_CHECKING, Unpack

from dpcli.api.describe import ASSUMED_RANGE, SEARCHED_RANGE, make_release, rate_beside
from dpcli.api.job import Command, Header, Job, choose_columns, make_request
from dpcli.api.mean_notes import estimand, fit_notes
from dpcli.api.options import Common, Names, Options
from dpcli.api.run import run
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.methods import METHODS
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting
from dpcli.core.release import Release
from dpcli.core.request import AsMeans
from dpcli.core.steps.basic import Columns
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import exact_average
from dpcli.estimators.fit import exact_estimate
from dpcli.estimators.range_search import can_search
from dpcli.estimators.scalar.mean import scalar_mean

if TYPE_CHECKING:
    from dpcli.tables import Source

FIRST_COLUMN = (Columns((0,)),)


def mean(
    source: "Source",
    *,
    value_col: Names = None,
    method: str = "auto",
    ball: str | None = None,
    radius: float | None = None,
    target: str | None = None,
    **options: Unpack[Options],
) -> Release:
    """Estimate the mean of one or several columns. The keywords are the flags of `dpcli mean`."""
    own = {"method": method, "ball": ball, "radius": radius, "target": target}
    return run(COMMAND, source, options, value_col=value_col, **own)


def plan(
    common: Common,
    header: Header,
    *,
    value_col: Names = None,
    method: str = "auto",
    ball: str | None = None,
    radius: float | None = None,
    target: str | None = None,
) -> Job[Release]:
    check_choice("--method", method, METHODS)
    if common.model == Model.NONE and method not in ("auto", "direct"):
        raise UsageError(f"--model none adds no noise, so --method {method} has no use. Drop it.")
    names = choose_columns(header, value_col, "--value-col", common.roles)
    on_ball = ball is not None or radius is not None
    if target is not None:
        from dpcli.api.transfer_mean import plan_transfer_mean

        if on_ball:
            raise UsageError("--target takes --bounds. Drop --ball and --radius.")
        return plan_transfer_mean(common, names, method, target)
    if len(names) > 1 or on_ball or method == "vote":
        from dpcli.api.vector_mean import plan_vector_mean

        return plan_vector_mean(common, names, method, ball, radius)
    request = make_request(common, names, AsMeans())
    if common.model == Model.NONE:
        estimate = partial(_exact, common, names[0], request.bounds[0])
    else:
        estimate = partial(_private, common, names[0], request.bounds[0], method)
    return Job(request, estimate, lambda setting: not can_search(Allowance.whole(setting)))


COMMAND = Command("mean", (Model.USER_LDP, *(m for m in Model if m != Model.USER_LDP)), plan)


def _private(
    common: Common, name: str, bounds: Bounds | None, method: str, setting: Setting
) -> Asking[Release]:
    allowance = Allowance.whole(setting)
    fit = yield from scalar_mean(allowance, FIRST_COLUMN, bounds, method)
    range_notes = [] if bounds else [SEARCHED_RANGE if can_search(allowance) else ASSUMED_RANGE]
    return make_release(
        common,
        setting,
        command="mean",
        method=fit.method,
        estimand=estimand(common),
        estimates=[fit.as_estimate(name)],
        minimax=rate_beside("mean", common, setting, fit.bounds.width / 2),
        steps=fit.steps,
        notes=[*range_notes, *fit_notes(common, [fit])],
    )


def _exact(common: Common, name: str, bounds: Bounds | None, setting: Setting) -> Asking[Release]:
    allowance = Allowance.whole(setting)
    found = yield from exact_average(allowance, FIRST_COLUMN)
    # Without bounds, the spread of a row sets the scale of the rate.
    row_spread = (found.variance * allowance.units * (setting.rows_per_unit or 1)) ** 0.5
    return make_release(
        common,
        setting,
        command="mean",
        method="direct",
        estimand=estimand(common),
        estimates=[exact_estimate(name, found, bounds)],
        minimax=rate_beside("mean", common, setting, bounds.width / 2 if bounds else row_spread),
        steps=["The mean was computed exactly"],
        notes=[],
    )
