"""The audits of whole estimators, each on a table that makes it take its own path.

Every party holds one changing unit. At a site or a curator it jumps between far extremes, beside
a crowd that stays. Under a local model every user changes, between two values that lie close
enough for a window to be found: one answer says no more about a far value than about a near one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpcli.api.options import Options
from dpcli.core.budget import Budget
from dpcli.core.mechanisms import bit_signal
from dpcli.core.models import Model
from dpcli.evidence.case import FAR, Case
from dpcli.evidence.neighbours import Neighbours
from dpcli.evidence.stand_in import plan_job
from dpcli.evidence.whole_run import overhear, overhear_curators

ITEM_LDP, USER_LDP, ITEM_CDP, USER_CDP, FEDERATED = list(Model)[1:]

# These sizes at α = 1 let every method take its own path. They grow as α falls, up to MOST_GROWTH.
LOCAL_USERS, CENTRAL_UNITS, SITES, UNITS_AT_SITE = 5000, 400, 300, 100
MOST_GROWTH = 16
CURATORS = 250
# Of `--trials`. Where a party holds many units, each trial costs as much as all of them.
LOCAL_SHARE, TRUSTED_SHARE = 0.3, 0.02


@dataclass(frozen=True)
class Subject:
    """A command line, and the units of its tables. A unit is a number, a row or several rows."""

    label: str
    command: str
    own: dict[str, Any]
    columns: Sequence[str]
    near: tuple[ArrayLike, ArrayLike]  # the two forms of a local user; and, mixed, the crowd
    far: tuple[ArrayLike, ArrayLike]
    options: Options = field(default_factory=lambda: Options(bounds="-1:1"))
    rounds: int = 1
    effort: float = 1  # multiplies the share of trials


SCALAR = Subject("", "mean", {}, ["x"], near=(0.2995, 0.3005), far=(-FAR, FAR))
MANY_ROWS = Options(bounds="-1:1", rows_per_user=2500)


def estimator_cases(budget: Budget) -> Iterator[Case]:
    pure = Budget(budget.alpha)
    by_user = (USER_LDP, USER_CDP, FEDERATED)
    direct = replace(_method(SCALAR, "direct"), near=SCALAR.far)
    yield from _cases(replace(direct, effort=3), pure, ITEM_LDP, ITEM_CDP, *by_user)
    yield from _cases(_method(SCALAR, "adaptive", rounds=4), pure, *by_user)
    two_stage = _method(SCALAR, "two-stage", rounds=2)
    yield from _cases(replace(two_stage, options=MANY_ROWS, near=(0.27, 0.33)), pure, *by_user)
    unbounded = replace(SCALAR, label="no bounds", options={}, rounds=5)
    yield from _cases(unbounded, pure, *by_user)


def _method(subject: Subject, method: str, rounds: int = 1) -> Subject:
    label = f"{subject.label} {method}".strip()
    return replace(subject, label=label, own=subject.own | {"method": method}, rounds=rounds)


def _cases(subject: Subject, budget: Budget, *models: Model) -> Iterator[Case]:
    for model in models:
        options = Options(model=model, alpha=budget.alpha, delta=budget.delta, user_col="id")
        options.update(subject.options)
        if model == FEDERATED:
            options["site_col"] = "site"
        job, common = plan_job(subject.command, subject.columns, options, subject.own)
        neighbours, parties, share = _table(subject, model, float(budget.alpha))
        neighbours = replace(neighbours, layout=job.request.layout)
        play = overhear_curators if model.is_central else overhear
        yield Case(
            name=", ".join(filter(None, [subject.command, subject.label, model])),
            claim=budget,
            neighbours=neighbours,
            parties=parties,
            share=share * subject.effort,
            play=partial(play, job, common, neighbours),
            rounds=subject.rounds,
        )


def _table(subject: Subject, model: Model, alpha: float) -> tuple[Neighbours, int, float]:
    """One party's inputs, the number of parties, and the share of trials."""
    if model.is_local:
        growth = np.clip((bit_signal(1) / bit_signal(alpha)) ** 2, 1, MOST_GROWTH)
        return Neighbours.of(*subject.near), math.ceil(LOCAL_USERS * growth), LOCAL_SHARE
    growth = np.clip(1 / alpha, 1, MOST_GROWTH)
    units = math.ceil(growth * (CENTRAL_UNITS if model.is_central else UNITS_AT_SITE))
    crowd = np.array(subject.near)[np.arange(units - 1) % 2]
    neighbours = Neighbours.of(*subject.far, crowd)
    return neighbours, CURATORS if model.is_central else SITES, TRUSTED_SHARE / growth
