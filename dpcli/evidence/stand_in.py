"""Planning a real command for a table that is generated, not read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dpcli.core.kinds import Kind
from dpcli.statistics import STATISTICS
from dpcli.statistics.common import Common
from dpcli.statistics.header import Header
from dpcli.statistics.job import Job


@dataclass(frozen=True)
class NumericHeader(Header):
    columns: Sequence[str]

    def find(self, name: str, flag: str) -> str:
        return name

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        return [name for name in self.columns if name not in excluding]

    def kind(self, column: str) -> Kind:
        return Kind.NUMBER


def plan_job(
    command: str, columns: Sequence[str], options: Mapping[str, Any]
) -> tuple[Job, Common]:
    """The job that `dpcli COMMAND` would run on a table with these numeric columns."""
    statistic = STATISTICS[command](**options)
    common = statistic.common()
    return statistic.plan(common, NumericHeader(columns)), common


def numbered(prefix: str, count: int) -> list[str]:
    """Names whose order as text is their order as numbers."""
    return [f"{prefix}{index:0{len(str(count))}}" for index in range(count)]


@lru_cache(maxsize=1)
def site_names(sites: int) -> Sequence[str]:
    return tuple(numbered("site", sites))
