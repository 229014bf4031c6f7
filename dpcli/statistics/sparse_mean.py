"""`sparse-mean`: the mean of many coordinates, few of which are not zero."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

from dpcli.core.bounds import Bounds, parse_bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import Note, Stage, warning
from dpcli.core.numbers import whole
from dpcli.core.options import DATA, METHOD, Names, as_names, option
from dpcli.core.queries import Asking
from dpcli.core.release import Estimate, Release
from dpcli.core.request import AsKeys, AsMeans, Request
from dpcli.core.selection import read_keys
from dpcli.core.view import EstimateTable, Section, View, named_estimates
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, counted_between, fit_notes, mean_estimand, rate_beside
from dpcli.statistics.header import Header
from dpcli.statistics.job import Job, choose_columns, make_request, value_columns
from dpcli.statistics.statistic import Statistic, check_method, columns_option, method_option

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance

# A file with one key a line, or the keys themselves.
Keys = str | os.PathLike[str] | Sequence[str | int] | None
SHARES = Bounds(0.0, 1.0)
# The table is for reading. The other formats carry every entry.
MOST_SHOWN = 50

BLIND = warning(
    "noise-dominates",
    "noise could hide an entry of any size. More users, a larger --alpha, fewer coordinates or a "
    "model with more trust would help.",
)


@dataclass(frozen=True, kw_only=True)
class SparseRelease(Release):
    coordinates: int  # that were searched
    sparsity: int | None
    could_miss: float  # about the largest entry that could be missing from `estimates`


def _body(release: SparseRelease) -> list[Section]:
    listed, shown = len(release.estimates), max(MOST_SHOWN, release.sparsity or 0)
    count = f"{f'{listed:,}' if listed else 'None'} of {release.coordinates:,} selected."
    if listed > shown:
        count += f" These are the largest {shown}; --format csv lists all."
    return [EstimateTable(release.estimates[:shown], "entry"), "", count] if listed else [count]


@dataclass(frozen=True, kw_only=True)
class SparseMean(Statistic[SparseRelease]):
    """Find and estimate the few entries of a mean that are not 0.

    Example: dpcli sparse-mean wide.csv --user-col id --alpha 1 --bounds -1:1
    """

    name = "sparse-mean"
    summary = "Mean of many coordinates, few of them non-zero."
    record = SparseRelease
    view = View(_body, named_estimates)

    value_col: Names = columns_option("Default: every other numeric column; with keys, 1.")
    key_col: str | None = option("C", DATA, "In a long table, the column of the keys.")
    keys: Keys = option(
        "FILE",
        DATA,
        "The public keys, one a line.",
        check=read_keys,
        read_lists=read_keys,
    )
    sparsity: int | None = option("S", METHOD, "List at most this many entries.", number=whole(4))
    method: str = method_option()

    def relies_on_rows(self, model: Model) -> bool:
        marks_keys = model.is_local and self.key_col is not None and self.method == "auto"
        return marks_keys or self.method in ("two-stage", "vote")

    def plan(self, common: Common, header: Header) -> Job:
        from dpcli.estimators.primitives.clip import can_search
        from dpcli.estimators.sparse.mean import sparse_rounds

        check_method(common.model, self.method)
        if self.method == "vote" and self.sparsity is None:
            raise UsageError("--method vote needs --sparsity. Give it, or use --method auto.")
        if self.key_col is None and self.keys is None:
            names = value_columns(common, header, self.value_col)
            layout = AsMeans(own_blanks=len(names) > 1)
            entries = _Entries(self, common, names, make_request(common, names, layout))
        else:
            entries = self._of_keys(common, header)
        whole(1, most=len(entries.names)).check("--sparsity", self.sparsity or 1)
        estimate = entries.exact if common.model == Model.NONE else entries.private
        rounds = partial(
            sparse_rounds, request=entries.request, sparsity=self.sparsity, method=self.method
        )
        return Job(entries.request, estimate, can_search, rounds, counts_usable=True)

    def _of_keys(self, common: Common, header: Header) -> _Entries:
        if self.key_col is None:
            raise UsageError("--keys is for a long table. Add --key-col, the column of the keys.")
        if self.keys is None:
            raise UsageError(
                "--key-col needs --keys FILE, a public list with one key a line.\n"
                "Keys that were taken from the data would reveal who is in it."
            )
        column = header.find(self.key_col, "--key-col")
        if column in common.roles:
            raise UsageError(f"Column '{column}' already has another role. Change --key-col.")
        if len(as_names(self.value_col)) > 1:
            raise UsageError("A long table has one value in a row. Give --value-col only once.")
        values = []
        if self.value_col is not None:
            values = choose_columns(header, self.value_col, "--value-col", [*common.roles, column])
        elif common.has_own_bounds and common.bounds.default not in (None, SHARES):
            raise UsageError("Shares of rows need no --bounds. Drop it, or add --value-col.")
        elif not common.bounds.by_column:
            common = replace(common, bounds=parse_bounds(None))
        listed = cast("tuple[str, ...]", self.keys)
        return _Entries(self, common, listed, make_request(common, values, AsKeys(column, listed)))


@dataclass(frozen=True)
class _Entries:
    """The coordinates are the columns of a wide table, or the keys of a long one."""

    options: SparseMean
    common: Common
    names: Sequence[str]
    request: Request

    def private(self, whole: Allowance) -> Asking[Draft]:
        from dpcli.estimators.sparse.mean import sparse_table_mean

        found, space = yield from sparse_table_mean(
            whole, self.request, self.options.sparsity, self.options.method
        )
        reach, fits = (
            float(space.reach.max()),
            {self.names[at]: fit for at, fit in found.fits.items()},
        )
        notes = [*found.notes, *fit_notes(list(fits.values()))]
        if found.missed >= reach and not fits and not notes:
            notes.append(BLIND)
        limits = counted_between({name: fit.limit for name, fit in fits.items()})
        if space.loose and not fits:
            searched = 0 if space.long else self.request.bounds.index(None)
            limits = counted_between({"": space.bounds(searched)})
        if space.loose and space.long:
            limits = f"{limits}, and up to {reach:,.12g} over all keys"
        estimates = [fit.as_estimate(name) for name, fit in fits.items()]
        draft = self._draft(whole, estimates, min(found.missed, reach), reach)
        return replace(
            draft,
            method=found.method,
            limits=limits,
            stages=found.steps,
            notes=[*draft.notes, *notes],
        )

    def exact(self, whole: Allowance) -> Asking[Draft]:
        from dpcli.estimators.primitives.fit import exact_estimate
        from dpcli.estimators.sparse.exact import exact_entries
        from dpcli.estimators.sparse.space import Space

        space = Space.of(self.request, Bounds(-math.inf, math.inf))
        entries, missed = yield from exact_entries(whole, space.signed, self.options.sparsity)
        reach = space.reach
        estimates = [
            exact_estimate(
                self.names[at], found, space.bounds(at) if reach[at] < math.inf else None
            )
            for at, found in entries.items()
        ]
        return self._draft(
            whole, estimates, missed, float(reach.max()) if reach.max() < math.inf else None
        )

    def _draft(
        self, whole: Allowance, estimates: list[Estimate], missed: float, scale: float | None
    ) -> Draft:
        count, sparsity = len(self.names), self.options.sparsity
        sizes = {"dim": count, "sparsity": sparsity or max(len(estimates), 1)}
        return Draft(
            method="direct",
            estimand=self._estimand(),
            estimates=estimates,
            minimax=rate_beside("sparse-mean", self.common, whole.setting, scale, **sizes),
            stages=[Stage("The mean of every coordinate was computed exactly")],
            notes=_list_notes(len(estimates), count, missed),
            record=partial(SparseRelease, coordinates=count, sparsity=sparsity, could_miss=missed),
        )

    def _estimand(self) -> str:
        if self.request.columns:
            at_keys = "" if self.options.key_col is None else ", with each row's value at its key"
            return mean_estimand(self.common) + at_keys
        if self.common.by_user:
            return "average share of a user's rows that carry each key"
        return "share of the rows that carry each key"


def _list_notes(listed: int, count: int, missed: float) -> list[Note]:
    limit = f"entry as large as about {float(f'{missed:.2g}'):g} could have been missed."
    if not listed:
        text = f"nothing was selected. An {limit}" if missed else "nothing was selected."
        return [warning("nothing-selected", text)]
    return [Note("could-miss", f"Another {limit}")] if listed < count and missed else []
