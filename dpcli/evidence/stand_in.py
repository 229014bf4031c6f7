"""Planning a real command for a table that is generated, not read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

from dpcli.api.job import Job
from dpcli.api.options import Common, Options, check_options
from dpcli.core.release import Release


@dataclass(frozen=True)
class NumericHeader:
    columns: Sequence[str]

    def find(self, name: str, flag: str) -> str:
        return name

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        return [name for name in self.columns if name not in excluding]

    def holds_dates(self, column: str) -> bool:
        return False


def plan_job(
    command: str, columns: Sequence[str], options: Options, own: dict[str, Any]
) -> tuple[Job[Release], Common]:
    """The job that `dpcli COMMAND` would run on a table with these numeric columns."""
    found = import_module(f"dpcli.api.{command.replace('-', '_')}").COMMAND
    common = check_options(command, options, found.models)
    return found.plan(common, NumericHeader(columns), **own), common


def numbered(prefix: str, count: int) -> list[str]:
    """Names whose order as text is their order as numbers."""
    return [f"{prefix}{index:0{len(str(count))}}" for index in range(count)]


@lru_cache(maxsize=1)
def site_names(sites: int) -> Sequence[str]:
    return tuple(numbered("site", sites))
