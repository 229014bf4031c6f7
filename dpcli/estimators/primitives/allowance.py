"""What an estimator has left to spend: parties to ask, and a budget for each."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from dpcli.core.budget import NOTHING, Budget
from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Query, Setting
from dpcli.core.rounds import Rounds
from dpcli.core.spans import PartySet, deal, even_cuts, in_just_one, listed
from dpcli.core.units import Ints
from dpcli.privacy.clipping import Shape
from dpcli.privacy.mechanisms.exact import ExactMoments
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.mechanisms.noisy_sum import NoisySum, least_noisy_sum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse, bit_signal
from dpcli.privacy.mechanisms.select_keys import SelectKeys
from dpcli.privacy.steps.step import Summary

# Shares of a budget are cut to these parts, so that its fractions stay short.
SHARE_PARTS = 10_000


@dataclass(frozen=True)
class Allowance:
    """Spend one on a single query, or divide it first. Each part has public randomness of its own.

    Under a local model dividing splits the users, since each then answers with the whole α.
    Otherwise it splits the budget.
    """

    setting: Setting
    parties: PartySet
    budget: Budget
    seed: int
    about_rows: bool = False  # its queries ask about the units' row counts
    later_rounds: float = 0  # kept for what follows

    @classmethod
    def whole(cls, setting: Setting, parties: PartySet | None = None) -> "Allowance":
        """Of these parties, or of all."""
        parties = setting.everyone() if parties is None else parties
        return cls(setting, parties, setting.budget or NOTHING, setting.seed)

    @property
    def model(self) -> Model:
        return self.setting.model

    @property
    def alpha(self) -> float:
        return float(self.budget.alpha)

    @property
    def rounds(self) -> float:
        """Those that may still be asked with this, as of now. Infinite where there is no limit."""
        return self.setting.clock.left - self.later_rounds

    def before(self, rounds: float) -> "Allowance":
        """The same, for a stage that this many rounds will follow."""
        return replace(self, later_rounds=self.later_rounds + rounds)

    def sharing(self, own: Rounds, later: Rounds) -> "Allowance":
        """For a stage that others follow. Spare rounds are divided as each side usually asks."""
        if self.rounds == math.inf:
            return self
        spare = self.rounds - own.least - later.least
        wanted, by_later = own.usual - own.least, later.usual - later.least
        return self.before(later.least + int(spare * by_later / max(wanted + by_later, 1)))

    def until(self, other: "Allowance") -> "Allowance":
        """What a stage has left over, with the rounds of `other` again."""
        same = self.later_rounds == other.later_rounds
        return self if same else replace(self, later_rounds=other.later_rounds)

    def turns(self, rounds: int, questions: int = 1) -> tuple[int, int]:
        """So many rounds of so many questions, or as many questions in the rounds that fit."""
        fitting = int(max(min(rounds, self.rounds), 1))
        return fitting, math.ceil(questions * rounds / fitting)

    @property
    def units(self) -> int:
        local, sizes = self.model.is_local, self.setting.party_sizes
        return len(self.parties) if local else int(sizes[self.sites].sum())

    @property
    def listed(self) -> int:
        """The units of the whole table, for whom local users answer."""
        return len(self.setting.party_sizes) if self.model.is_local else self.units

    @property
    def information(self) -> float:
        """1/(4v), where v is the noise variance of one share measured with all of this."""
        if self.model.is_local:
            return len(self.parties) * self.bit_signal**2
        return (self.units * self.alpha) ** 2 / (8 * len(self.parties))

    @property
    def bit_signal(self) -> float:
        return bit_signal(self.alpha) * self.setting.usable.share

    def signal(self, mechanism: RandomisedResponse) -> float:
        """The chance that an answer is a true symbol. A blank unit's never is."""
        return mechanism.truthful * self.setting.usable.share

    @property
    def sites(self) -> Ints:
        """The parties one by one. Not local, as there each row may be one."""
        return listed(self.parties)

    def without(self, part: "Allowance") -> "Allowance":
        """The parties that are not in this `part` of them."""
        return replace(self, parties=in_just_one(self.parties, part.parties))

    def query(self, summary: Summary, mechanism: Mechanism | SelectKeys | ExactMoments) -> Query:
        return Query(self.parties, summary, mechanism, self.about_rows)

    def noisy_sum(self, width: int = 1, shape: Shape = "box", for_mean: bool = True) -> NoisySum:
        """The quietest that spends all of this."""
        counted = for_mean and self.setting.counted
        return least_noisy_sum(self.budget, width, shape, self.setting.neighbours, counted)

    def take(self, share: float) -> tuple["Allowance", "Allowance"]:
        """About `share` of this allowance, and the rest."""
        if self.model.is_local:
            return self.take_parties(round(share * len(self.parties)))
        return self.take_budget(share)

    def divide(self, count: int) -> list["Allowance"]:
        """`count` equal parts."""
        if count == 1:
            return [self]
        if not self.model.is_local:
            return self.divide_budget(count)
        groups = deal(self.parties, even_cuts(len(self.parties), count), self.seed)
        return [self._part(index, parties=group) for index, group in enumerate(groups)]

    def take_parties(self, count: int) -> tuple["Allowance", "Allowance"]:
        """`count` parties drawn by public randomness, and the others."""
        taken, left = deal(self.parties, [min(count, len(self.parties))], self.seed)
        return self._part("taken", parties=taken), self._part("left", parties=left)

    def take_budget(self, share: float) -> tuple["Allowance", "Allowance"]:
        """The same parties twice: with about `share` of the budget, and with the rest."""
        parts = min(max(round(share * SHARE_PARTS), 1), SHARE_PARTS - 1)
        taken = self.budget * Fraction(parts, SHARE_PARTS)
        return self._part("taken", budget=taken), self._part("left", budget=self.budget - taken)

    def divide_budget(self, count: int) -> list["Allowance"]:
        each = self.budget * Fraction(1, count)
        return [self._part(index, budget=each) for index in range(count)]

    def less(self, rest: "Allowance") -> "Allowance":
        """What was spent between this and `rest`. Of users, only the number is right."""
        if self.model.is_local:
            return replace(self, parties=self.parties[rest.units :])
        return replace(self, budget=self.budget - rest.budget)

    def stage(self, action: str) -> Stage:
        """The record that all of this was spent on `action`."""
        if self.model.is_local:
            return Stage(action, self.units, "users" if self.model == Model.USER_LDP else "rows")
        return Stage(action, alpha=self.alpha)

    def _part(
        self, label: object, parties: PartySet | None = None, budget: Budget | None = None
    ) -> "Allowance":
        return replace(
            self,
            parties=self.parties if parties is None else parties,
            budget=budget or self.budget,
            seed=child_seed(self.seed, label),
        )
