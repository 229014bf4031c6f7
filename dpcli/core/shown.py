"""What the records that Python callers get have in common."""

from collections.abc import Callable
from typing import Any, ClassVar


class Shown:
    """Shows as the table that its command prints."""

    # Loads `render.notebook`, which lies above this layer. The package sets it as it is imported.
    renderer: ClassVar[Callable[[], Any]]

    def __init_subclass__(cls) -> None:
        # `dataclass` writes a repr of its own for any class that has only inherited one.
        cls.__repr__ = Shown.__repr__  # type: ignore[method-assign]

    def to_frame(self) -> Any:
        """What `--format csv` prints, as a polars frame. Keys are text, exactly as they are."""
        return Shown.renderer().as_frame(self)

    def __repr__(self) -> str:
        return Shown.renderer().as_text(self)

    def _repr_html_(self) -> str:
        return Shown.renderer().as_html(self)
