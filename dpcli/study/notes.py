"""What a study's release says that the release from one file need not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dpcli.core.errors import FileError
from dpcli.core.notes import Note, warning
from dpcli.core.queries import Setting
from dpcli.core.release import Release
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, make_release
from dpcli.study.messages import Closing, Study

RESTARTED = warning(
    "restarted",
    "this study was begun by another release of dpcli or numpy, which asked other questions, or "
    "its folder was rewritten. The estimate rests on the parties and the budget that were left.",
)
READ_OUT = warning(
    "readout",
    "this study was begun by another release of dpcli or numpy, which asked other questions, or "
    "its folder was rewritten. The figures were read from its answers, and the title says what "
    "they are for.",
)
UNREAD = warning("figures-missing", "the answers say nothing of some figures, which are left out.")
UNSCREENED = Note(
    "reported-columns",
    "The columns are those that most parties have, and one that holds text has no figure worth "
    "reading. --value-col chooses others.",
)


class UnheardError(FileError):
    """The estimator has ended without one answer."""


def column_notes(left_out: Sequence[str], screened: bool) -> list[Note]:
    if left_out:
        text = f"Left out, as few users or none have a number there: {listed(left_out, 5)}."
        return [Note("reported-columns", text)]
    return [] if screened else [UNSCREENED]


class Turnout:
    """Who has answered the estimator's queries, and who has let one pass."""

    def __init__(self, study: Study, sizes: tuple[int, ...]) -> None:
        self.sizes = dict(zip(study.parties, sizes or [1] * len(study.parties), strict=True))
        self.heard: set[str] = set()
        self.missed: set[str] = set()

    def count(self, asked: Collection[str], answered: Collection[str]) -> None:
        self.heard.update(answered)
        self.missed.update(party for party in asked if party not in answered)

    @property
    def dropped(self) -> int:
        return len(self.missed) + sum(size == 0 for size in self.sizes.values())


@dataclass(frozen=True)
class Ending:
    """What the last round leaves the collector with."""

    common: Common
    setting: Setting
    draft: Draft
    turnout: Turnout
    notes: Sequence[Note]  # on how the study went

    def check_heard(self) -> None:
        if not self.turnout.heard:
            raise UnheardError("No party has answered, so there is no figure. Wait for a report.")

    def release(self, closed: Sequence[Closing]) -> Release:
        common, turnout = self.common, self.turnout
        afterword = [*self.draft.afterword, *_set_aside_notes(closed)]
        notes = [*_turnout_notes(common, turnout), *self.notes, *self.draft.notes]
        draft = replace(self.draft, notes=notes, afterword=afterword)
        if turnout.dropped and not common.model.is_local:
            draft = replace(draft, estimand=f"{draft.estimand}, at the sites that answered")
        release, silent = make_release(common, self.setting, draft), turnout.missed - turnout.heard
        lost = (
            len(silent) if common.users_are_sites else sum(turnout.sizes[each] for each in silent)
        )
        sites = None if release.sites is None else release.sites - len(silent)
        users = release.users if common.hides_sizes else (release.users or 0) - lost
        return replace(release, users=users, sites=sites)


def _turnout_notes(common: Common, turnout: Turnout) -> list[Note]:
    if not turnout.dropped:
        return []
    partly = len(turnout.missed & turnout.heard)
    scope = (
        "The error bar allows for the smaller number, but not for the silent being unlike the rest"
        if common.model.is_local
        else "The estimate and its error bar are for the sites that answered"
    )
    text = (
        f"{turnout.dropped:,} of {len(turnout.sizes):,} parties did not answer"
        f"{f' ({partly:,} of them dropped out of some rounds only)' if partly else ''}. {scope}. "
        "The steps and the minimax rate count those who were asked."
    )
    return [warning("silent-parties", text)]


def _set_aside_notes(closed: Sequence[Closing]) -> list[Note]:
    names = {each.file for closing in closed for each in closing.set_aside}
    if not names:
        return []
    count = f"{len(names):,} report{'s were' if len(names) > 1 else ' was'}"
    return [
        warning(
            "set-aside", f"{count} set aside, whole or in part. dpcli study status gives the names."
        )
    ]
