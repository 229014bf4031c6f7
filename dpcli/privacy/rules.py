"""The rules that a query must obey. None looks at real data, so all parties refuse alike."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from dpcli.core.budget import LARGEST_ALPHA, Budget
from dpcli.core.errors import MalformedError, require
from dpcli.core.request import AsCells, AsKeys, AsMeans, AsRows, Layout
from dpcli.core.selection import Grouping, count_groups, indicators
from dpcli.core.units import Cells, Entries, Rows, UnitData
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.steps.step import WIDEST, Summary

MOST_STEPS = 16
# A run's least α, divided among a million queries.
SMALLEST_COST = Fraction(1, 10**12)
# A query is rehearsed on two units, so that a step which mixes up units and coordinates shows it.
REHEARSED_UNITS = 2
# The numbers that one query may make a holder keep at once: 4 GiB of floats.
MOST_NUMBERS = 2**29


def check_summary(summary: Summary) -> None:
    """What the guarantee needs of the steps, whoever asks."""
    require(len(summary) <= MOST_STEPS, "a query has too many steps")
    require(not any(step.must_be_last for step in summary[:-1]), "a last step is followed by more")
    for step in summary:
        step.check()


def check_mechanism(mechanism: Mechanism, local: bool) -> None:
    check_budget(mechanism.budget)
    takes_delta = mechanism.takes_delta and not local
    require(takes_delta or not mechanism.budget.delta, "a query has a δ that it has no use for")
    mechanism.check(local)


def check_budget(budget: Budget) -> None:
    sound = SMALLEST_COST <= budget.alpha <= LARGEST_ALPHA and budget.delta < 1
    require(sound, "each α must lie from 1e-12 to 1e6, and each δ below 1")


def rehearse(
    summary: Summary, mechanism: Mechanism, data: UnitData, local: bool, units: int
) -> None:
    """Try a query on made-up data, before anything is spent. It will be given so many `units`."""
    owners = np.zeros(REHEARSED_UNITS, np.int64)
    sizes = np.ones(REHEARSED_UNITS, np.int64) if local else np.array([REHEARSED_UNITS])
    try:
        with np.errstate(all="ignore"):
            for step in summary:
                require(_shape(data)[1] <= step.widest_input, "too wide")
                data = step.apply(data, owners)
                _check_size(data, units)
                # Leaving units out would fail on other forms, but only at a party that has units.
                require(isinstance(data, np.ndarray) or not step.drops_blanks, "no numbers")
            mechanism.run(Held(data, sizes), Entropy())
    # Steps are written for estimators, and may fail in any way on what no estimator would ask.
    except Exception:
        raise MalformedError("its steps do not fit together, or are too large") from None


def made_up(layout: Layout, width: int, by: Sequence[Grouping] = ()) -> UnitData:
    """Units as the reader would give them, for `width` columns."""
    if isinstance(layout, AsMeans):
        return np.zeros((REHEARSED_UNITS, width))
    if isinstance(layout, AsRows):
        return Rows(np.zeros((3, len(indicators(by)) + width)), np.array([1, 2]))
    if isinstance(layout, AsCells):
        groups, bins, ones = count_groups(by), len(layout.edges) + 1, np.ones(2, np.int64)
        sums = np.zeros((2, 0 if layout.edges else width * (1 + layout.own_blanks)))
        return Cells(
            np.arange(2),
            np.array([0, groups * bins - 1]),
            ones,
            sums,
            (REHEARSED_UNITS, groups * bins),
            bins,
        )
    width = len(layout.keys) if isinstance(layout, AsKeys) else layout.count
    return Entries(np.arange(2), np.array([0, width - 1]), np.ones(2), (REHEARSED_UNITS, width))


def _check_size(data: UnitData, units: int) -> None:
    count, width = _shape(data)
    held = 0 if isinstance(data, Entries | Cells) else units * width
    require(count == REHEARSED_UNITS and width <= WIDEST and held <= MOST_NUMBERS, "too large")


def _shape(data: UnitData) -> tuple[int, ...]:
    return (len(data.counts), data.values.shape[1]) if isinstance(data, Rows) else data.shape
