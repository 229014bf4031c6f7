"""Prints the tables of docs/benchmarks.md: `python -m benchmarks [TABLE...] [--write]`."""

import argparse
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Row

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
)


def lines(table: str, repeats: int) -> Iterator[str]:
    module = import_module(f"benchmarks.{table}")
    header = getattr(module, "HEADER", ("case", "target", "measured"))
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    for row in module.rows(repeats):
        if isinstance(row, Row):
            missed = row.met is not None and not row.met
            row = (row.case, row.target, row.measured + " **(missed)**" * missed)
        yield f"| {' | '.join(row)} |"


def write(table: str, text: str) -> None:
    """Replace the table that follows its marker on the page."""
    marker = f"<!-- {table} -->\n"
    before, found, after = PAGE.read_text(encoding="utf-8").partition(marker)
    if not found:
        raise SystemExit(f"{PAGE.name} lacks the line {marker}")
    PAGE.write_text(before + marker + text + re.sub(r"\A(\|.*\n)*", "", after), encoding="utf-8")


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
        text = ""
        for line in lines(table, arguments.repeats):
            print(line, flush=True)
            text += line + "\n"
        if arguments.write:
            write(table, text)


main()
