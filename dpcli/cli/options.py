"""Flags for typer: those declared in a dataclass, and those of the other commands.

Numbers arrive as text, so that `core.numbers` alone says what one may be.
"""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar

import typer

from dpcli.cli.output import FORMATS
from dpcli.core.numbers import SEED, from_text
from dpcli.core.options import OUTPUT, Options, flag
from dpcli.run.lists import with_lists_read

Function = TypeVar("Function", bound=Callable[..., None])
Declared = TypeVar("Declared", bound=Options)


def flags(
    names: str, metavar: str, panel: str, help: str, choices: Iterable[str] = (), **more: Any
) -> Any:
    """An option in a help panel. `choices` only feed shell completion: the library checks them."""
    if offered := list(choices):
        more["autocompletion"] = lambda: offered
    return typer.Option(*names.split(), metavar=metavar, rich_help_panel=panel, help=help, **more)


def expanded(names: list[str]) -> list[str]:
    """Windows' shells leave * and ? to the program, and no name there may hold either."""
    from glob import glob

    return [each for name in names for each in sorted(glob(name.replace("[", "[[]"))) or [name]]


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="Tables to read; - is standard input.",
        callback=expanded if os.name == "nt" else None,
    ),
]
Format = Annotated[str, flags("--format", "F", OUTPUT, "table, json, csv or plain.", FORMATS)]
Explain = Annotated[
    bool, flags("--explain", "", OUTPUT, "Also show how the budget was spent, and more error bars.")
]
Plot = Annotated[str | None, flags("--plot", "FILE", OUTPUT, "Also draw a PNG or SVG figure.")]


def flags_of(options: type[Options], hidden: Collection[str] = ()) -> dict[str, Any]:
    """The annotation with which typer takes each declared option."""
    annotations: dict[str, Any] = {}
    for name, (each, default) in options.declared().items():
        help = each.help + ("" if default is None else f" Default: {default}.")
        names = f"{flag(name)} {each.alias}"
        details = flags(names, each.metavar, each.panel, help, each.choices, hidden=name in hidden)
        kind = list[str] if each.repeatable else str if each.metavar else bool
        annotations[name] = Annotated[kind | None, details]
    return annotations


def from_flags(options: type[Declared], typed: Mapping[str, Any], **more: Any) -> Declared:
    return options(**with_lists_read(options, typed_options(options, typed)), **more)


def typed_options(options: type[Options], typed: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as keywords."""
    given = {name: value for name, value in typed.items() if value is not None}
    for name, (each, _) in options.declared().items():
        if each.number and name in given:
            given[name] = (
                list(map(from_text, given[name])) if each.repeatable else from_text(given[name])
            )
    return given


def read_seed(typed: str | None) -> int | None:
    return None if typed is None else SEED.read("--seed", typed)


def with_options(annotations: Mapping[str, Any]) -> Callable[[Function], Function]:
    """Give a command these options too. It receives them in its `**options`."""

    def extend(command: Function) -> Function:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in annotations.items()
        ]
        command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        return command

    return extend
