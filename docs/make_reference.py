"""Writes commands.md and dpcli/__init__.pyi from the options: `python docs/make_reference.py`."""

import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import dpcli
from dpcli.cli.help import entries
from dpcli.cli.main import COMMANDS, build_app
from dpcli.functions import FUNCTIONS, keywords_of

OPENING = """# Command reference

Made from the code by `python docs/make_reference.py`. Every command also takes `--help`.
"""
# An option that this many commands have is listed once, at the top.
SHARED_BY = 5
STUB = Path(__file__).parent.parent / "dpcli" / "__init__.pyi"
STUB_OPENING = """# For editors and type checkers. Made by `python docs/make_reference.py`.
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from os import PathLike
from typing import Any

from dpcli.core.errors import BudgetError, DpcliError, FileError, UsageError
from dpcli.publication.plan import PlanSource
from dpcli.rates.rate import rate
from dpcli.tables import Source
"""
FIRST_PARAMETERS = {"plan": "PlanSource", "source": "Source"}


def reference() -> str:
    commands = dict(_leaves("dpcli", typer.main.get_command(build_app(list(COMMANDS)))))
    counts = Counter(row for command in commands.values() for row in _rows(command))
    shared = [row for row, count in counts.items() if count >= SHARED_BY]
    parts = [OPENING, "## Shared options\n", _table(shared)]
    for name, command in commands.items():
        summary, _, example = command.help.partition("Example: ")
        rows = _rows(command)
        summary = re.sub(r"(?m)^  ", "    ", summary)  # what help indents is a block of code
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


def stub() -> str:
    functions = [getattr(dpcli, name) for name in FUNCTIONS]
    records = {inspect.signature(each).return_annotation for each in functions}
    imports = sorted(f"from {each.__module__} import {each.__name__}\n" for each in records)
    names = f"\n__all__ = {dpcli.__all__}\n__version__: str\n"
    return "".join([STUB_OPENING, *imports, names, *map(_definition, functions)])


def _definition(function: Any) -> str:
    signature = inspect.signature(function)
    lines = [
        f"{name}: {kind}" for name, kind in FIRST_PARAMETERS.items() if name in signature.parameters
    ]
    lines += ["*", *map(_spelled, keywords_of(FUNCTIONS[function.__name__]))]
    return (
        f"\ndef {function.__name__}(\n"
        + "".join(f"    {line},\n" for line in lines)
        + f") -> {signature.return_annotation.__name__}:\n"
        + textwrap.indent(f'"""{function.__doc__}\n"""\n', "    ")
    )


def _spelled(parameter: inspect.Parameter) -> str:
    """As in the source, with no module before the name of a type."""
    return re.sub(r"\b(collections\.abc|typing|fractions|os)\.", "", str(parameter))


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
    Path(__file__).with_name("commands.md").write_text(reference(), encoding="utf-8")
