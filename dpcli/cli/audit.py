"""`dpcli audit`."""

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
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

    from dpcli.evidence.audit import AuditReport

SEARCH = "Search"
VIOLATION_STATUS = 4
TRIALS = whole(100_000, 100, 10**7)
CSV_COLUMNS = ("name", "claimed", "lower_bound", "delta", "trials", "ceiling", "violated", "note")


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
    """Search mechanisms, estimators and releases for a privacy leak. Status 4 if one is found.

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
        output.write_csv(CSV_COLUMNS, map(attrgetter(*CSV_COLUMNS), report.audits))
    else:
        output.write_plain((each.name, each.lower_bound) for each in report.audits)


def _parts(report: "AuditReport") -> Iterator["RenderableType"]:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    yield Text("Privacy loss that an observer was shown to reach", style="bold")
    table = Table("audit", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in ("trials", "δ", "claimed", "at least"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    for each in report.audits:
        numbers = f"{each.trials:,}", f"{each.delta:g}", f"{each.claimed:g}"
        style = "bold red" if each.violated else None
        table.add_row(each.name, *numbers, f"{each.lower_bound:.3g}", each.verdict, style=style)
    yield table
    yield from (f"{each.name}: {each.note}." for each in report.audits if each.note)
    yield from _legend(report)
    outcome = "A claim was broken" if any(e.violated for e in report.audits) else "No leak found"
    counts = Counter(each.verdict for each in report.audits)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    yield Text(f"{outcome}: {tally}.", style="bold")
    yield (
        f"The bounds hold together with {report.confidence:.1%} confidence. "
        "An audit can find a leak, but cannot prove that there is none."
    )


def _legend(report: "AuditReport") -> Iterator[str]:
    from dpcli.evidence.audit import Verdict

    if any(each.verdict == Verdict.OK for each in report.audits):
        yield "ok: the same audit fails when the noise is halved."
    unsure = [each for each in report.audits if each.verdict == Verdict.INCONCLUSIVE]
    if unsure:
        yield "inconclusive: it may pass with half the noise too, and shows only a gross leak."
    if blind := sum(each.trials > 0 and each.ceiling <= each.claimed for each in unsure):
        yield f"{blind} had too few trials to exceed the claim, whatever the leak. Raise --trials."
