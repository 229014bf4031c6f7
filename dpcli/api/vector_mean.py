"""`mean` of several columns, on a ball, or by vote."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from dpcli.api.describe import ASSUMED_RANGE, SEARCHED_RANGE, make_release, rate_beside
from dpcli.api.job import Job, make_request
from dpcli.api.mean_notes import estimand, fit_notes
from dpcli.api.options import Common
from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.mechanisms import ExactMoments
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting
from dpcli.core.release import WARNING, Estimate, Release
from dpcli.core.request import AsMeans
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import Average
from dpcli.estimators.fit import Fit, exact_estimate
from dpcli.estimators.intervals import student_95
from dpcli.estimators.vector.mean import range_plan, searched_vector_mean, vector_mean
from dpcli.estimators.vector.vote import cells_across

RANGE_NOTES = {
    "each": [SEARCHED_RANGE],
    "joint": [
        SEARCHED_RANGE,
        "Columns without bounds share one range, so a column of small numbers is as noisy as one "
        "of large numbers. --bounds COLUMN=LO:HI gives each its own.",
    ],
    "assumed": [ASSUMED_RANGE],
}
VOTE_NOTE = (
    "A vote finds the fullest cell, which holds the mean only if the units are alike. The worst "
    "case holds however they lie."
)
NO_WINNER = (
    f"{WARNING}no cell clearly won the vote: the units differ, or are too few. Use --method "
    "adaptive."
)


def plan_vector_mean(
    common: Common, names: Sequence[str], method: str, ball: str | None, radius: float | None
) -> Job[Release]:
    radius = _checked_radius(common, ball, radius)
    request = make_request(common, names, AsMeans(radius))
    bounds = request.bounds if radius is None else (Bounds(-radius, radius),) * len(names)
    means = _Means(common, names, bounds, method, on_ball=radius is not None)
    estimate = means.exact if common.model == Model.NONE else means.private
    return Job(request, estimate, lambda setting: means.range_plan(setting) == "assumed")


def _checked_radius(common: Common, ball: str | None, radius: float | None) -> float | None:
    if ball is None:
        if radius is not None:
            raise UsageError("--radius is the radius of a ball. Add --ball l2, or drop it.")
        return None
    check_choice("--ball", ball, ["l2"])
    if common.bounds.default or common.bounds.by_column:
        raise UsageError("--ball takes the place of --bounds. Give only one of them.")
    if radius is None:
        raise UsageError("--ball l2 needs --radius, the longest that a row may be: --radius 1.")
    if not (isinstance(radius, Real) and 1 / LARGEST_BOUND <= radius <= LARGEST_BOUND):
        raise UsageError(f"--radius must be a number from 1e-100 to 1e100, not {radius}.")
    return float(radius)


@dataclass(frozen=True)
class _Means:
    common: Common
    names: Sequence[str]
    bounds: Sequence[Bounds | None]
    method: str
    on_ball: bool

    def range_plan(self, setting: Setting) -> str | None:
        if None not in self.bounds:
            return None
        return range_plan(Allowance.whole(setting), len(self.names), self.method)

    def private(self, setting: Setting) -> Asking[Release]:
        allowance, plan = Allowance.whole(setting), self.range_plan(setting)
        if self.method == "vote":
            # Refuses a cover that is too large, before a search for the range spends anything.
            cells_across(allowance, len(self.names))
        if plan is None:
            known = [ends for ends in self.bounds if ends]
            fits = yield from vector_mean(allowance, (), known, self.method, self.on_ball)
        else:
            fits = yield from searched_vector_mean(allowance, (), self.bounds, self.method)
        # A single column without bounds shares its range with no other.
        range_notes = RANGE_NOTES[plan][: self.bounds.count(None)] if plan else []
        return self._release(
            setting,
            fits[0].method,
            [fit.as_estimate(name) for fit, name in zip(fits, self.names, strict=True)],
            [fit.bounds.width / 2 for fit in fits],
            fits[0].steps,
            [*range_notes, *self._fit_notes(fits)],
        )

    def exact(self, setting: Setting) -> Asking[Release]:
        allowance = Allowance.whole(setting)
        (report,) = yield [allowance.query((), ExactMoments())]
        means, variances = report.values.reshape(2, -1).tolist()
        reach, rows = student_95(allowance.units - 1), setting.rows_per_unit or 1
        columns = list(zip(self.names, self.bounds, means, variances, strict=True))
        estimates = [
            exact_estimate(name, Average(mean, variance / allowance.units, reach), ends)
            for name, ends, mean, variance in columns
        ]
        # Without bounds, the spread of a row sets the scale of the rate.
        scales = [
            ends.width / 2 if ends else math.sqrt(variance * rows)
            for _, ends, _, variance in columns
        ]
        steps = ["The means were computed exactly"]
        return self._release(setting, "direct", estimates, scales, steps, [])

    def _fit_notes(self, fits: Sequence[Fit]) -> list[str]:
        if self.method != "vote":
            return fit_notes(self.common, fits)
        return [VOTE_NOTE if fits[0].window else NO_WINNER]

    def _release(
        self,
        setting: Setting,
        method: str,
        estimates: Sequence[Estimate],
        scales: Sequence[float],
        steps: Sequence[str],
        notes: Sequence[str],
    ) -> Release:
        width = len(self.names)
        scale = math.hypot(*scales) / math.sqrt(width)
        shape = "l2" if self.on_ball else "box"
        if width > 1:
            notes = [
                *notes,
                "Each interval is for one column; the minimax error is for all, in ℓ₂.",
            ]
        return make_release(
            self.common,
            setting,
            command="mean",
            method=method,
            estimand=estimand(self.common),
            estimates=estimates,
            minimax=rate_beside("mean", self.common, setting, scale, dim=width, ball=shape),
            steps=steps,
            notes=notes,
        )
