"""Finding the few features that matter: rounds of screening, each on the last fit's residuals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.mechanisms import SelectLargest
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Columns, onto_unit_range
from dpcli.core.steps.regression import Leanings
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.dense import GRAM_SHARE, Regression, dense_regression
from dpcli.estimators.regress.design import linear_design, scaled_rows
from dpcli.estimators.regress.equations import measure
from dpcli.estimators.regress.solve import conclude, strongest
from dpcli.estimators.regress.spans import Span
from dpcli.estimators.regress.sums import Envelope, as_tuple, noisy_means

# Screening aims to find a feature whose mean leaning is this over √sparsity. If the features were
# equally strong and explained everything, it would be 0.8.
WANTED_LEANING = 0.25
# The least share of the budget for one screening, and the most, by the number of screenings.
LEAST_SCREEN_SHARE = 0.04
MOST_SCREEN_SHARES = {3: 0.07, 2: 0.15, 1: 0.5}
# One screening is all that is affordable where two would each miss a leaning of this.
COARSEST_LEANING = 0.8
# Of the whole budget, for each fit between two screenings and for the features' means.
ROUGH_FIT_SHARE, CENTRE_SHARE = 0.12, 0.08
# The means are not worth their cost with more noise than this, in half-widths of the bounds.
COARSEST_CENTRE = 0.2


def sparse_regression(
    allowance: Allowance, spans: Sequence[Span], sparsity: int, target: int | None
) -> Asking[Regression]:
    """The last span is the response's. Screening gathers candidates; the last fit prunes them."""
    features = len(spans) - 1
    if features <= 2 * sparsity:
        return (yield from dense_regression(allowance, spans, range(features), target, sparsity))
    whole = allowance

    def pay(share: float) -> Allowance:
        nonlocal allowance
        spent, allowance = allowance.take(share * whole.alpha / allowance.alpha)
        return spent

    if _centres_noise(whole.take(CENTRE_SHARE)[0], spans) <= COARSEST_CENTRE:
        spans = yield from _centred(pay(CENTRE_SHARE), spans)
    screenings, share = _plan(whole, features, sparsity)
    step = scaled_rows(spans, range(features))
    coefficients = np.zeros(features + 1)
    coefficients[0] = (spans[-1].mean - step.centre[-1]) / step.scale[-1]
    chosen: list[int] = []
    sites = whole.parties
    for screening in range(screenings):
        if screening:
            chosen, coefficients, sites = yield from _rough_fit(
                pay(ROUGH_FIT_SHARE), spans, chosen, 2 * sparsity - 1, target
            )
        summary = (replace(step, reach=()), Leanings(as_tuple(coefficients), tuple(chosen)))
        asked = replace(pay(share), parties=sites)
        found = yield from _screen(asked, summary, features, sparsity, target)
        chosen = sorted({*chosen, *found})
    fit = yield from dense_regression(allowance, spans, chosen, target, sparsity)
    rounds = f"{screenings} round{'s' * (screenings > 1)}"
    spent = f"α = {whole.alpha - allowance.alpha:.3g}"
    screened = f"{spent} screened {features:,} features down to {len(chosen)}, in {rounds}"
    blind = min(_visible(whole, features, sparsity)) / share > 1 / math.sqrt(sparsity)
    return replace(fit, steps=(screened, *fit.steps), swamped=fit.swamped or blind)


def _plan(allowance: Allowance, features: int, sparsity: int) -> tuple[int, float]:
    """How many screenings there are, and the share of the budget for each."""
    visible = min(_visible(allowance, features, sparsity)) * math.sqrt(sparsity)
    needed = max(visible / WANTED_LEANING, LEAST_SCREEN_SHARE)
    if needed <= MOST_SCREEN_SHARES[3]:
        return 3, needed
    screenings = 2 if visible / MOST_SCREEN_SHARES[2] <= COARSEST_LEANING else 1
    return screenings, min(needed, MOST_SCREEN_SHARES[screenings])


def _visible(allowance: Allowance, features: int, count: int) -> tuple[float, float]:
    """The least mean leaning that would be found by sums over the sites, and by their votes."""
    noise = math.sqrt(_leanings_envelope(features).variances(allowance)[0])
    by_sums = noise * (math.sqrt(2 * math.log(features)) + 1)
    sizes = allowance.setting.party_sizes[allowance.parties]
    # A site picks a feature e times as often for each `scale` of its mean leaning.
    scale = 4 * count / allowance.alpha / float(np.average(sizes, weights=sizes))
    voters = float(sizes.sum() ** 2 / np.sum(sizes.astype(float) ** 2))
    by_votes = scale * (max(math.log(features / voters), 1) + 2) / 0.7
    return by_sums, by_votes


