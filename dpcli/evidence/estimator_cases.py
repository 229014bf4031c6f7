"""The audits of whole estimators, on tables in which every party holds one changing unit."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.models import Model
from dpcli.core.protection import Neighbours
from dpcli.evidence.case import Case
from dpcli.evidence.inputs import Inputs
from dpcli.evidence.stand_in import plan_job
from dpcli.evidence.subjects import Subject, subjects
from dpcli.evidence.whole_run import WholeRun
from dpcli.privacy.mechanisms.randomised_response import bit_signal

# At α = 1 these sizes let every method take its own path. They grow as α falls, up to MOST_GROWTH.
LOCAL_USERS, CENTRAL_UNITS, UNITS_AT_SITE = 5000, 3000, 1000
MOST_GROWTH = 6
HOLDERS = 5000  # the trials that one run under a trusted model gives
# Of `--trials`.
LOCAL_SHARE, TRUSTED_SHARE = 0.2, 0.4


def estimator_cases(budget: Budget) -> Iterator[Case]:
    for subject in subjects():
        for model in subject.models:
            gaussian = subject.gaussian and not model.is_local
            yield _case(subject, model, budget if gaussian else Budget(budget.alpha))


def _case(subject: Subject, model: Model, budget: Budget) -> Case:
    options: dict[str, Any] = {
        "model": model,
        "alpha": budget.alpha,
        "delta": budget.delta,
        "neighbours": Neighbours.ADD_REMOVE if subject.far[0] is None else Neighbours.REPLACE,
        "user_col": "id",
    }
    if model == Model.FEDERATED:
        options["site_col"] = "site"
    job, common = plan_job(
        subject.command, subject.columns, options | subject.options | subject.own
    )
    neighbours, parties, share = _table(subject, model, float(budget.alpha))
    run = WholeRun(job, common, replace(neighbours, layout=job.request.layout), subject.rounds)
    return Case(
        name=f"{subject.command} {subject.label}".strip() + f", {model}",
        claim=budget,
        parties=parties,
        share=share * subject.effort,
        play=run.hear_users if model.is_local else run.hear_holders,
    )


def _table(subject: Subject, model: Model, alpha: float) -> tuple[Inputs, int, float]:
    """One party's inputs, the number of parties, and the share of trials."""
    if model.is_local:
        growth = np.clip((bit_signal(1) / bit_signal(alpha)) ** 2, 1, MOST_GROWTH)
        return Inputs.of(*subject.near), math.ceil(LOCAL_USERS * growth), LOCAL_SHARE
    growth = np.clip(1 / alpha, 1, MOST_GROWTH)
    units = math.ceil(growth * (CENTRAL_UNITS if model.is_central else UNITS_AT_SITE))
    crowd = np.array(subject.near)[np.arange(units - 1) % 2]
    neighbours = Inputs.of(*subject.far, crowd)
    return neighbours, HOLDERS, TRUSTED_SHARE
