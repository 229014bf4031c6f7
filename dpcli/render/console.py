"""Turning rich's tables into text."""

import io
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

WIDTH = 80


def drawn(
    parts: Iterable["RenderableType"], terminal: bool = False, encoding: str = "utf-8"
) -> str:
    # Even while it captures, rich touches its file, and that may be a full disk.
    screen = console(terminal, io.TextIOWrapper(io.BytesIO(), encoding))
    with screen.capture() as captured:
        for part in parts:
            screen.print(part)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def console(terminal: bool, file: TextIO) -> "Console":
    from rich.console import Console

    screen = Console(
        file=file,
        force_terminal=terminal,
        force_jupyter=False,
        color_system=None if os.environ.get("NO_COLOR") or not terminal else "auto",
        markup=False,
        highlight=False,
        emoji=False,
    )
    screen.width = min(screen.width, WIDTH) if terminal else WIDTH
    return screen
