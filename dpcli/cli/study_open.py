"""`dpcli study open`, which borrows its options from the command that it is given."""

from collections.abc import Sequence
from importlib import import_module
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import typer

from dpcli.cli import options as shared
from dpcli.cli.options import DATA, option
from dpcli.cli.output import check_format, complain
from dpcli.cli.quick import QuickCommand
from dpcli.cli.study_words import opening_warnings, show_status
from dpcli.core.errors import UsageError, check_choice
from dpcli.study.folder import Folder
from dpcli.study.messages import CommandName

COMMANDS = get_args(CommandName)
Directory = Annotated[str, typer.Argument(metavar="DIR", help="The study's folder.")]

# The options of a command on one file that a collector has no use for, and why.
MISPLACED = {
    "seed": "the parties draw their own noise. Drop it",
    "ledger": "each party charges its own. Give it to study answer",
    "plot": "there is no release yet. Give it to study next",
    **dict.fromkeys(
        (*shared.DIALECT, *shared.CLUSTER), "the collector reads no table. Give it to study answer"
    ),
}


def open_command(words: Sequence[str]) -> Any:
    """The command line's parser, with the options of the command that `words` name."""

    def open_(
        directory: Directory,
        command: Annotated[str, typer.Argument(metavar="COMMAND", help=f"{', '.join(COMMANDS)}.")],
        parties: Annotated[str, option("--parties", "FILE", DATA, "One party id a line.")],
        format: shared.Format = "table",
        **options: Any,
    ) -> None:
        """Start a study in a new folder, under user-ldp or federated.

        It takes the options of COMMAND; name one to see them.

        Example: dpcli study open trial mean --parties ids.txt --value-col x --bounds 0:9 --alpha 1
        """
        name = cast(CommandName, check_choice("COMMAND", command, COMMANDS))
        _open(Folder(Path(directory)), name, parties, check_format(format), options)

    own = list(signature(open_).parameters.values())[:-1]
    borrowed = _options_of(_named_command(words))
    open_.__signature__ = signature(open_).replace(parameters=[*own, *borrowed])  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command(cls=QuickCommand, context_settings={"help_option_names": ["--help", "-h"]})(open_)
    return typer.main.get_command(app)


def _named_command(words: Sequence[str]) -> str:
    """The folder, or an option's value, may be called `mean` too."""
    pairs = zip(["", *words], words, strict=False)
    free = [word for before, word in pairs if "=" in before or not before.startswith("--")]
    return next((word for word in reversed(free) if word in COMMANDS), COMMANDS[0])


def _options_of(command: str) -> list[Parameter]:
    name = command.replace("-", "_")
    function = getattr(import_module(f"dpcli.cli.{name}"), name)
    hidden = Annotated[str | None, typer.Option(hidden=True)]
    return [
        each.replace(annotation=hidden) if each.name in MISPLACED else each
        for each in signature(function).parameters.values()
        if each.name not in ("files", "format")
    ]


def _open(
    folder: Folder, command: CommandName, parties: str, format: str, options: dict[str, Any]
) -> None:
    for name, reason in MISPLACED.items():
        if options.get(name) is not None:
            raise UsageError(f"study open has no use for --{name.replace('_', '-')}: {reason}.")
    from dpcli.study.collector import open_study

    for warning in opening_warnings(open_study(folder, command, parties, options)):
        complain(f"Warning: {warning}")
    show_status(folder, format)
