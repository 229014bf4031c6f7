"""How long work tells its caller where it stands."""

from collections.abc import Callable

# Called with the share of the input that has been read, from 0 to 1.
Progress = Callable[[float], None]
