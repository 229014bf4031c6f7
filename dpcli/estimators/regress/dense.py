"""Private regression on given features: a rough fit, and a Newton step from there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.moments import (
    Caps,
    Design,
    gram_error,
    measure,
    measure_last,
    usual_caps,
)
from dpcli.estimators.primitives.newton import Equations
from dpcli.estimators.primitives.sampling import MEASURED, set_aside
from dpcli.estimators.primitives.scales import Scale, scaled_rows
from dpcli.estimators.regress.design import (
    Regression,
    Wanted,
    linear_design,
    logistic_design,
    strongest,
    to_data_units,
)
from dpcli.estimators.regress.logistic import Change, change_of, rough_share, shortened, widened
from dpcli.estimators.regress.sandwich import sandwich
from dpcli.estimators.regress.solve import Solved, on_terms, solve

# A rough fit aims at a Gram matrix with the first relative error, and is not made if it would miss
# the second. It takes this much of the budget at least and at most.
ROUGH_ERRORS, ROUGH_SHARES = (0.05, 0.2), (0.05, 0.35)
# Another follows while noise hides some direction, or a logistic fit is more than a step away.
MOST_HIDDEN_FITS, MOST_ROUGH_FITS = 3, 8
# A logistic fit stops sooner once less than this share of its budget is left.
LEAST_LEFT = 0.5
DENSE_ROUNDS, LOGISTIC_ROUNDS = Rounds(1, 3), Rounds(1, 6)


@dataclass(frozen=True)
class Problem:
    scales: Sequence[Scale]  # of all columns, with the response last
    features: list[int]
    design: Design
    target: int | None

    @classmethod
    def of(
        cls, scales: Sequence[Scale], features: list[int], anchor: Floats, target: int | None
    ) -> "Problem":
        return cls(scales, features, linear_design(scales, features, anchor), target)

    @classmethod
    def at_odds(cls, scales: Sequence[Scale], log_odds: float) -> "Problem":
        """A logistic fit on all features, from the same odds for every row."""
        size, root_weight = len(scales), 0.5 / math.cosh(log_odds / 2)
        features, mix = list(range(size - 1)), np.eye(size) / root_weight
        anchor = np.append(log_odds * root_weight, np.zeros(size - 1))
        return cls(scales, features, logistic_design(scales, features, anchor, mix), None)

    def change(self, found: Solved) -> Change:
        return change_of(found, self.design, [self.scales[index] for index in self.features])

    def to_data_units(self) -> tuple[Floats, Floats]:
        """The matrix and the offset, for coefficients of the mixed terms."""
        columns = [*self.features, len(self.scales) - 1]
        matrix, offset = to_data_units(scaled_rows(self.scales, columns))
        return matrix @ self.design.mix.T, offset

    def solved(
        self, allowance: Allowance, equations: Equations, keep: int, scatter: float = 1
    ) -> tuple["Problem", Solved]:
        """On the `keep` features that explain most. Terms are mixed only once they are chosen."""
        anchor = self.design.anchor
        found = solve(allowance, equations, anchor, self.target, scatter)
        if len(self.features) <= keep:
            return self, found
        terms, _ = strongest(found.fit.value, found.gram, keep)
        features = [self.features[term - 1] for term in terms[1:]]
        fewer = Problem.of(self.scales, features, anchor[terms], self.target)
        return fewer.solved(allowance, on_terms(equations, anchor, terms), keep, scatter)

    def moved_to(self, found: Solved) -> "Problem":
        """With the fit as its anchor, and uncorrelated terms, which share the noise evenly."""
        # A triangular root keeps the first term constant, and at 1 where rows have no weights.
        logistic = self.design.logistic
        root = np.linalg.cholesky(found.gram / (1 if logistic else found.gram[0, 0]))
        mix, anchor = np.linalg.solve(root, self.design.mix), root.T @ found.fit.value
        doubt = min(float(np.trace(root.T @ found.fit.covariance @ root)), 1) / len(root)
        design = logistic_design if logistic else linear_design
        return replace(self, design=design(self.scales, self.features, anchor, mix, doubt))


def rough_fit(allowance: Allowance, problem: Problem, keep: int) -> Asking[tuple[Problem, Solved]]:
    """One round."""
    caps, by_site = usual_caps(allowance, problem.design), problem.target is not None
    equations, _ = yield from measure(allowance, problem.design, caps, by_site)
    return problem.solved(allowance, equations, keep)


def dense_regression(
    whole: Allowance, problem: Problem, keep: int, wanted: Wanted | None = None
) -> Asking[Regression]:
    if wanted is None or not wanted.population:
        return (yield from _fit(whole, problem, keep)).regression
    aside, rest = set_aside(whole)
    fit = yield from _fit(rest.before(1), problem, keep)
    sampling = yield from sandwich(
        aside, fit.design, fit.caps, fit.influence, wanted.parties_are_draws
    )
    steps = (*fit.regression.steps, aside.stage(MEASURED))
    return replace(fit.regression, sampling=sampling, steps=steps)


@dataclass(frozen=True)
class _Fit:
    regression: Regression
    design: Design  # with the fit as its anchor
    caps: Caps
    influence: Floats  # turns a total score into a change of the coefficients


def _fit(whole: Allowance, problem: Problem, keep: int) -> Asking[_Fit]:
    problem, rest = yield from _rough_fits(whole, problem, keep)
    rough = [] if rest is whole else [whole.less(rest).stage("paid for a rough fit")]
    by_site = problem.target is not None
    last = yield from measure_last(rest, problem.design, by_site, with_scatter=by_site)
    scatter = last.mean_square / problem.design.size
    problem, found = problem.solved(rest, last.equations, keep, scatter)
    # The fitted values then have more error than the response has spread.
    swamped, settled = bool(np.trace(found.fit.covariance @ found.gram) > 1), True
    if problem.design.logistic:
        change = problem.change(found)
        found, settled = widened(found, problem.design, change), change.is_settled
    matrix, offset = problem.to_data_units()
    fit = found.fit.mapped(matrix, offset)
    regression = Regression(
        problem.features,
        fit.value,
        np.sqrt(np.diag(fit.covariance)),
        *fit.intervals(last.reach),
        fit.sources,
        resolved=found.resolved,
        swamped=swamped,
        has_ridge=found.has_ridge,
        capped=last.capped,
        steps=(*rough, *last.steps),
        settled=settled,
    )
    influence = matrix @ np.linalg.inv(found.gram) / rest.units
    return _Fit(regression, replace(problem.design, anchor=found.fit.value), last.caps, influence)


def _rough_fits(whole: Allowance, problem: Problem, keep: int) -> Asking[tuple[Problem, Allowance]]:
    """The problem near its answer, and what is left to spend."""
    rest, logistic, is_near, hidden = whole, problem.design.logistic, True, 0
    for _ in range(MOST_ROUGH_FITS):
        share = _share_for_rough_fit(rest, problem, keep)
        # Once a fit is near, a round is kept for the caps.
        if share is None or rest.rounds < 2 + (rest is not whole and is_near):
            break
        spent, rest = rest.take(share)
        problem, found = yield from rough_fit(spent, problem, keep)
        if logistic:
            change = problem.change(found)
            found, is_near = shortened(found, problem.design, change), change.leaves_one_step
        problem = problem.moved_to(found)
        if problem.target is not None:
            rest = replace(rest, parties=np.union1d(found.fit.sources, [problem.target]))
        hidden += not found.resolved
        is_short = logistic and rest.alpha < LEAST_LEFT * whole.alpha
        if (is_near and found.resolved) or hidden == MOST_HIDDEN_FITS or is_short:
            break
    return problem, rest


def _share_for_rough_fit(allowance: Allowance, problem: Problem, keep: int) -> float | None:
    """None where it would be too noisy to help."""
    error = gram_error(allowance, problem.design, usual_caps(allowance, problem.design))
    if error / ROUGH_SHARES[1] > ROUGH_ERRORS[1]:
        return None
    share = error / ROUGH_ERRORS[0]
    if problem.target is not None:
        # A target has more noise than all sites together, and may have none to borrow from.
        share *= math.sqrt(len(allowance.parties))
    if problem.design.logistic:
        share = max(share, rough_share(allowance, problem.design))
    if len(problem.features) > keep:
        share = ROUGH_SHARES[1]
    return float(np.clip(share, *ROUGH_SHARES))
