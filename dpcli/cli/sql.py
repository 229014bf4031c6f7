"""`dpcli sql`."""

from typing import Annotated, Any

import typer

from dpcli.cli.options import Explain, Files, Format, flags_of, from_flags, with_options
from dpcli.cli.output import check_format, paid_for
from dpcli.cli.showing import show
from dpcli.statistics.query import QueryOptions

Query = Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT, in DuckDB's dialect.")]


@with_options(flags_of(QueryOptions))
def sql(
    query: Query, files: Files, format: Format = "table", explain: Explain = False, **options: Any
) -> None:
    check_format(format)
    # Loaded here, so that `--help` is quick.
    from dpcli.run.engine import ledger_path
    from dpcli.run.query.answer import run_query

    unstored: list[str] = []
    checked = from_flags(QueryOptions, options)
    release = run_query(query, files, checked, unstored.append)
    with paid_for(
        release.to_dict(), None if release.dry_run else ledger_path(checked.ledger), unstored
    ):
        show(release, format, explain)


sql.__doc__ = QueryOptions.__doc__
