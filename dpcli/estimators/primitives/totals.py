"""Noisy totals of the units' vectors under one cap, which is found privately. Any private model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.caps import Cap, best_cap, cap_at
from dpcli.estimators.primitives.fit import final_step
from dpcli.estimators.primitives.intervals import NORMAL_95, reach_95
from dpcli.estimators.primitives.tails import Sizes, measure_tails, tails_rounds
from dpcli.estimators.primitives.vector_averages import Ball, ball_averages, noise_of
from dpcli.privacy.steps.basic import Columns, Norm, Rescale, Shrink
from dpcli.privacy.steps.step import Summary

# For measuring the units' sizes: to choose a cap, to choose between two norms, or only to know
# what a declared cap cuts off.
SEARCH_SHARE, TWO_SEARCHES_SHARE, CHECK_SHARE = 0.2, 0.26, 0.12
# Local users spend this times √information on it, within these shares.
LOCAL_COST, LOCAL_SHARES = 9.0, (0.08, 0.4)
# With less information than this, they keep a known limit.
LEAST_INFORMATION = 120
# No cap is looked for below a limit that is within this factor of the least size.
WORTH_A_SEARCH = 2
# Gaussian noise is considered if, for evenly spread units, it would be this much quieter.
GAUSSIAN_GAIN = 1.2
# The most noisy numbers from all sites, and the most groups that a local user answers about.
MOST_NUMBERS, MOST_LOCAL_WIDTH = 2**24, 2**12
CHECKED = "measured what a cap cuts off"


@dataclass(frozen=True)
class Contributions:
    """What is public about the units' vectors."""

    summary: Summary
    width: int
    sizes: Sizes
    signed: bool
    # The norm that no unit exceeds, in ℓ₁ and in ℓ₂.
    limits: tuple[float, float] = (math.inf, math.inf)
    # How much of the cut's square ends up as squared error, over all groups.
    bias_weight: float = 1.0
    least_caps: tuple[float, float] = (0, 0)
    # Numbers after the `width` that are wanted, whose noise does not sway the cap. Trusted models.
    spare: int = 0

    def limit(self, power: int) -> float:
        return self.limits[power - 1]

    def norm(self, power: int) -> Summary:
        return (*self.summary, Norm("l1" if power == 1 else "l2"))


@dataclass(frozen=True)
class Totals:
    values: Floats  # unbiased for the capped vectors
    errors: Floats
    reach: float  # standard errors in half of a 95% interval
    cap: Cap
    power: int  # of the cap's norm
    stages: tuple[Stage, ...] = ()

    def shares(self, amounts: Floats) -> Floats:
        """Each amount's part of the norm of all, erring towards an even split where noise rules."""
        amounts = np.abs(amounts) + self.errors.mean() / len(amounts) ** 0.5 + 1e-300
        return amounts / np.linalg.norm(amounts, self.power)

    def most_bias(self, amounts: Floats) -> Floats:
        """A limit on the part of the cut that falls on groups which hold these amounts.

        The large units may favour a group, so it gets the root of its share, or of an even one.
        """
        likely = self.cap.most_cut * np.sqrt(np.maximum(self.shares(amounts), 1 / len(amounts)))
        held = np.abs(amounts) + self.reach * self.errors.mean()
        return (
            likely
            if len(amounts) == 1
            else np.minimum(likely, held * max(self.cap.largest / self.cap.size - 1, 0))
        )


def check_width(allowance: Allowance, width: int) -> None:
    local = allowance.model.is_local
    most = MOST_LOCAL_WIDTH if local else MOST_NUMBERS // len(allowance.parties)
    if width > most:
        raise UsageError(
            f"This asks each party for {width:,} numbers, and under --model {allowance.model} the "
            f"limit is {most:,}. Ask for fewer groups or bins, or use --model user-cdp."
        )


def cap_rounds(allowance: Allowance, sizes: Sizes, limited: bool) -> Rounds:
    """For finding a cap. Where units are `limited` in size, that limit can serve instead."""
    least, usual = tails_rounds(allowance, sizes)
    return Rounds(0 if limited else least, usual)


def totals_rounds(allowance: Allowance, held: Contributions, declared: float | None) -> Rounds:
    if not _may_exceed(held, declared):
        return ONE_ROUND
    if declared:
        return Rounds(1, tails_rounds(allowance, held.sizes).usual)
    return cap_rounds(allowance, held.sizes, held.limit(1) < math.inf).plus(1)


