"""A command run as it is on a file, with an observer listening to its queries and reports."""

from dataclasses import replace

import numpy as np

from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Result
from dpcli.core.units import Ints, Units
from dpcli.engine import run_job
from dpcli.evidence.inputs import Inputs
from dpcli.evidence.observer import Transcript
from dpcli.evidence.stand_in import site_names
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.statistics.common import Common
from dpcli.statistics.job import Job


def overhear(
    job: Job, common: Common, neighbours: Inputs, coins: Ints, seed: int | None
) -> Transcript:
    """Run `job` on a table with a party for each coin."""
    parties, size = len(coins), neighbours.units
    transcript: Transcript = []
    overheard = replace(job, estimate=lambda whole: _recorded(job.estimate(whole), transcript))
    units = Units(neighbours.data(coins), np.ones(parties * size, np.int64))
    if common.site_col:
        units = replace(units, site_names=site_names(parties), site_sizes=np.full(parties, size))
    run_job(overheard, replace(common, seed=seed), units)
    return transcript


def overhear_curators(
    job: Job, common: Common, neighbours: Inputs, coins: Ints, seed: int | None
) -> Transcript:
    """Run `job` on one curator's table, and put the same queries to a curator for each coin.

    A central run has a single party, so a run for each trial would allow too few to show a leak.
    """
    rounds = overhear(job, common, neighbours, np.zeros(1, np.int8), seed)
    curators = neighbours.parties(coins, common.budget, seed and child_seed(seed, "curators"))
    everyone = np.arange(len(coins))
    asked = [[replace(query, parties=everyone) for query, _ in each] for each in rounds]
    # Selections are drawn curator by curator, at great cost, and beside a sum they tell little.
    sums = [[query for query in each if isinstance(query.mechanism, NoisySum)] for each in asked]
    heard = sums if any(sums) else asked
    return [[(query, curators.answer(query)) for query in each] for each in heard]


def _recorded(estimator: Asking[Result], transcript: Transcript) -> Asking[Result]:
    """The same estimator, with each round added to `transcript`."""
    try:
        queries = next(estimator)
        while True:
            reports = yield queries
            transcript.append(list(zip(queries, reports, strict=True)))
            queries = estimator.send(reports)
    except StopIteration as end:
        return end.value
