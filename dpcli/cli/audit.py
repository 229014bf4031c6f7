"""`dpcli audit`."""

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
    from dpcli.evidence.audit import AuditReport

SEARCH = "Search"
VIOLATION_STATUS = 4
TRIALS = whole(100_000, 100, 10**7)
CSV_COLUMNS = (
    "name",
    "claimed",
    "lower_bound",
    "delta",
    "trials",
    "ceiling",
    "violated",
    "note",
    "verdict",
    "half_noise_bound",
)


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
        from dpcli.render.audit import parts

        output.write_rich(*parts(report))
    elif format == "json":
        output.write_json(report.to_dict())
    elif format == "csv":
        output.write_csv(CSV_COLUMNS, map(attrgetter(*CSV_COLUMNS), report.audits))
    else:
        output.write_plain((each.name, each.lower_bound) for each in report.audits)
