"""What the records that Python callers get have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dpcli.tables.frames import Frame


class Shown:
    """Shows as the table that its command prints. What draws it is loaded only then."""

    def __init_subclass__(cls) -> None:
        # `dataclass` writes a repr of its own for any class that has only inherited one.
        cls.__repr__ = Shown.__repr__  # type: ignore[method-assign]

    @abstractmethod
    def csv(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        """The header and the rows that `--format csv` prints."""

    def to_frame(self) -> "Frame":
        """What `--format csv` prints, as a polars frame. Keys are text, exactly as they are."""
        from dpcli.tables.frames import as_frame

        return as_frame(*self.csv(), keys=getattr(self, "by", ()))

    def __repr__(self) -> str:
        from dpcli.cli.notebook import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from dpcli.cli.notebook import as_html

        return as_html(self)
