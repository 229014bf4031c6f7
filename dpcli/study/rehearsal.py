"""Trying each query on made-up data first.

A query that cannot be carried out, or that would take too much memory, is thus refused by every
party alike, and before any budget is spent.
"""

import numpy as np

from dpcli.core.errors import FileError
from dpcli.core.request import AsBins, AsKeys, AsMeans
from dpcli.core.steps import Step
from dpcli.core.units import Entries, Rows, UnitData
from dpcli.privacy import mechanisms
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.steps import summarise
from dpcli.study.limits import WIDEST
from dpcli.study.messages import Question, Reading

# Two, so that a step which mixes up units and coordinates shows it.
UNITS = 2
# The numbers that one query may make a holder keep at once: 4 GiB of floats.
MOST_NUMBERS = 2**29
# These steps build a matrix with a row for each number that they take, however few the units are.
WIDEST_INPUT = {"Rotate": 2**12, "Cosines": 2**14}


def rehearse(reading: Reading, query: Question, number: int, local: bool, units: int) -> None:
    """`units` is how many the holder will put through the query, which is public."""
    data, owners = made_up(reading), np.zeros(UNITS, np.int64)
    sizes = np.ones(UNITS, np.int64) if local else np.array([UNITS])
    try:
        with np.errstate(all="ignore"):
            for step in query.summary:
                _check_input(step, data)
                data = summarise((step,), data, owners)
                _check_size(data, units)
            mechanisms.release(query.mechanism, data, sizes, Entropy())
    # Steps are written for estimators, and may fail in any way on what no estimator would ask.
    except Exception:
        raise FileError(
            f"Query {number + 1} cannot be carried out: its steps do not fit together, or are too "
            "large.\nNothing was sent. The collector must restore the round, or open a new study."
        ) from None


def made_up(reading: Reading) -> UnitData:
    layout, width = reading.layout, len(reading.columns)
    if reading.row_counts or isinstance(layout, AsMeans):
        return np.zeros((UNITS, 1 if reading.row_counts else width))
    if isinstance(layout, AsKeys | AsBins):
        width = len(layout.keys) if isinstance(layout, AsKeys) else layout.count
        return Entries(np.arange(UNITS), np.array([0, width - 1]), np.ones(UNITS), (UNITS, width))
    return Rows(np.zeros((UNITS + 1, width)), np.array([1, 2]))


def _check_input(step: Step, data: UnitData) -> None:
    if _shape(data)[1] > WIDEST_INPUT.get(type(step).__name__, WIDEST):
        raise ValueError("too large")


def _check_size(data: UnitData, units: int) -> None:
    count, width = _shape(data)
    held = 0 if isinstance(data, Entries) else units * width
    if count != UNITS or not 0 <= width <= WIDEST or held > MOST_NUMBERS:
        raise ValueError("too large")


def _shape(data: UnitData) -> tuple[int, ...]:
    return (len(data.counts), data.values.shape[1]) if isinstance(data, Rows) else data.shape
