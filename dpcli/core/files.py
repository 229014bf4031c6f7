"""Writing a file whole or not at all."""

import os
import secrets
from pathlib import Path


def write_whole(path: Path, content: bytes, replace: bool = False, mode: int = 0o666) -> None:
    """Raises FileExistsError if the name is taken and not to be replaced."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        _write_new(draft, content, mode)
        if replace:
            draft.replace(path)
            return
        try:
            os.link(draft, path)
        except OSError:  # the name is taken, which fails again here, or there are no hard links
            _write_new(path, content, mode)
    finally:
        draft.unlink(missing_ok=True)


def _write_new(path: Path, content: bytes, mode: int) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
