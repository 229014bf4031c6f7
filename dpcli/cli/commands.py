"""Every command, as the help lists it."""

from typing import Any

from dpcli.cli.audit import audit
from dpcli.cli.inspect import inspect
from dpcli.cli.ledger import ledger
from dpcli.cli.rate import rate
from dpcli.cli.report import report
from dpcli.cli.simulate import simulate
from dpcli.cli.sql import sql
from dpcli.cli.study import study
from dpcli.statistics import STATISTICS

# Name: help panel, summary, and the function or the group.
COMMANDS: dict[str, tuple[str, str, Any]] = {
    **{name: ("Estimate", each.summary, each) for name, each in STATISTICS.items()},
    "sql": ("Estimate", "The same statistics from a SELECT, over one table or several.", sql),
    "report": ("Estimate", "Many statistics from one plan, under one budget.", report),
    "rate": ("Plan and check", "Look up a minimax rate, or plan a study. Reads no data.", rate),
    "simulate": (
        "Plan and check",
        "Measure the error on generated data, beside the rate.",
        simulate,
    ),
    "audit": ("Plan and check", "Search the shipped mechanisms for a privacy leak.", audit),
    "inspect": (
        "Plan and check",
        "Show how a file is read. Exact, so never for publication.",
        inspect,
    ),
    "ledger": ("Deploy", "Keep a privacy budget across runs.", ledger),
    "study": ("Deploy", "Estimate with the data left at each party.", study),
}
