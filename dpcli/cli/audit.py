"""`dpcli audit`."""

from collections.abc import Iterator
from dataclasses import astuple, fields
from typing import TYPE_CHECKING, Annotated

import typer

from dpcli.cli import output
from dpcli.cli.options import Format, flags, read_seed
from dpcli.core.budget import parse_budget
from dpcli.core.errors import UsageError
from dpcli.core.numbers import whole
from dpcli.core.options import PRIVACY

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.evidence.audit import Audit, AuditReport

SEARCH = "Search"
VIOLATION_STATUS = 4
TRIALS = whole(100_000, 100, 10**7)


def audit(
    alpha: Annotated[str, flags("--alpha --epsilon", "A", PRIVACY, "The claim to test.")] = "1",
    delta: Annotated[
        str, flags("--delta", "D", PRIVACY, "For Gaussian noise; 0 leaves it out.")
    ] = "1e-6",
    trials: Annotated[
        str, flags("--trials", "N", SEARCH, "For each mechanism. Slow audits get a share.")
    ] = "100000",
    only: Annotated[
        str | None, flags("--only", "TEXT", SEARCH, "Run the audits with this in their name.")
    ] = None,
    seed: Annotated[str | None, flags("--seed", "N", SEARCH, "Repeatable output.")] = None,
    format: Format = "table",
) -> None:
    """Search the shipped mechanisms and estimators for a privacy leak. Status 4 if one is found.

    Example: dpcli audit --alpha 1
    """
    output.check_format(format)
    budget = parse_budget(alpha, delta)
    count, chosen_seed = TRIALS.read("--trials", trials), read_seed(seed)
    from dpcli.evidence.audit import all_cases, audit

    cases = [case for case in all_cases(budget) if (only or "").lower() in case.name.lower()]
    cases = [case for case in cases if case.name == only] or cases
    if not cases:
        raise UsageError(f"No audit has '{only}' in its name. Try --only Laplace, or --only mean.")
    with output.progress_bar("Auditing") as progress:
        report = audit(budget, cases, count, chosen_seed, progress)
    _show(report, format)
    if violated := [each.name for each in report.audits if each.violated]:
        output.complain(f"Violation: {'; '.join(violated)}.\nPublish nothing made by this build.")
        raise typer.Exit(VIOLATION_STATUS)


def _show(report: "AuditReport", format: str) -> None:
    if format == "table":
        output.write_rich(*_parts(report))
    elif format == "json":
        output.write_json(report.to_dict())
    elif format == "csv":
        header = [field.name for field in fields(report.audits[0])]
        output.write_csv(header, map(astuple, report.audits))
    else:
        output.write_plain((each.name, each.lower_bound) for each in report.audits)


def _parts(report: "AuditReport") -> Iterator["RenderableType"]:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    yield Text("Privacy loss that an observer was shown to reach", style="bold")
    table = Table("audit", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in ("trials", "δ", "claimed", "at least", ""):
        table.add_column(name, justify="right" if name else "left", no_wrap=True)
    for each in report.audits:
        numbers = f"{each.trials:,}", f"{each.delta:g}", f"{each.claimed:g}"
        style = "bold red" if each.violated else None
        table.add_row(each.name, *numbers, f"{each.lower_bound:.3g}", _verdict(each), style=style)
    yield table
    yield from (f"{each.name}: {each.note}." for each in report.audits if each.note)
    if any(_verdict(each) == "weak" for each in report.audits):
        yield "weak: too few trials to exceed this claim, whatever the leak. Raise --trials."
    outcome = "A claim was broken" if any(e.violated for e in report.audits) else "No leak found"
    yield Text(f"{outcome}.", style="bold")
    yield (
        f"The bounds hold together with {report.confidence:.1%} confidence. "
        "An audit can find a leak, but cannot prove that there is none."
    )


def _verdict(audit: "Audit") -> str:
    if audit.violated:
        return "FAIL"
    return "weak" if audit.ceiling <= audit.claimed else "ok"
