"""The RMSE that `mean` will have in a study, from the non-private value, for bounds of -1:1."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.budget import Budget
from dpcli.core.mechanisms import bit_signal, quietest_sum
from dpcli.core.models import Model
from dpcli.core.queries import Setting, drive
from dpcli.core.steps.basic import Columns
from dpcli.core.units import Floats
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.levels import level_variance
from dpcli.estimators.scalar.mean import can_adapt, scalar_mean
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties

UNIT_RANGE = Bounds(-1.0, 1.0)
# A larger study is run at these sizes, with a larger α that gives it the same information.
MOST_LOCAL_UNITS, MOST_TRUSTED_UNITS, MOST_SITES = 200_000, 5000, 50
LARGEST_TRUSTED_ALPHA = 1e4


@dataclass(frozen=True)
class Study:
    model: Model
    users: int  # under `federated`, sites
    rows: float  # of each; 1 where a user is the protected unit
    alpha: float
    delta: float = 0

    @property
    def units(self) -> int:
        return round(self.users * self.rows)

    @property
    def budget(self) -> Budget:
        return Budget(Fraction(self.alpha), Fraction(self.delta))


def direct_error(study: Study) -> float:
    """From the variance of the mechanism that `direct` uses."""
    if study.model.is_local:
        return math.sqrt(level_variance(study.budget) / study.units)
    noises = study.users if study.model == Model.FEDERATED else 1
    return math.sqrt(noises * quietest_sum(study.budget).variance) / study.units


def adaptive_squares(study: Study, spread: float, seeds: range) -> Floats:
    """The squared errors of `adaptive`, on units whose means are normal with this spread."""
    small = _affordable(study)
    squares = np.array([_squared_error(small, spread, seed) for seed in seeds])
    return squares * (direct_error(study) / direct_error(small)) ** 2


def adapts(study: Study) -> bool:
    """Whether `adaptive` looks for a window. If not, it does as `direct` does."""
    return can_adapt(_allowance(_affordable(study), 0), eager=True)


def _affordable(study: Study) -> Study:
    """A study that is quick to run, in which `adaptive` gains about as much over `direct`."""
    if study.model.is_local:
        small = replace(study, users=min(study.units, MOST_LOCAL_UNITS), rows=1)
        signal = bit_signal(study.alpha) * math.sqrt(study.units / small.units)
        # Beyond α = 1 the method changes its ways, so α is not raised further.
        return replace(small, alpha=max(study.alpha, 2 * math.atanh(min(signal, bit_signal(1)))))
    sites = min(study.users, MOST_SITES) if study.model == Model.FEDERATED else 1
    small = replace(study, users=sites, rows=min(study.units, MOST_TRUSTED_UNITS) // sites)
    alpha = study.alpha * direct_error(small) / direct_error(study)
    return replace(small, alpha=min(alpha, LARGEST_TRUSTED_ALPHA))


def _squared_error(study: Study, spread: float, seed: int) -> float:
    generator = np.random.default_rng([seed, 1])
    centre = generator.uniform(-0.5, 0.5) * max(1 - 3 * spread, 0)
    means = np.clip(generator.normal(centre, spread, (study.units, 1)), *UNIT_RANGE)
    allowance = _allowance(study, seed)
    parties = Parties(means, allowance.setting.party_sizes, study.budget, Entropy(seed))
    fit = drive(scalar_mean(allowance, (Columns((0,)),), UNIT_RANGE, "adaptive"), parties.answer)
    if study.model.is_local:
        return float(fit.as_estimate("").estimate - means.mean()) ** 2
    # Laplace noise has long tails, so its known variance is far steadier than one draw of it.
    bias = np.clip(means, *(fit.window or UNIT_RANGE)).mean() - means.mean()
    return float(bias**2 + fit.average.variance)


def _allowance(study: Study, seed: int) -> Allowance:
    sizes = np.full(study.users, round(study.rows))
    return Allowance.whole(Setting(study.model, study.budget, sizes, seed))
