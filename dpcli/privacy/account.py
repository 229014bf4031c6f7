"""One run's dealings with a ledger. The file is locked only for a moment at each step."""

from collections.abc import Mapping
from typing import Any

from dpcli.core.budget import Budget
from dpcli.core.protection import Protection
from dpcli.core.release import Release
from dpcli.privacy.ledger import FilePath, Spend, open_ledger


class Account:
    """Opening one refuses a run that the ledger cannot take, before a large file is read."""

    def __init__(
        self,
        path: FilePath,
        command: str,
        options: Mapping[str, Any],
        cost: Budget,
        protection: Protection,
    ) -> None:
        self._path = path
        self._spend = Spend(command, options, cost, protection)
        with open_ledger(path) as ledger:
            ledger.check(self._spend)

    def charge(self) -> None:
        """Check again, since others may have spent meanwhile. This is never given back."""
        with open_ledger(self._path, write=True) as ledger:
            self._run = ledger.charge(self._spend)

    def keep(self, release: Release) -> None:
        with open_ledger(self._path, write=True) as ledger:
            ledger.keep_release(self._run, release.to_dict())
