"""A job as a series of rounds. Given the same answers it asks the same again, so it can resume."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec import structs

from dpcli.core.budget import NOTHING, Budget
from dpcli.core.errors import FileError, UsageError
from dpcli.core.notes import Stage
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Query, Result, Setting
from dpcli.core.request import AsMeans
from dpcli.core.spans import PartySet, listed
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.statistics.common import Common
from dpcli.statistics.course import check_rounds, conduct, public_setting, rounds_of
from dpcli.statistics.job import Job
from dpcli.study.columns import screening_share, usual_columns, without_numbers
from dpcli.study.design import ColumnsUnknownError, plan_job, statistic_of, terms_of
from dpcli.study.messages import Answers, Asks, History, Question, Reading, Round, Study
from dpcli.study.notes import RESTARTED, Ending, Turnout, column_notes

Conversation = Generator[Round, Answers, Ending]
# Stands for the parties' columns until they are known.
ANY_COLUMN = "any column"


def converse(study: Study, earlier: History = ()) -> Conversation:
    """Ask for whatever the estimator must know beforehand, and then run it.

    It starts afresh after the `earlier` rounds, with the parties and the budget that they left.
    """
    common, rounds = terms_of(study), _Rounds(study, earlier)
    notes, screening = [RESTARTED] if earlier else [], _Screening(parties=study.drawn)
    try:
        job = plan_job(study, None)
    except ColumnsUnknownError as unknown:
        reported = usual_columns((yield from rounds.ask("columns")))
        if common.model.is_local:
            screening = yield from _screen(study, rounds, earlier, unknown.choices(reported))
            reported = [name for name in reported if name not in screening.left_out]
            notes += column_notes(screening.left_out, screened=bool(screening.stages))
        job = plan_job(study, reported)
    reading = Reading(
        job.request.columns,
        job.request.bounds,
        job.request.layout,
        where=job.request.where,
        by=job.request.by,
        derived=job.request.derived,
        time_zone=job.request.time_zone,
    )
    if study.model == "federated" and not study.hides_sizes:
        yield from rounds.gather_sizes(reading)
    setting, parties = setting_of(study, common, rounds.sizes), screening.parties
    if any(each.message.queries for each in earlier):
        parties, budget = left_after(study, earlier)
        setting = replace(setting, budget=budget, seed=child_seed(setting.seed, len(earlier)))
    if study.rounds_at_most is not None:
        # Only a fresh start after an upgrade can need more than was announced.
        least = rounds_of(job, common, Allowance.whole(setting, parties)).least
        common = replace(common, rounds=max(study.rounds_at_most - rounds.number, least))
    setting, draft = yield from rounds.run(conduct(job, common, setting, parties), reading)
    draft = replace(draft, stages=[*screening.stages, *draft.stages])
    return Ending(common, setting, draft, rounds.turnout, notes)


class _Screening(NamedTuple):
    left_out: Sequence[str] = ()
    stages: Sequence[Stage] = ()
    parties: PartySet | None = None  # who are left to ask, unless all are


def _screen(
    study: Study, rounds: "_Rounds", earlier: History, names: Sequence[str]
) -> Generator[Round, Answers, _Screening]:
    """A user who answers alone lists its text columns too. A few users tell which those are."""
    if readings := [each.message.reading for each in earlier if each.message.reading]:
        return _Screening([name for name in names if name not in readings[-1].columns])
    common = terms_of(study)
    setting = setting_of(study, common, ())
    whole = Allowance.whole(replace(setting, seed=child_seed(setting.seed, "columns")))
    if common.rounds is not None or not (share := screening_share(whole, len(names))):
        return _Screening()
    asked, rest = whole.take(share)
    reading = Reading(tuple(names), (None,) * len(names), AsMeans(own_blanks=True))
    left_out = yield from rounds.run(without_numbers(asked, names), reading)
    return _Screening(left_out, [asked.stage("told which columns hold numbers")], rest.parties)


def left_after(study: Study, history: History) -> tuple[Ints | None, Budget]:
    """Under user-ldp the users who were never asked, and otherwise the budget that was not."""
    queries = [query for each in history for query in each.message.queries]
    if study.model == "federated":
        return None, study.budget - sum((query.mechanism.budget for query in queries), NOTHING)
    asked = [party for query in queries for party in query.parties]
    return np.setdiff1d(everyone(study), asked), study.budget


def everyone(study: Study) -> Ints:
    return np.arange(len(study.parties)) if study.drawn is None else study.drawn


def check_can_begin(study: Study) -> None:
    """Start the estimator on one column, where the parties have yet to name theirs.

    With more columns it would need more users. The sites' sizes, though, may be anything.
    """
    common = terms_of(study)
    try:
        plan_job(study, None)
    except ColumnsUnknownError:
        job = _plan_for_any_columns(study)
        if common.model.is_local and not any(job.request.bounds):
            next(conduct(job, common, setting_of(study, common, ())))


def rounds_at_most(study: Study) -> int:
    """`--rounds` if that is enough, and otherwise those that can pay for themselves."""
    common = terms_of(study)
    first = int(study.model == "federated" and not study.hides_sizes)
    try:
        job = plan_job(study, None)
    except ColumnsUnknownError:
        screens = common.model.is_local and common.rounds is None
        job, first = _plan_for_any_columns(study), first + 1 + screens
    whole = Allowance.whole(setting_of(study, common, ()), study.drawn)
    needed = rounds_of(job, common, whole).plus(first)
    check_rounds(common.rounds or needed.usual, needed)
    return common.rounds or needed.usual


def _plan_for_any_columns(study: Study) -> Job:
    """As if the parties had the columns that the options name and, if that can be, another."""
    public = getattr(statistic_of(study), "public_data", None) or ()
    named = list(dict.fromkeys([*terms_of(study).bounds.by_column, *public]))
    try:
        return plan_job(study, [*named, ANY_COLUMN])
    except UsageError:
        if not named:
            raise
        return plan_job(study, named)


class _Rounds:
    """Numbers the rounds, and carries queries and reports between an estimator and the folder."""

    def __init__(self, study: Study, earlier: History) -> None:
        self._study, self._earlier, self.number = study, earlier, len(earlier)
        self.sizes: tuple[int, ...] = ()
        self.turnout = Turnout(study, ())

    def ask(self, asks: Asks, reading: Reading | None = None) -> Generator[Round, Answers, Answers]:
        for each in self._earlier:
            if each.message.asks == asks:
                return each.answers
        self.number += 1
        return (yield Round(self._study.id, self.number, asks, reading))

    def gather_sizes(self, reading: Reading) -> Generator[Round, Answers, None]:
        given = yield from self.ask("sizes", reading)
        if not given:
            raise FileError("No site has given its size, so there is nobody to ask. Wait for one.")
        self.sizes = tuple(
            given[each][0][0] if each in given else 0 for each in self._study.parties
        )
        self.turnout = Turnout(self._study, self.sizes)

    def run(self, estimator: Asking[Result], reading: Reading) -> Generator[Round, Answers, Result]:
        study = self._study
        try:
            queries = next(estimator)
            while True:
                sent = tuple(map(_question, queries))
                about_rows = any(query.about_rows for query in queries)
                read = structs.replace(reading, row_counts=about_rows)
                message = Round(study.id, self.number + 1, "answers", read, self.sizes, sent)
                asked = message.asked(study)
                # A round that asks nobody would never get a report, so it is not sent.
                self.number += bool(asked)
                answers = (yield message) if asked else {}
                self.turnout.count(asked, answers)
                queries = estimator.send(message.reports(study, answers))
        except StopIteration as end:
            return end.value


def _question(query: Query) -> Question:
    if not isinstance(query.mechanism, Mechanism):
        raise ValueError("no message can hold this query")
    parties = tuple(listed(query.parties).tolist())
    return Question(parties, *cast("Any", (query.summary, query.mechanism)))


def setting_of(study: Study, common: Common, sizes: tuple[int, ...]) -> Setting:
    stated = dict(zip(study.parties, sizes or [1] * len(study.parties), strict=True))
    stated = {party: size for party, size in stated.items() if size}
    return public_setting(common, np.array([*stated.values()]), study.seed, None, [*stated])
