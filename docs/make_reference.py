"""Writes commands.md from the program's own options: `python docs/make_reference.py`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from dpcli.cli.help import entries
from dpcli.cli.main import COMMANDS, build_app

OPENING = """# Command reference

Made from the code by `python docs/make_reference.py`. Every command also takes `--help`.
"""
# An option that this many commands have is listed once, at the top.
SHARED_BY = 5


def reference() -> str:
    commands = dict(_leaves("dpcli", typer.main.get_command(build_app(list(COMMANDS)))))
    counts = Counter(row for command in commands.values() for row in _rows(command))
    shared = [row for row, count in counts.items() if count >= SHARED_BY]
    parts = [OPENING, "## Shared options\n", _table(shared)]
    for name, command in commands.items():
        summary, _, example = command.help.partition("Example: ")
        rows = _rows(command)
        parts += [f"## {name}\n", f"{summary.strip()}\n"]
        if example:
            parts.append(f"```console\n{example.strip()}\n```\n")
        if own := [row for row in rows if row not in shared]:
            parts.append(_table(own))
        if flags := [row[0].split()[0].rstrip(",") for row in rows if row in shared]:
            parts.append(f"Shared options: {', '.join(f'`{flag}`' for flag in flags)}.\n")
    return "\n".join(parts)


def _leaves(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    children = getattr(command, "commands", {})
    if not children:
        yield name, command
    for word, child in children.items():
        yield from _leaves(f"{name} {word}", child)


def _rows(command: Any) -> list[tuple[str, str]]:
    return [(each.usage, each.meaning) for each in entries(command.params)]


def _table(rows: list[tuple[str, str]]) -> str:
    cells = [(f"`{usage}`", meaning) for usage, meaning in rows]
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in cells]
    return "| option | meaning |\n|---|---|\n" + "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(reference(), encoding="utf-8")
