"""Finding the few features that matter: rounds of screening, each on the last fit's residuals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.scales import Scale, scaled_rows
from dpcli.estimators.primitives.sums import noisy_sum
from dpcli.estimators.regress.dense import DENSE_ROUNDS, Problem, dense_regression, rough_fit
from dpcli.estimators.regress.design import Regression
from dpcli.estimators.regress.screening import least_visible, quieter_ball, screen
from dpcli.privacy.steps.basic import Columns, onto_unit_range
from dpcli.privacy.steps.regression import Leanings
from dpcli.privacy.steps.step import as_tuple

# Screening aims to find a feature whose mean leaning is this over √sparsity. If the features were
# equally strong and explained everything, it would be 0.8.
WANTED_LEANING = 0.25
# The least share of the budget for one screening, and the most, by the number of screenings.
LEAST_SCREEN_SHARE = 0.03
MOST_SCREEN_SHARES = {3: 0.05, 2: 0.13, 1: 0.5}
# One screening is all that is affordable where two would each miss a leaning of this.
COARSEST_LEANING = 0.8
# A target screens alone if two screenings of its own would each find a leaning of this.
LONE_LEANING = 0.6
# Of what is left, for a fit between two screenings.
FIT_SHARE = 0.14
# A dense fit can choose among twice the sparsity and this many features more, with no screening.
SPARE_CANDIDATES = 3
# The features' means are not worth their share with more noise than this, in half-widths.
CENTRE_SHARE, COARSEST_CENTRE = 0.06, 0.3
# One screening at the least. Usually two, with the centres and the fit between.
SCREENING_ROUNDS = Rounds(1, 4)


@dataclass(frozen=True)
class _Guess:
    """A fit on some of the features, for the scaled columns, and the sites that agree with it."""

    features: list[int]
    coefficients: Floats  # the intercept, then every feature, with 0 for those left out
    sites: Ints

    def on(self, features: list[int]) -> Floats:
        return self.coefficients[_terms(features)]


def sparse_rounds(features: int, sparsity: int) -> Rounds:
    return DENSE_ROUNDS.plus(SCREENING_ROUNDS if are_many(features, sparsity) else 0)


def are_many(features: int, sparsity: int) -> bool:
    return features > 2 * sparsity + SPARE_CANDIDATES


def sparse_regression(
    whole: Allowance, scales: Sequence[Scale], sparsity: int, target: int | None
) -> Asking[Regression]:
    """The last scale is the response's."""
    features, rest = len(scales) - 1, whole.sharing(SCREENING_ROUNDS, DENSE_ROUNDS)
    scales, rest = yield from _centred(rest, scales)
    rest = _screeners(rest, features, sparsity, target)
    guess, found = _Guess([], np.zeros(features + 1), rest.sites), list[int]()
    screenings, share = _plan(rest, features, sparsity)
    blind = least_visible(rest, features, sparsity) / share > 1 / math.sqrt(sparsity)
    each = share * rest.alpha
    for screening in range(screenings):
        if screening:
            spent, rest = rest.take(FIT_SHARE)
            guess = yield from _prune(spent, scales, guess, found, sparsity, target)
        spent, rest = rest.take(each / rest.alpha)
        found = yield from _screen(spent, scales, guess, sparsity, target)
    chosen = sorted({*guess.features, *found})
    everyone = replace(rest.until(whole), parties=whole.parties)
    problem = Problem.of(scales, chosen, guess.on(chosen), target)
    fit = yield from dense_regression(everyone, problem, sparsity)
    step = whole.less(rest).stage(f"narrowed {features:,} features to {len(chosen)}")
    return replace(fit, steps=(step, *fit.steps), swamped=fit.swamped or blind)


def _screeners(allowance: Allowance, features: int, sparsity: int, target: int | None) -> Allowance:
    """A target that can find its features alone does so, since other sites may have others."""
    if target is None:
        return allowance
    alone = replace(allowance, parties=np.array([target]))
    visible = least_visible(alone, features, sparsity) * math.sqrt(sparsity)
    return alone if visible / MOST_SCREEN_SHARES[2] <= LONE_LEANING else allowance


def _plan(allowance: Allowance, features: int, sparsity: int) -> tuple[int, float]:
    """How many screenings there are, and the share of the budget for each."""
    visible = least_visible(allowance, features, sparsity) * math.sqrt(sparsity)
    needed = max(visible / WANTED_LEANING, LEAST_SCREEN_SHARE)
    # A fit stands between two screenings.
    if needed <= MOST_SCREEN_SHARES[3] and allowance.rounds >= 5:
        return 3, needed
    twice = visible / MOST_SCREEN_SHARES[2] <= COARSEST_LEANING and allowance.rounds >= 3
    screenings = 2 if twice else 1
    return screenings, min(needed, MOST_SCREEN_SHARES[screenings])


def _screen(
    allowance: Allowance,
    scales: Sequence[Scale],
    guess: _Guess,
    count: int,
    target: int | None,
) -> Asking[list[int]]:
    """Features beyond the guess's that go with its residuals."""
    leanings = Leanings(as_tuple(guess.coefficients), tuple(guess.features))
    summary = (scaled_rows(scales, range(len(scales))), leanings)
    asked, least = replace(allowance, parties=guess.sites), 1 if guess.features else count
    return (yield from screen(asked, summary, len(scales) - 1, count, least, target))


def _prune(
    allowance: Allowance,
    scales: Sequence[Scale],
    guess: _Guess,
    added: Iterable[int],
    count: int,
    target: int | None,
) -> Asking[_Guess]:
    """Fit the guess's features and the added ones, and keep the `count` that explain most."""
    candidates = sorted({*guess.features, *added})
    problem = Problem.of(scales, candidates, guess.on(candidates), target)
    problem, found = yield from rough_fit(allowance, problem, count)
    coefficients = np.zeros(len(scales))
    coefficients[_terms(problem.features)] = found.fit.value
    sites = allowance.sites if target is None else np.union1d(found.fit.sources, [target])
    return _Guess(problem.features, coefficients, sites)


def _terms(features: list[int]) -> list[int]:
    return [0, *(index + 1 for index in features)]


def _centred(
    allowance: Allowance, scales: Sequence[Scale]
) -> Asking[tuple[Sequence[Scale], Allowance]]:
    """Features off the middle of their bounds would all lean with the intercept's error."""
    (spent, rest), features = allowance.take(CENTRE_SHARE), scales[:-1]
    noise, shape, radius = quieter_ball(spent, len(features))
    searched = not all(each.clips for each in features)
    if searched or noise > COARSEST_CENTRE or allowance.rounds < 2:
        return scales, allowance
    rescale = onto_unit_range(*(each.bounds for each in features))
    summary = (Columns(tuple(range(len(features)))), rescale)
    means = (
        yield from noisy_sum(spent, summary, len(features), shape, radius)
    ).values / spent.units
    # Features of one table tend to lie alike, so each mean is pulled towards their average.
    kept = 1 - noise**2 / max(float(means.var()), noise**2)
    means = np.clip(means.mean() + kept * (means - means.mean()), -1, 1)
    moved = [
        replace(each, centre=each.bounds.centre + mean * each.bounds.width / 2)
        for each, mean in zip(features, means.tolist(), strict=True)
    ]
    return [*moved, scales[-1]], rest