def capped_totals(
    allowance: Allowance, held: Contributions, declared: float | None = None
) -> Asking[Totals]:
    """`declared` is a cap on the ℓ₁ norm. Without one, the cap with the least error is found."""
    if declared and allowance.rounds < math.inf and _may_exceed(held, declared):
        return (yield from _checked_meanwhile(allowance, held, declared))
    powers = _powers(allowance, held.width) if declared is None else [1]
    power, cap, rest = powers[0], Cap(held.limit(powers[0])), allowance
    if _worth_measuring(allowance, held, declared):
        search, rest = allowance.take(_search_share(allowance, powers, declared))
        parts = zip(search.before(1).divide(len(powers)), powers, strict=True)
        found = yield from together(
            [measure_tails(part, held.norm(each), held.sizes) for part, each in parts]
        )
        noises = {each: math.sqrt(held.width) * _noise(rest, held, each) for each in powers}
        # A cut in ℓ₂ is the length of the bias. One in ℓ₁ is spread over the groups.
        weights = {1: held.bias_weight / held.width**0.75, 2: held.bias_weight / held.width**0.1}
        caps = {
            each: cap_at(tails, declared, held.limit(1))
            if declared
            else best_cap(
                tails, noises[each], weights[each], held.limit(each), held.least_caps[each - 1]
            )
            for each, tails in zip(powers, found, strict=True)
        }
        power = min(powers, key=lambda each: caps[each].risk(noises[each], weights[each]))
        cap = caps[power]
    values, errors, reach = yield from totals_under(rest, held, cap.size, power)
    how = CHECKED if declared else "found a cap"
    norm = " in ℓ₂" * (power == 2 and held.width > 1)
    stages = [allowance.less(rest).stage(how)] * (rest is not allowance)
    stages.append(final_step(rest, f"under {cap}{norm}", "totals"))
    return Totals(values, errors, reach, cap, power, tuple(stages))


def _checked_meanwhile(allowance: Allowance, held: Contributions, cap: float) -> Asking[Totals]:
    """The totals need not wait to hear what a declared cap cuts off."""
    check, rest = allowance.take(_search_share(allowance, [1], cap))
    # With few rounds, the questions must start near the cap.
    sizes = held.sizes._replace(usual=cap) if allowance.model.is_local else held.sizes
    asking: list[Asking[Any]] = [
        measure_tails(check, held.norm(1), sizes),
        totals_under(rest, held, cap, 1),
    ]
    tails, (values, errors, reach) = yield from together(asking)
    found = cap_at(tails, cap, held.limit(1))
    stages = check.stage(CHECKED), final_step(rest, f"under {found}", "totals")
    return Totals(values, errors, reach, found, 1, stages)


def totals_under(
    allowance: Allowance, held: Contributions, cap: float, power: int
) -> Asking[tuple[Floats, Floats, float]]:
    """One round: the totals, their standard errors, and the errors in half of a 95% interval."""
    units = len(allowance.setting.party_sizes)
    if allowance.model.is_local and held.width == 1:
        found = yield from average(
            allowance, (*held.summary, Columns((0,))), Bounds(-cap * held.signed, cap)
        )
        return np.array([units * found.value]), np.array([units * found.variance**0.5]), found.reach
    if allowance.model.is_local:
        summary = (*held.summary, *[Shrink(cap)] * (power == 1), Columns(tuple(range(held.width))))
        means = yield from ball_averages(allowance, summary, Ball(np.zeros(held.width), cap))
        return units * means.values, units * np.sqrt(means.variances), means.reach
    width = held.width + held.spare
    mechanism = allowance.noisy_sum(width, "l1" if power == 1 else "l2", for_mean=False)
    (report,) = yield [allowance.query((*held.summary, Rescale((0.0,), (cap,))), mechanism)]
    sites = max(len(report.parties), 1)
    errors = np.full(width, cap * math.sqrt(sites * mechanism.variance))
    reach = NORMAL_95 if mechanism.budget.delta else reach_95(sites)
    return cap * mechanism.pooled(report.values), errors, reach


def _worth_measuring(allowance: Allowance, held: Contributions, declared: float | None) -> bool:
    blind = allowance.model.is_local and allowance.information < LEAST_INFORMATION
    hurried = allowance.rounds <= tails_rounds(allowance, held.sizes).least
    if declared is None and (blind or hurried):
        return held.limit(1) == math.inf
    return _may_exceed(held, declared)


def _may_exceed(held: Contributions, declared: float | None) -> bool:
    return held.limit(1) > (declared or WORTH_A_SEARCH * held.sizes.least)


def _powers(allowance: Allowance, width: int) -> list[int]:
    """The norms worth capping. A local answer costs the same for any vector in an ℓ₂ ball."""
    if allowance.model.is_local:
        return [2]
    laplace, gaussian = (
        allowance.noisy_sum(width, shape, False).variance for shape in ("l1", "l2")
    )
    return [1, 2] if width * laplace > GAUSSIAN_GAIN**2 * gaussian else [1]


def _search_share(allowance: Allowance, powers: list[int], declared: float | None) -> float:
    if allowance.model.is_local:
        return float(np.clip(LOCAL_COST / math.sqrt(allowance.information), *LOCAL_SHARES))
    return CHECK_SHARE if declared else TWO_SEARCHES_SHARE if len(powers) > 1 else SEARCH_SHARE


def _noise(allowance: Allowance, held: Contributions, power: int) -> float:
    """The standard error of each total under a cap of 1."""
    if not allowance.model.is_local:
        mechanism = allowance.noisy_sum(held.width, "l1" if power == 1 else "l2", False)
        return math.sqrt(len(allowance.parties) * mechanism.variance)
    error = len(allowance.setting.party_sizes) * math.sqrt(noise_of(allowance, held.width, "l2"))
    return error / 2 if held.width == 1 and not held.signed else error
