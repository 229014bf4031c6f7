"""The collector: opens a study and closes its rounds. All that it knows stands in the folder."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.linalg import LinAlgError

from dpcli.core.errors import FileError, UsageError, did_you_mean
from dpcli.core.public_random import SEED_BITS
from dpcli.core.release import WARNING, Release
from dpcli.study.codec import MalformedError, encode
from dpcli.study.conversation import Conversation, converse
from dpcli.study.design import PARTY, SHARED, command_named, common_of, own_options
from dpcli.study.folder import Folder
from dpcli.study.inbox import Inbox
from dpcli.study.limits import check_round
from dpcli.study.messages import Answers, Closing, CommandName, Result, Round, SetAside, Study


@dataclass(frozen=True)
class Advance:
    """What one call of `advance` came to."""

    release: dict[str, Any] | None = None
    set_aside: tuple[SetAside, ...] = ()
    unanswered: bool = False  # the round stays open, because no usable report has come


def open_study(
    folder: Folder, name: CommandName, parties: str | os.PathLike[str], options: Mapping[str, Any]
) -> Study:
    from dpcli.tables import read_lines

    command = command_named(name)
    known = (*SHARED, *own_options(command))
    given = {key: options[key] for key in known if options.get(key) is not None}
    common = common_of(command, given)
    assert common.budget is not None
    if "keys" in given:
        # The folder holds the keys themselves, so that nobody ever opens a path that it names.
        given["keys"] = read_lines(given["keys"], "--keys")
    ids = tuple(sorted(read_lines(parties, "--parties")))
    if (target := given.get("target")) is not None and target not in ids:
        raise UsageError(f"--target '{target}' is not in --parties.{did_you_mean(target, ids)}")
    party_column = common.site_col or common.user_col
    study = Study(
        id=secrets.token_hex(16),
        command=name,
        model="user-ldp" if common.model.is_local else "federated",
        budget=common.budget,
        party_column=None if party_column == PARTY else party_column,
        user_column=common.user_col if common.site_col else None,
        seed=secrets.randbits(SEED_BITS),
        options=encode(given),
        parties=ids,
    )
    folder.create(study, _sendable(study, next(converse(study))))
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
    conversation, following = _replay(folder, study, closed)
    set_aside = closed[-1].set_aside if closed else ()
    if isinstance(following, Round) and folder.latest_round() > len(closed):
        digest = _stored_digest(folder, study, following)
        closing = Inbox(study, following, digest).sift(folder.reports(), closed)
        if not (force or _has_usable_report(closing)):
            return Advance(None, closing.set_aside, unanswered=True)
        # A refusal comes before the round is closed, so that more reports can still mend it.
        following = _following(study, conversation, closing.answers)
        if not folder.close(len(closed) + 1, closing):
            return advance(folder)
        closed, set_aside = [*closed, closing], closing.set_aside
    if isinstance(following, Round):
        folder.keep_round(following)
        return Advance(None, set_aside)
    release = replace(following, notes=[*following.notes, *_set_aside_notes(closed)]).to_dict()
    folder.keep_result(Result(study.id, release))
    return Advance(release, set_aside)


def _has_usable_report(closing: Closing) -> bool:
    """Closing on damaged or stray files alone would lose answers that the parties have paid for."""
    return bool(closing.answers or closing.files.keys() - {each.file for each in closing.set_aside})


def _replay(
    folder: Folder, study: Study, closed: list[Closing]
) -> tuple[Conversation, Round | Release]:
    """Bring the estimator to where it stood. It must ask exactly what the parties were asked."""
    if not isinstance(study.options.get("keys", []), list):
        raise FileError(f"The study in '{folder.path}' names a file of keys. Open a new study.")
    conversation = converse(study)
    following: Round | Release = next(conversation)
    for closing in closed:
        if not isinstance(following, Round):
            raise _unreplayable(folder, len(closed))
        if _stored_digest(folder, study, following) != closing.digest:
            raise _unreplayable(folder, following.round)
        following = _following(study, conversation, closing.answers)
    if folder.latest_round() > len(closed) + isinstance(following, Round):
        raise _unreplayable(folder, len(closed) + 1)
    return conversation, following


def _stored_digest(folder: Folder, study: Study, expected: Round) -> str:
    stored, digest = folder.round(study, expected.round)
    if stored != expected:
        raise _unreplayable(folder, expected.round)
    return digest


def _following(study: Study, conversation: Conversation, answers: Answers) -> Round | Release:
    try:
        message = conversation.send(answers)
    except StopIteration as end:
        return end.value
    except UsageError as error:
        raise UsageError(f"{error} To change an option, open a new study.") from None
    # Parties can lie within range, and so give numbers that no table could.
    except (ArithmeticError, LinAlgError):
        raise FileError(
            "The reports contradict each other too much to compute with.\n"
            "Take any that you doubt out of the reports folder, and run this again."
        ) from None
    return _sendable(study, message)


def _sendable(study: Study, message: Round) -> Round:
    try:
        check_round(study, message, message.round)
    except MalformedError as flaw:
        raise UsageError(
            f"The parties would refuse round {message.round}: {flaw}.\n"
            "Open a study with fewer columns or keys, or another --method."
        ) from None
    return message


def _unreplayable(folder: Folder, number: int) -> FileError:
    return FileError(
        f"The study in '{folder.path}' cannot be replayed: round {number} is not what this dpcli "
        "would ask.\nRestore the folder if it was edited; otherwise finish with the dpcli and the "
        "machine that opened it."
    )


def _set_aside_notes(closed: list[Closing]) -> list[str]:
    names = {each.file for closing in closed for each in closing.set_aside}
    if not names:
        return []
    count = f"{len(names):,} report{'s were' if len(names) > 1 else ' was'}"
    return [f"{WARNING}{count} set aside, whole or in part. dpcli study status gives the names."]
