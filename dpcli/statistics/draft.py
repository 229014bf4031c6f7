"""From what an estimator found to a release: the promise, the sizes and the rate."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.notes import SWAMPED, Note, Stage, warning
from dpcli.core.queries import Setting
from dpcli.core.release import Caution, Estimate, Minimax, Population, Range, Release
from dpcli.rates.lookup import minimax_rate
from dpcli.rates.sizes import Sizes
from dpcli.statistics.common import Common
from dpcli.statistics.promise import SEEDED, promise_notes

if TYPE_CHECKING:
    from dpcli.estimators.primitives.fit import Fit


# Units are said to lack a value if a noisy count falls short by this many standard errors.
CLEAR_COUNT = 4.0
UNKNOWN_ROWS = Note(
    "rows-unknown",
    "How many rows a user has is not public, so the method and the minimax rate take T = 1. "
    "Declare it with --rows-per-user.",
)
MISLED = warning(
    "public-mismatch",
    "the private answers do not match --public-data, so dropping it would give a smaller error.",
)
CROWDED_OUT = warning(
    "outside-window",
    "many values lie beyond the limits in the title, and count as those limits. For their plain "
    "mean, use --method auto.",
)
# A title gives the ends of a range to this many digits of its width.
WIDTH_DIGITS = 4


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What is particular to one statistic's release."""

    method: str
    estimand: str
    limits: str | None = None
    estimates: Sequence[Estimate] = ()
    minimax: Minimax | None
    stages: Sequence[Stage]
    notes: Sequence[Note]
    afterword: Sequence[Note] = ()  # follows the notes on the promise
    sampled: bool = True  # without privacy, the interval is for sampling error
    sampled_with_noise: bool = False  # and with privacy it includes that
    population: Population | None = None
    record: Callable[..., Release] = Release  # given its own fields already, if it has any


def make_release(common: Common, setting: Setting, draft: Draft) -> Release:
    budget = common.budget
    users, rows = users_and_rows(common, setting)
    notes = [
        *[SEEDED] * (common.seed is not None),
        *draft.notes,
        *_size_notes(common, setting, draft),
    ]
    notes += promise_notes(common, _units(setting), draft.sampled)
    notes += draft.afterword
    return draft.record(
        command=common.command,
        model=common.model.value,
        method=draft.method,
        alpha=None if budget is None else float(budget.alpha),
        delta=0 if budget is None or not budget.delta else float(budget.delta),
        private=budget is not None and common.seed is None,
        protects=common.protects,
        neighbours=None if budget is None else common.neighbours.value,
        public=list(setting.public),
        estimand=draft.estimand + _selection(common),
        limits=draft.limits,
        users=users,
        rows_per_user=int(rows) if rows is not None and rows == int(rows) else rows,
        sites=len(setting.party_sizes) if common.model == Model.FEDERATED else None,
        unit="user" if common.by_user or common.users_are_sites else "row",
        by=[each.column for each in common.by],
        estimates=list(draft.estimates),
        error_from=["sampling"] * draft.sampled
        if budget is None
        else ["privacy", *["sampling"] * draft.sampled_with_noise],
        population=draft.population,
        minimax=draft.minimax and _at_found_scale(draft.minimax, draft.estimates, setting),
        steps=list(map(str, draft.stages)),
        notes=list(map(str, notes)),
        warnings=[Caution(note.code, note.text) for note in notes if note.is_warning],
    )


def _at_found_scale(minimax: Minimax, estimates: Sequence[Estimate], setting: Setting) -> Minimax:
    """The rate is for the scale of rows, which spread √T times as far as the means in a window."""
    rows, share = setting.rows_per_unit or 1, 1.0
    widths = [(_width(each.bounds), _width(each.window)) for each in estimates]
    if any(window for _, window in widths):
        found = (min(window * math.sqrt(rows), bounds) or bounds for bounds, window in widths)
        share = math.hypot(*found) / math.hypot(*(bounds for bounds, _ in widths))
    return replace(minimax, rmse_at_scale=minimax.rmse and minimax.rmse * share)


def _width(ends: Range | None) -> float:
    return ends[1] - ends[0] if ends else 0


def _selection(common: Common) -> str:
    by, where = (
        " and ".join(each) for each in ([g.column for g in common.by], map(str, common.where))
    )
    return f", by {by}" * bool(by) + f", where {where}" * bool(where)


