"""`audit`: a lower bound on the privacy loss of each shipped mechanism and estimator."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError
from dpcli.core.progress import Progress
from dpcli.core.public_random import child_seed
from dpcli.core.release import SCHEMA
from dpcli.evidence.case import Case
from dpcli.evidence.estimator_cases import estimator_cases
from dpcli.evidence.guessing import Trials, best_rule, loss_bound
from dpcli.evidence.mechanism_cases import mechanism_cases
from dpcli.evidence.observer import scores

# The chance that sound code is accused by any of the audits of one run.
FALSE_ALARM = 0.001
# One run in this many goes on choosing the observer's rule, and the others give the bound.
PRACTICE_EVERY = 4
LEAST_RUNS = 2

REFUSED = "it asked for more than its budget, and the meter refused"
FELL_BACK = "at this α the method did not take its full path, and a simpler one ran"


@dataclass(frozen=True)
class Audit:
    name: str
    claimed: float
    lower_bound: float
    delta: float
    trials: int
    ceiling: float  # the bound that these trials would give if every guess were right
    violated: bool
    note: str | None = None


@dataclass(frozen=True)
class AuditReport:
    alpha: float
    delta: float
    confidence: float
    audits: list[Audit]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "command": "audit"} | asdict(self)


def all_cases(budget: Budget) -> list[Case]:
    return [*mechanism_cases(budget), *estimator_cases(budget)]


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
    claimed, delta = float(case.claim.alpha), float(case.claim.delta)
    count = max(math.ceil(trials * case.share / case.parties), LEAST_RUNS)
    try:
        runs, rounds = zip(*_runs(case, count, seed), strict=True)
    except BudgetError:
        return Audit(case.name, claimed, 0.0, delta, 0, 0.0, violated=True, note=REFUSED)
    practice = math.ceil(count / PRACTICE_EVERY)
    rule, exam = best_rule(_joined(runs[:practice]), delta), _joined(runs[practice:])
    coins = len(exam.coins)
    bound = loss_bound(*rule.tally(exam), coins, delta, risk)
    return Audit(
        name=case.name,
        claimed=claimed,
        lower_bound=bound,
        delta=delta,
        trials=count * case.parties,
        ceiling=loss_bound(coins, coins, coins, delta, risk),
        violated=bound > claimed,
        note=FELL_BACK if np.median(rounds) < case.rounds else None,
    )


def _runs(case: Case, count: int, seed: int | None) -> Iterator[tuple[Trials, int]]:
    """Each run's trials, and its number of rounds."""
    tosses = np.random.default_rng(None if seed is None else child_seed(seed, case.name))
    for run in range(count):
        coins = tosses.integers(2, size=case.parties, dtype=np.int8)
        noise_seed = None if seed is None else child_seed(seed, (case.name, run))
        transcript = case.play(coins, noise_seed)
        yield Trials(coins, scores(transcript, case.neighbours, case.parties)), len(transcript)


def _joined(runs: Sequence[Trials]) -> Trials:
    return Trials(
        np.concatenate([run.coins for run in runs]), np.concatenate([run.scores for run in runs])
    )
