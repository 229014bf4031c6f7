"""`--margins`, `--percent` and `--test`: what a table of totals says beyond its cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from dpcli.core.errors import UsageError
from dpcli.core.notes import Note, warning
from dpcli.core.queries import Asking
from dpcli.core.release import Estimate, Independence
from dpcli.core.rounds import Rounds
from dpcli.core.selection import ALL, MOST_GROUPS, Group, count_groups, is_declared
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft
from dpcli.statistics.grouped import Question
from dpcli.statistics.inference import ROWS_ALIKE, SEVERAL_SITES
from dpcli.statistics.job import Job

if TYPE_CHECKING:
    from dpcli.estimators.margins import Table
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.figures import Figures
    from dpcli.estimators.primitives.groups import FoundGroups
    from dpcli.estimators.total import Measured

# Takes a part of the allowance, the groups and the number of a column.
Measure = Callable[["Allowance", "FoundGroups", int], Asking["Measured"]]

# A test works on matrices with a row for each cell.
MOST_TESTED = 2000
# Cochran's rule for the expected count of a cell.
FEW_EXPECTED = 5
SMALL_CELLS = warning(
    "small-cells", "some cells expect under 5 draws, so the p-value is rough. Merge rare keys."
)
NO_TEST = warning("no-test", "there is no test, as one --by has rows under fewer than two keys.")
TOO_MANY = f"--test takes up to {MOST_TESTED:,} cells. Declare fewer keys."


@dataclass(frozen=True)
class CrossTable:
    common: Common
    of: str  # what is added up: "rows", "users" or "sums"
    margins: bool = False
    percent: str | None = None  # "all", or a column of `--by`
    test: bool = False

    def __post_init__(self) -> None:
        by = self.common.by
        for flag in ["--margins"] * self.margins + ["--percent"] * bool(self.percent):
            if is_declared(by) and count_groups(by) < 2:
                raise UsageError(f"{flag} needs groups to add up. Add --by C=A,B, or drop it.")
            if any(ALL in each.listed for each in by):
                raise UsageError(f"{flag} keeps the key {ALL} for totals. Take it out of --by.")
            if math.prod(len(each.keys or "1") + 1 for each in by) > MOST_GROUPS:
                raise UsageError(f"{flag} makes over {MOST_GROUPS:,} groups. Declare fewer keys.")
        if self.percent is not None:
            self._check_percent()
        if self.test:
            self._check_test()

    def job(self, question: Question, measure: Measure) -> Job:
        """`measure` is the question's estimator, with the sums behind its figures."""
        job = question.job(plans_by_size=False)
        if not (self.margins or self.percent or self.test):
            return job

        def estimate(whole: Allowance) -> Asking[Draft]:
            from dpcli.estimators.primitives.sampling import MEASURED, set_aside

            groups: list[Group] = []
            columns: dict[int, Measured] = {}

            def keeping(part: Allowance, found: FoundGroups, column: int) -> Asking[Figures]:
                groups[:] = found.groups
                columns[column] = yield from measure(part, found, column)
                return columns[column].figures

            aside, rest = None, whole
            if self._measures_sampling and whole.rounds > job.rounds(whole).least:
                aside, rest = set_aside(whole)
            cells = replace(question, estimator=keeping).job(plans_by_size=False)
            draft = yield from cells.estimate(rest.before(aside is not None))
            if groups and (self.margins or self.percent):
                draft = self._added_up(draft, groups, [columns[at] for at in sorted(columns)])
            if self.test:
                draft = yield from self._tested(draft, whole, aside, groups, columns.get(0))
            stages = [*draft.stages, *([aside.stage(MEASURED)] if aside else [])]
            record = partial(draft.record, percent=self.percent)
            return replace(draft, stages=stages, record=record)

        def rounds(whole: Allowance) -> Rounds:
            return job.rounds(whole).plus(Rounds(0, int(self._measures_sampling)))

        return replace(job, estimate=estimate, rounds=rounds)

    @property
    def _columns(self) -> list[str]:
        return [each.column for each in self.common.by]

    @property
    def _measures_sampling(self) -> bool:
        return self.test and self.common.by_user and self.common.budget is not None

    @property
    def _users_hidden(self) -> bool:
        return self.common.user_col is not None and not self.common.by_user

    def _check_percent(self) -> None:
        choices = ["all", *(self._columns if len(self._columns) > 1 else ())]
        if self.percent not in choices:
            raise UsageError(
                "--percent takes all, or one column of several --by. "
                f"Choose from {listed(choices, 8)}."
            )

    def _check_test(self) -> None:
        common, by = self.common, self.common.by
        if len(by) != 2 or any(each.keys and len(each.keys) < 2 for each in by):
            raise UsageError("--test needs exactly two --by, with two keys or more in each.")
        if common.model.is_local:
            raise UsageError(f"--test has no --model {common.model}. Use user-cdp or federated.")
        if common.budget and not is_declared(by):
            raise UsageError("--test needs the rare cells too. Declare the keys: --by C=A,B.")
        if count_groups(by) > MOST_TESTED:
            raise UsageError(TOO_MANY)
        if self._users_hidden and common.rows_per_user is None:
            raise UsageError(
                f"--model {common.model} hides which rows share a user, which --test needs to know."
                "\nUse --model user-cdp, or give the most rows that a user has, as in "
                "--rows-per-user 5."
            )

    def _added_up(self, draft: Draft, groups: list[Group], columns: list[Measured]) -> Draft:
        from dpcli.estimators.margins import Table

        # A key that was chosen from the table may be spelled like a total's.
        groups = [tuple(f'"{key}"' if key == ALL else key for key in each) for each in groups]
        bins = len(columns[0].sums.values) // len(groups)
        table = Table.of(groups, self.common.by, bins)
        # Those of the first group have all that tells a group's estimates apart.
        firsts = [draft.estimates[at * bins : (at + 1) * bins] for at in range(len(columns))]
        by_column = [
            list(self._entries(table, *each)) for each in zip(columns, firsts, strict=True)
        ]
        estimates = [
            each
            for place, group in enumerate(table.groups)
            for entries in by_column
            for each in entries[place * bins : (place + 1) * bins]
            if self.margins or ALL not in group
        ]
        all_lost = all(each.lost for each in estimates)
        notes = [each for each in draft.notes if all_lost or each.code != "noise-dominates"]
        limits = ", ".join(filter(None, [draft.limits, self._meaning_of_totals()]))
        return replace(draft, estimates=estimates, notes=notes, limits=limits or None)

    def _meaning_of_totals(self) -> str | None:
        said = []
        if self.common.budget and not is_declared(self.common.by):
            said.append("are of the groups shown")
        if self.of == "users":
            said.append("count a user once in each of their groups")
        return f"where totals {' and '.join(said)}" if said else None

    def _entries(
        self, table: Table, found: Measured, like: Sequence[Estimate]
    ) -> Iterator[Estimate]:
        from dpcli.estimators.margins import with_margins

        figures = with_margins(table, found)
        arrays = figures.values, figures.errors, figures.intervals, figures.lost
        rows = zip(*(each.tolist() for each in arrays), strict=True)
        shares = self._shares(table, found, figures)
        for at, (value, error, interval, lost) in enumerate(rows):
            share, share_interval = next(shares, (None, None))
            yield replace(
                like[at % table.bins],
                group=dict(zip(self._columns, table.groups[at // table.bins], strict=True)),
                estimate=value,
                std_error=error,
                interval=tuple(interval),
                worst_case_interval=tuple(interval),
                lost=lost,
                share=share,
                share_interval=share_interval,
            )

    def _shares(
        self, table: Table, found: Measured, figures: Figures
    ) -> Iterator[tuple[float | None, tuple[float, float] | None]]:
        from dpcli.estimators.margins import shares

        if self.percent is None:
            return
        within = None if self.percent == "all" else self._columns.index(self.percent)
        sums = found.sums
        if self.common.model.is_local:
            # A local answer for one cell is an answer against the others. That can at most double
            # the variance of a difference.
            sums = replace(sums, variances=2 * sums.variances)
        values, intervals = shares(table, sums, figures.values, within)
        for share, (lo, hi) in zip(values.tolist(), intervals.tolist(), strict=True):
            yield (None, None) if math.isnan(share) else (share, (lo, hi))

    def _tested(
        self,
        draft: Draft,
        whole: Allowance,
        aside: Allowance | None,
        groups: list[Group],
        found: Measured | None,
    ) -> Asking[Draft]:
        import numpy as np

        from dpcli.estimators.independence import exact_test, noisy_test

        common, notes, p_value = self.common, list(self._draws()), None
        if found and common.budget:
            shape = len(common.by[0].listed), len(common.by[1].listed)
            p_value = yield from noisy_test(aside, found, shape, self._most_rows(found))
        elif found:
            keys = np.array(groups, object).T
            down, across = (np.unique(each, return_inverse=True)[1] for each in keys)
            if (down.max() + 1) * (across.max() + 1) > MOST_TESTED:
                raise UsageError(TOO_MANY)
            if tested := (yield from exact_test(whole, found, (down, across), not common.by_user)):
                p_value, least = tested
                notes += [SMALL_CELLS] if least < FEW_EXPECTED else []
        if p_value is None:
            return replace(draft, notes=[*draft.notes, NO_TEST])
        test = Independence(p_value, "rows" if common.user_col is None else "users")
        return replace(draft, notes=[*draft.notes, *notes], record=partial(draft.record, test=test))

    def _most_rows(self, found: Measured) -> float:
        """The most that one draw adds to all cells together."""
        if not self.common.by_user:
            return self.common.rows_per_user or 1
        cap = found.figures.cap
        assert cap is not None
        return cap.size * math.sqrt(found.held.width) ** (cap.power - 1)

    def _draws(self) -> Iterator[Note]:
        if self._users_hidden and self.common.rows_per_user != 1:
            yield ROWS_ALIKE
        if self.common.by_user and self.common.site_col and not self.common.one_site_each:
            yield SEVERAL_SITES
