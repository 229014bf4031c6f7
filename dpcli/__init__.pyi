# For editors and type checkers. Made by `python docs/make_reference.py`.
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from os import PathLike
from typing import Any

from dpcli.core.errors import BudgetError, DpcliError, FileError, UsageError
from dpcli.run.report.plan import PlanSource
from dpcli.evidence.rate import rate
from dpcli.tables import Source
from dpcli.core.release import Release
from dpcli.run.report.record import Publication
from dpcli.statistics.curve import CurveRelease
from dpcli.statistics.density import DensityRelease
from dpcli.statistics.query import QueryRelease
from dpcli.statistics.sparse_mean import SparseRelease

__all__ = ['BudgetError', 'DpcliError', 'FileError', 'UsageError', 'correlation', 'count', 'curve', 'density', 'histogram', 'mean', 'quantile', 'rate', 'ratio', 'regress', 'report', 'sd', 'sparse_mean', 'sql', 'sum', 'variance']
__version__: str

def mean(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    value_col: str | Sequence[str] | None = None,
    public_data: Any = None,
    of: str | None = None,
    ball: str | None = None,
    radius: float | None = None,
    target: str | None = None,
    population: bool | None = None,
    null: float | None = None,
    baseline: str | float | None = None,
) -> Release:
    """Estimate the mean of one or several columns.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto, direct, adaptive, two-stage, vote.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    value_col: One, or a list. Default: every other numeric column.
    public_data: A like table that needs no protection, to steer by.
    of: Weigh each row or each user the same. Default: as the model protects.
    ball: Rows lie in a ball around 0.
    radius: The ball's radius.
    target: Estimate for this site, borrowing from others.
    population: Also give an interval for the users' population.
    null: Test the population's mean against V.
    baseline: Test each group of one by against this one.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def count(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    cap: float | None = None,
    margins: bool | None = None,
    of: str | None = None,
    percent: str | None = None,
    test: bool | None = None,
) -> Release:
    """Count rows or users, in all or by group.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    cap: The most that one user adds to all groups. Default: found privately.
    margins: Also the totals over each by and over all.
    of: What is counted. Default: rows.
    percent: Each group's share of all, or of its key of C.
    test: With two --by: test that they are independent.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def sum(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    cap: float | None = None,
    margins: bool | None = None,
    value_col: str | Sequence[str] | None = None,
) -> Release:
    """Add up a column, in all or by group.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    cap: The most that one user adds to all groups. Default: found privately.
    margins: Also the totals over each by and over all.
    value_col: One, or a list. Default: every other numeric column.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def quantile(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    value_col: str | Sequence[str] | None = None,
    public_data: Any = None,
    quantile: float | Sequence[float] | None = None,
    of: str | None = None,
) -> Release:
    """Estimate the median or other quantiles, in all or by group.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    value_col: One, or a list. Default: every other numeric column.
    public_data: A like table that needs no protection, to steer by.
    quantile: One, or a list. Default: 0.5, the median.
    of: Whether each row (default) or each user weighs the same.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def histogram(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    cap: float | None = None,
    margins: bool | None = None,
    value_col: str | Sequence[str] | None = None,
    of: str | None = None,
    bins: int | str | Sequence[Any] | None = None,
) -> Release:
    """Count a column's values in bins, in all or by group.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    cap: The most that one user adds to all groups. Default: found privately.
    margins: Also the totals over each by and over all.
    value_col: Default: the one other numeric column.
    of: Count rows (default), or the users with a row in the bin.
    bins: N equal bins over bounds (default 10), edges (0,10,100) or periods
        (2024-01..2024-12).
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def sd(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    value_col: str | Sequence[str] | None = None,
    of: str | None = None,
) -> Release:
    """Estimate the standard deviation of a column, in all or by group.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    value_col: One, or a list. Default: every other numeric column.
    of: Of the rows (default), or of the users' means.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def variance(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    value_col: str | Sequence[str] | None = None,
    of: str | None = None,
) -> Release:
    """Estimate the variance of a column, in all or by group.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    value_col: One, or a list. Default: every other numeric column.
    of: Of the rows (default), or of the users' means.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def ratio(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    value_col: str | Sequence[str] | None = None,
    per: str | None = None,
    per_user: bool | None = None,
    population: bool | None = None,
) -> Release:
    """Estimate one total over another, or over the number of users. A blank adds 0.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    value_col: The total above. Default: the one other numeric column.
    per: The total below.
    per_user: Divide by the number of users.
    population: Also give an interval for the users' population.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def correlation(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    other: bool | None = None,
    value_col: str | Sequence[str] | None = None,
    of: str | None = None,
    population: bool | None = None,
) -> Release:
    """Estimate Pearson's correlation of each pair of columns. It has no local model.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    by: One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.
    other: With one --by: a group for all other rows.
    value_col: Two or more. Default: every other numeric column.
    of: Of the rows (default), or of the users' means.
    population: Also give an interval for the users' population.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def sparse_mean(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    value_col: str | Sequence[str] | None = None,
    key_col: str | None = None,
    keys: str | PathLike[str] | Sequence[str | int] | None = None,
    sparsity: int | None = None,
) -> SparseRelease:
    """Find and estimate the few entries of a mean that are not 0.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto, direct, adaptive, two-stage, vote.
    rounds: Ask the parties at most R times.
    value_col: Default: every other numeric column; with keys, 1.
    key_col: In a long table, the column of the keys.
    keys: The public keys, one a line.
    sparsity: List at most this many entries.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def density(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    value_col: str | Sequence[str] | None = None,
    public_data: Any = None,
    smoothness: float | None = None,
    terms: int | None = None,
    quantile: float | Sequence[float] | None = None,
    points: int | None = None,
) -> DensityRelease:
    """Estimate a column's density, distribution function and quantiles.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    value_col: Default: the one other numeric column.
    public_data: A like table that needs no protection, to steer by.
    smoothness: Sobolev order. Default: learnt.
    terms: Cosines in the basis. Default: learnt.
    quantile: Such as 0.5, at no further cost. One, or a list.
    points: Size of the output grid. Default: 201 or more.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def curve(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    time_col: str | None = None,
    value_col: str | Sequence[str] | None = None,
    smoothness: float | None = None,
    terms: int | None = None,
    points: int | None = None,
) -> CurveRelease:
    """Estimate a mean curve over time. It has no local model.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    time_col: When a value was measured: numbers or dates.
    value_col: Default: the other numeric column.
    smoothness: Sobolev order. Default: 2.
    terms: Splines. Default: by the table's size.
    points: Size of the output grid. Default: 101.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def regress(
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    method: str = 'auto',
    rounds: int | None = None,
    value_col: str | Sequence[str] | None = None,
    feature_col: str | Sequence[str] | None = None,
    family: str = 'linear',
    sparsity: int | None = None,
    target: str | None = None,
    population: bool | None = None,
) -> Release:
    """Fit a linear or a logistic regression. It has no local model.

    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    method: auto.
    rounds: Ask the parties at most R times.
    value_col: The response.
    feature_col: One, or a list. Default: every other numeric column. With KEYS, an
        indicator for each key after the first.
    family: linear, or logistic for a response of 0 or 1.
    sparsity: Keep the S features that matter most.
    target: Estimate for this site, borrowing from others.
    population: Also give an interval for the users' population.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def report(
    plan: PlanSource,
    source: Source,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: str | None = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
    dry_run: bool | None = None,
    public_data: Any = None,
) -> Publication:
    """Publish many statistics from one read, under one budget.

    plan: A TOML file, or a mapping with the same keys. Keywords override those at its top.
    source: A path, a list of paths, or a polars or pandas frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    join: Add the columns of a table with one row a user.
    cluster: Read the files on a Dask cluster.
    user_col: Who a row belongs to.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    where: Keep rows: C=A,B, 'C>=V' or a SQL condition. One, or a list.
    derive: A new column, in SQL: 'late=delay > 15'. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    out: Also write NAME.csv for each, report.html, report.json and methods.md.
    dry_run: Check the plan, show how the budget is divided, and spend nothing.
    public_data: With --dry-run: forecast the errors on this stand-in table. One, or a list.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """

def sql(
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    no_header: bool | None = None,
    skip_after_header: int | None = None,
    skip_footer: int | None = None,
    skip_totals: bool | None = None,
    sheet: str | None = None,
    missing: str | Sequence[str] | None = None,
    join: Any = None,
    cluster: str | None = None,
    progress: Callable[[float], None] | None = None,
    user_col: Any = None,
    site_col: str | None = None,
    bounds: str | Sequence[Any] | Mapping[str, Any] | None = None,
    where: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | Mapping[str, str] | None = None,
    time_zone: str | None = None,
    rows_per_user: float | None = None,
    alpha: float | str | Fraction | None = None,
    epsilon: float | str | Fraction | None = None,
    delta: float | str | Fraction | None = None,
    model: str | None = None,
    neighbours: str | None = None,
    ledger: str | PathLike[str] | None = None,
    label: str | None = None,
    seed: int | None = None,
    link: str | Sequence[str] | None = None,
    public: str | Sequence[str] | None = None,
    by: str | Sequence[str] | Mapping[str, Any] | None = None,
    dry_run: bool | None = None,
) -> QueryRelease:
    """Answer a SELECT over one table or several, under one budget.

    query: One SELECT, in DuckDB's dialect.
    tables: Paths, or a mapping from each table's name to a path or a frame.
    separator: Between fields: , ; | or tab.
    decimal: Decimal mark: . or ,
    encoding: Such as utf-8 or windows-1252.
    skip_rows: Lines above the header.
    no_header: Columns are named column 1, column 2, ...
    skip_after_header: Rows of labels below the header.
    skip_footer: Lines of notes at the end.
    skip_totals: Drop rows labelled as totals.
    sheet: The sheet of an .xlsx workbook.
    missing: Marks a missing cell. One, or a list.
    user_col: Who a row belongs to, in each table that has C. One, or a list.
    site_col: Where a row is held.
    bounds: Clip values to this range. One, or a list.
    time_zone: Convert times that have an offset, as to UTC.
    rows_per_user: A user's usual number of rows. Default: estimated privately.
    alpha: The run's budget. Smaller is more private.
    delta: Allow Gaussian noise. Default: 0.
    model: Whom to trust: none, item-ldp, user-ldp, item-cdp, user-cdp, federated. Default:
        user-cdp; with --site-col, federated.
    neighbours: Hide that a unit is there (add-remove, the default), or only its cells
        (replace).
    ledger: Charge the run here. Default: $DPCLI_LEDGER.
    label: The run's name in the ledger.
    seed: The same output each time, for tests. Not private.
    link: A row belongs to the user of its parent. One, or a list.
    public: It needs no protection. One, or a list.
    by: The values of a key of GROUP BY. One, or a list.
    dry_run: Check the query, show its owners and its budget, and spend nothing.
    epsilon: Another name for alpha.
    progress: Called with the share read so far.
    """
