"""Prints tables of figures beside their targets: `python -m benchmarks [TABLE...] [--write]`."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from itertools import compress
from pathlib import Path

from benchmarks.harness import MISSED, TARGET, Row

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
TABLES = (
    "accuracy_mean",
    "accuracy_vectors",
    "accuracy_sparse",
    "accuracy_density",
    "accuracy_rounds",
    "accuracy_rule",
    "accuracy_no_bounds",
    "accuracy_columns",
    "accuracy_groups",
    "accuracy_quantile",
    "accuracy_formulas",
    "accuracy_sites",
    "accuracy_evidence",
    "accuracy_ranges",
    "speed",
    "memory",
    "growth",
    "grouped_speed",
    "expressions",
    "reports",
    "study_speed",
    "comparison",
    "everyday",
    "accuracy_neighbours",
    "accuracy_inference",
    "accuracy_tables",
    "accuracy_logistic",
    "tpch",
    "tpch_r2t",
    "tpch_speed",
)


def cells(table: str, repeats: int) -> Iterator[Sequence[str]]:
    module = import_module(f"benchmarks.{table}")
    yield getattr(module, "HEADER", ("case", TARGET, "measured"))
    for row in module.rows(repeats):
        if isinstance(row, Row):
            missed = row.met is not None and not row.met
            row = (row.case, row.target + MISSED * missed, row.measured)
        yield row


def line(row: Iterable[str]) -> str:
    return f"| {' | '.join(row)} |\n"


def write(table: str, rows: list[Sequence[str]]) -> None:
    """Replace the table that follows its marker, if the page has one. Targets stay off it."""
    marker = f"<!-- {table} -->\n"
    before, found, after = PAGE.read_text(encoding="utf-8").partition(marker)
    if found:
        shown = [title != TARGET for title in rows[0]]
        head, *body = (line(compress(row, shown)) for row in rows)
        text = "".join([head, "|---" * sum(shown) + "|\n", *body])
        PAGE.write_text(before + marker + text + re.sub(r"\A(\|.*\n)*", "", after), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--repeats", type=int, default=200, help="runs of each accuracy case")
    parser.add_argument("--write", action="store_true", help="also put the tables in the docs")
    arguments = parser.parse_args()
    for unknown in set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {unknown}; choose from {', '.join(TABLES)}")
    for table in arguments.tables or TABLES:
        print(f"\n{table}\n")
        rows = []
        for row in cells(table, arguments.repeats):
            print(line(row), end="", flush=True)
            rows.append(row)
        if arguments.write:
            write(table, rows)


main()
