"""The normal equations of a least-squares fit, as one noisy total. Not local.

A unit's Gram matrix and its score stand in one vector, under one cap. A unit that passes the cap
so loses the same share of both, and on every table the equations are exactly those of a weighted
fit. The cap never enters an interval.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.clip import choose_cap
from dpcli.estimators.primitives.newton import Equations
from dpcli.estimators.primitives.sums import Shape, noisy_sum, site_sums, sum_error
from dpcli.privacy.steps.basic import Norm, Power, Rescale
from dpcli.privacy.steps.regression import Logistic, Mix, Products
from dpcli.privacy.steps.step import Summary, as_tuple

# A row of usual length has room for a residual of this many scales of the response.
USUAL_RESIDUAL = 1.3
# Where a last cap cannot be searched for, it is this many times the usual one.
GENEROUS = 1.5
# Of the budget, to search for the score's cap and for the Gram matrix's. Neither is made if the
# first would count units to less than this share of them.
SEARCH_SHARES, COARSEST_SEARCH = (0.07, 0.03), 0.02
# It looks within these multiples of the usual cap.
SEARCHED = Bounds(2.0**-16, 2.0**10)
# A cap is passed by this many units for each that the noise in a total is worth. They only lose
# some weight, and pull in all directions, so the fit moves by less than its noise.
WEIGHED_UNITS = 1.5
# Far beyond the usual, caps are widened no further than to these errors: relative for the Gram
# matrix, and in scales of the response for the score.
AFFORDABLE_GRAM_ERROR, AFFORDABLE_SCORE_ERROR = 0.06, 0.015
# The longest logistic scores are of a few far rows that defy the fit, and so pull the same way.
# Their cap is widened by up to this factor, while its noise is within this share of sampling error.
FAR_SCORES, AFFORDABLE_BESIDE_SAMPLING = 8, 0.25
# The Gram matrix gets enough of the vector for this relative error, within these shares.
WANTED_GRAM_ERROR, GRAM_SHARES = 0.13, (0.05, 0.75)
# For the spread of the units' scores, which gives the sampling error.
SCATTER_SHARE = 0.03


@dataclass(frozen=True)
class Design:
    """A least-squares problem near a rough fit. Pairs of sizes are in ℓ₁, and in ℓ₂."""

    rows: Summary  # turns each row into its terms and then its response
    mix: Floats  # the equations are for this matrix times those terms
    anchor: Floats  # the rough fit, on the mixed terms
    doubt: float  # the expected square of the error in each of its coefficients
    pairs: tuple[Ints, Ints]  # of terms whose product is not always 0
    usual: tuple[float, float]  # a length that most rows' terms keep to
    longest: tuple[float, float]  # and one that none passes
    largest_residual: float
    level: float = 1  # a usual eigenvalue of the units' mean Gram matrix
    rare_events: bool = False  # most responses are tied, so the few largest residuals make the fit
    logistic: bool = False  # the rows are weighted for a Newton step of a logistic regression

    @property
    def size(self) -> int:
        return len(self.anchor)

    @property
    def width(self) -> int:
        return len(self.pairs[0]) + self.size

    def products(self, gram: bool = True, score: bool = True) -> Summary:
        """A unit's mean products of the terms with each other, and with the residual."""
        wanted = np.repeat([gram, score], [len(self.pairs[0]), self.size])
        left = np.append(self.pairs[0], np.arange(self.size))[wanted]
        right = np.append(self.pairs[1], [self.size] * self.size)[wanted]
        step = Products(tuple(left.tolist()), tuple(right.tolist()))
        return (*self.rows, *self._residuals(), step)

    def _residuals(self) -> Summary:
        """These mix a row's terms, and put its residual in place of its response."""
        matrix = np.eye(self.size + 1)
        matrix[:-1, :-1] = self.mix
        if self.logistic:
            return Mix(as_tuple(matrix)), Logistic(as_tuple(self.anchor))
        matrix[-1, :-1] = -self.anchor @ self.mix
        return (Mix(as_tuple(matrix)),)

    def halves(self, power: int) -> Floats:
        """Over these, the products have the norm of the Gram matrix, where most stand twice."""
        return np.where(np.equal(*self.pairs), 1, 0.5 ** (1 / power))


