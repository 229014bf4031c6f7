"""What local users' yeses and noes say of the size of a number. It only steers later questions.

A candidate law has a share of the users above 0. Some of those are tied at its median, and the
logarithms of the others are logistic around it. Zeros, 0/1, counts, money and 1,000 ± 1 all fit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.primitives.cdf import Shares, normalised, weighted_quantiles

# Value: prior weight. The share of the users above 0, and the share of those who are tied.
HELD = {1: 20, 0.9: 2} | dict.fromkeys((0.8, 0.68, 0.55, 0.43, 0.33, 0.24, 0.16, 0.1, 0.05, 0), 1)
TIED = {0: 16, 0.5: 2, 0.8: 1, 1: 1}
# A tie at 1 is as likely as this beside all other laws, and more often complete.
AT_ONE, TIED_AT_ONE = 0.3, np.array([0, 0.2, 0.15, 0.65])
# Logistic scales of the logarithms. Narrow columns are rare, and so are very wide ones.
SPREADS = 2.0 ** np.arange(1, -30, -2 / 3)
SPREAD_PRIOR = np.minimum(SPREADS / 0.6, (0.6 / SPREADS) ** 4) ** 0.5
MEDIANS, SAMPLES = 72, 128
# A law whose log weight trails the best by this much is dropped.
NEGLIGIBLE = 12
# No table follows a law exactly: a share s may be off by this times s(1 − s).
MISFIT = 0.25
LOGISTIC, SHOULDER = np.linspace(-6, 6, 25), 1.5
# The predictive quantiles among which thresholds are chosen.
PLACES = np.linspace(0.03, 0.97, 24)


@dataclass(frozen=True)
class Prior:
    """The median's logarithm is Cauchy, between two limits."""

    least: float
    usual: float
    most: float
    scale: float
    one: float = 1  # the value that is not 0, where there are only two

    @classmethod
    def inside(cls, width: float) -> "Prior":
        """For distances from the lower of two bounds."""
        return cls(width * 1e-9, width / 3, width, 1, width)

    def rank(self, logs: Floats) -> Floats:
        return np.arctan((logs - np.log(self.usual)) / self.scale)

    def at(self, ranks: Floats) -> Floats:
        return np.log(self.usual) + self.scale * np.tan(ranks)


