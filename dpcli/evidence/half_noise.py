"""The fault that every audit is tried against, to learn whether it could have failed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import TypeVar, cast

from msgspec import structs

from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours
from dpcli.core.queries import Query, Report
from dpcli.core.units import Ints
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.mechanisms.noisy_sum import NoisySum

Kind = TypeVar("Kind", bound=Mechanism)
# Gaussian noise falls more slowly than α grows. These run from 4 down to 1.
GAUSSIAN_FACTORS = [Fraction(tenths, 10) for tenths in range(40, 9, -1)]


@lru_cache(maxsize=256)
def with_half_noise(mechanism: Mechanism) -> Mechanism:
    """At twice the α, or for Gaussian noise at the most that leaves half of its scale."""
    if not (isinstance(mechanism, NoisySum) and mechanism.budget.delta):
        return _at(mechanism, Fraction(2))
    quieter = (_at(mechanism, each) for each in GAUSSIAN_FACTORS)
    return next(each for each in quieter if 4 * each.variance >= mechanism.variance)


def _at(mechanism: Kind, factor: Fraction) -> Kind:
    budget = mechanism.budget
    return structs.replace(mechanism, budget=Budget(factor * budget.alpha, budget.delta))


def answer_with_half_noise(query: Query, answer: Callable[[Query], Report]) -> Report:
    """A relay. The estimator and the meter go on as they would beside a broken sampler."""
    if not isinstance(query.mechanism, Mechanism):
        return answer(query)
    return answer(replace(query, mechanism=cast("Mechanism", _Faulty(query.mechanism))))


@dataclass(frozen=True)
class _Faulty:
    sound: Mechanism

    def cost(self, neighbours: Neighbours) -> Budget:
        return self.sound.cost(neighbours)

    @property
    def parties_at_once(self) -> int:
        return self.sound.parties_at_once

    def run(self, held: Held, entropy: Entropy) -> Ints:
        return with_half_noise(self.sound).run(held, entropy)
