"""The table of `dpcli audit`."""

from collections import Counter
from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from dpcli.evidence.audit import AuditReport, Verdict


def parts(report: AuditReport) -> Iterator[RenderableType]:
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


def _legend(report: AuditReport) -> Iterator[str]:
    if any(each.verdict == Verdict.OK for each in report.audits):
        yield "ok: the same audit fails when the noise is halved."
    unsure = [each for each in report.audits if each.verdict == Verdict.INCONCLUSIVE]
    if unsure:
        yield "inconclusive: it may pass with half the noise too, and shows only a gross leak."
    if blind := sum(each.trials > 0 and each.ceiling <= each.claimed for each in unsure):
        yield f"{blind} had too few trials to exceed the claim, whatever the leak. Raise --trials."
