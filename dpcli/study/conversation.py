"""A job as a series of rounds. Given the same answers it asks the same again, so it can resume."""

from collections import Counter
from collections.abc import Generator

import numpy as np

from dpcli.api.job import Job
from dpcli.api.options import Common
from dpcli.core.errors import FileError
from dpcli.core.mechanisms import ExactMoments, NoisySum, SelectLargest
from dpcli.core.queries import Query, Report, Setting
from dpcli.core.release import Release
from dpcli.study.design import ColumnsUnknownError, command_named, common_of, plan_job
from dpcli.study.messages import Answers, Question, Reading, Round, Study
from dpcli.study.notes import Turnout, as_study_release

Conversation = Generator[Round, Answers, Release]


def converse(study: Study) -> Conversation:
    """Ask for the columns if none are named, then for the sites' sizes, then run the estimator."""
    command, number = command_named(study.command), 1
    try:
        job = plan_job(command, study.options, None)
    except ColumnsUnknownError:
        names = yield Round(study.id, number, "columns")
        number += 1
        job = plan_job(command, study.options, _usual_columns(names))
    reading = Reading(job.request.columns, job.request.bounds, job.request.layout)
    sizes: tuple[int, ...] = ()
    if study.model == "federated":
        given = yield Round(study.id, number, "sizes", reading)
        number += 1
        if not given:
            raise FileError("No site has given its size, so there is nobody to ask. Wait for one.")
        sizes = tuple(given[party][0][0] if party in given else 0 for party in study.parties)
    common = common_of(command, study.options)
    setting = _setting(study, common, sizes)
    estimator, turnout = job.estimate(setting), Turnout(study, sizes)
    try:
        queries = next(estimator)
        while True:
            questions = tuple(map(_question, queries))
            message = Round(study.id, number, "answers", reading, sizes, questions)
            asked = message.asked(study)
            # A round that asks nobody would never get a report.
            answers = (yield message) if asked else {}
            number += bool(asked)
            turnout.count(asked, answers)
            queries = estimator.send(_reports(message, study, answers))
    except StopIteration as end:
        return as_study_release(end.value, common, turnout, _assumes_range(job, setting))


def _assumes_range(job: Job[Release], setting: Setting) -> bool:
    return None in job.request.bounds and job.assumes_range(setting)


def _usual_columns(answers: Answers) -> list[str]:
    """The columns that more than half of those who answered have, so that no liar adds one."""
    holders = Counter(name for (names,) in answers.values() for name in dict.fromkeys(names))
    usual = [name for name, parties in holders.items() if 2 * parties > len(answers)]
    if not usual:
        raise FileError("The parties share no column to use. Open a study with --value-col.")
    return usual


def _setting(study: Study, common: Common, sizes: tuple[int, ...]) -> Setting:
    """A party never tells how many rows a user has, so T is known only where it is declared."""
    return Setting(
        model=common.model,
        budget=common.budget,
        party_sizes=np.array([size for size in sizes if size] or [1] * len(study.parties)),
        seed=study.seed,
        rows_per_unit=common.rows_per_user if common.by_user else 1,
        site_names=[party for party, size in zip(study.parties, sizes, strict=False) if size],
    )


def _question(query: Query) -> Question:
    if isinstance(query.mechanism, ExactMoments):
        raise ValueError("a private estimator asked for exact moments")
    return Question(tuple(query.parties.tolist()), query.summary, query.mechanism)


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
