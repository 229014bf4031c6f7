"""`audit`: a lower bound on the privacy loss of each shipped mechanism, estimator and release."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError, UsageError
from dpcli.core.progress import Progress
from dpcli.core.public_random import child_seed
from dpcli.core.release import SCHEMA
from dpcli.evidence.case import Case, Heard
from dpcli.evidence.clues import best_lead
from dpcli.evidence.estimator_cases import estimator_cases
from dpcli.evidence.file_cases import file_cases
from dpcli.evidence.guessing import Trials, best_rule, loss_bound
from dpcli.evidence.key_cases import key_cases
from dpcli.evidence.mechanism_cases import mechanism_cases

# The chance that sound code is accused by any of the audits of one run.
FALSE_ALARM = 0.001
# Half of the noise must be caught at this fraction of the usual risk, about 1.4 standard errors
# more than it takes. A case that would catch it only every other time is then seldom called ok.
POWER_MARGIN = 0.001
# One run in this many goes on choosing the observer's rule, and the others give the bound.
PRACTICE_EVERY = 4
LEAST_RUNS = 2

OVERSPENT = "it asked for more than its budget, and the meter refused"
REFUSED = "at this α the command refused the table"
FELL_BACK = "at this α the method did not take its full path, and a simpler one ran"


class Verdict(StrEnum):
    OK = "ok"  # no leak was found, and half of the noise was
    INCONCLUSIVE = "inconclusive"
    FAIL = "FAIL"


@dataclass(frozen=True, kw_only=True)
class Audit:
    name: str
    claimed: float
    lower_bound: float = 0.0
    delta: float
    trials: int = 0
    ceiling: float = 0.0  # the bound that these trials would give if every guess were right
    violated: bool = False
    note: str | None = None
    verdict: Verdict = Verdict.INCONCLUSIVE
    half_noise_bound: float | None = None  # None where the verdict was clear without it


@dataclass(frozen=True)
class AuditReport:
    alpha: float
    delta: float
    confidence: float
    audits: list[Audit]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "command": "audit"} | asdict(self)


@dataclass(frozen=True)
class _Exam:
    """How the observer did on the runs that it had not practised on."""

    right: int
    guesses: int
    coins: int
    clue: str
    note: str | None


def all_cases(budget: Budget) -> list[Case]:
    return [
        *mechanism_cases(budget),
        *key_cases(budget),
        *estimator_cases(budget),
        *file_cases(budget),
    ]


def audit(
    budget: Budget,
    cases: Sequence[Case],
    trials: int,
    seed: int | None,
    progress: Progress | None = None,
) -> AuditReport:
    audits = []
    for case in cases:
        audits.append(_audit(case, trials, seed, FALSE_ALARM / len(cases)))
        if progress:
            progress(len(audits) / len(cases))
    return AuditReport(float(budget.alpha), float(budget.delta), 1 - FALSE_ALARM, audits)


def _audit(case: Case, trials: int, seed: int | None, risk: float) -> Audit:
    runs = max(math.ceil(trials * case.share / case.parties), LEAST_RUNS)
    blank = Audit(name=case.name, claimed=float(case.claim.alpha), delta=float(case.claim.delta))
    try:
        found = _measured(blank, case, runs, seed, risk)
        if found.violated or found.lower_bound == 0 or found.ceiling <= found.claimed:
            return found
        return _with_power(found, _examine(case, runs, seed, halved=True), risk)
    except BudgetError:
        return replace(blank, violated=True, verdict=Verdict.FAIL, note=OVERSPENT)
    except UsageError:
        # Only the cases on files can hear a refusal. Leaving out its runs would bias the coins.
        return replace(blank, note=REFUSED)


def _measured(blank: Audit, case: Case, runs: int, seed: int | None, risk: float) -> Audit:
    exam = _examine(case, runs, seed, halved=False)
    bound = loss_bound(exam.right, exam.guesses, exam.coins, blank.delta, risk)
    found = replace(
        blank,
        lower_bound=bound,
        trials=runs * case.parties,
        ceiling=loss_bound(exam.coins, exam.coins, exam.coins, blank.delta, risk),
        note=exam.note,
    )
    if bound <= found.claimed:
        return found
    note = f"the observer told the inputs apart by {exam.clue}"
    return replace(found, violated=True, verdict=Verdict.FAIL, note=note)


def _with_power(found: Audit, halved: _Exam, risk: float) -> Audit:
    bound = loss_bound(halved.right, halved.guesses, halved.coins, found.delta, risk * POWER_MARGIN)
    verdict = Verdict.OK if bound > found.claimed else Verdict.INCONCLUSIVE
    return replace(found, verdict=verdict, half_noise_bound=bound)


def _examine(case: Case, runs: int, seed: int | None, halved: bool) -> _Exam:
    def seed_of(part: object) -> int | None:
        return None if seed is None else child_seed(seed, (case.name, halved, part))

    coins = np.random.default_rng(seed_of("coins")).integers(0, 2, (runs, case.parties), np.int8)
    heard = [case.play(coins[run], seed_of(run), halved) for run in range(runs)]
    clues, practice = [each.clues for each in heard], math.ceil(runs / PRACTICE_EVERY)
    known, hidden = coins[:practice].ravel(), coins[practice:].ravel()
    lead = best_lead(clues[:practice], known)
    rule = best_rule(Trials(known, lead.scores(clues[:practice])), float(case.claim.delta))
    right, guesses = rule.tally(Trials(hidden, lead.scores(clues[practice:])))
    return _Exam(right, guesses, len(hidden), lead.name, _note(heard))


def _note(heard: Sequence[Heard]) -> str | None:
    if 2 * sum(each.refused for each in heard) > len(heard):
        return REFUSED
    return FELL_BACK if 2 * sum(each.fell_back for each in heard) > len(heard) else None