@dataclass(frozen=True)
class Caps:
    """On a unit's Gram matrix and on its score. A unit within both keeps its whole weight."""

    power: int  # of the norm
    gram: float
    score: float

    @property
    def shape(self) -> Shape:
        return "l1" if self.power == 1 else "l2"


@dataclass(frozen=True)
class Measured:
    equations: Equations
    caps: Caps
    reach: float  # standard errors in half of a 95% interval
    capped: bool  # some unit inside the bounds could lose weight, so the title must say so
    mean_square: float  # of the length of a unit's score, erring upwards; 0 unless asked for
    steps: tuple[Stage, ...]


def usual_caps(allowance: Allowance, design: Design, factor: float = 1) -> Caps:
    """From public numbers alone, in the norm that leaves less noise."""

    def within_limits(power: int) -> Caps:
        length, most = design.usual[power - 1], _limits(design, power)
        residual = max(USUAL_RESIDUAL * factor, design.rare_events and design.largest_residual)
        return Caps(power, min(factor * length**2, most.gram), min(length * residual, most.score))

    def noise(caps: Caps) -> float:
        error = sum_error(allowance, design.width, caps.shape)
        return error * math.sqrt(caps.gram * caps.score * 2 ** (1 / caps.power))

    return min(map(within_limits, (1, 2)), key=noise)


def _limits(design: Design, power: int) -> Caps:
    length = design.longest[power - 1]
    return Caps(power, length * length, length * design.largest_residual)


def _generous_caps(allowance: Allowance, design: Design) -> Asking[tuple[Caps, Allowance]]:
    """Caps that few units pass, and what is left. It keeps one round."""
    usual = usual_caps(allowance, design, GENEROUS)
    error, power = sum_error(allowance, 1, "l1") / allowance.units, usual.power
    if allowance.rounds < 2 or error / SEARCH_SHARES[0] > COARSEST_SEARCH:
        return usual, allowance
    most, halves = _limits(design, power), Rescale((0.0,), as_tuple(design.halves(power)))
    searches = [(design.products(gram=False), usual.score, most.score)]
    if usual.gram < most.gram:
        searches.append(((*design.products(score=False), halves), usual.gram, most.gram))
    share = sum(SEARCH_SHARES[: len(searches)])
    spent, rest = allowance.before(1).take(share)
    rest = rest.until(allowance)
    outside = min(WEIGHED_UNITS * sum_error(rest, 1, "l1"), rest.units / 20)

    def search(part: Allowance, summary: Summary, start: float, limit: float) -> Asking[float]:
        sizes = Bounds(start * SEARCHED.lo, min(start * SEARCHED.hi, limit))
        norm = (*summary, Norm("l1" if power == 1 else "l2"))
        return (yield from choose_cap(part, norm, outside, sizes)) or start

    shares = spent.take(SEARCH_SHARES[0] / share) if len(searches) > 1 else [spent]
    parts = zip(shares, searches, strict=True)
    score, *gram = yield from together([search(part, *each) for part, each in parts])
    # A fit that is lost in its noise is worse than a few more units that weigh less.
    noise = sum_error(rest, design.width, usual.shape)
    score = min(score, max(AFFORDABLE_SCORE_ERROR * rest.units / noise, usual.score * GENEROUS))
    if design.logistic:
        room = AFFORDABLE_BESIDE_SAMPLING * math.sqrt(rest.units) / noise
        score = max(score, min(FAR_SCORES * score, room, most.score))
    if design.rare_events:
        score = max(score, usual.score)
    affordable = usual.gram * max(AFFORDABLE_GRAM_ERROR / gram_error(rest, design, usual), 1)
    return Caps(power, min(gram[0], affordable) if gram else usual.gram, score), rest


