"""Whether the folder of `--out` can be written."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

from dpcli.core.errors import FileError, UsageError
from dpcli.run.report.plan import Entry

RECORD, METHODS, PAGE = "report.json", "methods.md", "report.html"
# One file in this folder on every system, neither hidden nor an option to a shell command.
FILE_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d) *(\.|$))\w[\w .,()%+=-]*")
MOST_NAME_BYTES = 200


def check_folder(out: str | os.PathLike[str], entries: Sequence[Entry]) -> None:
    """Refuse now what would fail after the budget is spent. Nothing is left behind."""
    if not os.fspath(out) or "\0" in os.fspath(out):
        raise UsageError("--out takes the name of a folder, such as --out figures.")
    check_names(entries)
    folder = Path(out)
    try:
        for name in (*(f"{each.name}.csv" for each in entries), RECORD, METHODS, PAGE):
            if _exists(folder / name):
                raise FileError(
                    f"'{folder / name}' exists, and a report overwrites nothing. "
                    "Choose another --out."
                )
        nearest = next(filter(_exists, (folder, *folder.absolute().parents)))
        TemporaryFile(dir=nearest).close()
    except OSError:
        raise FileError(f"Cannot write in '{folder}'. Give --out a folder of your own.") from None


def _exists(path: Path) -> bool:
    """Unlike `os.path.lexists`, this lets a name that is too long be an error."""
    try:
        path.lstat()
    except FileNotFoundError:
        return False
    return True


def check_names(entries: Sequence[Entry]) -> None:
    taken = set()
    for entry in entries:
        # Some disks tell neither letter cases apart, nor the two ways to write an accent.
        folded = unicodedata.normalize("NFC", entry.name).casefold()
        unmarked = "".join(each for each in folded if unicodedata.category(each)[0] != "M")
        with entry.named():
            if not FILE_NAME.fullmatch(unmarked) or len(entry.name.encode()) > MOST_NAME_BYTES:
                raise UsageError(
                    "with --out, name must suit a file. Keep it short, and to letters, digits, "
                    "spaces, - and _."
                )
            if folded in taken:
                raise UsageError("another name differs only in letter case. Rename one.")
        taken.add(folded)
