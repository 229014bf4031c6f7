"""Bringing a study's estimator back to where it stood, from the folder alone.

It is given the stored answers, and must ask what the parties were asked, up to rounding. If it
would not, because another dpcli or numpy began the study, it starts afresh with what those rounds
have left. If they have left nothing, it ends on the answers to the queries that it does ask.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from msgspec import structs
from numpy.linalg import LinAlgError

from dpcli.core.errors import FileError, MalformedError, UsageError
from dpcli.study.codec import decode, encode
from dpcli.study.conversation import Conversation, History, NothingLeftError, converse
from dpcli.study.folder import Folder
from dpcli.study.limits import check_round
from dpcli.study.messages import Answers, Closing, Round, Study
from dpcli.study.notes import UNUSED_ANSWERS, Ending

# Another numpy or BLAS changes the last bits of a query's numbers, some in single precision.
TOLERANCE = 1e-6
# A number that should be 0 is off by the last bits of the larger ones that it came from.
LAST_BITS = 1e-12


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
        return isinstance(self.following, Round) and _same_round(self.following, message)


def replay(folder: Folder, study: Study, history: History, coming: Round | None = None) -> Standing:
    """Of the ways to go on from `history`, one that asks the `coming` round if any does."""
    for start in range(len(history) + 1):
        begun = _begun(study, history[:start])
        if found := [each for each in begun if _follows(study, each, history[start:])]:
            return next((each for each in found if coming and each.asks(coming)), found[0])
    endings = [
        (_end_anyhow(study, standing, history[start:]), standing)
        for start in range(len(history))
        for standing in _begun(study, history[:start])
    ]
    if not endings:
        raise unreplayable(folder, len(history))
    return max(endings, key=lambda each: each[0])[1]


def _begun(study: Study, earlier: History) -> Iterator[Standing]:
    """The estimator at its first question after these rounds."""
    conversation = converse(study, earlier)
    try:
        yield Standing(conversation, next(conversation))
    except (NothingLeftError, StopIteration):
        return
    except UsageError:
        # What is left may be too little for the study's options.
        if not earlier:
            raise


def _follows(study: Study, standing: Standing, history: History) -> bool:
    for message, answers in history:
        if not standing.asks(message):
            return False
        standing.hear(study, answers)
    return True


def _end_anyhow(study: Study, standing: Standing, history: History) -> int:
    """Run to the end without asking anew, and count the parties' answers that were of use.

    An answer to another question would make the error bar false, so it counts as silence.
    """
    used, rounds = 0, iter(history)
    while isinstance(wanted := standing.following, Round):
        answers = _answers_to(study, wanted, *next(rounds, (wanted, {})))
        used += len(answers)
        standing.hear(study, answers)
    draft = replace(wanted.draft, notes=[UNUSED_ANSWERS, *wanted.draft.notes])
    standing.following = replace(wanted, draft=draft)
    return used


def _answers_to(study: Study, wanted: Round, sent: Round, answers: Answers) -> Answers:
    """The answers of the parties that were `sent` the very queries that are `wanted` of them."""

    def only(message: Round, numbers: Sequence[int]) -> Round:
        queries = [message.queries[number] for number in numbers if message.queries]
        return structs.replace(
            message, queries=tuple(structs.replace(each, parties=()) for each in queries)
        )

    @cache
    def alike(ours: tuple[int, ...], theirs: tuple[int, ...]) -> bool:
        return _same_round(only(wanted, ours), only(sent, theirs))

    ours, theirs = wanted.asked(study), sent.asked(study)
    return {
        party: answer
        for party, answer in answers.items()
        if party in ours and party in theirs and alike(tuple(ours[party]), tuple(theirs[party]))
    }


def history_of(folder: Folder, study: Study, closed: Sequence[Closing]) -> History:
    """The closed rounds, each of which must be the very file that the parties answered."""
    history = []
    for number, closing in enumerate(closed, 1):
        message, digest, *_ = folder.round(study, number)
        if digest != closing.digest:
            raise unreplayable(folder, number)
        history.append((message, closing.answers))
    return history


def _same_round(one: Round, other: Round) -> bool:
    declared = one.reading.bounds if one.reading else ()
    width = min((each.width for each in declared if each), default=None)
    return _alike(encode(one), encode(other), width or 0, width or math.inf)


def _alike(one: Any, other: Any, largest: float, width: float) -> bool:
    """Whether they differ only by rounding, among numbers up to `largest` that span `width`.

    Far from 0, a millionth of a number can be more than its whole window.
    """
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        if scales := _sizes(one.get("scale")):
            largest, width = max(largest, min(scales)), min(width, *scales)
        alike = (_alike(one[key], other[key], largest, width) for key in one)
        return one.keys() == other.keys() and all(alike)
    if isinstance(one, tuple) and isinstance(other, tuple):
        largest = max([largest, *_sizes(one)])
        alike = (_alike(*pair, largest, width) for pair in zip(one, other, strict=True))
        return len(one) == len(other) and all(alike)
    if isinstance(one, float) and isinstance(other, float):
        slack = TOLERANCE * min(abs(one), width) + LAST_BITS * max(abs(one), largest)
        return abs(one - other) <= slack
    return False


def _sizes(field: Any) -> list[float]:
    return [abs(x) for x in field if isinstance(x, float)] if isinstance(field, tuple) else []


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
