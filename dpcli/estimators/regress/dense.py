"""Private linear regression on given features: a rough fit, and a Newton step from there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.moments import (
    Design,
    gram_error,
    measure,
    measure_last,
    usual_caps,
)
from dpcli.estimators.primitives.newton import Equations
from dpcli.estimators.primitives.scales import Scale, scaled_rows
from dpcli.estimators.regress.design import Regression, linear_design, strongest, to_data_units
from dpcli.estimators.regress.solve import Solved, on_terms, solve

# A rough fit aims at a Gram matrix with the first relative error, and is not made if it would miss
# the second. It takes this much of the budget at least and at most.
ROUGH_ERRORS, ROUGH_SHARES = (0.05, 0.2), (0.05, 0.35)
# Another follows while noise hides some direction.
MOST_ROUGH_FITS = 3
DENSE_ROUNDS = Rounds(1, 3)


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
        # A triangular root keeps the first term at 1.
        root = np.linalg.cholesky(found.gram / found.gram[0, 0])
        mix, anchor = np.linalg.solve(root, self.design.mix), root.T @ found.fit.value
        doubt = min(float(np.trace(root.T @ found.fit.covariance @ root)), 1) / len(root)
        return replace(self, design=linear_design(self.scales, self.features, anchor, mix, doubt))


def rough_fit(allowance: Allowance, problem: Problem, keep: int) -> Asking[tuple[Problem, Solved]]:
    """One round."""
    caps, by_site = usual_caps(allowance, problem.design), problem.target is not None
    equations, _ = yield from measure(allowance, problem.design, caps, by_site)
    return problem.solved(allowance, equations, keep)


def dense_regression(whole: Allowance, problem: Problem, keep: int) -> Asking[Regression]:
    rest = whole
    for _ in range(MOST_ROUGH_FITS):
        error = gram_error(rest, problem.design, usual_caps(rest, problem.design))
        # After the first, a round is kept for the caps.
        if rest.rounds < 2 + (rest is not whole) or error / ROUGH_SHARES[1] > ROUGH_ERRORS[1]:
            break
        share = error / ROUGH_ERRORS[0]
        if problem.target is not None:
            # A target has more noise than all sites together, and may have none to borrow from.
            share *= math.sqrt(len(rest.parties))
        if len(problem.features) > keep:
            share = ROUGH_SHARES[1]
        spent, rest = rest.take(float(np.clip(share, *ROUGH_SHARES)))
        problem, found = yield from rough_fit(spent, problem, keep)
        problem = problem.moved_to(found)
        if problem.target is not None:
            rest = replace(rest, parties=np.union1d(found.fit.sources, [problem.target]))
        if found.resolved:
            break
    fit = yield from _last_fit(rest, problem, keep)
    rough = [] if rest is whole else [whole.less(rest).stage("paid for a rough fit")]
    return replace(fit, steps=(*rough, *fit.steps))


def _last_fit(allowance: Allowance, problem: Problem, keep: int) -> Asking[Regression]:
    by_site = problem.target is not None
    last = yield from measure_last(allowance, problem.design, by_site, with_scatter=by_site)
    scatter = last.mean_square / problem.design.size
    problem, found = problem.solved(allowance, last.equations, keep, scatter)
    columns = [*problem.features, len(problem.scales) - 1]
    matrix, offset = to_data_units(scaled_rows(problem.scales, columns))
    fit = found.fit.mapped(matrix @ problem.design.mix.T, offset)
    return Regression(
        problem.features,
        fit.value,
        np.sqrt(np.diag(fit.covariance)),
        *fit.intervals(last.reach),
        fit.sources,
        resolved=found.resolved,
        # The fitted values then have more error than the response has spread.
        swamped=bool(np.trace(found.fit.covariance @ found.gram) > 1),
        has_ridge=found.has_ridge,
        capped=last.capped,
        steps=last.steps,
    )
