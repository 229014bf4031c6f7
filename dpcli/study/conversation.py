"""A job as a series of rounds. Given the same answers it asks the same again, so it can resume."""

from collections import Counter
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from dpcli.api.job import Job
from dpcli.api.options import Common
from dpcli.core.errors import FileError
from dpcli.core.mechanisms import ExactMoments, NoisySum, SelectLargest
from dpcli.core.queries import Asking, Query, Report, Result, Setting
from dpcli.core.release import Release
from dpcli.core.units import Ints
from dpcli.study.design import ColumnsUnknownError, command_named, common_of, plan_job
from dpcli.study.messages import Answers, Asks, CommandName, Question, Reading, Round, Study
from dpcli.study.notes import Turnout, as_study_release
from dpcli.study.row_counts import measure_rows, relies_on_rows, set_aside_for_rows

Conversation = Generator[Round, Answers, Release]


def converse(study: Study) -> Conversation:
    """Ask for whatever the estimator must know beforehand, and then run it."""
    command, rounds = command_named(study.command), _Rounds(study)
    common = common_of(command, study.options)
    try:
        job, named = plan_job(command, study.options, None), True
    except ColumnsUnknownError:
        reported = _usual_columns((yield from rounds.ask("columns")))
        job, named = plan_job(command, study.options, reported), False
    reading = Reading(job.request.columns, job.request.bounds, job.request.layout)
    if study.model == "federated":
        yield from rounds.gather_sizes(reading)
    setting = _setting(study, common, rounds.sizes)
    if setting.rows_per_unit is None and relies_on_rows(study):
        setting = yield from _with_rows(rounds, reading, setting, study.command)
    release = yield from rounds.run(job.estimate(setting), reading)
    return as_study_release(release, common, rounds.turnout, _assumes_range(job, setting), named)


def will_assume_range(study: Study) -> bool:
    """False too where that cannot be told before the parties give their columns or sizes."""
    if study.model == "federated":
        return False
    command = command_named(study.command)
    try:
        job = plan_job(command, study.options, None)
    except ColumnsUnknownError:
        return False
    return _assumes_range(job, _setting(study, common_of(command, study.options), ()))


def _assumes_range(job: Job[Release], setting: Setting) -> bool:
    return None in job.request.bounds and job.assumes_range(setting)


class _Rounds:
    """Numbers the rounds, and carries queries and reports between an estimator and the folder."""

    def __init__(self, study: Study) -> None:
        self._study, self._number = study, 0
        self.sizes: tuple[int, ...] = ()
        self.turnout = Turnout(study, ())
        self.spent_parties: Ints = np.zeros(0, np.int64)  # left out of every later query

    def ask(self, asks: Asks, reading: Reading | None = None) -> Generator[Round, Answers, Answers]:
        self._number += 1
        return (yield Round(self._study.id, self._number, asks, reading))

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
                sent = tuple(map(self._question, queries))
                message = Round(study.id, self._number + 1, "answers", reading, self.sizes, sent)
                asked = message.asked(study)
                # A round that asks nobody would never get a report, so it is not sent.
                self._number += bool(asked)
                answers = (yield message) if asked else {}
                self.turnout.count(asked, answers)
                queries = estimator.send(_reports(message, study, answers))
        except StopIteration as end:
            return end.value

    def _question(self, query: Query) -> Question:
        if isinstance(query.mechanism, ExactMoments):
            raise ValueError("a private estimator asked for exact moments")
        parties = np.setdiff1d(query.parties, self.spent_parties, assume_unique=True)
        return Question(tuple(parties.tolist()), query.summary, query.mechanism)


def _with_rows(
    rounds: _Rounds, reading: Reading, setting: Setting, command: CommandName
) -> Generator[Round, Answers, Setting]:
    """To the estimator, the users who were asked about their rows look like any who are silent."""
    if (shares := set_aside_for_rows(setting, command)) is None:
        return setting
    taken, left = shares
    rows = yield from rounds.run(measure_rows(taken), replace(reading, row_counts=True))
    if setting.model.is_local:
        rounds.spent_parties = taken.parties
    return replace(setting, rows_per_unit=rows, budget=left.budget)


def _usual_columns(answers: Answers) -> list[str]:
    """The columns that more than half of those who answered have, so that no liar adds one."""
    holders = Counter(name for (names,) in answers.values() for name in dict.fromkeys(names))
    usual = [name for name, parties in holders.items() if 2 * parties > len(answers)]
    if not usual:
        raise FileError("The parties share no column to use. Open a study with --value-col.")
    return usual


def _setting(study: Study, common: Common, sizes: tuple[int, ...]) -> Setting:
    return Setting(
        model=common.model,
        budget=common.budget,
        party_sizes=np.array([size for size in sizes if size] or [1] * len(study.parties)),
        seed=study.seed,
        rows_per_unit=common.rows_per_user if common.by_user else 1,
        site_names=[party for party, size in zip(study.parties, sizes, strict=False) if size],
    )


def _reports(message: Round, study: Study, answers: Answers) -> list[Report]:
    roster = message.roster(study)
    unread = {party: iter(answer) for party, answer in answers.items()}
    reports = []
    for query in message.queries:
        present = [position for position in query.parties if roster[position] in unread]
        values = np.array([next(unread[roster[position]]) for position in present], np.int64)
        reports.append(Report(np.array(present, np.int64), values.reshape(-1, _length(query))))
    return reports


def _length(query: Question) -> int:
    if isinstance(query.mechanism, NoisySum):
        return query.mechanism.width
    return query.mechanism.count if isinstance(query.mechanism, SelectLargest) else 1
