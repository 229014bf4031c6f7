"""How much a fit would vary with another sample of users, measured within the budget.

A coefficient errs by the sum of its draws' influences: their scores at the fit, through the inverse
of the Gram matrix. Its variance is the sum of their squares, which gets a standard error added.
"""

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.moments import Caps, Design
from dpcli.estimators.primitives.sampling import SQUARED_NOISE, Spread
from dpcli.estimators.primitives.sums import SILENT, noisy_sum, site_sums
from dpcli.privacy.steps.basic import Power
from dpcli.privacy.steps.regression import Mix
from dpcli.privacy.steps.step import Summary, as_tuple


def sandwich(
    allowance: Allowance, design: Design, caps: Caps, influence: Floats, parties_are_draws: bool
) -> Asking[list[Spread]]:
    """One round: the variance of `influence` times the total score at the design's anchor."""
    sizes = np.linalg.norm(influence, axis=1)
    directions, power = influence / sizes[:, None], 1 if parties_are_draws else 2
    # The longest that a score within the fit's own cap can become, so no other unit is cut.
    if caps.power == 1:
        stretch = np.linalg.norm(directions, power, axis=0).max()
    else:
        stretch = np.linalg.norm(directions, 2) * design.size ** (1 / power - 1 / 2)
    cap = stretch * caps.score
    influences = (*design.products(gram=False), Mix(as_tuple(directions / cap)))
    ask = _of_parties if parties_are_draws else _of_units
    squares, errors = yield from ask(allowance, influences, design.size)
    variances = (np.maximum(squares, 0) + errors) * (cap * sizes) ** 2
    freedom = max((len(allowance.parties) if parties_are_draws else allowance.units) - 1, 1)
    return [Spread(each * (1 + 1 / freedom), freedom) for each in variances.tolist()]


def _of_units(allowance: Allowance, summary: Summary, width: int) -> Asking[tuple[Floats, Floats]]:
    found = yield from noisy_sum(allowance, (*summary, Power(2)), width, "l1")
    return found.values, found.errors


def _of_parties(
    allowance: Allowance, summary: Summary, width: int
) -> Asking[tuple[Floats, Floats]]:
    """The squares of each party's noisy sums, less what the noise adds to them."""
    found = yield from site_sums(allowance, summary, width, "l1")
    noise = np.where(found.variances < SILENT, found.variances, 0)
    squares = (found.values**2 - noise).sum(axis=0)
    doubt = SQUARED_NOISE * (noise**2).sum() + 4 * noise.max() * np.maximum(squares, 0)
    return squares, np.sqrt(doubt)
