"""Reading `--public-data`, and keeping only the summaries that steer a search."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.errors import FileError, UsageError
from dpcli.core.public_data import FEWEST_UNITS, SHARES, PublicColumn, PublicData
from dpcli.core.records import Units, as_records
from dpcli.core.request import Request
from dpcli.run.same_people import check_other_people, listings
from dpcli.statistics.header import WithDerived, with_real_selection
from dpcli.statistics.informed import Informed
from dpcli.statistics.job import value_columns
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.statistics.common import Common
    from dpcli.tables import Table

Kind = TypeVar("Kind", bound=Statistic[Any])


def with_public_read(statistic: Kind, common: "Common", private: "Table | None" = None) -> Kind:
    """The statistic with its public table's summaries in place of that table."""
    if not isinstance(statistic, Informed) or statistic.public_data is None:
        return statistic
    if common.budget is None:
        raise UsageError("--model none searches for nothing. Drop --public-data.")
    user = common.user_col if common.by_user else None
    with _public_table(statistic) as table:
        summaries = _summaries(statistic, common, table)
        listed = listings(table, user and table.find(user, "--user-col")) if private else []
    if private is not None:
        check_other_people(listed, listings(private, user), private.seed)
    return replace(statistic, public_data=summaries)


@contextmanager
def _public_table(statistic: Informed[Any]) -> Iterator["Table"]:
    from dpcli.tables import open_table

    options = replace(statistic, cluster=None, join=None, progress=None)
    try:
        with open_table(statistic.public_data, options) as table:
            yield table
    except (FileError, UsageError) as error:
        raise type(error)(f"In --public-data: {error}") from None


def _summaries(statistic: Informed[Any], common: "Common", table: "Table") -> PublicData:
    by_user = common.by_user and statistic.user_col and not statistic.searches_rows
    user = table.find(statistic.user_col or "", "--user-col") if by_user else None
    own = with_real_selection(replace(common, by=()), table)
    table.user_column, table.lenient = user, True
    rows = Request((), (), user_column=user, by_user=bool(user), where=own.conditions)
    rows = replace(rows, derived=own.derived, time_zone=own.time_zone)
    header = WithDerived(table, own.derived, own.time_zone)
    requests = {
        name: replace(rows, columns=(name,), bounds=(None,))
        for name in value_columns(common, header, statistic.value_col)
    }
    summarised = table.read(list(requests.values()))
    found = {name: _summary(summarised(each)) for name, each in requests.items()}
    return {name: each for name, each in found.items() if each is not None}


def _summary(units: Units) -> PublicColumn | None:
    """To three digits of the spread, since a study's folder keeps it."""
    numbers = np.asarray(as_records(units.data).whole()).ravel()
    quantiles = np.quantile(numbers.clip(-LARGEST_BOUND / 2, LARGEST_BOUND / 2), SHARES).tolist()
    if len(numbers) < FEWEST_UNITS or quantiles[0] == quantiles[-1]:
        return None
    digits = 2 - math.floor(math.log10(quantiles[-1] - quantiles[0]))
    rounded: Any = tuple(round(each, digits) for each in quantiles)
    return PublicColumn(len(numbers), rounded)
