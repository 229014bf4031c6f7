"""`dpcli study`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dpcli.cli import options as shared
from dpcli.cli.figures import check_plot
from dpcli.cli.ledger_output import restored, show_record, show_stored, view_of, write_facts
from dpcli.cli.options import DATA, METHOD, OUTPUT, PRIVACY, option, with_options
from dpcli.cli.output import check_format, complain, progress_bar
from dpcli.cli.quick import QuickCommand, QuickGroup
from dpcli.cli.study_open import Directory, open_command
from dpcli.cli.study_words import announce, outcome_facts, set_aside_lines, show_status
from dpcli.core.errors import UsageError
from dpcli.study.folder import Folder

study = typer.Typer(
    cls=QuickGroup,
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


@study.command("answer", cls=QuickCommand)
@with_options(shared.DIALECT, shared.CLUSTER)
def answer(
    directory: Directory,
    files: shared.Files,
    party: Annotated[
        str | None, option("--party", "ID", DATA, "Answer as this party, with all of the file.")
    ] = None,
    party_col: Annotated[
        str | None, option("--party-col", "C", DATA, "Answer for every party in this column.")
    ] = None,
    ledger: Annotated[
        str | None, option("--ledger", "FILE", PRIVACY, "Your ledger. Default: $DPCLI_LEDGER.")
    ] = None,
    allow_col: Annotated[
        list[str] | None,
        option("--allow-col", "C", PRIVACY, "Refuse to read other columns. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, option("--dry-run", "", PRIVACY, "Show what would be sent, and send nothing.")
    ] = False,
    format: shared.Format = "table",
    **options: Any,
) -> None:
    """Party: answer the open round from your own file.

    Example: dpcli study answer trial north.csv --party north --ledger north.db
    """
    check_format(format)
    if party is None and party_col is None:
        raise UsageError("Say who answers: --party ID, or --party-col C for all in the file.")
    from dpcli.api.options import read_options
    from dpcli.api.run import ledger_path
    from dpcli.study import party as role
    from dpcli.study.holding import Holder

    if (accounts := ledger_path(ledger)) is None:
        raise UsageError(
            "A party answers only with a ledger. Add --ledger, after dpcli ledger init."
        )
    folder, holder = Folder(Path(directory)), Holder(party, party_col, allow_col or ())
    for path in filter(folder.holds, (*files, accounts)):
        complain(f"Warning: '{path}' lies in the study's folder. Move it before that is shared.")
    with progress_bar("Reading") as progress:
        reading = read_options({**options, "progress": progress})  # type: ignore[typeddict-item]
        offer = role.prepare(folder, files, reading, holder, accounts)
    outcome = role.Outcome()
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
        show_record(record, format)


@study.command("next", cls=QuickCommand)
def next_(
    directory: Directory,
    force: Annotated[
        bool, option("--force", "", METHOD, "Close the round even if no report has come.")
    ] = False,
    plot: Annotated[
        str | None, option("--plot", "FILE", OUTPUT, "With the release, draw a PNG or SVG figure.")
    ] = None,
    format: shared.Format = "table",
) -> None:
    """Collector: close the round, and write the next queries or the release.

    Example: dpcli study next trial
    """
    check_format(format)
    check_plot(plot)
    from dpcli.study.collector import advance

    folder = Folder(Path(directory))
    draw = None if plot is None else view_of(command := folder.study().command).draw
    if plot is not None and draw is None:
        raise UsageError(f"A study of {command} has no figure. Drop --plot.")
    step = advance(folder, force)
    for line in set_aside_lines(step.set_aside):
        complain(f"Set aside: {line}")
    if step.unanswered:
        complain("No usable report has come, so the round stays open. --force closes it anyway.")
    if step.release is None:
        show_status(folder, format)
        return
    show_stored(step.release, format)
    if plot is not None and draw is not None:
        draw(plot, restored(step.release))


@study.command("status", cls=QuickCommand)
def status(directory: Directory, format: shared.Format = "table") -> None:
    """Say which round is open, who is awaited, and what was set aside.

    Example: dpcli study status trial
    """
    show_status(Folder(Path(directory)), check_format(format))
