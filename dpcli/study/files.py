"""Reading and writing JSON in a folder that others can write to."""

import json
import os
import stat
from hashlib import sha256
from pathlib import Path
from typing import Any

from dpcli.core.errors import FileError, MalformedError
from dpcli.core.files import write_whole
from dpcli.study.messages import FORMAT

LARGEST_FILE = 2**28
# A link could point at a private file, and opening a pipe would wait for ever.
CAREFULLY = sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class NewerFormatError(MalformedError):
    """The file may be sound, but this release cannot tell."""


def read_bytes(path: Path) -> bytes:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | CAREFULLY)) as file:
            facts = os.fstat(file.fileno())
            if not stat.S_ISREG(facts.st_mode) or facts.st_size > LARGEST_FILE:
                raise MalformedError("it is not an ordinary file of at most 256 MiB")
            return file.read(facts.st_size)
    except OSError:
        raise MalformedError("it is missing, or is not a file that can be read") from None


def parse(content: bytes) -> dict[str, Any]:
    """The fields of a message, without its format."""
    try:
        message = json.loads(content, object_pairs_hook=_once_each, parse_constant=int)
    except (ValueError, RecursionError):
        raise MalformedError("it is not valid JSON") from None
    version = message.pop("format", None) if isinstance(message, dict) else None
    if type(version) is not int or version < 1:
        raise MalformedError("it has no format number")
    if version > FORMAT:
        raise NewerFormatError("it is of a newer format")
    return message


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise MalformedError("a name stands twice in one object")
    return fields


def digest_of(content: bytes) -> str:
    """Line ends are left out, since mail and version control rewrite them."""
    return sha256(content.translate(None, b"\r\n")).hexdigest()


def checksum(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write(path: Path, fields: dict[str, Any], replace: bool = False) -> bool:
    """Write a message whole or not at all. False if the file exists and is not to be replaced."""
    lines = (
        f"  {json.dumps(name)}: {json.dumps(value, allow_nan=False)}"
        for name, value in {"format": FORMAT, **fields}.items()
    )
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    try:
        write_whole(path, text.encode(), replace)
    except FileExistsError:
        return False
    except OSError:
        raise FileError(f"Cannot write '{path}'. Check the permissions and the disk.") from None
    return True
