"""`simulate`: the measured error of the real estimators, beside the minimax rate."""

import math
import secrets
from dataclasses import asdict, dataclass, replace
from itertools import product
from statistics import mode
from typing import Any

import numpy as np

from dpcli.core.models import Model
from dpcli.core.progress import Progress
from dpcli.core.public_random import child_seed
from dpcli.core.release import SCHEMA
from dpcli.evidence.experiment import Experiment
from dpcli.evidence.problems import PROBLEMS
from dpcli.evidence.trial import POOLED, Outcome, Trial
from dpcli.rates import Sizes, minimax_rate

# Counts up to these are exact in a float, and fit in 64 bits.
MOST_ROWS_A_USER, MOST_POOLED_ROWS = 10**15, 10**18
# Under `item-ldp` every row answers for itself, so only this many are run, and this many numbers.
MOST_LOCAL_ROWS, MOST_LOCAL_NUMBERS = 50_000, 13 * 10**6


@dataclass(frozen=True)
class Result:
    model: str
    method: str  # the one that ran most often
    users: int
    rows_per_user: float
    alpha: float | None
    mse: float  # from the population's value
    mse_std_error: float | None
    rate: float | None
    regime: str | None
    approximation: str | None
    asked_method: str
    privacy_error: float | None  # of one column's mean: the RMSE from the non-private mean

    def to_dict(self) -> dict[str, Any]:
        """JSON has no infinity, so T = ∞ is the text "inf"."""
        return asdict(self) | ({"rows_per_user": "inf"} if self.rows_per_user == math.inf else {})


@dataclass(frozen=True)
class Simulation:
    problem: str
    sizes: dict[str, Any]
    repeats: int
    seed: int
    results: list[Result]

    def to_dict(self) -> dict[str, Any]:
        record = {"schema": SCHEMA, "command": "simulate", "problem": self.problem} | self.sizes
        results = [each.to_dict() for each in self.results]
        return record | {"repeats": self.repeats, "seed": self.seed, "results": results}


def simulate(
    experiment: Experiment, repeats: int, seed: int | None, progress: Progress | None = None
) -> Simulation:
    problem = PROBLEMS[experiment.problem]
    chosen_seed = secrets.randbelow(10**9) if seed is None else seed
    cells = [
        (model, method, sizes)
        for model in experiment.models
        for method in _methods(experiment, model)
        for sizes in experiment.grid
    ]
    runs = [(model, method, _affordable(model, sizes)) for model, method, sizes in cells]
    # All are planned before any is run, so that a refusal does not come after minutes of work.
    trials = {run: Trial.planned(problem, *run) for run in runs}
    outcomes: dict[tuple[Model, str, Sizes], list[Outcome]] = {key: [] for key in trials}
    for step, (repeat, key) in enumerate(product(range(repeats), trials), 1):
        outcomes[key].append(trials[key].run(child_seed(chosen_seed, repeat)))
        if progress:
            progress(step / (repeats * len(trials)))
    results = [
        _result(experiment.problem, *cell, run[-1], outcomes[run])
        for cell, run in zip(cells, runs, strict=True)
    ]
    return Simulation(experiment.problem, experiment.fixed, repeats, chosen_seed, results)


def _methods(experiment: Experiment, model: Model) -> list[str]:
    return ["auto"] if model == Model.NONE else experiment.methods


def _affordable(model: Model, sizes: Sizes) -> Sizes:
    """The sizes that are really run."""
    rows = min(sizes.rows_per_user, MOST_ROWS_A_USER)
    if model == Model.ITEM_LDP:
        most = min(MOST_LOCAL_ROWS, MOST_LOCAL_NUMBERS // sizes.dim)
        if not sizes.correlation:
            return replace(sizes, users=min(sizes.users * rows, most), rows_per_user=1)
        # Fewer users first, since both noise and sampling error are in proportion to 1/n.
        rows = min(rows, most)
        return replace(sizes, users=min(sizes.users, most // rows), rows_per_user=rows)
    if model in POOLED:
        rows = min(rows, MOST_POOLED_ROWS // sizes.users)
    return replace(sizes, rows_per_user=rows, alpha=None if model == Model.NONE else sizes.alpha)


def _result(
    problem: str, model: Model, method: str, sizes: Sizes, run: Sizes, outcomes: list[Outcome]
) -> Result:
    errors, approximation = np.array([each.squared_error for each in outcomes]), None
    squares = np.array(
        [each.privacy_square for each in outcomes if each.privacy_square is not None]
    )
    rate, rate_of_run = minimax_rate(problem, model, sizes), minimax_rate(problem, model, run)
    rows_run, rows = run.users * run.rows_per_user, sizes.users * sizes.rows_per_user
    if rows_run < rows:
        approximation = f"run at T = {run.rows_per_user:.3g}"
        if model == Model.ITEM_LDP and rate and rate_of_run:
            errors *= rate.rate / rate_of_run.rate
            squares *= rows_run / rows
            approximation = f"run on {rows_run:,} rows and scaled along the rate"
    repeats = len(errors)
    return Result(
        model=model.value,
        method=mode(each.method for each in outcomes),
        users=int(sizes.users),
        rows_per_user=sizes.rows_per_user,
        alpha=sizes.alpha,
        mse=float(errors.mean()),
        mse_std_error=float(errors.std(ddof=1)) / math.sqrt(repeats) if repeats > 1 else None,
        rate=rate.rate if rate else None,
        regime=rate.regime if rate else None,
        approximation=approximation,
        asked_method=method,
        privacy_error=math.sqrt(squares.mean()) if len(squares) else None,
    )
