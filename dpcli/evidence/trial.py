"""One run of a real estimator on generated data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.public_random import child_seed
from dpcli.core.queries import drive
from dpcli.core.release import Release
from dpcli.core.request import AsBins
from dpcli.core.units import Units
from dpcli.engine import run_job
from dpcli.evidence.pooled import Pooled
from dpcli.evidence.populations import Population
from dpcli.evidence.problems import Problem
from dpcli.evidence.stand_in import plan_job, site_names
from dpcli.privacy.entropy import Entropy
from dpcli.rates import Sizes
from dpcli.statistics.common import Common
from dpcli.statistics.course import conduct, public_setting
from dpcli.statistics.draft import make_release
from dpcli.statistics.job import Job

# Models under which one party holds so many rows that only their counts are drawn.
POOLED = (Model.ITEM_CDP, Model.FEDERATED)
# In one array: 400 MB.
MOST_NUMBERS = 5 * 10**7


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
            width = layout.count
        if model != Model.ITEM_CDP:
            _check_room(sizes.users * width)
        return cls(problem, sizes, job, common)

    def run(self, seed: int) -> tuple[float, str]:
        """The squared error, and the method that ran. The seed alone decides the true value."""
        random = np.random.default_rng(child_seed(seed, "population"))
        population = self.problem.population(self.sizes, self.job.request, random)
        seed = child_seed(seed, (self.common.model.value, self.sizes))
        draw = self._from_counts if self.common.model in POOLED else self._from_users
        release = draw(population, np.random.default_rng(child_seed(seed, "data")), seed)
        return population.squared_error(release), release.method

    def _from_users(self, population: Population, random: Generator, seed: int) -> Release:
        assert population.draw_users
        users, rows = int(self.sizes.users), int(self.sizes.rows_per_user)
        units = Units(population.draw_users(random, users, rows), np.full(users, rows))
        return run_job(self.job, replace(self.common, seed=seed), units)

    def _from_counts(self, population: Population, random: Generator, seed: int) -> Release:
        model, parties, units = (
            self.common.model,
            int(self.sizes.users),
            int(self.sizes.rows_per_user),
        )
        if model == Model.ITEM_CDP:
            parties, units = 1, parties * units
        _check_room(parties * len(population.shares))
        counts = random.multinomial(units, population.shares, parties)
        if population.source_shares is not None:
            counts[1:] = random.multinomial(units, population.source_shares, parties - 1)
        roster, public_seed = np.full(parties, units), child_seed(seed, "public")
        rows = self.sizes.points_per_curve
        setting = public_setting(self.common, roster, public_seed, rows, site_names(parties))
        pooled = Pooled(population.kinds, counts, Entropy(seed))
        return make_release(
            self.common, *drive(conduct(self.job, self.common, setting), pooled.answer)
        )


def _check_room(numbers: float) -> None:
    if numbers > MOST_NUMBERS:
        raise UsageError(
            f"This simulation would hold {numbers:.3g} numbers at once, and the limit is "
            f"{MOST_NUMBERS:.3g}. Lower -n or --dim."
        )