@dataclass(frozen=True)
class Belief:
    """Equally likely laws."""

    held: Floats
    medians: Floats  # logarithms
    spreads: Floats
    tied: Floats

    def quantiles(self, shares: Floats | list[float], ties: bool = True) -> Floats:
        """Where these shares of the users above 0 are expected to lie below."""
        density = 1 / np.cosh(LOGISTIC / 2) ** 2
        weights = np.outer(1 - self.tied * ties, density / density.sum())
        weights[:, len(LOGISTIC) // 2] += self.tied * ties
        # Far out the law is a power, and few real tails are that long.
        near, far = np.minimum(LOGISTIC, SHOULDER), np.maximum(LOGISTIC - SHOULDER, 0)
        spreads = self.spreads[:, None]
        points = self.medians[:, None] + spreads * near + 2 * np.log1p(spreads * far / 2)
        return np.exp(weighted_quantiles(points.ravel(), weights.ravel(), shares))

    @cached_property
    def bulk(self) -> list[float]:
        """The 2, 50 and 98% points."""
        return self.quantiles([0.02, 0.5, 0.98]).tolist()

    def questions(self, count: int, prior: Prior) -> Floats:
        """Thresholds spread over the places where the laws disagree most."""
        at_median = np.exp(np.quantile(self.medians, [0.3, 0.5, 0.7], method="nearest"))
        places = np.concatenate(
            [self.quantiles(PLACES, ties=False), at_median, at_median * (1 - 1e-12)]
        )
        places = np.sort(places.clip(prior.least, prior.most))
        gaps = self.medians[:, None] - np.log(places)
        tied = self.tied[:, None]
        smooth = 0.5 + 0.5 * np.tanh(gaps / (2 * self.spreads[:, None]))
        above = self.held[:, None] * (tied * (gaps > 0) + (1 - tied) * smooth)
        return weighted_quantiles(
            places, above.std(axis=0) + 1e-9, (np.arange(count) + 0.5) / count
        )


def believe(heard: Shares, prior: Prior) -> Belief:
    logs = np.log(heard.thresholds)
    medians, tie_prior = _medians(logs, prior)
    # Spreads far below the gaps between thresholds fit alike, so the first stands for them all.
    apart = np.diff(np.sort(logs))
    finest = apart.min(initial=1, where=apart > SPREADS[-1])
    kept = max(int((finest / 16 < SPREADS).sum()), 1)
    spreads = SPREADS[:kept]
    spread_prior = np.append(SPREAD_PRIOR[: kept - 1], SPREAD_PRIOR[kept - 1 :].sum())
    held, tied = np.array([*HELD], float), np.array([*TIED], float)
    crossed, squared = _products(heard, (medians[:, None] - logs)[:, None, :] / spreads[:, None])
    laws = tie_prior[:, None, :] + np.log(spread_prior)[:, None]  # (medians, spreads, tied)
    # Most laws fit badly at any share held, and are dropped before that axis is added.
    best = (crossed / np.maximum(squared, 1e-300)).clip(0, 1)
    fits = laws + best * crossed - best**2 * squared / 2
    live = np.nonzero(fits > fits.max() - NEGLIGIBLE)
    held_prior = np.array([*HELD.values()]) * len(HELD) / sum(HELD.values())
    # Among 0s and 1s, any share of 0s is usual.
    usual = np.outer(np.log(held_prior), medians[live[0]] != np.log(prior.one))
    fit = usual + laws[live] + np.outer(held, crossed[live]) - np.outer(held**2 / 2, squared[live])
    ranks = (np.arange(SAMPLES) + 0.5) / SAMPLES
    weights = normalised(fit.ravel()).cumsum()
    share, law = np.unravel_index(np.searchsorted(weights, ranks * weights[-1]), fit.shape)
    at_median, at_spread, at_tied = (each[law] for each in live)
    return Belief(held[share], medians[at_median], spreads[at_spread], tied[at_tied])


def _products(heard: Shares, gaps: Floats) -> tuple[Floats, Floats]:
    """For least squares: each law's shares times the answers, and times themselves.

    The shares are linear in the tied part, so a few sums over the thresholds serve all of TIED.
    """
    likely = heard.above.clip(0, 1)
    weights = 1 / (heard.variances + (MISFIT * likely * (1 - likely)) ** 2)
    step = (gaps[:, :1] > 0).astype(np.float32)
    smooth, tied = 0.5 + 0.5 * np.tanh(gaps.astype(np.float32) / 2), np.array([*TIED], float)

    def total(shares: Floats, times: Floats | float = 1) -> Floats:
        return (shares @ (weights * times).astype(np.float32))[..., None]

    crossed = tied * total(step, heard.above) + (1 - tied) * total(smooth, heard.above)
    mixed = 2 * tied * total(step * smooth) + (1 - tied) * total(smooth**2)
    return crossed, tied**2 * total(step) + (1 - tied) * mixed


def _medians(asked: Floats, prior: Prior) -> tuple[Floats, Floats]:
    """Candidates, densest where thresholds were asked, and their log prior for each of TIED."""
    limits = np.log([prior.least, prior.most])
    knots = prior.rank(np.unique(np.clip([*limits, *asked], *limits)))
    gaps = np.diff(knots)
    each = max(MEDIANS // len(gaps), 2)
    medians = prior.at((knots[:-1, None] + gaps[:, None] * (np.arange(each) + 0.5) / each).ravel())
    ties = np.array([*TIED.values()]) / sum(TIED.values())
    masses = np.outer(np.repeat(gaps / gaps.sum() / each, each), ties)
    if prior.least <= prior.one <= prior.most:
        medians, masses = (
            np.append(medians, np.log(prior.one)),
            np.vstack([masses, AT_ONE * TIED_AT_ONE]),
        )
    return medians, np.log(masses + 1e-300)
