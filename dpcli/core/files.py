"""Writing a file whole or not at all."""

import os
import secrets
from pathlib import Path


def write_whole(path: Path, content: bytes, replace: bool = False, mode: int = 0o666) -> None:
    """Raises FileExistsError if the name is taken and not to be replaced."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            move_new(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move_new(source: Path, target: Path) -> None:
    """Unlike a rename, this raises FileExistsError if the name is taken."""
    try:
        os.link(source, target)
    except OSError:  # the name is taken, which fails again here, or there are no hard links
        target.touch(exist_ok=False)
        source.replace(target)
    else:
        source.unlink()
