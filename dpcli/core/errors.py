"""Errors meant for the user. A message names the cause and the remedy, and never a cell."""

import os
import re
from collections.abc import Iterable

# Longer than a path is likely to be, which a remedy may need whole.
ENDLESS_WORD = re.compile(r"(?<!\S)(\S{40})\S{250,}(\S{10})")


class DpcliError(Exception):
    """A refusal with a message for the user; `status` is the command's exit status."""

    status = 1

    def __str__(self) -> str:
        return ENDLESS_WORD.sub(r"\1…\2", super().__str__())


class FileError(DpcliError):
    """A file cannot be used."""

    status = 1


class EmptyError(FileError):
    """A file has not even a header."""


class OutputError(FileError):
    """Standard output cannot be written."""


class UsageError(DpcliError):
    """The options are wrong or not enough."""

    status = 2


class BudgetError(DpcliError):
    """The ledger or the meter refuses."""

    status = 3


class MalformedError(Exception):
    """A query or a message breaks a rule. Says where, and never quotes it."""


def require(holds: object, flaw: str) -> None:
    if not holds:
        raise MalformedError(flaw)


def log_unstored(message: str) -> None:
    """For a Python caller. `warnings.warn` can be made to raise, which would lose the result."""
    import logging

    logging.getLogger("dpcli").warning(message)


def reason(error: OSError) -> str:
    """The system's words for what went wrong, without the path."""
    return os.strerror(error.errno or 0).lower()


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, with a space before it; or nothing."""
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(typed.casefold(), by_folded, n=1, cutoff=0.6)
    return f" Did you mean '{by_folded[close[0]]}'?" if close else ""


def check_choice(flag: str, typed: str, known: Iterable[str]) -> str:
    """`typed`, if it is one of the `known` names."""
    names = list(known)
    if typed not in names:
        hint = did_you_mean(str(typed), names)
        raise UsageError(f"{flag} cannot be '{typed}'.{hint}\nChoose from {', '.join(names)}.")
    return typed
