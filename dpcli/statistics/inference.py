"""`--population`, `--null` and `--baseline`: from a table's means to those of a population."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import Note, warning
from dpcli.core.numbers import between, from_text
from dpcli.core.options import INFERENCE, of_type, option, switch
from dpcli.core.queries import Asking
from dpcli.core.release import Estimate, Population
from dpcli.core.selection import Group
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.sampling import Design, Sampling, Spread
    from dpcli.estimators.primitives.significance import Uncertain

MANY_TESTS = Note(
    "many-tests", "Each p-value is for one test. Among many, one in twenty is below 0.05 by chance."
)
SEVERAL_SITES = Note("draws-at-sites", "A user found at several sites counts as a draw at each.")
ROWS_ALIKE = Note(
    "rows-alike",
    "Which rows share a user is protected, so the sampling error takes a user's rows to be all "
    "alike, and --rows-per-user to be the most that a user has.",
)
ONE_DRAW = warning(
    "one-draw", "a mean of a single draw says nothing of a population, and has no test."
)


def population_option() -> Any:
    return switch(INFERENCE, "Also give an interval for the users' population.")


def null_option() -> Any:
    help = "Test the population's mean against V."
    return option("V", INFERENCE, help, number=between("-1e100", "1e100", "0"))


def baseline_option() -> Any:
    def check(flag: str, key: Any) -> str:
        return str(of_type(str | Real, "a group's key")(flag, key)).strip()

    return option("KEY", INFERENCE, "Test each group of one --by against this one.", check=check)


@dataclass(frozen=True)
class Inference:
    common: Common
    null: float | None
    baseline: str | None

    def __post_init__(self) -> None:
        common = self.common
        if self.baseline is not None:
            self._check_baseline()
        if self._users_hidden and common.rows_per_user is None:
            raise UsageError(
                f"--model {common.model} hides which rows share a user, which {self.flag} needs to "
                f"know.\nUse --model {common.model.replace('item', 'user')}, or give the most rows "
                "that a user has, as in --rows-per-user 5."
            )

    @property
    def flag(self) -> str:
        """The one that asked for this."""
        if self.baseline is not None:
            return "--baseline"
        return "--population" if self.null is None else "--null"

    @property
    def tests(self) -> bool:
        return self.null is not None or self.baseline is not None

    def design(self, groups: Sequence[Group] = ()) -> Design:
        from dpcli.estimators.primitives.sampling import Design

        keys = [group[0] for group in groups if group]
        return Design(self.common.users_are_sites, self._baseline_among(keys), self.tests)

    def left_of(self, whole: Allowance) -> Allowance:
        """What the means themselves may spend."""
        from dpcli.estimators.primitives.sampling import set_aside

        return set_aside(whole)[1]

    def of_columns(
        self, estimator: Callable[[Allowance], Asking[Draft]], whole: Allowance
    ) -> Asking[Draft]:
        """Run an estimator of each column's mean, and then measure each one's variance."""
        from dpcli.estimators.primitives.sampling import (
            MEASURED,
            Sampling,
            Spread,
            column_sampling,
            set_aside,
        )

        if self.common.budget is None:
            draft = yield from estimator(whole)
            samplings = [
                Sampling(Spread(each.std_error**2, whole.units - 1)) for each in draft.estimates
            ]
        else:
            aside, rest = set_aside(whole)
            draft = yield from estimator(rest.before(1))
            samplings = yield from column_sampling(aside, draft.estimates, self.design())
            draft = replace(draft, stages=[*draft.stages, aside.stage(MEASURED)])
        bounds = {each.name: each.bounds and Bounds(*each.bounds) for each in draft.estimates}
        return self.extended(draft, samplings, bounds)

    def extended(
        self, draft: Draft, samplings: Sequence[Sampling], bounds: Mapping[str, Bounds | None]
    ) -> Draft:
        """`samplings` has one for each estimate."""
        pairs = [
            (each, sampling, self._uncertain(each, bounds[each.name], sampling.of_mean))
            for each, sampling in zip(draft.estimates, samplings, strict=True)
        ]
        keys = [key for each in draft.estimates for key in (each.group or {}).values()]
        place = self._baseline_among(keys)
        baseline = None if place is None else keys[place]
        bases = {each.name: mean for each, _, mean in pairs if _is_in(each, baseline)}
        estimates = []
        for each, sampling, mean in pairs:
            base = None if _is_in(each, baseline) else bases.get(each.name)
            each = self._with_population(each, mean, bounds[each.name])
            estimates.append(self._compared(each, mean, base, sampling))
        draws = "rows" if self.common.user_col is None else "users"
        return replace(
            draft,
            estimates=estimates,
            notes=[*draft.notes, *self._notes(estimates, bool(bases))],
            population=Population(draws, self.null, baseline or self.baseline),
        )

    @property
    def _users_hidden(self) -> bool:
        by_row = self.common.model in (Model.ITEM_LDP, Model.ITEM_CDP)
        return by_row and self.common.user_col is not None

    def _check_baseline(self) -> None:
        by = self.common.by
        if self.null is not None:
            raise UsageError("--null and --baseline each give the p-value. Keep one of them.")
        if len(by) != 1:
            raise UsageError(
                "--baseline compares the groups of exactly one --by, as in "
                "--by arm=A,B --baseline A."
            )
        if (keys := by[0].keys) is None:
            return
        if self._baseline_among(keys) is None:
            raise UsageError(
                f"--baseline '{self.baseline}' is no key of --by. Choose from {listed(keys, 8)}."
            )
        if len(keys) == 1:
            raise UsageError("--baseline needs another group to compare. Add its key to --by.")

    def _baseline_among(self, keys: Sequence[str]) -> int | None:
        """As in a column of numbers, 4 matches 4.0."""
        if self.baseline in keys:
            return keys.index(self.baseline)
        number = from_text(self.baseline)
        return next((at for at, key in enumerate(keys) if from_text(key) == number), None)

    def _by_users(self, spread: Spread) -> Spread:
        """The square of a sum of T rows is at most T times the sum of their squares."""
        rows = self.common.rows_per_user if self._users_hidden else None
        return replace(spread, variance=spread.variance * (rows or 1))

    def _uncertain(self, found: Estimate, bounds: Bounds | None, spread: Spread) -> Uncertain:
        from dpcli.estimators.primitives.significance import Uncertain

        if self.common.budget is None:
            return Uncertain.exact(found.estimate, spread)
        return Uncertain.noisy(found, bounds, self._by_users(spread), self.common.model.is_trusted)

    def _with_population(self, found: Estimate, mean: Uncertain, bounds: Bounds | None) -> Estimate:
        if mean.spread.freedom < 1:
            return found
        lo, hi = found.interval if self.common.budget is None else mean.interval
        if bounds and self.common.budget:
            lo, hi = bounds.clip(lo), bounds.clip(hi)
        p_value = None if self.null is None else mean.p_value(self.null)
        return replace(found, population_interval=(lo, hi), p_value=p_value)

    def _compared(
        self, found: Estimate, mean: Uncertain, base: Uncertain | None, sampling: Sampling
    ) -> Estimate:
        spread = sampling.of_difference
        if base is None or spread is None or spread.freedom < 1:
            return found
        apart = mean.minus(base, self._by_users(spread))
        return replace(
            found,
            difference=apart.value,
            difference_interval=apart.interval,
            p_value=apart.p_value(0),
        )

    def _notes(self, estimates: Sequence[Estimate], has_baseline: bool) -> Iterator[Note]:
        if self.baseline is not None and not has_baseline:
            yield warning(
                "no-baseline",
                f"the group '{self.baseline}' has no figure, so nothing is compared with it.",
            )
        if any(each.population_interval is None for each in estimates):
            yield ONE_DRAW
        if sum(each.p_value is not None for each in estimates) > 1:
            yield MANY_TESTS
        if self._users_hidden and self.common.rows_per_user != 1:
            yield ROWS_ALIKE
        if self.common.by_user and self.common.site_col:
            yield SEVERAL_SITES


def _is_in(estimate: Estimate, key: str | None) -> bool:
    return key in (estimate.group or {}).values()
