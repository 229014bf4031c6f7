"""From noisy normal equations to a fit: of all parties together, or of a target that borrows."""

from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.borrowing import USELESS, Borrowed, borrow
from dpcli.estimators.primitives.newton import Equations, Step, newton_step, times

# A direction is hidden if a ridge keeps back this share of the step along it.
MOSTLY_HIDDEN = 0.5
# A direction that noise hides is taken to have at most this share of a usual one's variance.
HIDDEN_VARIANCE = 0.25
# Where noise hides it, a site's Gram matrix is taken to be within this share of all sites'.
SITES_DIFFER_BY = 0.15


@dataclass(frozen=True)
class Solved:
    fit: Borrowed  # without a target it has no sources
    gram: Floats  # positive definite, and of the units' mean
    resolved: bool  # noise hides no direction
    has_ridge: bool  # the interval is for a fit that is held near the anchor in some direction


def solve(
    allowance: Allowance, equations: Equations, anchor: Floats, target: int | None, scatter: float
) -> Solved:
    """`scatter` is the variance of one unit's score, in Gram matrices: a site's sampling error."""
    if target is not None:
        return _for_target(allowance, equations, anchor, target, scatter)
    step = newton_step(equations.per_unit(allowance.units))
    alone = anchor + step.move, step.covariance + _room_for_ridge(step)
    fit = Borrowed(*alone, np.zeros(0, np.int64), *alone)
    return Solved(fit, step.gram, _is_resolved(step.held_back), bool(step.held_back.any()))


def _for_target(
    allowance: Allowance, equations: Equations, anchor: Floats, target: int, scatter: float
) -> Solved:
    sites = allowance.sites
    units, place = allowance.setting.party_sizes[sites], int(np.searchsorted(sites, target))
    equations = equations.per_unit(units)
    steps = newton_step(_towards_the_pool(equations))
    sampling = scatter * steps.inverse / units[:, None, None]
    noise = (steps.inverse * equations.score_variances[:, None]) @ steps.inverse
    fit = borrow(anchor + steps.move, steps.covariance + sampling, place, steps.covariance - noise)
    # Where no site answered, a ridge holds all of them at the anchor, and that is no agreement.
    sources = sites[fit.sources[steps.floor[fit.sources] < USELESS]]
    # The interval rests on the target's own answers, and owes nothing to the others' matrices.
    own = newton_step(Equations(*(each[place] for each in vars(equations).values())))
    gap, room = own.move - steps.move[place], _room_for_ridge(steps)[place]
    own_covariance = own.covariance + sampling[place] + np.outer(gap, gap) + room
    fit = Borrowed(fit.value, fit.covariance + room, sources, anchor + own.move, own_covariance)
    resolved = _is_resolved(steps.held_back[place])
    return Solved(fit, steps.gram[place], resolved, bool(own.held_back.any()))


def on_terms(equations: Equations, anchor: Floats, terms: Ints) -> Equations:
    """The equations of the fit on some of the terms, from the same anchor without the others."""
    dropped = anchor * ~np.isin(np.arange(len(anchor)), terms)
    gram, score, gram_variances, score_variances = vars(equations).values()
    return Equations(
        gram[..., terms[:, None], terms],
        (score + gram @ dropped)[..., terms],
        gram_variances[..., terms[:, None], terms],
        (score_variances + gram_variances @ dropped**2)[..., terms],
    )


def _is_resolved(held_back: Floats) -> bool:
    return bool(np.linalg.norm(held_back, 2) < MOSTLY_HIDDEN)


def _room_for_ridge(step: Step) -> Floats:
    """A covariance for what a ridge keeps back, so that the plain fit is usually inside too."""
    held, axes = np.linalg.eigh(step.held_back)
    moves = times(axes.swapaxes(-2, -1), step.move)
    seen = moves**2 + (axes * (step.covariance @ axes)).sum(axis=-2)
    # What was seen bounds the whole step only while most of a direction shows. Beyond that, all
    # that is known is that no fit varies more than its response.
    showing = np.maximum(1 - held / MOSTLY_HIDDEN, 1e-9)
    squares = np.minimum(seen / showing**2, 1 / np.minimum(step.floor, HIDDEN_VARIANCE)[..., None])
    return (axes * (held**2 * squares)[..., None, :]) @ axes.swapaxes(-2, -1)


def _towards_the_pool(equations: Equations) -> Equations:
    """A small site's Gram matrix is mostly noise, so the others' stand in for it."""
    grams, own = equations.gram, equations.gram_variances
    weights = 1 / (own + np.median(own, axis=0))
    pool = np.average(grams, axis=0, weights=weights)
    pool_variance = (weights**2 * own).sum(axis=0) / weights.sum(axis=0) ** 2
    # James and Stein's factor: the share of a site's difference that is not noise.
    energy, noise = (
        each.sum(axis=(1, 2), keepdims=True) for each in ((grams - pool) ** 2, 2 * own)
    )
    kept = 1 - noise / np.maximum(energy, noise)
    unseen = SITES_DIFFER_BY**2 * np.abs(np.outer(np.diag(pool), np.diag(pool))) / len(pool)
    variances = kept * own + (1 - kept) * np.minimum(own, pool_variance + unseen)
    return replace(equations, gram=pool + kept * (grams - pool), gram_variances=variances)
