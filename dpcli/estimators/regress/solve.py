"""From noisy normal equations to a fit: of all parties together, or of a target that borrows."""

from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.borrowing import Borrowed, borrow
from dpcli.estimators.primitives.newton import Equations, Step, newton_step

# A direction that noise hides is taken to have at most this share of a usual one's variance.
HIDDEN_VARIANCE = 0.25
# Where noise hides it, a site's Gram matrix is taken to be within this share of all sites'.
SITES_DIFFER_BY = 0.3


@dataclass(frozen=True)
class Solved:
    fit: Borrowed  # without a target it has no sources
    gram: Floats  # positive definite, and of the units' mean
    hidden: float  # the most that a ridge kept back of the step in any direction, from 0 to 1


def solve(
    allowance: Allowance,
    equations: Equations,
    anchor: Floats,
    target: int | None,
    scatter: float = 1,
) -> Solved:
    """`scatter` is the variance of one unit's score, in Gram matrices: a site's sampling error."""
    if target is None:
        step = newton_step(equations.per_unit(allowance.units))
        alone = anchor + step.move, _covariance(step)
        fit = Borrowed(*alone, np.zeros(0, np.int64), *alone)
        return Solved(fit, step.gram, float(np.linalg.norm(step.held_back, 2)))
    sites = allowance.sites
    units, place = allowance.setting.party_sizes[sites], int(np.searchsorted(sites, target))
    equations = equations.per_unit(units)
    steps = newton_step(_towards_the_pool(equations))
    sampling = scatter * steps.inverse / units[:, None, None]
    noise = (steps.inverse * equations.score_variances[:, None]) @ steps.inverse
    fit = borrow(
        anchor + steps.move, _covariance(steps) + sampling, place, steps.covariance - noise
    )
    # The interval rests on the target's own answers, and owes nothing to the others' matrices.
    own = newton_step(Equations(*(each[place] for each in vars(equations).values())))
    fit = replace(
        fit,
        sources=sites[fit.sources],
        own_value=anchor + own.move,
        own_covariance=_covariance(own) + sampling[place],
    )
    return Solved(fit, steps.gram[place], float(np.linalg.norm(own.held_back, 2)))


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


def _covariance(step: Step) -> Floats:
    """With room for what a ridge keeps back: no fit explains more than the response's spread."""
    variance = np.minimum(step.floor, HIDDEN_VARIANCE)[..., None, None]
    return step.covariance + step.held_back @ step.held_back / variance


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
