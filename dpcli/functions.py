"""`dpcli.mean`, `dpcli.report` and the rest: functions whose keywords are a command's options."""

import textwrap
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any, get_type_hints

from dpcli.core.errors import FileError, log_unstored
from dpcli.core.options import flag, text
from dpcli.run.lists import with_lists_read
from dpcli.run.report.plan import PlanSource, ReportOptions, read_plan
from dpcli.run.report.record import Publication
from dpcli.statistics import STATISTICS
from dpcli.statistics.query import QueryOptions, QueryRelease
from dpcli.statistics.statistic import RunOptions

FUNCTIONS: dict[str, type[RunOptions]] = {
    name.replace("-", "_"): each
    for name, each in (STATISTICS | {"report": ReportOptions, "sql": QueryOptions}).items()
}
# The functions of no one statistic: what they take first, and what they return.
OTHERS = {"report": (["plan", "source"], Publication), "sql": (["query", "tables"], QueryRelease)}
FIRST = {
    "query": "One SELECT, in DuckDB's dialect.",
    "tables": "Paths, or a mapping from each table's name to a path or a frame.",
    "plan": "A TOML file, or a mapping with the same keys. Keywords override those at its top.",
    "source": "A path, a list of paths, or a polars or pandas frame.",
}
LAST = {"epsilon": "Another name for alpha.", "progress": "Called with the share read so far."}


def python_function(name: str) -> Callable[..., Any]:
    options = FUNCTIONS[name]
    statistic = STATISTICS.get(options.name)
    first, record = OTHERS.get(name) or (["source"], statistic and statistic.record)
    declared = Signature(
        [
            *(Parameter(each, Parameter.POSITIONAL_OR_KEYWORD) for each in first),
            *keywords_of(options),
        ],
        return_annotation=record,
    )

    def function(*arguments: Any, **keywords: Any) -> Any:
        from dpcli.run.engine import run

        given = declared.bind(*arguments, **keywords).arguments
        if name == "sql":
            return _sql(given.pop("query"), given.pop("tables"), given)
        source = given.pop("source")
        if statistic is None:
            return _report(given.pop("plan"), source, given)
        return run(statistic(**with_lists_read(statistic, given)), source)

    function.__signature__ = declared  # type: ignore[attr-defined]
    function.__module__, function.__doc__ = "dpcli", _help(options, first)
    function.__name__ = function.__qualname__ = name
    return function


def keywords_of(options: type[RunOptions]) -> list[Parameter]:
    hints = get_type_hints(options)
    return [
        each.replace(annotation=hints[name]) for name, each in signature(options).parameters.items()
    ]


def _report(plan: PlanSource, source: Any, keywords: dict[str, Any]) -> Publication:
    from dpcli.render.report_folder import write_folder
    from dpcli.run.report.publish import publish

    checked = read_plan(plan, keywords)
    publication = publish(checked, source, log_unstored)
    try:
        write_folder(checked, publication, log_unstored)
    except FileError as error:  # the budget is spent, so the caller must get the figures
        log_unstored(str(error))
    return publication


def _sql(query: str, tables: Any, keywords: dict[str, Any]) -> QueryRelease:
    from dpcli.run.query.answer import run_query

    options = QueryOptions(**with_lists_read(QueryOptions, keywords))
    return run_query(text("The query", query), tables, options, log_unstored)


def _help(options: type[RunOptions], first: list[str]) -> str:
    meanings = {name: FIRST[name] for name in first}
    for name, (each, _) in options.declared().items():
        meanings[name] = each.help.replace("Repeatable", "One, or a list")
    lines = [f"{name}: {text}" for name, text in (meanings | LAST).items()]
    for name in meanings:
        lines = [line.replace(f"{flag(name)} ", f"{name} ") for line in lines]
    wrapped = (textwrap.fill(line, 88, subsequent_indent="    ") for line in lines)
    summary = (options.__doc__ or "").splitlines()[0]
    return f"{summary}\n\n" + "\n".join(wrapped)
