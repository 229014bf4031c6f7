"""The entry point: finds the command, runs it, and turns refusals into exit statuses."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from dpcli import __version__
from dpcli.cli.output import complain
from dpcli.cli.quick import QuickCommand, QuickGroup
from dpcli.core.errors import DpcliError

# Name: help panel and summary. The command itself is `dpcli.cli.NAME:NAME`, a function or a group.
COMMANDS = {
    "mean": ("Estimate", "Mean of one or several columns."),
    "sparse-mean": ("Estimate", "Mean of many coordinates, few of them non-zero."),
    "density": ("Estimate", "Density, distribution function and quantiles of a column."),
    "curve": ("Estimate", "Mean curve over time, from a few points a subject."),
    "regress": ("Estimate", "Linear regression across sites, dense or sparse."),
    "rate": ("Plan and check", "Look up a minimax rate, or plan a study. Reads no data."),
    "simulate": ("Plan and check", "Measure the error on generated data, beside the rate."),
    "audit": ("Plan and check", "Search the shipped mechanisms for a privacy leak."),
    "inspect": ("Plan and check", "Show how a file is read. Exact, so never for publication."),
    "ledger": ("Deploy", "Keep a privacy budget across runs."),
    "study": ("Deploy", "Estimate with the data left at each party."),
}
HELP_FLAGS = ["--help", "-h"]
EXAMPLE = "Example: dpcli mean data.csv --user-col id --alpha 0.5 --model user-ldp"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"dpcli {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Estimate statistics from CSV files under user-level differential privacy."""


def build_app(loaded: Sequence[str]) -> typer.Typer:
    """The program. Commands not in `loaded` are only listed, which keeps start-up short."""
    app = typer.Typer(cls=QuickGroup, epilog=EXAMPLE)
    app.callback()(_root)
    for name, (panel, summary) in COMMANDS.items():
        if name not in loaded:
            app.command(name, short_help=summary, rich_help_panel=panel)(lambda: None)
            continue
        identifier = name.replace("-", "_")
        command = getattr(import_module(f"dpcli.cli.{identifier}"), identifier)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=summary, rich_help_panel=panel)
        else:
            app.command(name, cls=QuickCommand, short_help=summary, rich_help_panel=panel)(command)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    completing = "_DPCLI_COMPLETE" in os.environ
    named = [word for word in arguments if word in COMMANDS][:1]
    command = typer.main.get_command(build_app(list(COMMANDS) if completing else named))
    try:
        words = list(arguments) or ["--help"]
        status = command.main(words, "dpcli", standalone_mode=False, help_option_names=HELP_FLAGS)
    except DpcliError as error:
        complain(f"Error: {error}")
        return error.status
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        path = context.command_path if context else " ".join(["dpcli", *named])
        complain(f"Error: {error.format_message()}\nSee {path} --help.")
        return error.exit_code
    except typer.Abort:
        return 130
    except MemoryError:
        complain("Error: this run needs more memory than there is. Choose fewer columns or files.")
        return 1
    return status or 0


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        # A console that lacks α or ± should still get its answer.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Imports make many objects and little garbage, so collecting seldom shortens the start.
    gc.set_threshold(200_000)
    # Our matrices are small, and idle BLAS threads would take the cores from the reader.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # spares a last collection
    sys.exit(status)
