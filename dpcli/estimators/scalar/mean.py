"""The mean of one number a unit: find where the units lie if that pays, and then ask for it."""

from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.clip import (
    can_look,
    can_search,
    choose_clip,
    clip_rounds,
    find_range,
)
from dpcli.estimators.primitives.extent import Clip, public_clip
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.levels import level_variance
from dpcli.estimators.primitives.trial import try_window
from dpcli.estimators.primitives.trusted_clip import look_share
from dpcli.estimators.scalar.direct import direct, mean_in_window
from dpcli.estimators.scalar.guarded import guarded_mean
from dpcli.estimators.scalar.two_stage import two_stage
from dpcli.privacy.steps.step import Summary

# Local answers with less variance than this gain nothing from a window that makes up for its pilot.
QUIET_ANSWERS = 0.003
# The most of a trusted budget that `auto` risks on a look, as declared bounds may well be tight.
DEAREST_LOOK = 0.08
# The noise of a local mean whose users all answer inside its window, beside that of `auto`.
ALL_INSIDE = 0.5
# Every site sends a few histograms to find a window, which for more sites than this is slow.
MOST_AUTO_SITES = 10_000
# Fewer sites than this add so little noise that a window would not pay for its rounds.
FEW_SITES = 20


def scalar_mean(
    allowance: Allowance,
    number: Summary,
    bounds: Bounds | None,
    method: str,
    public: PublicColumn | None = None,
) -> Asking[Fit]:
    """Under any private model. Without bounds or public data, `can_search` must hold."""
    if public is not None:
        return (yield from _from_public(allowance, number, bounds, method, public))
    if bounds is None:
        search = allowance.before(_last_rounds(method))
        found, rest = yield from find_range(search, number)
        fit = yield from _last(rest.until(allowance), number, found, found.bounds, method)
        step = allowance.less(rest).stage(f"found the range {found.bounds}")
        return replace(fit, searched=True, steps=(step, *fit.steps))
    if method not in ("auto", "adaptive"):
        return (yield from _last(allowance, number, None, bounds, method))
    clip, rest = None, allowance
    step = Stage("There was too little budget to look for a window")
    if can_adapt(allowance, eager=method == "adaptive"):
        noisier = ALL_INSIDE if method == "adaptive" else 1
        clip, rest = yield from choose_clip(allowance.before(1), number, bounds, noisier=noisier)
        step = allowance.less(rest).stage("looked for a window")
    fit = yield from _last(rest.until(allowance), number, clip, bounds, method)
    if method == "auto" and rest is allowance:
        return fit
    return replace(fit, method=fit.method if method == "auto" else method, steps=(step, *fit.steps))


def _last(
    allowance: Allowance, number: Summary, clip: Clip | None, bounds: Bounds, method: str
) -> Asking[Fit]:
    if method == "two-stage":
        return two_stage(allowance, number, bounds)
    if clip is None or method == "direct":
        return direct(allowance, number, bounds)
    if method == "adaptive":
        return mean_in_window(allowance, number, clip.leaning_window, bounds)
    return guarded_mean(allowance, number, clip, bounds)


def _from_public(
    allowance: Allowance, number: Summary, bounds: Bounds | None, method: str, public: PublicColumn
) -> Asking[Fit]:
    clip, rest, stands = public_clip(allowance, public, bounds), allowance, True
    steps = [Stage("The public data suggested a window")]
    if allowance.rounds > 1:
        stands, rest = yield from try_window(allowance, number, clip.window)
        steps.append(allowance.less(rest).stage("tried it" if stands else "overruled it"))
    can_do_without = bounds or (can_search(rest) and rest.rounds > clip_rounds(rest).least)
    if stands or not can_do_without:
        fit = yield from _last(rest, number, clip, bounds or clip.bounds, method)
        stands &= clip.window.lo < fit.average.value < clip.window.hi and not fit.crowded
        fit = replace(fit, searched=bounds is None)
    else:
        fit = yield from scalar_mean(rest, number, bounds, method)
    return replace(fit, steps=(*steps, *fit.steps), misled=not stands)


def mean_rounds(allowance: Allowance, bounded: bool, method: str) -> Rounds:
    last = _last_rounds(method)
    if not bounded:
        return clip_rounds(allowance).plus(last)
    if method not in ("auto", "adaptive"):
        return Rounds(last, last)
    if allowance.model.is_local and not can_look(allowance):
        return ONE_ROUND
    if method == "auto" and not allowance.model.is_local and len(allowance.parties) < FEW_SITES:
        return ONE_ROUND
    return Rounds(
        1 + (method == "adaptive"), clip_rounds(allowance).usual + 1 - allowance.model.is_local
    )


def _last_rounds(method: str) -> int:
    return 2 if method == "two-stage" else 1


def can_adapt(allowance: Allowance, eager: bool = False) -> bool:
    """Whether looking for a window is worth its cost. Depends on public numbers alone."""
    if not can_look(allowance.before(1)):
        return False
    if eager:
        return True
    if allowance.model.is_local:
        return level_variance(allowance.budget) > QUIET_ANSWERS
    return look_share(allowance) <= DEAREST_LOOK and len(allowance.parties) <= MOST_AUTO_SITES
