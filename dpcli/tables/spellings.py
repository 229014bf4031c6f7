"""Refuse files that write one id in two ways. That person would count, and be exposed, twice."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dpcli.core.errors import FileError

# What a whole number becomes in a column of floats or decimals: 1.0, 1,00 and R's 1e+05.
WITH_FRACTION, WITH_EXPONENT = r"^(-?[0-9]+)[.,]0+$", r"^-?[0-9](\.[0-9]+)?[eE]\+[0-9]{1,2}$"


def check_spellings(column: str, ids: pl.Series, ends: Sequence[int], files: Sequence[str]) -> None:
    """`ids` are distinct, and those before each of the `ends` were met by the end of that file."""
    text = pl.col("text")
    if not ids.str.contains(f"{WITH_FRACTION}|{WITH_EXPONENT}").any():
        return
    number = (
        pl.when(text.str.contains(WITH_EXPONENT))
        .then(text.cast(pl.Float64, strict=False).cast(pl.Int128, strict=False).cast(pl.String))
        .fill_null(text.str.replace(WITH_FRACTION, "${1}"))
    )
    met = pl.DataFrame({"text": ids, "file": np.searchsorted(ends, range(len(ids)), side="right")})
    pairs = met.group_by(number).agg(first=pl.min("file"), last=pl.max("file"))
    for first, last in sorted(pairs.select("first", "last").unique().rows()):
        if first != last:
            raise FileError(
                f"{files[first]} and {files[last]} write the same id of '{column}' in two ways, "
                "as in 1 and 1.0.\nSave the ids of every file as whole numbers or as text."
            )
