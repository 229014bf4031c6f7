"""The types that a column can have. They are public, like its name."""

from enum import StrEnum


class Kind(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"
    LETTERS = "t or f"  # booleans where one is wanted, and otherwise text, as F may be a sex
    DATE = "date"
    DURATION = "duration"
    TEXT = "text"
    EMPTY = "empty"  # also where no table is at hand


NUMERIC_KINDS = (Kind.NUMBER, Kind.BOOLEAN, Kind.EMPTY)
