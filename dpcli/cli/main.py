"""Finds the command, runs it, and turns refusals into exit statuses."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer

from dpcli.cli.help import Command, Group
from dpcli.cli.output import complain, write
from dpcli.cli.rate import rate
from dpcli.core.errors import DpcliError, reason
from dpcli.core.pipes import keeping_pipes
from dpcli.core.version import __version__

HELP_FLAGS = ["--help", "-h"]
EXAMPLE = "Example: dpcli mean data.csv --user-col id --alpha 0.5"


KNOWN_AS = {
    "median": "quantile, which gives the median by default",
    **dict.fromkeys(("percentile", "percentiles"), "quantile --quantile Q"),
    **dict.fromkeys(("std", "stddev", "stdev"), "sd"),
    **dict.fromkeys(("corr", "cor"), "correlation"),
    **dict.fromkeys(("avg", "average"), "mean"),
    "var": "variance",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        write(f"dpcli {__version__}\n")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Estimate statistics from CSV files under user-level differential privacy."""


def _bare_app() -> typer.Typer:
    app = typer.Typer(cls=Group, epilog=EXAMPLE)
    app.callback()(_root)
    return app


def build_app(loaded: Sequence[str]) -> typer.Typer:
    """The program. Commands not in `loaded` are only listed, which keeps start-up short."""
    from dpcli.cli.commands import COMMANDS
    from dpcli.cli.estimating import command_of
    from dpcli.statistics import STATISTICS

    app = _bare_app()
    for name, (panel, summary, command) in COMMANDS.items():
        listing: dict[str, Any] = {"name": name, "short_help": summary, "rich_help_panel": panel}
        if name not in loaded:
            app.command(**listing)(lambda: None)
        elif isinstance(command, typer.Typer):
            app.add_typer(command, **listing)
        else:
            app.command(cls=Command, **listing)(
                command_of(command) if name in STATISTICS else command
            )
    return app


def _app_for(arguments: Sequence[str]) -> tuple[typer.Typer, list[str]]:
    """The program for this command line, and the command that it names, if any."""
    if list(arguments[:1]) == ["rate"]:  # a look-up, which need not wait for any statistic to load
        app = _bare_app()
        app.command("rate", cls=Command)(rate)
        return app, ["rate"]
    from dpcli.cli.commands import COMMANDS

    named = [word for word in arguments if word in COMMANDS][:1]
    return build_app(list(COMMANDS) if "_DPCLI_COMPLETE" in os.environ else named), named


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    if arguments and arguments[0] in KNOWN_AS:
        complain(f"Error: there is no command {arguments[0]}. Use dpcli {KNOWN_AS[arguments[0]]}.")
        return 2
    app, named = _app_for(arguments)
    command = typer.main.get_command(app)
    try:
        words = list(arguments) or ["--help"]
        with keeping_pipes():
            status = command.main(
                words, "dpcli", standalone_mode=False, help_option_names=HELP_FLAGS
            )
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
    except OSError as error:  # as when typer itself prints
        with suppress(DpcliError):
            write("")
        complain(f"Error: {reason(error)}. Check the disk, and where the output goes.")
        return 1
    except MemoryError:
        complain("Error: this run needs more memory than there is. Choose fewer columns or files.")
        return 1
    return status or 0


def _mute_libraries() -> None:
    """Keep standard error for Python. polars writes its panics there, and they may quote a cell."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    shown, encoding = (2, sys.stderr.encoding) if sys.stderr else (nowhere, None)
    sys.stderr = open(os.dup(shown), "w", buffering=1, encoding=encoding)  # noqa: SIM115
    os.dup2(nowhere, 2)


def main() -> NoReturn:
    _mute_libraries()
    if sys.stdout is None:  # refused before any budget is spent
        complain("Error: standard output is closed. Send it to a file or a pipe.")
        sys.exit(1)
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
