"""`--out`: a folder that is ready to be published, or else plainly is not."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from dpcli.core.errors import FileError, reason
from dpcli.core.files import move_new, write_whole
from dpcli.core.text import csv_text, json_text
from dpcli.render.methods_page import methods_page
from dpcli.render.page.html import page_html
from dpcli.run.report.folder import METHODS, PAGE, RECORD
from dpcli.run.report.plan import Plan
from dpcli.run.report.record import Publication
from dpcli.statistics import csv_of


def write_folder(plan: Plan, publication: Publication, stopped: Callable[[str], None]) -> None:
    """By way of a draft, whose name says what it is if the run is killed."""
    if plan.options.out is None or publication.dry_run:
        return
    out = Path(plan.options.out)
    # On the same disk, and in a folder that is known to be writable.
    draft = (out if os.path.isdir(out) else out.parent) / f"unfinished-{secrets.token_hex(4)}"
    try:
        draft.mkdir(parents=True)
        names = []
        for name, content in _files(plan, publication):
            write_whole(draft / name, content.encode())
            names.append(name)
        _put_in_place(draft, out, names)
    except OSError as error:
        raise FileError(
            f"Cannot finish writing in '{out}': {reason(error)}.\n{_what_is_left(draft)}"
        ) from None
    except KeyboardInterrupt:
        stopped(f"Stopped while writing in '{out}'.\n{_what_is_left(draft)}")
        raise
    finally:
        with suppress(OSError):
            draft.rmdir()  # only if it holds nothing


def _files(plan: Plan, publication: Publication) -> Iterator[tuple[str, str]]:
    """The record comes first, as it holds all that was paid for."""
    yield RECORD, json_text(publication.to_dict())
    for release in publication.releases:
        yield f"{release.name}.csv", csv_text(*csv_of(release))
    yield METHODS, methods_page(publication)
    yield PAGE, page_html(plan, publication)


def _put_in_place(draft: Path, out: Path, names: Sequence[str]) -> None:
    if not os.path.lexists(out):
        draft.rename(out)
        return
    # No one step can add many files to a folder. So the record, which marks it as done, is last.
    with ExitStack() as undo:
        for name in sorted(names, key=lambda name: name == RECORD):
            undo.callback(_take_back, draft / name, out / name)
            move_new(draft / name, out / name)
        undo.pop_all()


def _take_back(source: Path, target: Path) -> None:
    """The move may have ended, stopped halfway, or found another's file in its place."""
    with suppress(OSError):
        if not source.exists():
            target.rename(source)
        elif source.samefile(target):
            target.unlink()


def _what_is_left(draft: Path) -> str:
    if os.path.exists(record := draft / RECORD):
        return f"Keep '{record}', which has every figure: another run spends the budget again."
    return "Keep the figures that you got, since another run spends the budget again."
