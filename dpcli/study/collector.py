"""The collector: opens a study and closes its rounds. All that it knows stands in the folder."""

import os
import secrets
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from dpcli.core.errors import FileError, UsageError, did_you_mean
from dpcli.core.public_random import SEED_BITS
from dpcli.run.public_table import with_public_read
from dpcli.statistics.statistic import Statistic
from dpcli.study.codec import encode
from dpcli.study.conversation import check_can_begin, converse, rounds_at_most
from dpcli.study.design import PARTY, common_of, conditions_of
from dpcli.study.folder import Folder
from dpcli.study.inbox import Inbox
from dpcli.study.messages import Closing, Heard, Result, Round, SetAside, Study
from dpcli.study.notes import Ending
from dpcli.study.replay import expects, sendable, what_follows


@dataclass(frozen=True)
class Advance:
    """What one call of `advance` came to."""

    release: dict[str, Any] | None = None
    set_aside: tuple[SetAside, ...] = ()
    unanswered: bool = False  # the round stays open, because no usable report has come
    unexpected: bool = False  # and it is not what this dpcli would ask


def open_study(folder: Folder, statistic: Statistic[Any], parties: str | os.PathLike[str]) -> Study:
    from dpcli.tables import read_lines, spelled_ids

    common = common_of(statistic)
    if statistic.where:
        statistic = replace(statistic, where=conditions_of(common))
        common = common_of(statistic)
    given = with_public_read(statistic, common).given()
    assert common.budget is not None
    ids = tuple(sorted({*spelled_ids(read_lines(parties, "--parties"))}))
    if (target := given.get("target")) is not None and target not in ids:
        raise UsageError(f"--target '{target}' is not in --parties.{did_you_mean(target, ids)}")
    party_column = common.site_col or common.user_col
    study = Study(
        id=secrets.token_hex(16),
        command=statistic.name,
        model="user-ldp" if common.model.is_local else "federated",
        budget=common.budget,
        party_column=None if party_column == PARTY else party_column,
        user_column=common.user_col if common.site_col else None,
        seed=secrets.randbits(SEED_BITS),
        options=encode(given),
        parties=ids,
        neighbours=common.neighbours,
        hides_sizes=common.hides_sizes,
        states_rosters=True,
    )
    study = structs.replace(study, rounds_at_most=rounds_at_most(study))
    check_can_begin(study)
    folder.create(study, sendable(study, next(converse(study))))
    return study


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
        following = what_follows(folder, study, history)
    else:
        stored = folder.round(study, len(closed) + 1)
        message = stored.message
        closing = Inbox(study, message, stored.digest).sift(folder.reports(), closed)
        # A round that another release wrote stands, since parties may have paid for it.
        edited = stored.edited and not expects(study, history, message)
        if edited or folder.latest_round() > message.round:
            raise _edited(folder, message.round)
        if not (force or _has_usable_report(closing)):
            unexpected = not expects(study, history, message)
            return Advance(None, closing.set_aside, unanswered=True, unexpected=unexpected)
        # A refusal comes before the round is closed, so that more reports can still mend it.
        heard = Heard(message, closing.answers, folder.measures(stored))
        following = what_follows(folder, study, [*history, heard])
        if isinstance(following, Ending) and not following.turnout.heard:
            raise FileError("No party has answered, so there is no figure. Wait for a report.")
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
