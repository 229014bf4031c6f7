"""Repeating a command on one table, and the rows of a table of results.

Each accuracy module has `rows(repeats)`, which yields a `Row` for every case that it measures.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpcli.api.job import with_real_names
from dpcli.api.options import Options, check_options
from dpcli.api.run import run_job
from dpcli.core.request import ReadOptions
from dpcli.tables import open_table


@dataclass(frozen=True)
class Row:
    case: str
    target: str
    measured: str
    met: bool | None  # None where there is a figure to report and no target


def releases(command, source, repeats: int, **options) -> list:
    """What `command` releases with the seeds 0, 1, ... The table is read only once."""
    shared = {name: options.pop(name) for name in options.keys() & Options.__annotations__.keys()}
    common = check_options(command.name, {**shared, "seed": 0}, command.models)
    with open_table(source, ReadOptions()) as table:
        common = with_real_names(common, table)
        job = command.plan(common, table, **options)
        units = table.summarise(job.request)
    return [run_job(job, replace(common, seed=seed), units) for seed in range(repeats)]


def rmse(errors) -> float:
    """Of numbers, or of vectors in the ℓ₂ norm."""
    return float(np.sqrt(np.sum(np.square(errors)) / len(errors)))
