"""The parts of a release that every command shares: the promise, the sizes and the rate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpcli.api.options import Common
from dpcli.core.models import Model
from dpcli.core.queries import Setting
from dpcli.core.release import WARNING, Estimate, Minimax, Release
from dpcli.rates import Sizes, minimax_rate

ASSUMED_RANGE = (
    f"{WARNING}the range [-1, 1] was assumed, as there are too few units to search for one. That "
    "the data lie inside it was checked exactly and is not protected; --bounds closes this gap."
)
SEARCHED_RANGE = (
    "The range was found privately, and anything beyond it counts as its edge. Giving --bounds "
    "leaves the whole budget to the estimate."
)
SWAMPED = (
    f"{WARNING}noise dominates this estimate. More users, a larger --alpha, tighter --bounds or a "
    "model with more trust would help."
)
SEEDED = f"{WARNING}not private, because --seed makes the noise predictable. Use it for tests only."


def make_release(
    common: Common,
    setting: Setting,
    *,
    command: str,
    method: str,
    estimand: str,
    estimates: Sequence[Estimate] = (),
    minimax: Minimax | None,
    steps: Sequence[str],
    notes: Sequence[str],
) -> Release:
    """A record that extends this one is made with `Extended(**vars(release), ...)`."""
    budget, federated = common.budget, common.model == Model.FEDERATED
    users, rows = users_and_rows(common, setting)
    return Release(
        command=command,
        model=common.model.value,
        method=method,
        alpha=None if budget is None else float(budget.alpha),
        delta=0 if budget is None or not budget.delta else float(budget.delta),
        private=budget is not None and common.seed is None,
        protects=protects(common),
        estimand=estimand,
        users=users,
        rows_per_user=int(rows) if rows is not None and rows == int(rows) else rows,
        sites=len(setting.party_sizes) if federated else None,
        unit="user" if common.by_user or common.users_are_sites else "row",
        estimates=list(estimates),
        minimax=minimax,
        steps=list(steps),
        notes=[*([] if common.seed is None else [SEEDED]), *notes, *_promise_notes(common)],
    )


def protects(common: Common) -> str:
    if common.model == Model.NONE:
        return "nothing"
    if not common.by_user:
        return "one row"
    return "one user's rows at one site" if common.site_col else "all rows of one user"


def users_and_rows(common: Common, setting: Setting) -> tuple[int, float | None]:
    """Where a row is protected, its id is too. So rows are counted, unless users are the sites."""
    sizes = setting.party_sizes
    if common.users_are_sites:
        return len(sizes), common.rows_per_user or float(np.median(sizes))
    return int(sizes.sum()), common.rows_per_user or setting.rows_per_unit


def rate_beside(
    problem: str, common: Common, setting: Setting, scale: float | None, **sizes: Any
) -> Minimax | None:
    """The rate for this run. `scale` turns its root into the data's units: half of the range."""
    users, rows = users_and_rows(common, setting)
    if common.model == Model.FEDERATED and not common.users_are_sites:
        users, rows = len(setting.party_sizes), float(setting.party_sizes.mean())
    elif not common.by_user and not common.users_are_sites:
        rows = 1
    budget = common.budget
    alpha, delta = (None, 0) if budget is None else (float(budget.alpha), float(budget.delta))
    found = minimax_rate(problem, common.model, Sizes(users, rows or 1, alpha, delta, **sizes))
    if found is None:
        return None
    return Minimax(
        formula=found.formula,
        rate=found.rate,
        rmse=None if scale is None else math.sqrt(found.rate) * scale,
        regime=found.regime,
        target_only=found.target_only,
        with_sources=found.with_sources,
        notes=list(found.notes),
    )


def _promise_notes(common: Common) -> list[str]:
    if common.budget is None:
        return ["Not private: no noise was added. The interval is for sampling error."]
    if common.by_user:
        return ["A user found at several sites spends α at each."] if common.site_col else []
    note = "Only single rows are protected: a person with T rows spends Tα"
    if common.rows_per_user:
        note += f", which is {common.rows_per_user * float(common.budget.alpha):g} here"
    return [f"{note}."]
