"""A density as a cosine series: the mean of the units' own coefficients is a vector mean.

Pilots show how many terms the density needs. The last round then measures those, inside a small
ball where the units are alike enough for that to pay.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.density import BINS, MOST_TERMS
from dpcli.estimators.density.spectrum import UNMEASURED, Spectrum, Terms, damped, fit_spectrum
from dpcli.estimators.density.terms import exact_terms, unclipped_noise, unclipped_terms
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.ball_search import (
    Search,
    can_shrink,
    find_centre,
    find_radius,
    measure,
    share_for,
)
from dpcli.estimators.primitives.vector_averages import Ball, ball_averages, noise_of
from dpcli.privacy.steps.density import Bins, Cosines
from dpcli.privacy.steps.step import Summary

# Shares of what is left. A local pilot's answers are pooled with the later ones, so it is cheap.
LOCAL_PILOTS, TRUSTED_PILOTS = (0.15, 0.18), (0.08,)
# A pilot with less information than this would see nothing.
LOCAL_PILOT_INFORMATION, TRUSTED_PILOT_INFORMATION = 45, 1500
# Another pilot is run if the size that is called for is this many times the size last measured.
GROWTH_TO_CHECK, MOST_GROWTH = 1.3, 3
# A pilot cuts the size no further than this: it can miss a second peak, and spare terms are cheap.
FEW_TERMS = 14
# More terms would cost a pilot time, and add little to what it shows of their decay.
MOST_PILOT_TERMS = 64
# A local pilot answers inside the ball that holds this share of the users.
PILOT_HOLDS = 0.85
# To plan, a term's variance among the units is taken to be this much over T.
USUAL_SPREAD = 2.0
# A ball's squared radius over the median squared distance, to predict its noise.
LOCAL_MARGIN, TRUSTED_MARGIN = 2.2, 5.0
LOCAL_ROUNDS, TRUSTED_ROUNDS = Rounds(1, 8), Rounds(1, 4)


@dataclass(frozen=True)
class Series:
    """The estimated coefficients of a density on [0, 1], after the constant 1."""

    values: Floats
    covariance: Floats
    measured: Terms  # before any was damped or dropped
    steps: tuple[Stage, ...]
    clipped: bool = False  # whether units far from the others were pulled into a ball

    @property
    def spiky(self) -> bool:
        """Whether the density has spikes that the basis cannot draw, as ties make."""
        return self.measured.first(len(self.values)).stay_large


@dataclass(frozen=True)
class _Knowledge:
    """What the rounds so far have shown, and what is left to spend."""

    bins: Summary
    rest: Allowance
    spectrum: Spectrum
    smoothness: float | None

    def learnt(self, terms: Terms, rest: Allowance) -> "_Knowledge":
        spectrum = fit_spectrum(self.spectrum.measured.pooled(terms), self.smoothness)
        return replace(self, rest=rest, spectrum=spectrum)

    def ball_noise(self, size: int) -> float:
        """The variance of a term that a ball is expected to leave."""
        if not can_shrink(self.rest, eager=True):
            return math.inf
        margin = LOCAL_MARGIN if self.rest.model.is_local else TRUSTED_MARGIN
        spread = min(USUAL_SPREAD / (self.rest.setting.rows_per_unit or 1), 1)
        noise = noise_of(self.rest, size, "l2")
        # The centre has noise of its own, which widens the ball.
        return margin * size * spread * noise * (1 + 8 * size * noise)

    def ball_may_pay(self, size: int) -> bool:
        return self.ball_noise(size) < unclipped_noise(self.rest, size)

    def noise(self, size: int) -> float:
        return min(self.ball_noise(size), unclipped_noise(self.rest, size))

    def best_size(self) -> int:
        return self.spectrum.best_size(self.noise)

    def search(self, size: int) -> Search:
        centre = self.spectrum.shrunk(size)
        offset = float(centre.variances.sum()) if len(self.spectrum.measured) else None
        summary, whole = (*self.bins, Cosines(size)), Ball(np.zeros(size), math.sqrt(2 * size))
        rival = unclipped_noise(self.rest, size)
        return Search(summary, whole, rival, self.rest, self.rest, centre.values, offset)


def series_rounds(allowance: Allowance) -> Rounds:
    if allowance.model in (
        Model.ITEM_LDP,
        Model.ITEM_CDP,
    ):  # a pilot or two, but rows are too unlike for a ball
        return Rounds(1, 1 + len(_pilots(allowance)))
    return LOCAL_ROUNDS if allowance.model.is_local else TRUSTED_ROUNDS


def _pilots(allowance: Allowance) -> tuple[float, ...]:
    return LOCAL_PILOTS if allowance.model.is_local else TRUSTED_PILOTS


def density_series(
    allowance: Allowance, to_bin: Bounds | None, terms: int | None, smoothness: float | None
) -> Asking[Series]:
    """A unit holds its shares in equal bins, or rows `to_bin`. Given `terms` are not shrunk."""
    bins = () if to_bin is None else (Bins(*to_bin, BINS),)
    if allowance.model == Model.NONE:
        measured, correlations = yield from exact_terms(allowance, bins, terms or MOST_TERMS)
        found = measured if terms else damped(measured, smoothness)
        errors = np.sqrt(found.variances)
        step = Stage(f"{len(found)} cosine terms were computed exactly")
        covariance = correlations[: len(found), : len(found)] * np.outer(errors, errors)
        return Series(found.values, covariance, measured, (step,))
    known = _Knowledge(bins, allowance, fit_spectrum(UNMEASURED, smoothness), smoothness)
    size = terms or known.best_size()
    if terms is None:
        known, size = yield from _choose_size(known, size)
    ball, rest = yield from _find_ball(known, size)
    last = yield from _measure(rest, bins, size, ball)
    measured = last if terms else known.spectrum.measured.pooled(last)
    found = measured if terms else damped(measured, smoothness)
    steps = _steps(allowance, known.rest, rest, size, ball)
    return Series(found.values, np.diag(found.variances), measured, steps, ball is not None)


def _choose_size(known: _Knowledge, size: int) -> Asking[tuple[_Knowledge, int]]:
    local = known.rest.model.is_local
    least = LOCAL_PILOT_INFORMATION if local else TRUSTED_PILOT_INFORMATION
    for share in _pilots(known.rest):
        if share_for(known.rest, least) > share or known.rest.rounds < 2:
            break
        measured, fewest = min(size, MOST_PILOT_TERMS), min(size, FEW_TERMS)
        known = yield from _pilot(known, measured, share)
        size = min(max(known.best_size(), fewest), MOST_GROWTH * measured)
        if size < GROWTH_TO_CHECK * measured:
            break
    return known, size


def _pilot(known: _Knowledge, size: int, share: float) -> Asking[_Knowledge]:
    ball, rest = None, known.rest
    if rest.model.is_local and known.ball_may_pay(size) and rest.rounds >= LOCAL_ROUNDS.usual:
        search, distances = yield from measure(known.search(size))
        radius, rest = distances.holding(PILOT_HOLDS), search.rest
        ball = Ball(search.centre, radius) if search.gains(search.noise * radius**2) else None
    group, rest = rest.take(share)
    return known.learnt((yield from _measure(group, known.bins, size, ball)), rest)


def _find_ball(known: _Knowledge, size: int) -> Asking[tuple[Ball | None, Allowance]]:
    if not known.ball_may_pay(size):
        return None, known.rest
    search, distances = yield from find_centre(known.search(size))
    search, ball, _ = yield from find_radius(search, distances)
    return ball, search.rest


def _measure(allowance: Allowance, bins: Summary, size: int, ball: Ball | None) -> Asking[Terms]:
    if ball is None:
        return (yield from unclipped_terms(allowance, bins, size))
    found = yield from ball_averages(allowance, (*bins, Cosines(size)), ball)
    return Terms(found.values, found.variances)


def _steps(
    start: Allowance, sized: Allowance, last: Allowance, size: int, ball: Ball | None
) -> tuple[Stage, ...]:
    steps = []
    if sized is not start:
        steps.append(start.less(sized).stage("showed how many terms the density needs"))
    if last is not sized:
        outcome = "found no ball worth using" if ball is None else "located a ball around them"
        steps.append(sized.less(last).stage(outcome))
    verb = "answered about" if last.model.is_local else "paid for"
    return (*steps, last.stage(f"{verb} {size} cosine term{'s' * (size != 1)}"))
