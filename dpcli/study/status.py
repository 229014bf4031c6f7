"""Where a study stands. This reads the folder and changes nothing."""

from typing import Any

from dpcli.study.codec import encode
from dpcli.study.folder import Folder
from dpcli.study.inbox import Inbox
from dpcli.study.members import kept_plan
from dpcli.study.messages import REPORT


def status(folder: Folder) -> dict[str, Any]:
    """The object that `study status --format json` prints."""
    study, closed, number = folder.study(), folder.closings(), folder.latest_round()
    done = folder.result(study) is not None
    is_open = not done and number > len(closed)
    inbox = Inbox(study, *(folder.round(study, number)[:2] if is_open else (None, "")))
    arrived = inbox.sift(folder.reports(), closed)
    awaited = sorted(inbox.asked.keys() - arrived.answers.keys())
    listed = kept_plan(study).statistics if study.command == REPORT else ()
    return {
        "study": study.id,
        "command": study.command,
        "model": study.model,
        "alpha": float(study.budget.alpha),
        "delta": float(study.budget.delta),
        "protects": study.unit.words,
        "parties": len(study.parties),
        "round": number,
        "done": done,
        "asked": len(inbox.asked),
        "waiting": len(awaited),
        "awaited": awaited,
        "set_aside": [encode(each) for closing in (*closed, arrived) for each in closing.set_aside],
        "neighbours": study.neighbours.value,
        "rounds_at_most": study.rounds_at_most,
        "statistics": [each.name for each in listed],
    }
