"""`dpcli study`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from dpcli.cli.help import Command, Group
from dpcli.cli.options import Explain, Files, Format, flags, flags_of, from_flags, with_options
from dpcli.cli.output import check_format, complain, progress_bar, write_facts, write_record
from dpcli.cli.showing import show_stored
from dpcli.cli.study_open import Directory, open_command, show_status
from dpcli.core.errors import UsageError
from dpcli.core.options import DATA, METHOD, OUTPUT, PRIVACY
from dpcli.core.request import ReadOptions
from dpcli.render.figures import check_plot
from dpcli.render.release import plot_release
from dpcli.render.study_words import outcome_facts, set_aside_lines
from dpcli.run.report.plan import Plan, ReportOptions
from dpcli.run.stored import restored, restored_report

if TYPE_CHECKING:
    from dpcli.study.messages import Study

study = typer.Typer(
    cls=Group,
    help="Estimate with the data left at each party.",
    epilog="The collector runs open; then the parties answer and the collector runs next, in turn.",
)


@study.command(
    "open",
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def open_(context: typer.Context) -> None:
    """Collector: start a study in a new folder."""
    # Which options there are depends on the command that is named, so they are parsed afresh.
    open_command(context.args).main(context.args, "dpcli study open", standalone_mode=False)


@study.command("answer", cls=Command)
@with_options(flags_of(ReadOptions))
def answer(
    directory: Directory,
    files: Files,
    party: Annotated[
        str | None, flags("--party", "ID", DATA, "Answer as this party, with all of the file.")
    ] = None,
    party_col: Annotated[
        str | None, flags("--party-col", "C", DATA, "Answer for every party in this column.")
    ] = None,
    ledger: Annotated[
        str | None, flags("--ledger", "FILE", PRIVACY, "Your ledger. Default: $DPCLI_LEDGER.")
    ] = None,
    allow_col: Annotated[
        list[str] | None,
        flags("--allow-col", "C", PRIVACY, "Refuse to read other columns. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, flags("--dry-run", "", PRIVACY, "Show what would be sent, and send nothing.")
    ] = False,
    format: Format = "table",
    **options: Any,
) -> None:
    """Party: answer the open round from your own file.

    Example: dpcli study answer trial north.csv --party north --ledger north.db
    """
    check_format(format)
    if party is None and party_col is None:
        raise UsageError("Say who answers: --party ID, or --party-col C for all in the file.")
    from dpcli.render.consent import announcement, statements
    from dpcli.run.engine import ledger_path
    from dpcli.study import party as role
    from dpcli.study.folder import Folder
    from dpcli.study.party_data import FileOwner

    if (accounts := ledger_path(ledger)) is None:
        raise UsageError(
            "A party answers only with a ledger. Add --ledger, after dpcli ledger init."
        )
    folder, owner = Folder(Path(directory)), FileOwner(party, party_col, allow_col or ())
    for path in filter(folder.holds, (*files, accounts)):
        raise UsageError(f"'{path}' lies in the study's folder, which is shared. Move it out.")
    with progress_bar("Reading") as progress:
        reading = from_flags(ReadOptions, options, progress=progress)
        offer = role.prepare(folder, files, reading, owner, accounts)
    outcome = role.Outcome()
    consent: list[str] = []

    def announce(sent: role.Offer) -> None:
        consent.extend(statements(sent, dry_run))
        for line in announcement(sent, consent):
            complain(line)

    if offer is not None:
        outcome = role.answer(folder, offer, accounts, announce, dry_run)
    if outcome.refusal is not None:
        complain(f"Warning: {outcome.refused:,} left out. {outcome.refusal}")
    record = {
        "answered": 0 if dry_run else outcome.answered,
        "repeated": outcome.repeated,
        "refused": outcome.refused,
        "round": None if offer is None else offer.round.round,
        "alpha": float(outcome.cost.alpha),
        "delta": float(outcome.cost.delta),
        "report": outcome.report,
    }
    if format == "table":
        write_facts(outcome_facts(outcome, offer is not None, dry_run))
    else:
        write_record(record | {"consent": consent}, format)


@study.command("next", cls=Command)
def next_(
    directory: Directory,
    force: Annotated[
        bool,
        flags("--force", "", METHOD, "Close the round without any answer, or a failed statistic."),
    ] = False,
    plot: Annotated[
        str | None, flags("--plot", "FILE", OUTPUT, "With the release, draw a PNG or SVG figure.")
    ] = None,
    out: Annotated[
        str | None, flags("--out", "DIR", OUTPUT, "With a report's release, write its folder.")
    ] = None,
    format: Format = "table",
    explain: Explain = False,
) -> None:
    """Collector: close the round, and write the next queries or the release.

    Example: dpcli study next trial
    """
    check_format(format)
    check_plot(plot)
    from dpcli.study.collector import advance
    from dpcli.study.folder import Folder

    folder = Folder(Path(directory))
    if plot is not None:
        _check_figure(folder.study())
    plan = None if out is None else _plan_for(folder.study(), out)
    step = advance(folder, force)
    for line in set_aside_lines(map(msgspec.structs.asdict, step.set_aside)):
        complain(f"Set aside: {line}")
    if step.unanswered:
        complain("No usable report has come, so the round stays open. --force closes it anyway.")
    if step.unexpected:
        complain(
            "Warning: this dpcli would ask another round, after an upgrade or an edit.\n"
            "If no party has it yet, delete its file and run this again."
        )
    if step.release is None:
        show_status(folder, format)
        return
    show_stored(step.release, format, explain)
    if plot is not None:
        plot_release(plot, restored(step.release))
    if plan is not None:
        _write_report(plan, step.release)


def _check_figure(opened: "Study") -> None:
    from dpcli.study.design import statistic_of

    if opened.command == ReportOptions.name:
        raise UsageError("A report has its figures in its page. Give --out DIR, not --plot.")
    statistic_of(opened).check_figure()


def _plan_for(opened: "Study", out: str) -> Plan:
    from dpcli.run.report.folder import check_folder
    from dpcli.study.members import plan_of

    if opened.command != ReportOptions.name:
        raise UsageError(
            f"--out is for a report, and this is a study of {opened.command}. Drop it."
        )
    plan = plan_of(opened, out)
    check_folder(out, plan.entries)
    return plan


def _write_report(plan: Plan, release: dict[str, Any]) -> None:
    from dpcli.render.report_folder import write_folder

    publication = restored_report(release)
    names = {each.name for each in publication.releases}
    entries = [each for each in plan.entries if each.name in names]
    write_folder(replace(plan, entries=entries), publication, complain)


@study.command("status", cls=Command)
def status(directory: Directory, format: Format = "table") -> None:
    """Say which round is open, who is awaited, and what was set aside.

    Example: dpcli study status trial
    """
    from dpcli.study.folder import Folder

    show_status(Folder(Path(directory)), check_format(format))