def _leanings_envelope(features: int) -> Envelope:
    # The mechanism clips the few vectors that are more even than normal numbers would be.
    return Envelope.around_zero(features, 0.8 * features, math.sqrt(features))


def _screen(
    allowance: Allowance, summary: Summary, features: int, count: int, target: int | None
) -> Asking[list[int]]:
    """The `count` features that lean most; for a target, also those that clearly do there."""
    by_sums, by_votes = _visible(allowance, features, count)
    sizes = allowance.setting.party_sizes
    if by_votes < by_sums:
        mechanism = SelectLargest(Budget(allowance.budget.alpha), features, count)
        (report,) = yield [allowance.query(summary, mechanism)]
        votes = np.zeros(features)
        if len(report.parties):
            # Earlier picks count for a little more, which settles ties.
            weights = sizes[report.parties, None] * (1 - np.arange(count) / (10 * count))
            np.add.at(votes, report.values, weights)
        return [*_largest(votes, count), *report.values[report.parties == target].ravel().tolist()]
    envelope = _leanings_envelope(features)
    found = yield from noisy_means(allowance, summary, envelope, by_site=target is not None)
    if target is None:
        return _largest(np.abs(found.values[0]), count)
    errors = found.values / np.sqrt(found.variances)
    # Sites unlike the target may lean the other way, so squares count beside the plain sum.
    weights = 1 / np.sqrt(found.variances[:, 0])
    by_sum = (weights @ errors) ** 2 / (weights @ weights)
    by_squares = weights**2 @ (errors**2 - 1) / math.sqrt(np.sum(weights**4))
    own = _largest(np.abs(errors[target]), count)
    clear = [index for index in own if errors[target, index] ** 2 > 2 * math.log(features)]
    return [*_largest(by_sum + by_squares, count), *clear]


def _largest(numbers: Floats, count: int) -> list[int]:
    return np.argsort(-numbers, kind="stable")[:count].tolist()


def _rough_fit(
    allowance: Allowance, spans: Sequence[Span], chosen: list[int], most: int, target: int | None
) -> Asking[tuple[list[int], Floats, Ints]]:
    """At most `most` of the candidates, coefficients for all features, and the sites to go on with."""
    design, sizes = linear_design(spans, chosen, allowance.units), allowance.setting.party_sizes
    equations = yield from measure(allowance, design, GRAM_SHARE, by_site=target is not None)
    found = conclude(equations, sizes, target)
    terms = strongest(found.borrowed.value, found.gram, most)
    fit = conclude(equations.keeping(terms), sizes, target).borrowed
    kept = [chosen[term - 1] for term in terms[1:]]
    coefficients = np.zeros(len(spans))
    coefficients[[0, *(index + 1 for index in kept)]] = fit.value
    sites = allowance.parties if target is None else np.union1d(fit.sources, [target])
    return kept, coefficients, sites


def _centres_envelope(spans: Sequence[Span]) -> Envelope:
    return Envelope.around_zero(len(spans) - 1, len(spans) - 1, math.sqrt(len(spans) - 1))


def _centres_noise(allowance: Allowance, spans: Sequence[Span]) -> float:
    """Infinite where the features have been looked at already."""
    if any(span != Span.filling(span.bounds) for span in spans[:-1]):
        return math.inf
    return math.sqrt(_centres_envelope(spans).variances(allowance)[0])


def _centred(allowance: Allowance, spans: Sequence[Span]) -> Asking[list[Span]]:
    """Features that lie off the middle of their bounds would all lean with the intercept's error."""
    bounds = [span.bounds for span in spans[:-1]]
    summary = (Columns(tuple(range(len(bounds)))), onto_unit_range(*bounds))
    found = yield from noisy_means(allowance, summary, _centres_envelope(spans))
    means, noise = found.values[0], float(found.variances[0, 0])
    # Features of one table tend to lie alike, so each mean is pulled towards their average.
    kept = 1 - noise / max(float(means.var()), noise)
    means = np.clip(means.mean() + kept * (means - means.mean()), -1, 1)
    moved = [
        replace(span, mean=span.bounds.centre + float(mean) * span.bounds.width / 2)
        for span, mean in zip(spans, means, strict=False)
    ]
    return [*moved, spans[-1]]
