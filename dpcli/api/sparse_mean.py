"""`dpcli.sparse_mean`: the mean of many coordinates, few of which are not zero."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Unpack

import numpy as np

from dpcli.api.describe import ASSUMED_RANGE as ASSUMED_NOTE
from dpcli.api.describe import SEARCHED_RANGE, make_release, rate_beside
from dpcli.api.job import Command, Header, Job
from dpcli.api.mean_notes import estimand, fit_notes
from dpcli.api.options import Common, Names, Options, whole_number
from dpcli.api.run import run
from dpcli.api.sparse_mean_table import Coordinates, Keys, choose_coordinates
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.methods import METHODS
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting
from dpcli.core.release import WARNING, Estimate, Release
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.fit import exact_estimate
from dpcli.estimators.range_search import ASSUMED_RANGE, can_search
from dpcli.estimators.sparse import mean as private
from dpcli.estimators.sparse.exact import exact_entries
from dpcli.estimators.sparse.ranges import shared_range
from dpcli.estimators.sparse.vote import check_cover, sparse_vote

if TYPE_CHECKING:
    from dpcli.tables import Source

# A range that was found to be this small only says that nearly every unit holds zeros.
EMPTY_RANGE = 2.0**-24

SELECTION = "The error bars are for the listed entries, and leave out the error of selecting them."
NO_RANGE = f"{WARNING}nearly all values are 0, so no range could be found. Give --bounds."
BLIND = (
    f"{WARNING}noise could hide an entry of any size. More users, a larger --alpha, fewer "
    "coordinates or a model with more trust would help."
)


@dataclass(frozen=True, kw_only=True)
class SparseRelease(Release):
    coordinates: int  # that were searched
    sparsity: int | None
    could_miss: float  # about the largest entry that could be missing from `estimates`


def sparse_mean(
    source: "Source",
    *,
    value_col: Names = None,
    sparsity: int | None = None,
    key_col: str | None = None,
    keys: Keys = None,
    method: str = "auto",
    **options: Unpack[Options],
) -> SparseRelease:
    """Find and estimate the entries of a mean that are not 0. `keys` is a path or a list of keys.

    The keywords are the flags of `dpcli sparse-mean`.
    """
    own = {"sparsity": sparsity, "key_col": key_col, "keys": keys, "method": method}
    return run(COMMAND, source, options, value_col=value_col, **own)


def plan(
    common: Common,
    header: Header,
    *,
    value_col: Names = None,
    sparsity: int | None = None,
    key_col: str | None = None,
    keys: Keys = None,
    method: str = "auto",
) -> Job[SparseRelease]:
    check_choice("--method", method, METHODS)
    if common.model == Model.NONE and method not in ("auto", "direct"):
        raise UsageError(f"--model none adds no noise, so --method {method} has no use. Drop it.")
    if method == "vote" and sparsity is None:
        raise UsageError("--method vote needs --sparsity. Give it, or use --method auto.")
    table = choose_coordinates(common, header, value_col, key_col, keys)
    sparsity = whole_number("--sparsity", sparsity, most=len(table.names))
    if common.model == Model.NONE:
        estimate = partial(_exact, common, table, sparsity)
    else:
        estimate = partial(_private, common, table, sparsity, method)
    return Job(table.request, estimate, lambda setting: not can_search(Allowance.whole(setting)))


COMMAND = Command("sparse-mean", (Model.USER_LDP, *(m for m in Model if m != Model.USER_LDP)), plan)


def _private(
    common: Common, table: Coordinates, sparsity: int | None, method: str, setting: Setting
) -> Asking[SparseRelease]:
    allowance, shared = Allowance.whole(setting), ASSUMED_RANGE
    if method == "vote" and sparsity:
        check_cover(allowance, table.space(shared), sparsity)
    steps: tuple[str, ...] = ()
    notes = []
    if None in table.request.bounds and can_search(allowance):
        shared, allowance, steps = yield from shared_range(
            allowance, table.request.bounds, table.long
        )
        notes = [SEARCHED_RANGE if shared.hi > EMPTY_RANGE else NO_RANGE]
    elif None in table.request.bounds:
        notes = [ASSUMED_NOTE]
    space = table.space(shared)
    if method == "vote" and sparsity:
        found = yield from sparse_vote(allowance, space, sparsity)
    else:
        found = yield from private.sparse_mean(allowance, space, sparsity, method)
    reach = float(space.reach.max())
    notes += found.notes or fit_notes(common, list(found.fits.values()))
    if found.missed >= reach and not found.fits and not found.notes:
        notes.append(BLIND)
    return _release(
        common,
        setting,
        table,
        sparsity,
        method=found.method,
        estimates=[fit.as_estimate(table.names[index]) for index, fit in found.fits.items()],
        missed=min(found.missed, reach),
        scale=reach,
        steps=[*steps, *found.steps],
        notes=notes,
    )


def _exact(
    common: Common, table: Coordinates, sparsity: int | None, setting: Setting
) -> Asking[SparseRelease]:
    space = table.space(Bounds(-np.inf, np.inf))
    entries, missed = yield from exact_entries(Allowance.whole(setting), space.signed, sparsity)
    reach = space.reach
    return _release(
        common,
        setting,
        table,
        sparsity,
        method="direct",
        estimates=[
            exact_estimate(table.names[at], found, space.bounds(at) if reach[at] < np.inf else None)
            for at, found in entries.items()
        ],
        missed=missed,
        scale=float(reach.max()) if reach.max() < np.inf else None,
        steps=["The mean of every coordinate was computed exactly"],
        notes=[],
    )


def _release(
    common: Common,
    setting: Setting,
    table: Coordinates,
    sparsity: int | None,
    *,
    method: str,
    estimates: list[Estimate],
    missed: float,
    scale: float | None,
    steps: list[str],
    notes: list[str],
) -> SparseRelease:
    count = len(table.names)
    sizes = {"dim": count, "sparsity": sparsity or max(len(estimates), 1)}
    release = make_release(
        common,
        setting,
        command="sparse-mean",
        method=method,
        estimand=_estimand(common, table),
        estimates=estimates,
        minimax=rate_beside("sparse-mean", common, setting, scale, **sizes),
        steps=steps,
        notes=[*_list_notes(len(estimates), count, missed), *notes],
    )
    return SparseRelease(**vars(release), coordinates=count, sparsity=sparsity, could_miss=missed)


def _estimand(common: Common, table: Coordinates) -> str:
    if table.request.columns:
        return estimand(common) + ", with each row's value at its key" * table.long
    if common.by_user:
        return "average share of a user's rows that carry each key"
    return "share of the rows that carry each key"


def _list_notes(listed: int, count: int, missed: float) -> list[str]:
    limit = f"entry as large as about {float(f'{missed:.2g}'):g} could have been missed."
    if not listed:
        return [f"{WARNING}nothing was selected." + f" An {limit}" * (missed > 0)]
    return [*([f"Another {limit}"] if listed < count and missed > 0 else []), SELECTION]
