"""`dpcli study open`, which takes the options of the statistic that it is given."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpcli.cli.help import Command
from dpcli.cli.options import Format, flags, flags_of, from_flags, typed_options, with_options
from dpcli.cli.output import check_format, complain, write_facts, write_record
from dpcli.cli.report import PlanFile
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.numbers import from_text
from dpcli.core.options import DATA, flag
from dpcli.render.study_words import status_facts
from dpcli.run.report.plan import ReportOptions, read_plan
from dpcli.statistics import STATISTICS
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.study.folder import Folder

Directory = Annotated[str, typer.Argument(metavar="DIR", help="The study's folder.")]
COMMANDS = [*STATISTICS, ReportOptions.name]
Named = Annotated[str, typer.Argument(metavar="COMMAND", help=f"{', '.join(COMMANDS)} PLAN.")]
Parties = Annotated[str, flags("--parties", "FILE", DATA, "One party id a line.")]
NO_PLOT = "there is no release yet. Give it to study next"


def open_command(words: Sequence[str]) -> Any:
    """The command line's parser, with the options of the command that `words` name."""
    named = _named_command(words)
    declared = STATISTICS.get(named, ReportOptions)
    unused = {name: each.not_in_study for name, (each, _) in declared.declared().items()}
    unused = {name: reason for name, reason in unused.items() if reason} | {"plot": NO_PLOT}
    options = flags_of(declared, hidden=unused)
    options["plot"] = Annotated[str | None, typer.Option(hidden=True)]
    options["rounds"] = flags_of(Statistic)["rounds"]

    def check(command: str, format: str, typed: dict[str, Any]) -> None:
        if check_choice("COMMAND", command, COMMANDS) != named:
            raise UsageError("Put the options last: dpcli study open DIR COMMAND, and then those.")
        check_format(format)
        for name, reason in unused.items():
            if typed[name] is not None:
                raise UsageError(f"study open has no use for {flag(name)}: {reason}.")

    def open_statistic(
        directory: Directory,
        command: Named,
        parties: Parties,
        format: Format = "table",
        **typed: Any,
    ) -> None:
        """Start a study in a new folder, under user-ldp or federated.

        It takes the options of COMMAND; name one to see them.

        Example: dpcli study open trial mean --parties ids.txt --value-col x --bounds 0:9 --alpha 1
        """
        check(command, format, typed)
        _open(Path(directory), from_flags(STATISTICS[command], typed), parties, format)

    def open_report(
        directory: Directory,
        command: Named,
        plan: PlanFile,
        parties: Parties,
        format: Format = "table",
        **typed: Any,
    ) -> None:
        """Start a study of all of a plan's statistics, which share their rounds.

        PLAN is as for dpcli report. Each statistic must name its columns.

        Example: dpcli study open trial report plan.toml --parties ids.txt --alpha 1
        """
        check(command, format, typed)
        _open_report(Path(directory), plan, typed, parties, format)

    open_ = with_options(options)(open_statistic if named in STATISTICS else open_report)
    app = typer.Typer(add_completion=False)
    app.command(cls=Command, context_settings={"help_option_names": ["--help", "-h"]})(open_)
    return typer.main.get_command(app)


def _named_command(words: Sequence[str]) -> str:
    """The folder, a plan or an option's value may be called `mean` too."""
    pairs = zip(["", *words], words, strict=False)
    free = [word for before, word in pairs if "=" in before or not before.startswith("--")]
    if free[1:2] == [ReportOptions.name]:
        return ReportOptions.name
    return next((word for word in reversed(free) if word in COMMANDS), "mean")


def _open(path: Path, statistic: Statistic[Any], parties: str, format: str) -> None:
    from dpcli.study.collector import open_study
    from dpcli.study.folder import Folder

    open_study(Folder(path), statistic, parties)
    show_status(Folder(path), format)


def _open_report(path: Path, source: str, typed: dict[str, Any], parties: str, format: str) -> None:
    from dpcli.run.report.folder import check_names
    from dpcli.study.collector import open_report
    from dpcli.study.design import common_of
    from dpcli.study.folder import Folder

    most = typed.pop("rounds")
    rounds = (
        None
        if most is None
        else Statistic.declared()["rounds"][0].checked("--rounds", from_text(most))
    )
    plan = read_plan(source, typed_options(ReportOptions, typed), common_of)
    open_report(Folder(path), plan, parties, rounds)
    try:
        check_names(plan.entries)
    except UsageError as error:  # once the parties have answered, no name can be changed
        complain(f"Warning: study next --out will refuse this study. {error}")
    show_status(Folder(path), format)


def show_status(folder: "Folder", format: str) -> None:
    from dpcli.study.status import status

    if format == "table":
        write_facts(status_facts(status(folder)))
    else:
        write_record(status(folder), format)
