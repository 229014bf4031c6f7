"""Read the table of `--join`. Each of its rows is one user's, and reaches only that user's rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dpcli.expressions.record import Expression
from dpcli.tables.computed import Computed, Inputs, Reading
from dpcli.tables.ids import Ids
from dpcli.tables.index import ABSENT
from dpcli.tables.operators import TYPES
from dpcli.tables.part import Part
from dpcli.tables.totals import unit_batches

TWICE = "the user stands on an earlier line too. --join takes a table with one row for each user."


def with_joined(reading: Reading, part: Part, reads: Sequence[Expression]) -> Reading:
    """These columns of the part are kept in memory."""
    inputs = Inputs(part, reads, reading)
    assert inputs.user is not None
    users, styles = Ids(reading.markers, inputs.mark), inputs.styles()
    used = {inputs.user, *inputs.positions.values()}
    names = [str(place) for place in range(len(reads))]
    schema = {name: TYPES[each.type] for name, each in zip(names, reads, strict=True)}
    frames = [pl.DataFrame(schema={"user": pl.String, **schema})]
    for batch in unit_batches(part, used, [inputs.user]):
        part.check_cells(batch, used)
        codes, computed = users.read(part, batch, inputs.user), Computed(inputs, batch, styles)
        columns = {name: computed.values(each) for name, each in zip(names, reads, strict=True)}
        rows = pl.DataFrame({"user": users.texts.gather(np.maximum(codes, 0)), **columns})
        frames.append(rows.with_columns(line=batch.line_array).filter(codes != ABSENT))
    table = pl.concat(frames, how="diagonal")
    if len(again := table.filter(~pl.col("user").is_first_distinct())):
        raise part.fault(again["line"][0], inputs.user, TWICE)
    table = table.sort("user")
    joined = {
        each: table[name].extend_constant(None, 1) for name, each in zip(names, reads, strict=True)
    }
    return replace(reading, joined_users=table["user"], joined=joined)
