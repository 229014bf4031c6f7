"""How many units are usable. That is never public, yet a method must plan by it."""

import math
from dataclasses import replace

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.mechanisms.noisy_count import NoisyCount
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Present

# Against a public roster, the count aims at this relative error. It is not worth taking with more
# than the worst.
WANTED_ERROR, WORST_ERROR = 0.1, 0.25
LEAST_SHARE, MOST_SHARE = 0.005, 0.04
# A count within this many standard errors of the roster leaves the plan as it is.
AS_LISTED = 2.0
# A site's own count replaces its part of the total beyond this many standard errors.
OWN_COUNT = 4.0
# The share of local units that say whether they are usable.
ASKED_IF_USABLE = 0.15


def with_sizes(whole: Allowance) -> Asking[Allowance]:
    """The allowance with sizes from a noisy count, and without what that cost."""
    setting, share = whole.setting, MOST_SHARE
    if setting.roster is not None:
        error = math.sqrt(2 * len(whole.parties)) / (whole.alpha * whole.units)
        if error / MOST_SHARE > WORST_ERROR:
            return whole
        share = min(max(error / WANTED_ERROR, LEAST_SHARE), MOST_SHARE)
    counting = Budget(whole.take(share)[0].budget.alpha)
    mechanism = NoisyCount(counting)
    (report,) = yield [whole.query((), mechanism)]
    counts, error = mechanism.read(report.values), math.sqrt(mechanism.variance)
    sizes = setting.party_sizes.astype(float)
    if len(counts) and setting.roster is None:
        sizes[:] = counts.mean()
        sizes[report.parties] += (counts - counts.mean()) * (
            1 - error**2 / max(counts.var(), error**2)
        )
    elif len(counts):
        sizes[report.parties] = _within_roster(counts, sizes[report.parties], error)
    planned = np.maximum(np.rint(sizes), 1).astype(np.int64)
    setting = replace(setting, party_sizes=planned, size_error=error)
    return replace(whole, setting=setting, budget=whole.budget - counting)


def measure_usable(asked: Allowance) -> Asking[None]:
    """Under a local model, where a unit with no value answers with noise alone."""
    mechanism, usable = (
        RandomisedResponse(Budget(asked.budget.alpha), if_blank=0),
        asked.setting.usable,
    )
    (report,) = yield [asked.query((Present(),), mechanism)]
    if report.answered:
        error = 1 / (2 * mechanism.truthful * report.answered**0.5)
        found = 0.5 + (report.total() / report.answered - 0.5) / mechanism.truthful
        usable.share = min(max(found, error), 1)
        usable.error = (error / usable.share) ** 2


def _within_roster(counts: Floats, roster: Floats, error: float) -> Floats:
    lacking = roster.sum() - counts.sum()
    seen = lacking > AS_LISTED * error * math.sqrt(len(counts))
    expected = roster * (1 - seen * lacking / roster.sum())
    return np.minimum(
        np.where(abs(counts - expected) > OWN_COUNT * error, counts, expected), roster
    )
