"""Releases that a ledger or a study has kept, as records again, whichever dpcli made them."""

from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from dpcli.core.errors import FileError
from dpcli.core.notes import WARNING
from dpcli.core.release import Release
from dpcli.run.report.record import Publication
from dpcli.statistics import STATISTICS
from dpcli.statistics.query import QueryRelease

Stored = TypeVar("Stored")


def restored(stored: dict[str, Any]) -> Release:
    # The first releases had their warnings among the notes alone, and no list of public facts.
    notes = (note for note in stored.get("notes", ()) if str(note).startswith(WARNING))
    warnings = [{"code": "", "text": note.removeprefix(WARNING)} for note in notes]
    earlier = {"warnings": warnings, "neighbours": "replace", "public": []}
    if stored.get("command") == "sql":
        return _converted(stored, QueryRelease)
    declared = STATISTICS.get(stored.get("command", ""))
    return _converted(
        earlier | stored if declared else {}, declared.record if declared else Release
    )


def restored_report(stored: dict[str, Any]) -> Publication:
    whole = _converted(stored | {"releases": []}, Publication)
    return replace(whole, releases=list(map(restored, stored["releases"])))


def _converted(stored: dict[str, Any], record: type[Stored]) -> Stored:
    try:
        return msgspec.convert(stored, record)
    except msgspec.ValidationError:
        raise FileError(
            "This dpcli cannot draw that stored release. Read it with --format json."
        ) from None
