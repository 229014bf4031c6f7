"""Finding the few features that matter: rounds of screening, each on the last fit's residuals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.column_ranges import ColumnRange, scaled_rows
from dpcli.estimators.primitives.noisy_means import Envelope, noisy_means
from dpcli.estimators.regress.dense import DENSE_ROUNDS, Regression, dense_regression
from dpcli.estimators.regress.design import linear_design
from dpcli.estimators.regress.moments import measure, with_weights
from dpcli.estimators.regress.screening import least_visible, screen
from dpcli.estimators.regress.solve import conclude, strongest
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
# Of what is left: for a fit between two screenings, and for one that thins out many candidates.
FIT_SHARE, THINNING_SHARE = 0.14, 0.35
# The last fit takes up to this many candidates beyond the sparsity, and drops the weakest.
SPARE_CANDIDATES = 3
# The features' means are not worth their share with more noise than this, in half-widths.
CENTRE_SHARE, COARSEST_CENTRE = 0.06, 0.3
# One screening at the least. Usually two, with the centres, the fit between and the thinning.
SCREENING_ROUNDS = Rounds(1, 5)


@dataclass(frozen=True)
class _Guess:
    """A fit on some of the features, for the scaled columns, and the sites that agree with it."""

    features: list[int]
    coefficients: Floats  # the intercept, then every feature, with 0 for those left out
    sites: Ints

    def on(self, features: list[int]) -> Floats:
        return self.coefficients[_terms(features)]


def sparse_rounds(features: int, sparsity: int) -> Rounds:
    return DENSE_ROUNDS.plus(SCREENING_ROUNDS if _are_many(features, sparsity) else 0)


def _are_many(features: int, sparsity: int) -> bool:
    return features > 2 * sparsity + SPARE_CANDIDATES


def sparse_regression(
    allowance: Allowance, ranges: Sequence[ColumnRange], sparsity: int, target: int | None
) -> Asking[Regression]:
    """The last range is the response's."""
    features, whole = len(ranges) - 1, allowance
    guess = _Guess([], np.zeros(features + 1), whole.sites)
    found, blind = list(range(features)), False
    if _are_many(features, sparsity):
        allowance = allowance.sharing(SCREENING_ROUNDS, DENSE_ROUNDS)
        for_centres, rest = allowance.take(CENTRE_SHARE)
        if _centres_noise(for_centres, ranges) <= COARSEST_CENTRE and allowance.rounds >= 2:
            ranges, allowance = (yield from _centred(for_centres, ranges)), rest
        allowance = _screeners(allowance, features, sparsity, target)
        guess = replace(guess, sites=allowance.sites)
        screenings, share = _plan(allowance, features, sparsity)
        blind = least_visible(allowance, features, sparsity) / share > 1 / math.sqrt(sparsity)
        each = share * allowance.alpha
        for screening in range(screenings):
            if screening:
                spent, allowance = allowance.take(FIT_SHARE)
                guess = yield from _prune(spent, ranges, guess, found, sparsity, target)
            spent, allowance = allowance.take(each / allowance.alpha)
            found = yield from _screen(spent, ranges, guess, sparsity, target)
        allowance = allowance.until(whole)
    chosen = sorted({*guess.features, *found})
    # Spare candidates would blur the test of which sites agree with a target.
    spare = SPARE_CANDIDATES if target is None else 0
    if len(chosen) > sparsity + spare and allowance.rounds > 2:
        spent, allowance = allowance.take(THINNING_SHARE)
        guess = yield from _prune(spent, ranges, guess, chosen, sparsity + min(spare, 1), target)
        chosen = guess.features
    everyone = replace(allowance, parties=whole.parties)
    fit = yield from dense_regression(everyone, ranges, chosen, target, guess.on(chosen), sparsity)
    step = whole.less(allowance).stage(f"narrowed {features:,} features to {len(chosen)}")
    steps = fit.steps if allowance is whole else (step, *fit.steps)
    return replace(fit, steps=steps, swamped=fit.swamped or blind)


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
    ranges: Sequence[ColumnRange],
    guess: _Guess,
    count: int,
    target: int | None,
) -> Asking[list[int]]:
    """Features beyond the guess's that go with its residuals."""
    leanings = Leanings(as_tuple(guess.coefficients), tuple(guess.features))
    summary = (scaled_rows(ranges, range(len(ranges))), leanings)
    asked, least = replace(allowance, parties=guess.sites), 1 if guess.features else count
    return (yield from screen(asked, summary, len(ranges) - 1, count, least, target))


def _prune(
    allowance: Allowance,
    ranges: Sequence[ColumnRange],
    guess: _Guess,
    added: Iterable[int],
    count: int,
    target: int | None,
) -> Asking[_Guess]:
    """Fit the guess's features and the added ones, and keep the `count` that explain most."""
    candidates = sorted({*guess.features, *added})
    design, by_site = linear_design(ranges, [*candidates, len(ranges) - 1]), target is not None
    equations = yield from measure(
        allowance, with_weights(allowance, design), guess.on(candidates), by_site
    )
    found = conclude(equations, target)
    terms, refitted = strongest(found.borrowed.value, found.gram, count)
    kept = [candidates[term - 1] for term in terms[1:]]
    coefficients = np.zeros(len(ranges))
    coefficients[_terms(kept)] = refitted
    sites = allowance.sites if target is None else np.union1d(found.borrowed.sources, [target])
    return _Guess(kept, coefficients, sites)


def _terms(features: list[int]) -> list[int]:
    return [0, *(index + 1 for index in features)]


def _centres_envelope(ranges: Sequence[ColumnRange]) -> Envelope:
    return Envelope(len(ranges) - 1, len(ranges) - 1, math.sqrt(len(ranges) - 1))


def _centres_noise(allowance: Allowance, ranges: Sequence[ColumnRange]) -> float:
    """Infinite where the features have been looked at already."""
    if any(
        column_range != ColumnRange.filling(column_range.bounds) for column_range in ranges[:-1]
    ):
        return math.inf
    return _centres_envelope(ranges).noise(allowance)


def _centred(allowance: Allowance, ranges: Sequence[ColumnRange]) -> Asking[list[ColumnRange]]:
    """Features off the middle of their bounds would all lean with the intercept's error."""
    bounds = [column_range.bounds for column_range in ranges[:-1]]
    summary = (Columns(tuple(range(len(bounds)))), onto_unit_range(*bounds))
    found = yield from noisy_means(allowance, summary, _centres_envelope(ranges))
    means, noise = found.values[0], float(found.variances[0, 0])
    # Features of one table tend to lie alike, so each mean is pulled towards their average.
    kept = 1 - noise / max(float(means.var()), noise)
    means = np.clip(means.mean() + kept * (means - means.mean()), -1, 1)
    moved = [
        replace(
            column_range,
            mean=column_range.bounds.centre + float(mean) * column_range.bounds.width / 2,
        )
        for column_range, mean in zip(ranges, means, strict=False)
    ]
    return [*moved, ranges[-1]]
