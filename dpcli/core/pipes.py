"""A pipe can be read only once, yet each statistic of a plan may name it."""

from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

# The copy of each pipe that the command has read, and what closes them when it ends.
COPIES: ContextVar[tuple[dict[Hashable, Any], ExitStack]] = ContextVar("COPIES")


@contextmanager
def keeping_pipes() -> Iterator[None]:
    with ExitStack() as cleanup:
        cleanup.callback(COPIES.reset, COPIES.set(({}, cleanup)))
        yield
