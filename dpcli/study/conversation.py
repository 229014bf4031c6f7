"""A job as a series of rounds. Given the same answers it asks the same again, so it can resume."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, cast

import numpy as np
from msgspec import structs

from dpcli.core.budget import Budget
from dpcli.core.errors import FileError, UsageError
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Query, Report, Result, Setting
from dpcli.core.spans import listed
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.statistics.common import Common
from dpcli.statistics.course import check_rounds, conduct, public_setting, rounds_of
from dpcli.statistics.job import Job
from dpcli.statistics.statistic import Statistic
from dpcli.study.design import ColumnsUnknownError, common_of, plan_job, statistic_of
from dpcli.study.messages import Answers, Asks, Question, Reading, Round, Study
from dpcli.study.notes import Ending, Turnout

Conversation = Generator[Round, Answers, Ending]
# Rounds as they were asked, each with the answers that were accepted.
History = Sequence[tuple[Round, Answers]]


class NothingLeftError(Exception):
    """Earlier rounds have spent what an estimator would need to start afresh."""


def converse(study: Study, earlier: History = ()) -> Conversation:
    """Ask for whatever the estimator must know beforehand, and then run it.

    It starts afresh after the `earlier` rounds, with the parties and the budget that they left.
    """
    statistic, rounds = statistic_of(study), _Rounds(study, earlier)
    common = common_of(statistic)
    try:
        job, named = plan_job(statistic, None), True
    except ColumnsUnknownError:
        reported = _usual_columns((yield from rounds.ask("columns")))
        job, named = plan_job(statistic, reported), False
    reading = Reading(
        job.request.columns,
        job.request.bounds,
        job.request.layout,
        where=job.request.where,
        by=job.request.by,
    )
    if study.model == "federated" and not study.hides_sizes:
        yield from rounds.gather_sizes(reading)
    setting = rounds.what_is_left(_setting(study, common, rounds.sizes))
    if study.rounds_at_most is not None:
        # Only a fresh start after an upgrade can need more than was announced.
        least = rounds_of(job, common, Allowance.whole(setting)).least
        common = replace(common, rounds=max(study.rounds_at_most - rounds.number, least))
    setting, draft = yield from rounds.run(conduct(job, common, setting), reading)
    return Ending(common, setting, draft, rounds.turnout, named, restarted=bool(earlier))


def rounds_at_most(study: Study) -> int:
    """`--rounds` if that is enough, and otherwise those that can pay for themselves."""
    statistic = statistic_of(study)
    common = common_of(statistic)
    first = int(study.model == "federated" and not study.hides_sizes)
    try:
        job = plan_job(statistic, None)
    except ColumnsUnknownError:
        job, first = _plan_for_any_columns(statistic), first + 1
    needed = rounds_of(job, common, Allowance.whole(_setting(study, common, ()))).plus(first)
    check_rounds(common.rounds or needed.usual, needed)
    return common.rounds or needed.usual


def _plan_for_any_columns(statistic: Statistic[Any]) -> Job:
    """As if the parties had the columns that the options name and, if that can be, another."""
    public = getattr(statistic, "public_data", None) or ()
    named = list(dict.fromkeys([*common_of(statistic).bounds.by_column, *public]))
    try:
        return plan_job(statistic, [*named, "(other)"])
    except UsageError:
        if not named:
            raise
        return plan_job(statistic, named)


class _Rounds:
    """Numbers the rounds, and carries queries and reports between an estimator and the folder."""

    def __init__(self, study: Study, earlier: History) -> None:
        self._study, self._earlier, self.number = study, earlier, len(earlier)
        self.sizes: tuple[int, ...] = ()
        self.turnout = Turnout(study, ())
        self.spent_parties: Ints = np.zeros(0, np.int64)  # left out of every later query

    def ask(self, asks: Asks, reading: Reading | None = None) -> Generator[Round, Answers, Answers]:
        for message, answers in self._earlier:
            if message.asks == asks:
                return answers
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

    def what_is_left(self, setting: Setting) -> Setting:
        queries = [query for message, _ in self._earlier for query in message.queries]
        if not queries:
            return setting
        left = self._study.budget
        if setting.model.is_local:
            self.spent_parties = np.unique([party for query in queries for party in query.parties])
        else:
            left -= sum((query.mechanism.budget for query in queries), Budget(Fraction(0)))
        if len(self.spent_parties) == len(setting.party_sizes) or left.alpha <= 0 or left.delta < 0:
            raise NothingLeftError
        return replace(setting, budget=left, seed=child_seed(setting.seed, len(self._earlier)))

    def run(self, estimator: Asking[Result], reading: Reading) -> Generator[Round, Answers, Result]:
        study = self._study
        try:
            queries = next(estimator)
            while True:
                sent = tuple(map(self._question, queries))
                about_rows = any(query.about_rows for query in queries)
                read = structs.replace(reading, row_counts=about_rows)
                message = Round(study.id, self.number + 1, "answers", read, self.sizes, sent)
                if about_rows and study.model == "user-ldp":
                    self.spent_parties = np.union1d(self.spent_parties, listed(queries[0].parties))
                asked = message.asked(study)
                # A round that asks nobody would never get a report, so it is not sent.
                self.number += bool(asked)
                answers = (yield message) if asked else {}
                self.turnout.count(asked, answers)
                queries = estimator.send(_reports(message, study, answers))
        except StopIteration as end:
            return end.value

    def _question(self, query: Query) -> Question:
        if not isinstance(query.mechanism, Mechanism):
            raise ValueError("no message can hold this query")
        parties = np.setdiff1d(listed(query.parties), self.spent_parties, assume_unique=True)
        return Question(tuple(parties.tolist()), *cast("Any", (query.summary, query.mechanism)))


def _usual_columns(answers: Answers) -> list[str]:
    """The columns that more than half of those who answered have, so that no liar adds one."""
    holders = Counter(name for (names,) in answers.values() for name in dict.fromkeys(names))
    usual = [name for name, parties in holders.items() if 2 * parties > len(answers)]
    if not usual:
        raise FileError("The parties share no column to use. Open a study with --value-col.")
    return usual


def _setting(study: Study, common: Common, sizes: tuple[int, ...]) -> Setting:
    stated = dict(zip(study.parties, sizes or [1] * len(study.parties), strict=True))
    stated = {party: size for party, size in stated.items() if size}
    return public_setting(common, np.array([*stated.values()]), study.seed, None, [*stated])


def _reports(message: Round, study: Study, answers: Answers) -> list[Report]:
    roster = message.roster(study)
    unread = {party: iter(answer) for party, answer in answers.items()}
    reports = []
    for query in message.queries:
        present = [position for position in query.parties if roster[position] in unread]
        values = np.array([next(unread[roster[position]]) for position in present], np.int64)
        values = values.reshape(-1, query.mechanism.answer_length)
        reports.append(Report(np.array(present, np.int64), values))
    return reports
