"""A density as a cosine series: the mean of the units' own terms is a vector mean.

Pilots show how many terms it needs. The last round measures those, and alone gives the intervals.
Local users with many rows answer inside a ball around what is known so far.
"""

import math
from dataclasses import dataclass, replace

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.density import BINS, MOST_TERMS
from dpcli.estimators.density.measured import LEAST_VARIANCE, Measured
from dpcli.estimators.density.spectrum import SIZES, UNMEASURED, Spectrum, Terms, fit_spectrum
from dpcli.estimators.density.terms import (
    ball_noise,
    ball_terms,
    distance,
    exact_terms,
    guarded_terms,
    whole_noise,
    whole_terms,
)
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.ball import Ball
from dpcli.estimators.primitives.clip import choose_cap
from dpcli.privacy.steps.density import Bins
from dpcli.privacy.steps.step import Summary

# The least information with which a pilot sees anything, and its least and largest share of what
# is left. A local pilot's answers are pooled with the later ones, so it is cheap.
LOCAL_PILOT, TRUSTED_PILOT = (45, 0.14, 0.25), (1500, 0.08, 0.08)
# Local pilots go on while the size grows so many times, or the centre's error makes up this part
# of a ball's squared radius.
MOST_PILOTS, GROWTH_TO_CHECK, MISS_TO_MEND = 3, 1.3, 0.2
# A pilot at most halves the size, and not below this: it can miss a second peak, and spare terms
# are cheap. It multiplies the size by at most this.
FEW_TERMS, MOST_GROWTH = 10, 3
# More terms would cost a pilot time, and add little to what it shows of their decay.
MOST_PILOT_TERMS = 64
# Noise is not seen below this part of the variance that the luck of the rows adds.
FREE_NOISE = 0.3
# Local users have at most this times √information terms: at first, and in the end. With more, a
# band would be several times as high as an even density, and the quantiles would be lost.
FIRST_TERMS, LAST_TERMS = 0.5, 1.2
# The information that measures a ball's radius, within these shares, and its rounds under a limit.
SURVEY_INFORMATION, SURVEY_SHARES, SURVEY_ROUNDS = 30, Bounds(0.01, 0.08), 2
# A ball leaves out this times 1/√information of the users, and at most this share.
OUTSIDE, MOST_OUTSIDE = 6.0, 0.25
# To plan, a ball's squared radius is this times terms/T, with T as here where it is not known.
USUAL_SPREAD, USUAL_ROWS = 1.6, 30
# A ball's band is seldom narrower, so it must leave at most this part of the variance.
WORTH_A_BALL = 0.6


@dataclass(frozen=True)
class Series:
    """A density on [0, 1], after its constant 1."""

    values: Floats  # the estimate of each term
    measured: Measured  # for the intervals; it may have more terms, which sharpen a quantile's
    stages: tuple[Stage, ...]


@dataclass(frozen=True)
class _Progress:
    """What the rounds so far have shown, and what is left to spend."""

    rest: Allowance
    spectrum: Spectrum
    spread: float  # the squared radius that each term adds to a ball; infinite for no ball

    def ball_pays(self, size: int, squared_radius: float) -> bool:
        noise = squared_radius * ball_noise(self.rest, size)
        return noise < WORTH_A_BALL * whole_noise(self.rest, size)

    def wants_ball(self, size: int) -> bool:
        return self.rest.rounds > 1 and self.ball_pays(size, size * self.spread)

    def is_free(self, size: int) -> bool:
        """Whether so many terms can be measured at no visible cost, to sharpen the quantiles."""
        return whole_noise(self.rest, size) < FREE_NOISE * self.spectrum.grain

    def miss(self, size: int) -> float:
        """The squared error to expect of a ball's centre."""
        return float(self.spectrum.shrunk(size).variances.sum())

    def noise(self, size: int) -> float:
        whole = whole_noise(self.rest, size)
        if not self.wants_ball(size):
            return whole
        # The error of a measured centre widens the ball.
        miss = self.miss(size) if len(self.spectrum.measured) else 0
        return min((size * self.spread + miss) * ball_noise(self.rest, size), whole)


def series_rounds(allowance: Allowance) -> Rounds:
    if not allowance.model.is_local:
        return Rounds(1, 2)
    # Two pilots, and the last round.
    surveys = SURVEY_ROUNDS if allowance.model == Model.USER_LDP else 0
    return Rounds(1, 3 * (1 + surveys))


def density_series(
    allowance: Allowance, to_bin: Bounds | None, terms: int | None, smoothness: float | None
) -> Asking[Series]:
    """A unit holds its shares in equal bins, or rows `to_bin`. Given `terms` are not shrunk."""
    bins = () if to_bin is None else (Bins(*to_bin, BINS),)
    if allowance.model == Model.NONE:
        return (yield from _exact_series(allowance, bins, terms, smoothness))
    progress, size = yield from _pilots(_start(allowance, smoothness), bins, terms)
    drawn = min(size, progress.spectrum.shape_size)
    size = terms or max([size, *filter(progress.is_free, SIZES)])
    ball, progress = yield from _survey(progress, bins, size, 1)
    rest, spectrum = progress.rest, progress.spectrum
    last = yield from guarded_terms(rest, bins, ball) if ball else whole_terms(rest, bins, size)
    pooled = spectrum.measured.pooled(last.terms).first(size)
    if not terms:
        kept = pooled.first(drawn).before_echo()
        pooled = fit_spectrum(kept, smoothness, spectrum.grain).shrunk(len(kept))
    return Series(pooled.values, last, _stages(allowance, rest, size, ball))


