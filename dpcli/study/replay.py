"""Bringing a study's estimator back to where it stood, from the folder alone.

It is given the stored answers, and must ask what the parties were asked. If it would not, because
another release of dpcli began the study, it starts afresh with what those rounds have left.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.linalg import LinAlgError

from dpcli.core.errors import FileError, MalformedError, UsageError
from dpcli.study.codec import decode, encode
from dpcli.study.conversation import Conversation, History, NothingLeftError, converse
from dpcli.study.folder import Folder
from dpcli.study.limits import check_round
from dpcli.study.messages import Answers, Closing, Round, Study
from dpcli.study.notes import Ending

# Another numpy or BLAS changes the last bits of a query's numbers, some in single precision.
TOLERANCE = 1e-6


@dataclass
class Standing:
    conversation: Conversation
    following: Round | Ending

    def hear(self, study: Study, answers: Answers) -> None:
        try:
            self.following = sendable(study, self.conversation.send(answers))
        except StopIteration as end:
            self.following = end.value
        except UsageError as error:
            raise UsageError(f"{error} To change an option, open a new study.") from None
        # Parties can lie within range, and so give numbers that no table could.
        except (ArithmeticError, LinAlgError):
            raise FileError(
                "The reports contradict each other too much to compute with.\n"
                "Take any that you doubt out of the reports folder, and run this again."
            ) from None

    def asks(self, message: Round) -> bool:
        return isinstance(self.following, Round) and _alike(encode(self.following), encode(message))


def replay(folder: Folder, study: Study, history: History, coming: Round | None = None) -> Standing:
    """Of the ways to go on from `history`, one that asks the `coming` round if any does."""
    ways = [False] if study.states_rosters else [False, True]
    for start in range(len(history) + 1):
        found = [
            standing
            for format_1 in ways
            if (
                standing := _resumed(
                    study, converse(study, history[:start], format_1), history[start:]
                )
            )
        ]
        if found:
            return next((each for each in found if coming and each.asks(coming)), found[0])
    raise unreplayable(folder, len(history))


def _resumed(study: Study, conversation: Conversation, history: History) -> Standing | None:
    try:
        standing = Standing(conversation, next(conversation))
    except (NothingLeftError, StopIteration):
        return None
    for message, answers in history:
        if not standing.asks(message):
            return None
        standing.hear(study, answers)
    return standing


def history_of(folder: Folder, study: Study, closed: Sequence[Closing]) -> History:
    """The closed rounds, each of which must be the very file that the parties answered."""
    history = []
    for number, closing in enumerate(closed, 1):
        message, digest, *_ = folder.round(study, number)
        if digest != closing.digest:
            raise unreplayable(folder, number)
        history.append((message, closing.answers))
    return history


def _alike(one: Any, other: Any, scale: float = 0) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_alike(one[key], other[key]) for key in one)
    if isinstance(one, tuple) and isinstance(other, tuple) and one != other:
        largest = max((abs(item) for item in one if isinstance(item, float)), default=0)
        return len(one) == len(other) and all(map(partial(_alike, scale=largest), one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE**2 * scale)
    return one == other


def sendable(study: Study, message: Round) -> Round:
    try:
        check_round(study, decode(Round, encode(message)), message.round)
    except MalformedError as flaw:
        raise UsageError(
            f"The parties would refuse round {message.round}: {flaw}.\n"
            "Open a study with fewer columns or keys, or another --method."
        ) from None
    return message


def unreplayable(folder: Folder, number: int) -> FileError:
    return FileError(
        f"The study in '{folder.path}' cannot be replayed: round {number} is not what this dpcli "
        "would ask.\nRestore the folder if it was edited. If that round is open and nobody has "
        "answered it, delete its file."
    )