def gram_error(allowance: Allowance, design: Design, caps: Caps) -> float:
    """The relative error of the Gram matrix, if it had all of `allowance` to itself."""
    error = sum_error(allowance, design.width, caps.shape) * caps.gram
    return error * _row_length(design, caps) / (allowance.units * design.level)


def _row_length(design: Design, caps: Caps) -> float:
    """Of the Gram matrix's noise, in standard errors of a diagonal entry."""
    return math.sqrt(_symmetric(design, design.halves(caps.power) ** 2).sum(axis=1).max())


def _shares(allowance: Allowance, design: Design, caps: Caps) -> tuple[float, float]:
    """The Gram matrix's and the score's part of the vector, for the least error in the step."""
    power = caps.power
    ratio = caps.gram * _row_length(design, caps) * math.sqrt(design.doubt) / caps.score
    best = (1 + max(ratio, 1e-9) ** (-2 * power / (power + 2))) ** (-1 / power)
    needed = gram_error(allowance, design, caps) / WANTED_GRAM_ERROR
    share = float(np.clip(max(best, needed), GRAM_SHARES[0], GRAM_SHARES[1] ** (1 / power)))
    return share, (1 - share**power) ** (1 / power)


def measure(
    allowance: Allowance, design: Design, caps: Caps, by_site: bool = False
) -> Asking[tuple[Equations, float]]:
    """One round: the equations as totals, and the standard errors in half of an interval."""
    for_gram, for_score = _shares(allowance, design, caps)
    scales = np.append(
        design.halves(caps.power) * caps.gram / for_gram, [caps.score / for_score] * design.size
    )
    summary = (*design.products(), Rescale((0.0,), as_tuple(scales)))
    ask = site_sums if by_site else noisy_sum
    found = yield from ask(allowance, summary, design.width, caps.shape)
    gram, score = np.split(found.values * scales, [-design.size], axis=-1)
    noise, score_noise = np.split(found.variances * scales**2, [-design.size], axis=-1)
    equations = Equations(_symmetric(design, gram), score, _symmetric(design, noise), score_noise)
    return equations, found.reach


def measure_last(
    allowance: Allowance, design: Design, by_site: bool = False, with_scatter: bool = False
) -> Asking[Measured]:
    """The equations that a release rests on, under generous caps."""
    caps, rest = yield from _generous_caps(allowance, design)
    steps = [] if rest is allowance else [allowance.less(rest).stage("found a cap")]
    asking: list[Asking[Any]] = [measure(rest, design, caps, by_site)]
    if with_scatter:
        for_scatter, for_fit = rest.take(SCATTER_SHARE)
        asking = [measure(for_fit, design, caps, by_site), _mean_square(for_scatter, design, caps)]
    (equations, reach), *scatter = yield from together(asking)
    most = _limits(design, caps.power)
    capped = caps.gram < most.gram or caps.score < most.score
    return Measured(
        equations, caps, reach, capped, sum(scatter), (*steps, rest.stage("paid for the fit"))
    )


def _mean_square(allowance: Allowance, design: Design, caps: Caps) -> Asking[float]:
    squares = (*design.products(gram=False), Norm(), Power(2))
    # A generous cap is several times the usual length, and larger still in ℓ₁.
    cap = (caps.score * design.usual[1] / design.usual[caps.power - 1] / 2) ** 2
    found = yield from noisy_sum(allowance, squares, cap=cap)
    return float(max(found.values[0], 0) + found.errors[0]) / allowance.units


def _symmetric(design: Design, products: Floats) -> Floats:
    left, right = design.pairs
    matrices = np.zeros((*products.shape[:-1], design.size, design.size))
    matrices[..., left, right] = matrices[..., right, left] = products
    return matrices