def _stages(whole: Allowance, rest: Allowance, size: int, ball: Ball | None) -> tuple[Stage, ...]:
    verb = "answered about" if rest.model.is_local else "paid for"
    where = ", inside and around a ball" if ball else ""
    last = rest.stage(f"{verb} {size} cosine term{'s' if size > 1 else ''}{where}")
    return (last,) if rest is whole else (whole.less(rest).stage("showed the outline"), last)


def _start(allowance: Allowance, smoothness: float | None) -> _Progress:
    rows = allowance.setting.rows_per_unit
    grain = 1 / (max(allowance.listed, 1) * rows) if rows else 0
    spread = USUAL_SPREAD / (rows or USUAL_ROWS) if allowance.model == Model.USER_LDP else math.inf
    return _Progress(allowance, fit_spectrum(UNMEASURED, smoothness, grain), spread)


def _best_size(progress: _Progress) -> int:
    size, rest = progress.spectrum.best_size(progress.noise), progress.rest
    if not rest.model.is_local:
        return size
    factor = LAST_TERMS if len(progress.spectrum.measured) else FIRST_TERMS
    return min(size, math.ceil(factor * math.sqrt(max(rest.information, 1))))


def _pilots(progress: _Progress, bins: Summary, terms: int | None) -> Asking[tuple[_Progress, int]]:
    """What they leave, and the number of terms to measure."""
    size, has_grown = terms or _best_size(progress), not terms
    for _ in range(MOST_PILOTS if progress.rest.model.is_local else 1):
        wants_ball = progress.wants_ball(size)
        is_off_centre = wants_ball and progress.miss(size) > MISS_TO_MEND * size * progress.spread
        # With a ball, a pilot and the last round each follow a survey.
        has_rounds = progress.rest.rounds >= (4 if wants_ball else 2)
        share = _pilot_share(progress.rest)
        if not (share and has_rounds and (has_grown or is_off_centre)):
            break
        tried = terms or min(size, MOST_PILOT_TERMS)
        ball, progress = yield from _survey(progress, bins, tried, 3)
        part, rest = progress.rest.take(share)
        found = yield from ball_terms(part, bins, ball) if ball else whole_terms(part, bins, tried)
        progress = replace(progress, rest=rest, spectrum=progress.spectrum.learnt(found.terms))
        if not terms:
            sizes = Bounds(max(tried // 2, min(tried, FEW_TERMS)), MOST_GROWTH * tried)
            size = int(sizes.clip(_best_size(progress)))
        has_grown = size >= GROWTH_TO_CHECK * tried
    return progress, size


def _pilot_share(rest: Allowance) -> float:
    """0 if there is too little for one."""
    information, least, most = LOCAL_PILOT if rest.model.is_local else TRUSTED_PILOT
    share = (information / max(rest.information, 1)) ** (1 if rest.model.is_local else 0.5)
    return max(share, least) if share <= most else 0


def _survey(
    progress: _Progress, bins: Summary, size: int, later_rounds: int
) -> Asking[tuple[Ball | None, _Progress]]:
    """A ball around the terms as they are known so far, if it is worth using."""
    spare, information = progress.rest.rounds - later_rounds, max(progress.rest.information, 1)
    if spare < 1 or not progress.wants_ball(size):
        return None, progress
    asked, rest = progress.rest.take(SURVEY_SHARES.clip(SURVEY_INFORMATION / information))
    if spare < math.inf:
        asked = asked.before(asked.rounds - min(spare, SURVEY_ROUNDS))
    centre, miss, widest = progress.spectrum.shrunk(size), progress.miss(size), math.sqrt(2 * size)
    expected = min(math.sqrt(size * progress.spread + miss), widest / 2)
    outside = min(OUTSIDE / math.sqrt(information), MOST_OUTSIDE) * asked.listed
    sizes, norm = Bounds(expected / 8, widest), distance(bins, centre.values)
    radius = (yield from choose_cap(asked, norm, outside, sizes, expected)) or expected
    # What the centre's error cannot explain is how much the users differ.
    spread = max((radius**2 - 3 * miss) / size, progress.spread)
    progress = replace(progress, rest=rest, spread=spread)
    return Ball(centre.values, radius) if progress.ball_pays(size, radius**2) else None, progress


def _exact_series(
    allowance: Allowance, bins: Summary, terms: int | None, smoothness: float | None
) -> Asking[Series]:
    measured = yield from exact_terms(allowance, bins, terms or MOST_TERMS)
    if not terms:
        kept = measured.terms.before_echo()
        grain = max(float(kept.variances.mean()), LEAST_VARIANCE)
        spectrum = fit_spectrum(Terms(kept.values, 0 * kept.variances), smoothness, grain)
        measured = measured.first(min(spectrum.shape_size, len(kept)))
    stage = Stage(f"{len(measured)} cosine terms were computed exactly")
    return Series(measured.sums, measured, (stage,))
