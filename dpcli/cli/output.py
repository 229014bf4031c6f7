"""Writing to the two streams, in the four formats, with users' text kept as text."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from textwrap import wrap
from typing import TYPE_CHECKING, Any, TextIO

from dpcli.core.errors import OutputError, check_choice, reason
from dpcli.core.text import csv_text, json_text, printable
from dpcli.render.console import WIDTH, console, drawn

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.core.progress import Progress

FORMATS = ("table", "json", "csv", "plain")
# Work that ends sooner than this shows no progress bar.
PROGRESS_AFTER_SECONDS = 1.0


def check_format(name: str) -> str:
    return check_choice("--format", name, FORMATS)


def write(text: str) -> None:
    """Write to standard output. A reader that has closed the pipe has all that it wants."""
    try:
        _send(sys.stdout, text)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise OutputError(f"Cannot write the output: {reason(error)}. Send it elsewhere.") from None


def complain(message: str) -> None:
    """Write a message to standard error. If that fails, there is nowhere left to say so."""
    with suppress(OSError):
        _send(sys.stderr, "".join(printable(line) + "\n" for line in message.split("\n")))


def _send(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # What is left in the buffer would fail again, aloud, as Python ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


@contextmanager
def paid_for(
    record: Mapping[str, Any], ledger: str | os.PathLike[str] | None, unstored: Sequence[str]
) -> Iterator[None]:
    """Around the printing of a release. `unstored` says why the ledger has no copy, if so."""
    try:
        yield
    except OutputError as error:
        if ledger is None:
            raise
        if unstored:  # one full disk may hold both, and standard error is all that is left
            complain(json_text(record).rstrip())
            raise
        raise OutputError(
            f"{error}\nThe ledger holds the release: "
            f"dpcli ledger show {os.fspath(ledger)} --run N prints it again, for free."
        ) from None
    finally:
        for message in unstored:
            complain(message)


def write_json(record: Any) -> None:
    write(json_text(record))


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # it is for programs, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    write(csv_text(header, rows))


def write_plain(rows: Iterable[Sequence[Any]]) -> None:
    write("".join("\t".join(printable(str(cell)) for cell in row) + "\n" for row in rows))


def write_rich(*parts: "RenderableType") -> None:
    """Draw on standard output. Markup is off; pass users' text through `printable` first."""
    write(drawn(parts, sys.stdout.isatty(), sys.stdout.encoding))


@contextmanager
def progress_bar(label: str) -> Iterator["Progress | None"]:
    """A callback that draws a bar on standard error, or None when that is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from time import monotonic

    from rich.progress import Progress as Bar

    bar = Bar(console=console(True, sys.stderr), transient=True, redirect_stdout=False)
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


def write_record(record: Mapping[str, Any], format: str) -> None:
    """In any format but the table. Only `json` holds the record's lists."""
    flat = {name: _flat_cell(each) for name, each in record.items() if not isinstance(each, list)}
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
