"""One run's dealings with a ledger. The file is locked only for a moment at each step."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from dpcli.core.budget import Budget
from dpcli.core.errors import FileError
from dpcli.core.protection import Protection
from dpcli.privacy.ledger import FilePath, Spend, open_ledger


class Account:
    def __init__(
        self, path: FilePath, command: str, options: Mapping[str, Any], cost: Budget
    ) -> None:
        self._path, self._spend = path, Spend(command, options, cost, Protection())
        self._run: int | None = None
        with open_ledger(path) as ledger:
            self.neighbours = ledger.protection.neighbours

    def check(self, protection: Protection, columns: Collection[str] = ()) -> None:
        """Refuse a run that the ledger cannot take, before a large file is read."""
        self._spend = replace(self._spend, protection=protection, columns=columns)
        with open_ledger(self._path) as ledger:
            ledger.check(self._spend)

    def charge(self) -> int:
        """The first call checks again, since others may have spent meanwhile, and then pays."""
        if self._run is None:
            with open_ledger(self._path, write=True) as ledger:
                self._run = ledger.charge(self._spend)
        return self._run

    def settle(self, spent: Budget) -> None:
        """For a run that was refused part of the way: it pays for the noise that it drew."""
        if self._run is not None:
            with open_ledger(self._path, write=True) as ledger:
                ledger.lower(self._run, replace(self._spend, cost=spent))

    def keep(self, release: Mapping[str, Any], unstored: Callable[[str], None]) -> None:
        """No release goes out uncharged. Once it is paid for, a failure must not lose it."""
        run = self.charge()  # an estimator that asks nothing still leaves a record
        try:
            with open_ledger(self._path, write=True) as ledger:
                ledger.keep_release(run, release)
        except FileError as error:
            unstored(f"Run {run} is charged, but the ledger has no copy: keep this one.\n{error}")
