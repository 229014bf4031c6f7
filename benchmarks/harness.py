"""Repeating a command on one table, and the rows of a table of results.

Each accuracy module has `rows(repeats)`, which yields a `Row` for every case that it measures.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dpcli import UsageError
from dpcli.run.engine import read, run_job
from dpcli.statistics import STATISTICS

TARGET, MISSED = "target", " (missed)"


@dataclass(frozen=True)
class Row:
    case: str
    target: str
    measured: str
    met: bool | None  # None where there is a figure to report and no target


def releases(command: str, source, repeats: int, **options) -> list:
    """What `command` releases with the seeds 0, 1, ... The table is read only once."""
    job, common, units = read(STATISTICS[command](**options, seed=0), source)
    return [run_job(job, replace(common, seed=seed), units) for seed in range(repeats)]


def figures_given(command: str, source, seeds: range, **options) -> list:
    """The same, without the runs that find no range and ask for bounds."""
    (job, common, units), found = read(STATISTICS[command](**options, seed=0), source), []
    for seed in seeds:
        with suppress(UsageError):
            found.append(run_job(job, replace(common, seed=seed), units))
    return found


def rmse(errors) -> float:
    """Of numbers, or of vectors in the ℓ₂ norm."""
    return float(np.sqrt(np.sum(np.square(errors)) / len(errors)))
