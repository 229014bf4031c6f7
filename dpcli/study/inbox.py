"""Sifting the reports. The collector counts an answer only if the mechanism could have sent it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dpcli.core.errors import MalformedError
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.steps.step import WIDEST
from dpcli.study import files
from dpcli.study.codec import decode
from dpcli.study.limits import LARGEST_SITE
from dpcli.study.messages import Closing, Reply, Round, SetAside, Study


class Inbox:
    """The reports that no closed round has looked at. With no `current` round, all are late."""

    def __init__(self, study: Study, current: Round | None, digest: str) -> None:
        self._study, self._current, self._digest = study, current, digest
        self.asked = {} if current is None else current.asked(study)
        sizes = () if current is None else current.sizes
        self._sizes = dict(zip(study.parties, sizes, strict=False))
        self._files: dict[str, str] = {}
        self._set_aside: list[SetAside] = []
        self._offers: dict[str, list[tuple[str, Any]]] = {}

    def sift(self, paths: Sequence[Path], closed: Sequence[Closing]) -> Closing:
        seen = {entry for closing in closed for entry in closing.files.items()}
        for path in paths:
            # A file's name need not be valid text.
            name = path.name.encode(errors="backslashreplace").decode()
            digest = ""
            try:
                content = files.read_bytes(path)
                digest = files.digest_of(content)
                if (name, digest) not in seen:
                    self._take(name, decode(Reply, files.parse(content)))
            except MalformedError as flaw:
                if (name, digest) not in seen:
                    self._set_aside.append(SetAside(name, None, f"malformed: {flaw}"))
            if (name, digest) not in seen:
                self._files[name] = digest
        answers = {
            party: offers[0][1]
            for party, offers in sorted(self._offers.items())
            if self._agree(party, offers)
        }
        return Closing(self._digest, self._files, tuple(self._set_aside), answers)

    def _take(self, name: str, reply: Reply) -> None:
        if reason := self._misplaced(reply):
            self._set_aside.append(SetAside(name, None, reason))
            return
        strangers = reply.answers.keys() - self.asked.keys()
        if strangers:
            reason = f"foreign: {len(strangers):,} of its parties were not asked in this round"
            self._set_aside.append(SetAside(name, None, reason))
        for party, answer in reply.answers.items():
            if party in strangers:
                continue
            if self._possible(party, answer):
                self._offers.setdefault(party, []).append((name, answer))
            else:
                self._set_aside.append(SetAside(name, party, "out of range: no query gives this"))

    def _misplaced(self, reply: Reply) -> str | None:
        if reply.study != self._study.id:
            return "foreign: it belongs to another study"
        if self._current is None or reply.round < self._current.round:
            return "late: its round is closed"
        if reply.round > self._current.round or reply.digest != self._digest:
            return "foreign: it answers queries that the collector did not send"
        return None

    def _agree(self, party: str, offers: list[tuple[str, Any]]) -> bool:
        """Copies count once. Of answers that differ none counts: a file's name proves nothing."""
        agree = all(answer == offers[0][1] for _, answer in offers)
        reason = (
            "repeated: counted once" if agree else "repeated: the answers differ, so none counts"
        )
        self._set_aside += [SetAside(name, party, reason) for name, _ in offers[agree:]]
        return agree

    def _possible(self, party: str, answer: Any) -> bool:
        if self._current is None or not isinstance(answer, list):
            return False
        if len(answer) != len(self.asked[party]) or not all(type(each) is list for each in answer):
            return False
        if self._current.asks == "columns":
            names = answer[0]
            return len(names) <= WIDEST and all(type(n) is str and n.isprintable() for n in names)
        if self._current.asks == "sizes":
            return _are_whole(answer[0], 1) and 1 <= answer[0][0] <= LARGEST_SITE
        queries, size = (
            self._current.queries,
            self._sizes.get(party, LARGEST_SITE if self._study.hides_sizes else 1),
        )
        return all(
            _could_send(queries[number].mechanism, size, numbers)
            for number, numbers in zip(self.asked[party], answer, strict=True)
        )


def _could_send(mechanism: Mechanism, size: int, numbers: list[Any]) -> bool:
    return _are_whole(numbers, mechanism.answer_length) and mechanism.could_send(numbers, size)


def _are_whole(numbers: list[Any], count: int) -> bool:
    return len(numbers) == count and all(type(number) is int for number in numbers)
