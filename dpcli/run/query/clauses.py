"""From text to syntax, and the clauses that no private query may have."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlglot
from sqlglot import exp

from dpcli.core.errors import UsageError
from dpcli.core.wording import quoted
from dpcli.expressions.record import MOST_CHARACTERS, too_large
from dpcli.expressions.syntax import QUOTING

CLAUSES = {"expressions", "from_", "joins", "where", "group", "having", "order", "limit", "offset"}


class ClauseError(UsageError):
    """It names its clause already."""


@contextmanager
def clause(name: str) -> Iterator[None]:
    try:
        yield
    except ClauseError:
        raise
    except UsageError as error:
        raise ClauseError(f"{name}: {error}") from None


def parsed(query: str) -> Any:
    if len(query) > MOST_CHARACTERS:
        raise UsageError(f"The query: {too_large()}")
    if not query.lstrip(" \t\r\n(").lower().startswith(("select", "with", "from", "--", "/*")):
        raise UsageError("The query comes first, and is one SELECT: dpcli sql 'SELECT ...' FILE.")
    try:
        trees = [
            each for each in sqlglot.parse(query, "duckdb") if each and each.key != "semicolon"
        ]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        near = [each["highlight"] for each in getattr(error, "errors", [])[:1] if each["highlight"]]
        raise UsageError(
            f"The query cannot be read as SQL{''.join(f', near {quoted(each)}' for each in near)}."
            f"\n{QUOTING}"
        ) from None
    if len(trees) != 1:
        raise UsageError("The query must be one SELECT. For several, use dpcli report.")
    return trees[0]


def bare_select(tree: Any, shared: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """A SELECT out of its brackets, and the names that WITH has given by then."""
    while isinstance(tree, exp.Subquery | exp.Paren) and not any(
        tree.args.get(name) for name in CLAUSES
    ):
        tree = tree.this
    if isinstance(tree, exp.Table):
        raise ClauseError("FROM: joins cannot stand in brackets. Drop them, or add SELECT * FROM.")
    if not isinstance(tree, exp.Select):
        raise ClauseError(
            f"{tree.key.upper()}: only SELECT is supported. For several queries, use dpcli report."
        )
    for name in (name for name, value in tree.args.items() if value):
        is_plain = name in ("distinct", "with_") and not any(
            tree.args[name].args.get(each) for each in ("on", "recursive")
        )
        if name not in CLAUSES and not is_plain:
            shown = {"with_": "WITH RECURSIVE", "distinct": "DISTINCT ON"}.get(name, name.upper())
            raise ClauseError(
                f"{shown}: it looks across users' rows. Aggregate by the user in a subquery."
            )
    for each in tree.ctes:
        shared = {**shared, each.alias.casefold(): (each, shared)}
    return tree, shared


def columns_in_reach(tree: Any, columns: Sequence[str]) -> list[str]:
    """Those whose presence can change what the query means, as by hiding an outer name."""
    stars = (each.parent for each in tree.find_all(exp.Star))
    takes_all = any(
        not isinstance(each, exp.Count) and not isinstance(each.parent, exp.Exists)
        for each in stars
    )
    if takes_all or any(each.columns for each in tree.find_all(exp.TableAlias)):
        return list(columns)
    names = {each.name.casefold() for each in tree.find_all(exp.Identifier)}
    return [each for each in columns if names & {each.casefold(), *each.casefold().split(".")}]


def check_join(join: Any) -> None:
    if join and (
        join.side == "FULL" or join.method or join.kind not in ("", "INNER", "CROSS", "OUTER")
    ):
        raise UsageError("only inner, left and right joins are supported, with ON or USING.")
    if join and join.side == "RIGHT" and join.args.get("using"):
        raise UsageError("a right join takes ON. Or swap the tables.")


def count_in(tree: Any) -> int | None:
    if tree is None:
        return None
    if (
        not isinstance(tree.expression, exp.Literal)
        or not tree.expression.is_int
        or tree.args.get("limit_options")
    ):
        raise UsageError("it takes a whole number.")
    return int(tree.expression.name)
