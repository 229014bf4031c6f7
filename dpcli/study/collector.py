"""The collector: opens a study and closes its rounds. All that it knows stands in the folder."""

import os
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from dpcli.core.errors import FileError
from dpcli.run.report.plan import Plan
from dpcli.statistics.statistic import Statistic
from dpcli.study import replay, report_rounds
from dpcli.study.conversation import check_can_begin, converse, rounds_at_most
from dpcli.study.design import check_target, common_of, new_study, options_of
from dpcli.study.folder import Folder
from dpcli.study.inbox import Inbox
from dpcli.study.members import study_of
from dpcli.study.messages import REPORT, Closing, Heard, History, Result, Round, SetAside, Study
from dpcli.study.notes import Ending
from dpcli.study.report_rounds import ReportEnding


@dataclass(frozen=True)
class Advance:
    """What one call of `advance` came to."""

    release: dict[str, Any] | None = None
    set_aside: tuple[SetAside, ...] = ()
    unanswered: bool = False  # the round stays open, because no usable report has come
    unexpected: bool = False  # and it is not what this dpcli would ask


def open_study(folder: Folder, statistic: Statistic[Any], parties: str | os.PathLike[str]) -> Study:
    study = new_study(common_of(statistic), options_of(statistic), parties)
    check_target(study)
    study = structs.replace(study, rounds_at_most=rounds_at_most(study))
    check_can_begin(study)
    folder.create(study, replay.sendable(study, next(converse(study))))
    return study


def open_report(
    folder: Folder, plan: Plan, parties: str | os.PathLike[str], rounds: int | None
) -> None:
    study = study_of(plan, parties, rounds)
    first = report_rounds.what_follows(folder, study, (), force=False)
    assert isinstance(first, Round)
    folder.create(study, first)


def advance(folder: Folder, force: bool = False) -> Advance:
    """Close the open round, and write what follows it.

    Writing the round's closing is the one step that counts; all else follows from it. A round
    without a usable report is not closed unless forced, so running this twice skips nothing.
    """
    study = folder.study(as_written=True)
    if (result := folder.result(study)) is not None:
        return Advance(result.release)
    closed = folder.closings()
    history = [_heard(folder, study, number, each) for number, each in enumerate(closed, 1)]
    if folder.latest_round() <= len(closed):
        following = _following(folder, study, history, force=True)
    else:
        stored = folder.round(study, len(closed) + 1)
        message = stored.message
        closing = Inbox(study, message, stored.digest).sift(folder.reports(), closed)
        # A round that another release wrote stands, since parties may have paid for it.
        edited = stored.edited and not _expects(folder, study, history, message)
        if edited or folder.latest_round() > message.round:
            raise _edited(folder, message.round)
        if not (force or _has_usable_report(closing)):
            unexpected = not _expects(folder, study, history, message)
            return Advance(None, closing.set_aside, unanswered=True, unexpected=unexpected)
        # A refusal comes before the round is closed, so that more reports can still mend it.
        heard = Heard(message, closing.answers, folder.measures(stored))
        following = _following(folder, study, [*history, heard], force)
        if isinstance(following, Ending):
            following.check_heard()
        if not folder.close(message.round, closing):
            return advance(folder)
        closed.append(closing)
    set_aside = closed[-1].set_aside if closed else ()
    if isinstance(following, Round):
        folder.keep_round(following)
        return Advance(None, set_aside)
    release = following.release(closed).to_dict()
    folder.keep_result(Result(study.id, release))
    return Advance(release, set_aside)


def _following(
    folder: Folder, study: Study, history: History, force: bool
) -> Round | Ending | ReportEnding:
    if study.command == REPORT:
        return report_rounds.what_follows(folder, study, history, force)
    return replay.what_follows(folder, study, history)


def _expects(folder: Folder, study: Study, history: History, coming: Round) -> bool:
    if study.command == REPORT:
        return report_rounds.expects(folder, study, history, coming)
    return replay.expects(study, history, coming)


def _heard(folder: Folder, study: Study, number: int, closing: Closing) -> Heard:
    """A closed round, which must be the very file that the parties answered."""
    stored = folder.round(study, number)
    if stored.digest != closing.digest:
        raise _edited(folder, number)
    return Heard(stored.message, closing.answers, folder.measures(stored))


def _edited(folder: Folder, number: int) -> FileError:
    return FileError(
        f"The study in '{folder.path}' cannot be replayed: round {number} is not what the "
        "collector wrote.\nRestore the folder. If that round is open and nobody has answered it, "
        "delete its file."
    )


def _has_usable_report(closing: Closing) -> bool:
    """Closing on damaged or stray files alone would lose answers that the parties have paid for."""
    return bool(closing.answers or closing.files.keys() - {each.file for each in closing.set_aside})
