"""Bringing a study's estimator back to where it stood, from the folder alone.

It is given the stored answers, and must ask what the parties were asked, up to rounding. If it
would not, because another dpcli or numpy began the study, it starts afresh with what those rounds
have left, or the study ends from its readout.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from numpy.linalg import LinAlgError

from dpcli.core.errors import FileError, MalformedError, UsageError
from dpcli.study.codec import decode, encode
from dpcli.study.conversation import Conversation, converse, everyone, left_after
from dpcli.study.folder import Folder
from dpcli.study.limits import check_round
from dpcli.study.messages import Answers, History, Round, Study
from dpcli.study.notes import Ending
from dpcli.study.readout.reader import read_out

# Another numpy or BLAS changes the last bits of a query's numbers, some in single precision.
TOLERANCE = 1e-6
# A number that should be 0 is off by the last bits of the larger ones that it came from.
LAST_BITS = 1e-12
# With a smaller share of the budget, a fresh start would give a figure that says next to nothing.
LEAST_LEFT = 0.2
LAST_WITHOUT_READOUTS = "23588d7"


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
        return isinstance(self.following, Round) and same_round(self.following, message)


def expects(study: Study, history: History, coming: Round) -> bool:
    """Whether this dpcli would follow these rounds with that one."""
    with suppress(UsageError):
        standing = _resumed(study, history)
        if standing is None and _share_left(study, history) >= LEAST_LEFT:
            standing = _begun(study, history)
        return standing is not None and standing.asks(coming)
    return False


def what_follows(folder: Folder, study: Study, history: History) -> Round | Ending:
    """The choice between a fresh start and the readout rests on the budget that each would have."""
    try:
        standing, refusal = _resumed(study, history), None
    except UsageError as error:
        standing, refusal = None, error
    if standing:
        return standing.following
    found, left = read_out(study, history) if history else None, _share_left(study, history)
    if not refusal and left >= max(LEAST_LEFT, found.share if found and found.is_whole else 0):
        try:
            return _begun(study, history).following
        except UsageError:
            # If nothing was spent, the options are at fault and no answer is lost.
            if left == 1:
                raise
    if found:
        return found.ending
    raise refusal or _unfinished(folder)


def _resumed(study: Study, history: History) -> Standing | None:
    """The estimator that asked the latest of these rounds, from the start or from a fresh one."""
    for start in range(len(history)):
        if _share_left(study, history[:start]) < LEAST_LEFT:
            break
        try:
            standing = _begun(study, history[:start])
        except UsageError:
            continue
        if _follows(study, standing, history[start:]):
            return standing
    return None


def _begun(study: Study, earlier: History) -> Standing:
    conversation = converse(study, earlier)
    return Standing(conversation, sendable(study, next(conversation)))


def _follows(study: Study, standing: Standing, history: History) -> bool:
    for each in history:
        if not standing.asks(each.message):
            return False
        standing.hear(study, each.answers)
    return True


def _share_left(study: Study, history: History) -> float:
    parties, budget = left_after(study, history)
    if parties is not None:
        return len(parties) / len(everyone(study))
    return float(budget.alpha / study.budget.alpha) if budget.delta >= 0 else 0


def _unfinished(folder: Folder) -> FileError:
    return FileError(
        f"This dpcli cannot finish the study in '{folder.path}': it would ask other questions, "
        "too little budget is left, and it can read no figure from the answers.\nThe folder is "
        f"unchanged. Run study next with the dpcli that began it; commit {LAST_WITHOUT_READOUTS} "
        "closes any that has no readout files."
    )


def same_round(one: Round, other: Round) -> bool:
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
        check_round(study, decode(type(message), encode(message)), message.round)
    except MalformedError as flaw:
        raise UsageError(
            f"The parties would refuse round {message.round}: {flaw}.\n"
            "Open a study with fewer columns or keys, or another --method."
        ) from None
    return message
