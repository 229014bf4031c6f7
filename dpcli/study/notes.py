"""What a study's release says that the release from one file need not."""

from collections.abc import Collection
from dataclasses import replace

from dpcli.api.describe import ASSUMED_RANGE
from dpcli.api.options import Common
from dpcli.core.release import WARNING, Release
from dpcli.study.messages import Study

UNCHECKED_RANGE = (
    f"{WARNING}the range [-1, 1] was assumed, as there are too few units to search for one. A "
    "study cannot check it, so values beyond it count as its edge. If there may be any, open a "
    "study with --bounds."
)
REPORTED_COLUMNS = (
    "The columns are those that most parties have. A user who answers alone lists its text columns "
    "too, and their estimates mean nothing; --value-col avoids that."
)
MEASURED_ROWS = (
    "T was measured privately, within the same α. Declaring it with --rows-per-user leaves the "
    "whole budget to the estimate."
)
UNKNOWN_ROWS = (
    "No party tells how many rows a user has, so the method and the minimax rate take T = 1. "
    "Declare it with --rows-per-user."
)


class Turnout:
    """Who has answered the estimator's queries, and who has let one pass."""

    def __init__(self, study: Study, sizes: tuple[int, ...]) -> None:
        self.sizes = dict(zip(study.parties, sizes or [1] * len(study.parties), strict=True))
        self.heard: set[str] = set()
        self.missed: set[str] = set()

    def count(self, asked: Collection[str], answered: Collection[str]) -> None:
        self.heard.update(answered)
        self.missed.update(party for party in asked if party not in answered)


def as_study_release(
    release: Release, common: Common, turnout: Turnout, assumed_range: bool, named: bool
) -> Release:
    """`named` says whether the options named the columns."""
    silent = turnout.missed - turnout.heard
    lost = len(silent) if common.users_are_sites else sum(turnout.sizes[each] for each in silent)
    notes = [*_turnout_notes(common, turnout), *([UNCHECKED_RANGE] if assumed_range else [])]
    notes += [note for note in release.notes if note != ASSUMED_RANGE]
    if common.model.is_local and not named:
        notes.append(REPORTED_COLUMNS)
    if common.by_user and common.rows_per_user is None:
        notes.append(UNKNOWN_ROWS if release.rows_per_user is None else MEASURED_ROWS)
    sites = None if release.sites is None else release.sites - len(silent)
    return replace(release, users=release.users - lost, sites=sites, notes=notes)


def _turnout_notes(common: Common, turnout: Turnout) -> list[str]:
    dropped = len(turnout.missed) + sum(size == 0 for size in turnout.sizes.values())
    if not turnout.heard:
        return [f"{WARNING}no party answered, so this estimate says nothing."]
    if not dropped:
        return []
    partly = len(turnout.missed & turnout.heard)
    scope = (
        "The error bar allows for the smaller number, but not for the silent being unlike the rest"
        if common.model.is_local
        else "The estimate and its error bar are for the sites that answered"
    )
    return [
        f"{WARNING}{dropped:,} of {len(turnout.sizes):,} parties did not answer"
        f"{f' ({partly:,} of them dropped out of some rounds only)' if partly else ''}. {scope}. "
        "The steps and the minimax rate count those who were asked."
    ]
