"""What every kind of cell shares: padding, and the ways to say that it is missing."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Spaces of every width, and what joined files and fixed-width exports leave behind.
PADDING = " \t\r\n\u00a0\u2009\u200b\u202f\u3000\ufeff\0"
# Letter case counts, since Nan and Na are names.
USUAL_MARKERS = ("NA", "NULL", "null", "\\N", "N/A", "n/a", "#N/A", "None", "NaN", "nan", "<NA>")
# These could be somebody's id, but not a number or a date.
VALUE_MARKERS = (".", "na", "N.A.", "n.a.", "Null", "NaT")


@dataclass(frozen=True)
class Markers:
    """The texts that mean "missing": in ids and sites, in values, and those that are numbers."""

    labels: tuple[str, ...]
    values: tuple[str, ...]
    numbers: tuple[float, ...]
    declared: tuple[str, ...]

    @property
    def texts(self) -> list[str]:
        """In a column of text, where NA may be North America."""
        return [each for each in self.labels if each not in ("NA", "None") or each in self.declared]


def missing_markers(declared: tuple[str, ...]) -> Markers:
    """The usual markers and the declared ones. Declaring "" frees the usual ones to be ids."""
    own = tuple(map(tidy, declared))
    numbers = []
    for marker in own:
        with suppress(ValueError):
            numbers.append(float(marker))
    labels = own if "" in own else ("", *own, *USUAL_MARKERS)
    return Markers(labels, ("", *own, *USUAL_MARKERS, *VALUE_MARKERS), tuple(numbers), own)


def tidy(text: str) -> str:
    """`text` without padding or no-break spaces, and with its accents composed."""
    return unicodedata.normalize("NFC", text.strip(PADDING)).replace("\u00a0", " ")


def tidy_all(texts: pl.Series) -> pl.Series:
    """`tidy` for a whole column."""
    trimmed, all_ascii = _trimmed(texts)
    return trimmed if all_ascii else trimmed.str.normalize("NFC").str.replace_all("\u00a0", " ")


def trim_all(texts: pl.Series) -> pl.Series:
    return _trimmed(texts)[0]


def _trimmed(texts: pl.Series) -> tuple[pl.Series, bool]:
    """The texts without padding, and whether they were all ASCII."""
    texts = filled(texts)
    joined = texts.str.join().item()  # several times as quick to search as each text is to trim
    padded = any(each in joined for each in PADDING.replace(" ", "")) or (
        " " in joined and (texts.str.starts_with(" ").any() or texts.str.ends_with(" ").any())
    )
    return texts.str.strip_chars(PADDING) if padded else texts, joined.isascii()


def filled(texts: pl.Series) -> pl.Series:
    return texts.fill_null("") if texts.has_nulls() else texts


def bytes_of(texts: pl.Series) -> NDArray[np.uint8]:
    """The texts end to end."""
    return np.frombuffer(texts.str.join().cast(pl.Binary).item(), np.uint8)


def folded(name: str) -> str:
    """What two spellings of one column's name share."""
    return tidy(name).casefold()
