"""The RMSE that `mean` will have in a study, from the non-private value, for bounds of -1:1."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.budget import Budget
from dpcli.core.models import Model
from dpcli.core.protection import Neighbours
from dpcli.core.queries import Setting
from dpcli.core.records import Units
from dpcli.core.release import Estimate
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.levels import counted_variance
from dpcli.estimators.scalar.mean import can_adapt
from dpcli.evidence.stand_in import plan_job, site_names
from dpcli.privacy.mechanisms.noisy_sum import least_noisy_sum
from dpcli.privacy.mechanisms.randomised_response import bit_signal
from dpcli.run.engine import run_job

UNIT_RANGE = Bounds(-1.0, 1.0)
# A larger study is run at these sizes, with a larger α that gives it the same information.
MOST_LOCAL_UNITS, MOST_TRUSTED_UNITS, MOST_SITES = 200_000, 5000, 50
LARGEST_TRUSTED_ALPHA = 1e4
# The noise of the count weighs by the square of the mean, which may lie anywhere in the bounds.
MEAN_SQUARE = 1 / 3


@dataclass(frozen=True)
class Scenario:
    model: Model
    users: int  # under `federated`, sites
    rows: float  # of each; 1 where a user is the protected unit
    alpha: float
    delta: float = 0
    rows_per_unit: float = 1
    method: str = "direct"

    @property
    def units(self) -> int:
        return round(self.users * self.rows)

    @property
    def budget(self) -> Budget:
        return Budget(Fraction(self.alpha), Fraction(self.delta))

    def with_less(self, times: float) -> "Scenario":
        """With so many times fewer local answers, or that much more of a holder's noise."""
        if self.model.is_local:
            return replace(self, users=math.ceil(self.units / times), rows=1)
        return replace(self, alpha=self.alpha / times)


def direct_error(scenario: Scenario) -> float:
    """From the variance of the mechanism that `direct` uses, under the default neighbours."""
    if scenario.model.is_local:
        return math.sqrt(counted_variance(scenario.budget) / scenario.units)
    noises = scenario.users if scenario.model == Model.FEDERATED else 1
    mechanism = least_noisy_sum(scenario.budget, neighbours=Neighbours.ADD_REMOVE, counted=True)
    variance = mechanism.variance + MEAN_SQUARE * mechanism.count_variance
    return math.sqrt(noises * variance) / scenario.units


def simulated_squares(scenario: Scenario, spread: float, seeds: range) -> Floats:
    """The squared errors of the real method, on units whose means are normal with this spread."""
    small = _affordable(scenario)
    squares = np.array([_squared_error(small, spread, seed) for seed in seeds])
    return squares * (direct_error(scenario) / direct_error(small)) ** 2


def adapts(scenario: Scenario) -> bool:
    """Whether the method may look for a window. If not, it does as `direct` does."""
    if scenario.method in ("direct", "two-stage"):
        return scenario.method != "direct"
    return can_adapt(_allowance(_affordable(scenario)), eager=scenario.method == "adaptive")


def _affordable(scenario: Scenario) -> Scenario:
    """A study that is quick to run, in which `adaptive` gains about as much over `direct`."""
    if scenario.model.is_local:
        small = replace(scenario, users=min(scenario.units, MOST_LOCAL_UNITS), rows=1)
        signal = bit_signal(scenario.alpha) * math.sqrt(scenario.units / small.units)
        # Beyond α = 1 the method changes its ways, so α is not raised further.
        return replace(small, alpha=max(scenario.alpha, 2 * math.atanh(min(signal, bit_signal(1)))))
    sites = min(scenario.users, MOST_SITES) if scenario.model == Model.FEDERATED else 1
    small = replace(scenario, users=sites, rows=min(scenario.units, MOST_TRUSTED_UNITS) // sites)
    alpha = scenario.alpha * direct_error(small) / direct_error(scenario)
    return replace(small, alpha=min(alpha, LARGEST_TRUSTED_ALPHA))


def _squared_error(scenario: Scenario, spread: float, seed: int) -> float:
    generator = np.random.default_rng([seed, 1])
    centre = generator.uniform(-0.5, 0.5) * max(1 - 3 * spread, 0)
    means = np.clip(generator.normal(centre, spread, (scenario.units, 1)), *UNIT_RANGE)
    found = _estimate(scenario, means, seed)
    # The noise's known variance is far steadier than one draw of it.
    bias = np.clip(means, *(found.window or UNIT_RANGE)).mean() - means.mean()
    return float(bias**2 + found.std_error**2)


def _estimate(scenario: Scenario, means: Floats, seed: int) -> Estimate:
    """From the whole command, which also pays for counting the units."""
    units = Units(means, np.ones(len(means), np.int64))
    options: dict[str, Any] = {"model": scenario.model, "user_col": "id", "seed": seed}
    options |= {"alpha": scenario.alpha, "delta": scenario.delta, "bounds": tuple(UNIT_RANGE)}
    options |= {"method": scenario.method, "rows_per_user": scenario.rows_per_unit}
    if scenario.model == Model.FEDERATED:
        options["site_col"], sizes = "site", np.full(scenario.users, round(scenario.rows))
        units = replace(units, site_names=site_names(scenario.users), site_sizes=sizes)
    return run_job(*plan_job("mean", ["x"], options), units).estimates[0]


def _allowance(scenario: Scenario) -> Allowance:
    sizes = np.full(scenario.users, round(scenario.rows))
    setting = Setting(scenario.model, scenario.budget, sizes, 0, scenario.rows_per_unit)
    if scenario.model.is_central:
        setting = replace(setting, neighbours=Neighbours.ADD_REMOVE)
    return Allowance.whole(setting)
