"""`dpcli study open`, which takes the options of the statistic that it is given."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpcli.cli.help import Command
from dpcli.cli.options import Format, flags, flags_of, from_flags, with_options
from dpcli.cli.output import check_format, write_facts, write_record
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.options import DATA, flag
from dpcli.render.study_words import status_facts
from dpcli.statistics import STATISTICS
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.study.folder import Folder

Directory = Annotated[str, typer.Argument(metavar="DIR", help="The study's folder.")]
NO_PLOT = "there is no release yet. Give it to study next"


def open_command(words: Sequence[str]) -> Any:
    """The command line's parser, with the options of the statistic that `words` name."""
    declared = STATISTICS[_named_command(words)]
    unused = {name: each.not_in_study for name, (each, _) in declared.declared().items()}
    unused = {name: reason for name, reason in unused.items() if reason} | {"plot": NO_PLOT}
    hidden_plot = Annotated[str | None, typer.Option(hidden=True)]

    @with_options(flags_of(declared, hidden=unused) | {"plot": hidden_plot})
    def open_(
        directory: Directory,
        command: Annotated[
            str, typer.Argument(metavar="COMMAND", help=f"{', '.join(STATISTICS)}.")
        ],
        parties: Annotated[str, flags("--parties", "FILE", DATA, "One party id a line.")],
        format: Format = "table",
        **options: Any,
    ) -> None:
        """Start a study in a new folder, under user-ldp or federated.

        It takes the options of COMMAND; name one to see them.

        Example: dpcli study open trial mean --parties ids.txt --value-col x --bounds 0:9 --alpha 1
        """
        named = STATISTICS[check_choice("COMMAND", command, STATISTICS)]
        check_format(format)
        for name, reason in unused.items():
            if options[name] is not None:
                raise UsageError(f"study open has no use for {flag(name)}: {reason}.")
        _open(Path(directory), from_flags(named, options), parties, format)

    app = typer.Typer(add_completion=False)
    app.command(cls=Command, context_settings={"help_option_names": ["--help", "-h"]})(open_)
    return typer.main.get_command(app)


def _named_command(words: Sequence[str]) -> str:
    """The folder, or an option's value, may be called `mean` too."""
    pairs = zip(["", *words], words, strict=False)
    free = [word for before, word in pairs if "=" in before or not before.startswith("--")]
    return next((word for word in reversed(free) if word in STATISTICS), "mean")


def _open(path: Path, statistic: Statistic[Any], parties: str, format: str) -> None:
    from dpcli.study.collector import open_study
    from dpcli.study.folder import Folder

    open_study(Folder(path), statistic, parties)
    show_status(Folder(path), format)


def show_status(folder: "Folder", format: str) -> None:
    from dpcli.study.status import status

    if format == "table":
        write_facts(status_facts(status(folder)))
    else:
        write_record(status(folder), format)
