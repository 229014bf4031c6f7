"""The rounds of a report. Its statistics' next rounds go out as one, and the answers come apart.

Each statistic is replayed by itself, so it starts afresh or ends from its readouts by itself too.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import structs

from dpcli.core.errors import DpcliError, UsageError
from dpcli.core.release import Caution, Release
from dpcli.run.report.assembly import entry_draft, publication_of
from dpcli.run.report.record import Publication
from dpcli.run.shares import Share
from dpcli.study import replay
from dpcli.study.design import PARTY
from dpcli.study.folder import Folder
from dpcli.study.members import entry_of, members_of
from dpcli.study.messages import (
    Answers,
    Closing,
    Heard,
    History,
    Member,
    Part,
    Round,
    SharedRound,
    Study,
)
from dpcli.study.notes import Ending, UnheardError


@dataclass(frozen=True)
class ReportEnding:
    study: Study
    ended: Sequence[tuple[Member, Ending]]
    left_out: Sequence[DpcliError]  # why each of the others has no figure

    def release(self, closed: Sequence[Closing]) -> Publication:
        weights = sum(each.listed.weight for each in members_of(self.study))
        members = [member for member, _ in self.ended]
        shares = [Share(each.listed.weight / weights, each.budget, each.budget) for each in members]
        releases = [
            _release(*each, share, closed) for each, share in zip(self.ended, shares, strict=True)
        ]
        whole = replace(self.ended[0][1].common, budget=self.study.budget)
        found = publication_of(whole, list(map(entry_of, members)), shares, releases)
        return replace(
            found,
            user_col=None if found.user_col == PARTY else found.user_col,
            warnings=[*found.warnings, *map(_caution, self.left_out)],
            study=self.study.id,
        )


def _release(member: Member, ending: Ending, share: Share, closed: Sequence[Closing]) -> Release:
    draft = entry_draft(ending.common, share, ending.draft, member.drawn)
    return replace(ending, draft=draft).release(closed)


def _caution(why: DpcliError) -> Caution:
    cause = str(why).splitlines()[0].partition(". ")[0].rstrip(".")
    return Caution("statistic-left-out", f"a part of the budget gave no figure. {cause}.")


def what_follows(
    folder: Folder, study: Study, history: History, force: bool
) -> Round | ReportEnding:
    """A statistic that fails stops the round from closing, as more reports may mend it.

    Once forced, the others go on without it: the parties have paid for them.
    """
    asking: dict[str, Round] = {}
    ended, failed = [], []
    latest = [part.name for each in history[-1:] for part, _ in each.message.parts()]
    for member in members_of(study):
        try:
            following = _following(folder, member, history)
        except (UsageError, UnheardError) as error:
            if not history:
                raise
            if member.listed.name in latest and not force:
                raise type(error)(f"{error} Or add --force to go on without it.") from None
            failed.append(error)
        else:
            if isinstance(following, Round):
                asking[member.listed.name] = following
            else:
                ended.append((member, following))
    if asking:
        return replay.sendable(study, _joined(study, len(history) + 1, asking))
    if not ended:
        raise failed[0]
    return ReportEnding(study, ended, failed)


def _following(folder: Folder, member: Member, history: History) -> Round | Ending:
    with entry_of(member).named():
        following = replay.what_follows(folder, member, list(_own_history(member, history)))
        if isinstance(following, Ending):
            following.check_heard()
        return following


def expects(folder: Folder, study: Study, history: History, coming: Round) -> bool:
    """Whether this dpcli would follow these rounds with that one."""
    with suppress(DpcliError):
        following = what_follows(folder, study, history, force=True)
        if isinstance(following, Round):
            ours, theirs = _apart(following), _apart(coming)
            alike = (replay.same_round(ours[name], theirs[name]) for name in ours)
            return list(ours) == list(theirs) and all(alike)
    return False


def _joined(study: Study, number: int, rounds: dict[str, Round]) -> SharedRound:
    """A report names its columns and hides its sizes, so every round asks for answers."""
    parts = []
    for name, each in rounds.items():
        assert each.reading is not None
        parts.append(Part(name, each.reading, len(each.queries)))
    queries = tuple(query for each in rounds.values() for query in each.queries)
    return SharedRound(study.id, number, "answers", queries=queries, statistics=tuple(parts))


def _apart(message: Round) -> dict[str, Round]:
    return {part.name: _alone(message, part, numbers) for part, numbers in message.parts()}


def _alone(message: Round, part: Part, numbers: range) -> Round:
    queries = message.queries[numbers.start : numbers.stop]
    return Round(message.study, message.round, message.asks, part.reading, (), queries)


def _own_history(member: Member, history: History) -> Iterator[Heard]:
    """The rounds that asked for this statistic, as if it had been alone in them."""
    own = (
        (each, part, numbers)
        for each in history
        for part, numbers in each.message.parts()
        if part.name == member.listed.name
    )
    for number, (heard, part, numbers) in enumerate(own, 1):
        measures = tuple(
            structs.replace(each, query=each.query - numbers.start)
            for each in heard.measures
            if each.query in numbers
        )
        message = structs.replace(_alone(heard.message, part, numbers), round=number)
        yield Heard(message, _answers_to(numbers, member, heard), measures)


def _answers_to(numbers: range, study: Study, heard: Heard) -> Answers:
    asked, own = heard.message.asked(study), {}
    for party, answer in heard.answers.items():
        pairs = zip(asked[party], answer, strict=True)
        if lists := [each for number, each in pairs if number in numbers]:
            own[party] = lists
    return own
