"""Writing to the two streams, in the four formats, with users' text kept as text."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import wrap
from typing import TYPE_CHECKING, Any

from dpcli.core.errors import check_choice
from dpcli.core.text import csv_text, json_text
from dpcli.core.text import printable as printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from dpcli.core.progress import Progress

FORMATS = ("table", "json", "csv", "plain")
WIDTH = 80
# Work that ends sooner than this shows no progress bar.
PROGRESS_AFTER_SECONDS = 1.0


def check_format(name: str) -> str:
    return check_choice("--format", name, FORMATS)


def write(text: str) -> None:
    """Write to standard output. A reader that has closed the pipe has all that it wants."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def complain(message: str) -> None:
    """Write a message to standard error."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def write_json(record: Any) -> None:
    write(json_text(record))


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    write(csv_text(header, rows))


def write_plain(rows: Iterable[Sequence[Any]]) -> None:
    write("".join("\t".join(printable(str(cell)) for cell in row) + "\n" for row in rows))


def write_rich(*parts: "RenderableType") -> None:
    """Draw on standard output. Markup is off; pass users' text through `printable` first."""
    write(drawn(parts, sys.stdout.isatty()))


def drawn(parts: Iterable["RenderableType"], terminal: bool = False) -> str:
    screen = _console(terminal)
    with screen.capture() as captured:
        for part in parts:
            screen.print(part)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


@contextmanager
def progress_bar(label: str) -> Iterator["Progress | None"]:
    """A callback that draws a bar on standard error, or None when that is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from time import monotonic

    from rich.progress import Progress as Bar

    bar = Bar(console=_console(terminal=True, stderr=True), transient=True, redirect_stdout=False)
    task, start = bar.add_task(label, total=1), monotonic()

    def advance(share: float) -> None:
        bar.update(task, completed=share)
        if monotonic() - start > PROGRESS_AFTER_SECONDS:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _console(terminal: bool, stderr: bool = False) -> "Console":
    from rich.console import Console

    screen = Console(
        stderr=stderr,
        force_terminal=terminal,
        force_jupyter=False,
        color_system=None if os.environ.get("NO_COLOR") or not terminal else "auto",
        markup=False,
        highlight=False,
        emoji=False,
    )
    screen.width = min(screen.width, WIDTH) if terminal else WIDTH
    return screen


def write_record(record: Mapping[str, Any], format: str, json_only: Collection[str] = ()) -> None:
    """In any format but the table. Only `json` holds the record's lists."""
    flat = {
        name: _flat_cell(value)
        for name, value in record.items()
        if not isinstance(value, list) and name not in json_only
    }
    if format == "json":
        write_json(record)
    elif format == "csv":
        write_csv(list(flat), [list(flat.values())])
    else:
        write_plain(flat.items())


def _flat_cell(value: Any) -> Any:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else value


def write_facts(rows: Iterable[tuple[str, str]]) -> None:
    """Labels beside their texts, if they have any. Loading rich would slow every round."""
    texts = [(label, printable(text)) for label, text in rows if text]
    margin = max(len(label) for label, _ in texts) + 2
    for label, text in texts:
        lines = wrap(text, WIDTH - margin, break_on_hyphens=False)
        write(label.ljust(margin) + ("\n" + " " * margin).join(lines) + "\n")
