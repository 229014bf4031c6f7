"""A study's folder. Names are made of round numbers and digests, never of anyone's text."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dpcli.core.errors import FileError, MalformedError
from dpcli.study import files
from dpcli.study.codec import Kind, decode, encode
from dpcli.study.limits import check_round, check_study
from dpcli.study.messages import (
    REPORT,
    Closing,
    Measure,
    Readout,
    Reply,
    Result,
    Round,
    SharedRound,
    Study,
)
from dpcli.study.migration import current_round
from dpcli.study.readout.measures import measures_of

STUDY, RELEASE, REPORTS = "study.json", "release.json", "reports"
ROUND_NAME = re.compile(r"round-([0-9]{3})\.json")


class StoredRound(NamedTuple):
    message: Round
    digest: str  # of its file
    fields: dict[str, Any]  # as they were written, whichever release wrote them
    edited: bool  # since the collector wrote it


@dataclass(frozen=True)
class Folder:
    path: Path

    def create(self, study: Study, first: Round) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            taken = any(not name.startswith(".") for name in os.listdir(self.path))
        except OSError:
            raise FileError(f"Cannot make the folder '{self.path}'. Name another.") from None
        if taken or not self._keep(STUDY, study):
            raise FileError(f"'{self.path}' is not empty. Give each study a new folder.")
        self.keep_round(first)

    def study(self, as_written: bool = False) -> Study:
        """A party has no use for `as_written`: whoever alters a file can renew its checksum."""
        if not os.path.lexists(self.path / STUDY):
            raise FileError(
                f"'{self.path}' holds no study. Check the name, or start one with dpcli study open."
            )
        study = self._load(STUDY, Study, as_written)
        try:
            check_study(study)
        except MalformedError as flaw:
            raise self._unusable(STUDY, flaw) from None
        return study

    def holds(self, path: str | os.PathLike[str]) -> bool:
        inside = Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.path))
        return inside and os.path.isfile(path)

    def latest_round(self) -> int:
        """0 before the first is written."""
        matches = map(ROUND_NAME.fullmatch, _names(self.path))
        return max((int(match[1]) for match in matches if match), default=0)

    def round(self, study: Study, number: int) -> StoredRound:
        """A round that is within the limits."""
        name = _numbered("round", number)
        try:
            content = files.read_bytes(self.path / name)
            fields = files.parse(content)
            stated = fields.pop("checksum", None)
            kind = SharedRound if study.command == REPORT else Round
            found = decode(kind, current_round(fields))
            check_round(study, found, number)
        except MalformedError as flaw:
            raise self._unusable(name, flaw) from None
        # Rounds of format 1 have no checksum.
        edited = bool(stated or study.states_rosters) and stated != files.checksum(fields)
        return StoredRound(found, files.digest_of(content), fields, edited)

    def keep_round(self, message: Round) -> None:
        self._make_reports()
        readout = Readout(files.checksum(encode(message)), measures_of(message))
        self._keep(_numbered("readout", message.round), readout, replace=True)
        self._keep(_numbered("round", message.round), message)

    def measures(self, stored: StoredRound) -> tuple[Measure, ...]:
        """From the round's readout, or from the round itself if no sound one stands beside it."""
        with suppress(FileError):
            readout = self._load(_numbered("readout", stored.message.round), Readout, True)
            if readout.round_checksum == files.checksum(stored.fields):
                return readout.measures
        return measures_of(stored.message)

    def is_closed(self, number: int) -> bool:
        return os.path.lexists(self.path / _numbered("closed", number))

    def closings(self) -> list[Closing]:
        found: list[Closing] = []
        while self.is_closed(len(found) + 1):
            found.append(self._load(_numbered("closed", len(found) + 1), Closing, as_written=True))
        return found

    def close(self, number: int, closing: Closing) -> bool:
        """False if another process has closed the round first."""
        return self._keep(_numbered("closed", number), closing)

    def result(self, study: Study) -> Result | None:
        if not os.path.lexists(self.path / RELEASE):
            return None
        result = self._load(RELEASE, Result, as_written=True)
        if result.study != study.id:
            raise FileError(f"'{self.path / RELEASE}' belongs to another study. Move it away.")
        return result

    def keep_result(self, result: Result) -> None:
        self._keep(RELEASE, result)

    def reports(self) -> list[Path]:
        inbox = self.path / REPORTS
        return [inbox / name for name in _names(inbox) if not name.startswith(".")]

    def send(self, reply: Reply) -> Path:
        """Write a report. The same parties write to the same file, so answering twice adds none."""
        self._make_reports()
        senders = files.checksum(sorted(reply.answers))[:16]
        path = self.path / REPORTS / f"round-{reply.round:03}-{senders}.json"
        files.write(path, encode(reply), replace=bool(reply.answers))
        return path

    def _make_reports(self) -> None:
        """An empty folder does not survive every way of copying."""
        inbox = self.path / REPORTS
        if inbox.is_symlink():
            raise FileError(f"'{inbox}' is a link, which is never written through. Remove it.")
        try:
            inbox.mkdir(exist_ok=True)
        except OSError:
            raise FileError(f"Cannot make the folder '{inbox}'. Check the permissions.") from None

    def _keep(self, name: str, message: Any, replace: bool = False) -> bool:
        fields = encode(message)
        return files.write(self.path / name, fields | {"checksum": files.checksum(fields)}, replace)

    def _load(self, name: str, kind: type[Kind], as_written: bool) -> Kind:
        try:
            fields = files.parse(files.read_bytes(self.path / name))
            stated = fields.pop("checksum", None)
            if as_written and stated != files.checksum(fields):
                raise MalformedError("it was changed after it was written")
            return decode(kind, fields)
        except MalformedError as flaw:
            raise self._unusable(name, flaw) from None

    def _unusable(self, name: str, flaw: MalformedError) -> FileError:
        newer = isinstance(flaw, files.NewerFormatError)
        remedy = (
            "Upgrade dpcli." if newer else "The collector must restore it, or open a new study."
        )
        return FileError(f"'{self.path / name}' cannot be used: {flaw}.\n{remedy}")


def _numbered(kind: str, number: int) -> str:
    return f"{kind}-{number:03}.json"


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    except OSError:
        raise FileError(f"Cannot list '{folder}'. It must be a folder that you may read.") from None
