"""Figures for `--plot`, through matplotlib, which is an optional extra."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

from dpcli.core.errors import FileError, UsageError
from dpcli.core.files import write_whole
from dpcli.core.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Users' text is never read as TeX, and stays text in an SVG.
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dpcli",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "timezone": "UTC",  # the one setting in use that matplotlib's defaults do not reset
}


def check_plot(path: str | None) -> None:
    """Refuse a `--plot` that could not be written, before any budget is spent."""
    if path is None:
        return
    target = Path(path)
    if target.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"--plot writes PNG or SVG, not '{path}'. End the name in .png or .svg.")
    _load_matplotlib()
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise FileError(f"Cannot write '{path}'. Give --plot a file in a folder that exists.")


def _load_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise UsageError(
            '--plot needs matplotlib. In the dpcli folder: pip install ".[plot]"'
        ) from None
    except (OSError, ValueError):
        raise UsageError(
            "matplotlib cannot start with its settings. Unset MPLBACKEND, or save its matplotlibrc "
            "as UTF-8."
        ) from None


def wrapped(text: str, width: int) -> str:
    """Users' text on several lines. matplotlib's own wrapping would read it as TeX."""
    # "α = 1" stays on one line. Printable text holds no NUL of its own.
    joined = printable(text).replace(" = ", "\0=\0")
    return fill(joined, width, break_on_hyphens=False).replace("\0", " ")


@contextmanager
def figure(path: str, size: tuple[float, float] = (7.5, 4.5)) -> Iterator["Figure"]:
    """A blank figure, written to `path` when the block ends: whole, or not at all."""
    import matplotlib
    from matplotlib.figure import Figure

    target = Path(path)
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # a user's own may ask for TeX, or for fonts that are not there
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing = Figure(figsize=size, dpi=130, layout="constrained")
        yield drawing
        try:
            drawing.savefig(
                image := io.BytesIO(), format=target.suffix[1:].lower(), metadata={"Date": None}
            )
            write_whole(target, image.getvalue(), replace=True)
        except OSError as error:
            raise FileError(f"Cannot write '{path}'. Give --plot another file.") from error
