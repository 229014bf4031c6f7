"""One run of a real estimator on generated data."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.public_random import child_seed
from dpcli.core.queries import drive
from dpcli.core.records import Units
from dpcli.core.release import Release
from dpcli.core.request import AsBins
from dpcli.core.units import Floats, Ints
from dpcli.evidence.pooled import Pooled
from dpcli.evidence.populations import DENSITY_BINS, Population, own_shares
from dpcli.evidence.problems import Problem
from dpcli.evidence.stand_in import plan_job, site_names
from dpcli.privacy.entropy import Entropy
from dpcli.rates import Sizes
from dpcli.run.engine import run_job
from dpcli.statistics.common import Common
from dpcli.statistics.course import conduct, public_setting
from dpcli.statistics.draft import make_release
from dpcli.statistics.job import Job

# Models under which one party holds so many rows that only their counts are drawn.
POOLED = (Model.ITEM_CDP, Model.FEDERATED)
# In one array: 400 MB.
MOST_NUMBERS = 5 * 10**7


class Outcome(NamedTuple):
    method: str  # the one that ran
    squared_error: float  # from the population's value
    privacy_square: float | None  # of one column's mean, from the drawn rows' own


@dataclass(frozen=True)
class Trial:
    problem: Problem
    sizes: Sizes
    job: Job
    common: Common

    @classmethod
    def planned(cls, problem: Problem, model: Model, method: str, sizes: Sizes) -> "Trial":
        call = problem.call(sizes)
        options: dict[str, Any] = {"model": model}
        if model != Model.NONE:
            options |= {"alpha": sizes.alpha, "delta": 0 if model.is_local else sizes.delta}
        if model == Model.FEDERATED:
            options["site_col"] = "site"
        elif model not in (Model.ITEM_LDP, Model.ITEM_CDP):
            options |= {"user_col": "id", "rows_per_user": sizes.rows_per_user}
        own = call.own | {"method": method} if problem.has_methods else call.own
        job, common = plan_job(call.command, call.columns, options | call.options | own)
        layout, width = job.request.layout, sizes.dim
        if isinstance(layout, AsBins) and sizes.rows_per_user > 1:
            width = DENSITY_BINS
        if model != Model.ITEM_CDP or sizes.correlation:
            _check_room(sizes.users * width)
        return cls(problem, sizes, job, common)

    def run(self, seed: int) -> Outcome:
        """The seed alone decides the true value."""
        random = np.random.default_rng(child_seed(seed, "population"))
        population = self.problem.population(self.sizes, self.job.request, random)
        seed = child_seed(seed, (self.common.model.value, self.sizes))
        draw = self._from_counts if self.common.model in POOLED else self._from_users
        release, exact = draw(population, np.random.default_rng(child_seed(seed, "data")), seed)
        square = None if exact is None else float(release.estimates[0].estimate - exact) ** 2
        return Outcome(release.method, population.squared_error(release), square)

    def _from_users(
        self, population: Population, random: Generator, seed: int
    ) -> tuple[Release, float | None]:
        assert population.draw_units
        users, each, rows = int(self.sizes.users), 1, int(self.sizes.rows_per_user)
        if self.common.model == Model.ITEM_LDP:
            each, rows = rows, 1
        data = population.draw_units(random, users, each, rows)
        units = Units(data, np.full(users * each, rows))
        return run_job(self.job, replace(self.common, seed=seed), units), self._exact_mean(data)

    def _from_counts(
        self, population: Population, random: Generator, seed: int
    ) -> tuple[Release, float | None]:
        counts = self._counts(population, random)
        roster, public_seed = counts.sum(axis=1), child_seed(seed, "public")
        rows, names = self.sizes.points_per_curve, site_names(len(counts))
        setting = public_setting(self.common, roster, public_seed, rows, names)
        pooled = Pooled(population.kinds, counts, Entropy(seed))
        setting, draft = drive(conduct(self.job, self.common, setting), pooled.answer)
        exact = self._exact_mean(population.kinds, counts.sum(axis=0, dtype=float))
        return make_release(self.common, setting, draft), exact

    def _counts(self, population: Population, random: Generator) -> Ints:
        """(parties, kinds): the rows of each kind that each party holds."""
        users, rows = int(self.sizes.users), int(self.sizes.rows_per_user)
        central, correlation = self.common.model == Model.ITEM_CDP, self.sizes.correlation
        if central and not correlation:
            users, rows = 1, users * rows
        _check_room(users * len(population.shares))
        counts = random.multinomial(rows, own_shares(population.shares, correlation, users, random))
        if (sources := population.source_shares) is not None:
            counts[1:] = random.multinomial(
                rows, own_shares(sources, correlation, users - 1, random)
            )
        return counts.sum(axis=0, keepdims=True) if central else counts

    def _exact_mean(self, values: Any, weights: Floats | None = None) -> float | None:
        if not (self.problem.has_plan and self.sizes.dim == 1):
            return None
        return float(np.average(values[:, 0], weights=weights))


def _check_room(numbers: float) -> None:
    if numbers > MOST_NUMBERS:
        raise UsageError(
            f"This simulation would hold {numbers:.3g} numbers at once, and the limit is "
            f"{MOST_NUMBERS:.3g}. Lower -n or --dim."
        )
