"""A command run on generated units, with an observer listening to its queries and reports."""

from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Query, Result
from dpcli.core.records import Units
from dpcli.core.spans import listed
from dpcli.core.units import Floats, Ints
from dpcli.evidence.case import Heard
from dpcli.evidence.half_noise import answer_with_half_noise, with_half_noise
from dpcli.evidence.inputs import Inputs
from dpcli.evidence.observer import Transcript, as_clues, both_totals, mechanism_of, weigh
from dpcli.evidence.stand_in import site_names
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.run.engine import run_job
from dpcli.statistics.common import Common
from dpcli.statistics.job import Job

SITES = 4


@dataclass(frozen=True)
class WholeRun:
    job: Job
    common: Common
    neighbours: Inputs
    rounds: int  # with fewer, a simpler method ran

    def hear_users(self, coins: Ints, seed: int | None, halved: bool) -> Heard:
        """Under a local model: one run, with a user for each coin."""
        transcript = self._overhear(coins, seed, halved)
        return Heard(weigh(transcript, self.neighbours, len(coins)), len(transcript) < self.rounds)

    def hear_holders(self, coins: Ints, seed: int | None, halved: bool) -> Heard:
        """Under a trusted model: one run, whose first party then answers anew for each coin.

        A run has few parties, so a run for each trial would allow too few to show a leak.
        """
        parties = SITES if self.common.site_col else 1
        transcript = self._overhear(np.zeros(parties, np.int8), seed, halved)
        asked = [query for each in transcript for query, _ in each if 0 in listed(query.parties)]
        # Selections are drawn one by one, at great cost, and beside a sum they tell little.
        fast = [query for query in asked if not mechanism_of(query).selects]
        entropy = Entropy(None if seed is None else child_seed(seed, "anew"))
        scores = [self._answer_anew(query, coins, entropy, halved) for query in fast or asked]
        return Heard(as_clues(np.sum(scores, axis=0)), len(transcript) < self.rounds)

    def _answer_anew(self, query: Query, coins: Ints, entropy: Entropy, halved: bool) -> Floats:
        mechanism = with_half_noise(mechanism_of(query)) if halved else mechanism_of(query)
        query = replace(query, mechanism=mechanism)
        totals = np.vstack(both_totals(query, self.neighbours, listed(query.parties[:1])))
        if isinstance(mechanism, NoisySum):
            # Each sum has noise of its own, so those that the unit leaves alone tell nothing.
            totals = totals[:, totals[0] != totals[1]]
        return mechanism.evidence(mechanism.finish(totals[coins], entropy), totals[:1], totals[1:])

    def _overhear(self, coins: Ints, seed: int | None, halved: bool) -> Transcript:
        job, sizes = self.job, self.neighbours.sizes(coins)
        transcript: Transcript = []
        overheard = replace(job, estimate=lambda whole: _recorded(job.estimate(whole), transcript))
        units = Units(self.neighbours.data(coins), np.ones(sizes.sum(), np.int64))
        if self.common.site_col:
            units = replace(units, site_names=site_names(len(coins)), site_sizes=sizes)
        relay = answer_with_half_noise if halved else None
        run_job(overheard, replace(self.common, seed=seed), units, relay=relay)
        return transcript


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