def users_and_rows(common: Common, setting: Setting) -> tuple[int | None, float | None]:
    """Where a row is protected, its id is too. So rows are counted, unless users are the sites."""
    if not common.users_are_sites:
        return _units(setting), common.rows_per_user or setting.rows_per_unit
    if setting.roster is None:
        return len(setting.party_sizes), common.rows_per_user
    import numpy as np

    return len(setting.roster), common.rows_per_user or float(np.median(setting.roster))


def _units(setting: Setting) -> int | None:
    return _noisy_units(setting) if setting.roster is None else int(setting.roster.sum())


def _noisy_units(setting: Setting) -> int | None:
    """The usable units, with no more digits than the noise supports; None if nobody counted."""
    if setting.size_error is None:
        return None
    count, sites = int(setting.party_sizes.sum()), len(setting.party_sizes)
    error = setting.size_error * math.sqrt(sites)
    return round(count, -max(math.floor(math.log10(error)), 0)) or count


def _size_notes(common: Common, setting: Setting, draft: Draft) -> list[Note]:
    notes, usable = [], _noisy_units(setting)
    if usable and setting.roster is not None:
        error = (setting.size_error or 0) * math.sqrt(len(setting.roster))
        if usable + CLEAR_COUNT * error < setting.roster.sum():
            units = "users" if common.by_user else "rows"
            text = (
                f"By a noisy count, about {usable:,} {units} have a value. The estimate is theirs."
            )
            notes.append(Note("usable", text))
    if common.by_user and setting.rows_per_unit is None and draft.minimax is not None:
        notes.append(UNKNOWN_ROWS)
    return notes


def rate_beside(
    problem: str, common: Common, setting: Setting, scale: float | None, **sizes: Any
) -> Minimax | None:
    """The rate for this run. `scale` turns its root into the data's units: half of the range."""
    users, rows = users_and_rows(common, setting)
    if users is None:
        return None
    if common.model == Model.FEDERATED and not common.users_are_sites:
        users, rows = len(setting.party_sizes), users / len(setting.party_sizes)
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


def mean_estimand(common: Common) -> str:
    if not common.by_user:
        return "mean of the rows"
    return "mean of the users' means" + (
        ", a user at each site" if common.site_col and not common.one_site_each else ""
    )


def fit_notes(fits: Sequence["Fit"]) -> list[Note]:
    found = {
        SWAMPED: any(fit.swamped for fit in fits),
        MISLED: any(fit.misled for fit in fits),
        CROWDED_OUT: any(fit.crowded and not fit.misled for fit in fits),
    }
    return [note for note, applies in found.items() if applies]


def counted_between(ranges: Mapping[str, Bounds | None]) -> str | None:
    """For a title: the range that the run chose for each column, where it chose one."""
    chosen = {name: _between(each) for name, each in ranges.items() if each}
    return named_limits(chosen, len(ranges), "counted")


def _between(ends: Bounds) -> str:
    places = WIDTH_DIGITS - 1 - math.floor(math.log10(ends.width or 1))
    lo, hi = (round(float(end), places) + 0.0 for end in ends)
    return f"between {lo:,.15g} and {hi:,.15g}"


def capped_amount(unit: str, of: str) -> str:
    """For a title: what a cap limits, where rows or users are counted or "sums" are added up."""
    if unit == "row":
        return "value" if of == "sums" else "count"
    return {"rows": "rows", "users": "appearances", "sums": "total"}[of]


def cap_size(sizes: Sequence[float], in_l2: bool) -> str:
    return " or ".join(f"{size:,.12g}" for size in sizes) + " (root sum of squares)" * in_l2


def named_limits(limits: Mapping[str, str], columns: int, opening: str) -> str | None:
    """Every one, as the intervals depend on them. Columns are named unless all share one."""
    if not limits:
        return None
    sharing: dict[str, list[str]] = {}
    for name, words in limits.items():
        sharing.setdefault(words, []).append(name)
    if len(limits) == columns and len(sharing) == 1:
        return f"{opening} {next(iter(sharing))}"
    between = ", " if len(sharing) == len(limits) else "; "
    return f"{opening} " + between.join(
        f"{words} for {', '.join(names)}" for words, names in sharing.items()
    )
