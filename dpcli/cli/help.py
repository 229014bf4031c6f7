"""`--help`. Typer's own shows Python's types, which mean nothing to someone at a shell."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from typer.core import TyperCommand, TyperGroup

from dpcli.cli import output
from dpcli.core.options import DATA, METHOD, OUTPUT, PRIVACY, READING

if TYPE_CHECKING:
    from rich.console import RenderableType

ARGUMENTS, OPTIONS = "Arguments", "Options"
# Other panels come between the arguments and these.
LAST_PANELS = (DATA, PRIVACY, METHOD, OUTPUT, READING, OPTIONS)


class Entry(NamedTuple):
    panel: str
    usage: str
    meaning: str


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        arguments = [each.usage for each in entries(self.params) if each.panel == ARGUMENTS]
        _show(self, ctx, arguments, [])


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands: Mapping[str, Any] = self.commands
        listed = [
            Entry(_panel(each, "Commands"), name, each.short_help or each.help.partition("\n")[0])
            for name, each in commands.items()
        ]
        _show(self, ctx, ["COMMAND ..."], listed)


def entries(parameters: Iterable[Any]) -> Iterator[Entry]:
    for each in parameters:
        default = "" if each.default in (None, False) else f" Default: {each.default}."
        meaning = f"{each.help}{default}"
        if each.param_type_name == "argument":
            usage = each.metavar + "..." * (each.nargs != 1)
            yield Entry(ARGUMENTS, usage if each.required else f"[{usage}]", meaning)
        elif not each.hidden:
            usage = f"{', '.join(each.opts)} {each.metavar or ''}".rstrip()
            yield Entry(_panel(each, OPTIONS), usage, meaning + " Required." * each.required)


def _panel(holder: Any, default: str) -> str:
    return holder.rich_help_panel if isinstance(holder.rich_help_panel, str) else default


def _show(command: Any, context: Any, arguments: list[str], commands: list[Entry]) -> None:
    from rich.text import Text

    rows = [*commands, *entries(command.get_params(context))]
    panels = sorted(
        dict.fromkeys(each.panel for each in rows),
        key=lambda name: LAST_PANELS.index(name) if name in LAST_PANELS else -1,
    )
    output.write_rich(
        Text(" ".join(["Usage:", context.command_path, "[OPTIONS]", *arguments]), "bold"),
        "",
        command.help,
        "",
        *(_boxed(name, [each for each in rows if each.panel == name]) for name in panels),
        *(["", command.epilog] if command.epilog else []),
    )


def _boxed(title: str, rows: list[Entry]) -> "RenderableType":
    from rich.panel import Panel
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold cyan", no_wrap=True)
    for each in rows:
        table.add_row(each.usage, each.meaning)
    return Panel(table, title=Text(title), title_align="left", border_style="dim")
