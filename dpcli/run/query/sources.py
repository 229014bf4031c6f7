"""The names of a query's tables, which are known before any is opened."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from dpcli.core.errors import UsageError
from dpcli.core.options import as_names
from dpcli.statistics.statistic import RunOptions

Options = TypeVar("Options", bound=RunOptions)


def named_sources(source: Any) -> dict[str, Any]:
    """By each table's name in lower case. Files of one name are one table."""
    if isinstance(source, Mapping):
        return {str(name).casefold(): each for name, each in source.items()}
    found: dict[str, list[str]] = {}
    for each in _listed(source):
        if not isinstance(each, str | os.PathLike):
            raise UsageError("A frame needs a name: pass a mapping, such as {'visits': frame}.")
        name, equals, path = (typed := os.fspath(each)).partition("=")
        if not equals or os.path.exists(typed):
            name, path = os.path.basename(typed).partition(".")[0], typed
        found.setdefault("stdin" if typed == "-" else name.casefold(), []).append(path)
    return found


def check_apart(source: Any, public: Collection[str]) -> None:
    """A public table's values are shown as they are, so it must not be a private one too."""
    sides: dict[object, bool] = {}
    for name, files in named_sources(source).items():
        for each in _listed(files):
            same = os.path.realpath(each) if isinstance(each, str | os.PathLike) else id(each)
            if sides.setdefault(same, name in public) != (name in public):
                raise UsageError(
                    f"--public: {name} is given twice, as a public and as a private table. "
                    "Drop the public one."
                )


def files_of(source: Any) -> Any:
    """Without their names."""
    files = [file for each in named_sources(source).values() for file in _listed(each)]
    return files[0] if len(files) == 1 else files


def for_ledger(options: Options, source: Any) -> tuple[Options, Any]:
    """A ledger knows the user's column by its own name, whichever command names it."""
    user = next(iter(as_names(options.user_col)), None)
    table, dot, own = (user or "").partition(".")
    is_qualified = dot and table.casefold() in named_sources(source)
    return replace(options, user_col=own if is_qualified else user), files_of(source)


def _listed(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source] * (source is not None)
