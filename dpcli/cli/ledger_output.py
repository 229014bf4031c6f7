"""Printing what `ledger` and `study` keep: flat records, and releases that were stored as JSON."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from textwrap import wrap
from typing import Any, get_args

from dpcli.cli import output
from dpcli.cli.output import printable
from dpcli.cli.release import View, show
from dpcli.core.errors import FileError
from dpcli.core.release import Release


def show_record(record: Mapping[str, Any], format: str) -> None:
    """In any format but the table. Only `json` holds the record's lists."""
    flat = {name: _cell(value) for name, value in record.items() if not isinstance(value, list)}
    if format == "json":
        output.write_json(record)
    elif format == "csv":
        output.write_csv(list(flat), [list(flat.values())])
    else:
        output.write_plain(flat.items())


def _cell(value: Any) -> Any:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else value


def write_facts(rows: Iterable[tuple[str, str]]) -> None:
    """Labels beside their texts, if they have any. Loading rich would slow every round."""
    texts = [(label, printable(text)) for label, text in rows if text]
    margin = max(len(label) for label, _ in texts) + 2
    for label, text in texts:
        lines = wrap(text, output.WIDTH - margin, break_on_hyphens=False)
        output.write(label.ljust(margin) + ("\n" + " " * margin).join(lines) + "\n")


def budget_words(alpha: float, delta: float) -> str:
    return f"α = {alpha:.12g}" + (f", δ = {delta:.12g}" if delta else "")


def show_stored(stored: dict[str, Any], format: str) -> None:
    """Print a stored release as its command did."""
    if format == "json":
        output.write_json(stored)
        return
    release = restored(stored)
    show(release, view_of(release.command), format)


def view_of(command: str) -> View[Release]:
    return import_module(f"dpcli.cli.{_module(command)}").VIEW


def restored(stored: dict[str, Any]) -> Release:
    """The record, of whichever kind of release has exactly these fields."""
    import pkgutil

    from dpcli import api
    from dpcli.study.codec import MalformedError, decode
    from dpcli.study.messages import CommandName

    if stored.get("command") in get_args(CommandName):
        # A command's record is in its own module, or in one that only some of its runs load.
        others = (each.name for each in pkgutil.iter_modules(api.__path__))
        for module in (_module(stored["command"]), *others):
            import_module(f"{api.__name__}.{module}")
            for kind in _kinds(Release):
                with suppress(MalformedError):
                    return decode(kind, stored)
    raise FileError("This dpcli cannot draw that stored release. Read it with --format json.")


def _module(command: str) -> str:
    return command.replace("-", "_")


def _kinds(kind: type[Release]) -> Iterator[type[Release]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _kinds(child)
