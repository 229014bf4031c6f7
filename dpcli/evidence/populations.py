"""The populations that `simulate` draws from. Each knows its true value exactly."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from dpcli.core.request import AsBins, Request
from dpcli.core.units import Entries, Floats, Rows, UnitData
from dpcli.rates import Sizes

# Means are drawn anew for each repeat within this range, so that no grid of cells is lucky.
MEAN_REACH = 0.5
# The standard deviation of a coin of ±1 with such a mean, on average over the repeats.
ROW_SPREAD = math.sqrt(1 - MEAN_REACH**2 / 3)
SPARSE_ENTRY = 0.6
# Kinds of row. Up to 8 coins, that is every kind there is.
COIN_KINDS = 256
# The slopes' ℓ₁ norm and the noise's reach, which keep a response inside [-1, 1].
SLOPES_NORM, NOISE_REACH = 0.7, 0.3
LEAST_PAIRS, PAIRS_PER_FEATURE = 256, 4
# A smooth function has this many cosines, and sizes that add up to this.
COSINES, CURVE_REACH, DENSITY_REACH = 100, 0.5, 0.9
DENSITY_BINS = 1024
CURVE_POINTS = 1024
# Users this alike differ by less than a float can show.
MOST_CONCENTRATION = 1e40


@dataclass(frozen=True)
class Population:
    """Finitely many kinds of unit, with their shares."""

    kinds: UnitData
    shares: Floats  # (kinds,)
    squared_error: Callable[[Any], float]  # of a release
    source_shares: Floats | None = None  # at every site but the first, where they differ
    # The summaries of units, given the users, the units that each holds and the rows of each unit.
    draw_units: Callable[[Generator, int, int, int], UnitData] | None = None


def own_shares(shares: Floats, correlation: float, users: int, random: Generator) -> Floats:
    """(users, kinds): each user's chances of the kinds of row, which average to `shares`.

    They follow a Dirichlet law, so that any number computed from a row has this correlation
    between two rows of one user.
    """
    if not correlation:
        return np.broadcast_to(shares, (users, len(shares)))
    concentration = min(1 / correlation - 1, MOST_CONCENTRATION)
    if not concentration:
        return random.multinomial(1, shares, users).astype(float)
    return random.dirichlet(concentration * shares, users)


def mean(sizes: Sizes, request: Request, random: Generator) -> Population:
    scale = 1 / math.sqrt(sizes.dim) if sizes.ball == "l2" else 1
    means = random.uniform(-MEAN_REACH, MEAN_REACH, sizes.dim)
    return _coins(means, scale, sizes.correlation, request, random)


def sparse_mean(sizes: Sizes, request: Request, random: Generator) -> Population:
    return _coins(
        SPARSE_ENTRY * _sparse_signs(sizes, random), 1, sizes.correlation, request, random
    )


def transfer_mean(sizes: Sizes, request: Request, random: Generator) -> Population:
    truth = random.uniform(-MEAN_REACH, MEAN_REACH, 1)
    sources = np.clip(truth - np.sign(truth) * sizes.shift, -1, 1)
    (kinds, shares), (_, source_shares) = _coin_kinds(truth, random), _coin_kinds(sources, random)
    return Population(kinds, shares, _distance_to(truth, request), source_shares)


def regression(sizes: Sizes, request: Request, random: Generator) -> Population:
    """Each row has a twin with the opposite noise, so the true slopes fit best at any weights."""
    signs = _sparse_signs(sizes, random)
    truth = SLOPES_NORM * signs / np.abs(signs).sum()
    sources = truth - sizes.shift * truth / np.linalg.norm(truth)
    pairs = max(LEAST_PAIRS, PAIRS_PER_FEATURE * sizes.dim)
    features = np.tile(random.uniform(-1, 1, (pairs, sizes.dim)), (2, 1))
    noise = _twinned(random.uniform(-NOISE_REACH, NOISE_REACH, pairs))
    rows = [
        np.column_stack([features, np.clip(features @ slopes + noise, -1, 1)])
        for slopes in (truth, sources)
    ]
    shares = np.repeat([1 / (2 * pairs), 0], 2 * pairs)
    kinds = Rows(np.concatenate(rows), np.ones(4 * pairs, np.int64))
    return Population(kinds, shares, _distance_to(truth, request), shares[::-1])


def curve(sizes: Sizes, request: Request, random: Generator) -> Population:
    """Subjects come in twins that lie equally far above and below the curve."""
    truth = _smooth_function(sizes.smoothness, CURVE_REACH, random)
    points = int(sizes.points_per_curve)
    pairs = max(LEAST_PAIRS, CURVE_POINTS // points)
    times = np.tile(random.permutation(_midpoints(pairs * points)), 2)
    reach = (1 - CURVE_REACH) / 2
    offsets = random.uniform(-reach, reach, (pairs, 1)) + random.uniform(
        -reach, reach, (pairs, points)
    )
    rows = np.column_stack([times, truth(times) + _twinned(offsets.ravel())])
    kinds = Rows(rows, np.full(2 * pairs, points))
    return Population(kinds, np.full(2 * pairs, 0.5 / pairs), _integrated(truth, "estimate"))


def density(sizes: Sizes, request: Request, random: Generator) -> Population:
    """Values lie at evenly spread bins, few enough that a user's counts are quick to draw."""
    assert isinstance(request.layout, AsBins)
    bins, wave = DENSITY_BINS, _smooth_function(sizes.smoothness, DENSITY_REACH, random)
    width = request.layout.count
    keys = (_midpoints(bins) * width).astype(np.int32)
    heights = 1 + wave(_midpoints(bins))
    shares = heights / heights.sum()

    def draw_units(random: Generator, users: int, units: int, rows: int) -> Entries:
        if units * rows == 1:
            return _in_bins(random.choice(keys, users, p=shares), width)
        own = own_shares(shares, sizes.correlation, users, random)
        counts = random.multinomial(units * rows, own)
        if rows == 1:
            return _in_bins(np.tile(keys, users).repeat(counts.ravel()), width)
        unit, key = np.indices(counts.shape, np.int32).reshape(2, -1)
        return Entries(unit, keys[key], counts.ravel() / rows, (users, width))

    error = _integrated(lambda x: 1 + wave(x), "density")
    return Population(_in_bins(keys, width), shares, error, draw_units=draw_units)


def _coins(
    means: Floats, scale: float, correlation: float, request: Request, random: Generator
) -> Population:
    """Each coordinate of a row is ±`scale`."""

    def draw_units(random: Generator, users: int, units: int, rows: int) -> Floats:
        chances = (1 + means) / 2
        if correlation:
            sides = np.column_stack([chances, 1 - chances])
            own = [own_shares(coin, correlation, users, random)[:, 0] for coin in sides]
            chances = np.column_stack(own).clip(0, 1).repeat(units, axis=0)
        heads = random.binomial(rows, chances, (users * units, len(means)))
        return (2 * heads - rows) * (scale / rows)

    kinds, shares = _coin_kinds(means, random)
    error = _distance_to(scale * means, request)
    return Population(scale * kinds, shares, error, draw_units=draw_units)


def _coin_kinds(means: Floats, random: Generator) -> tuple[Floats, Floats]:
    if 2 ** len(means) <= COIN_KINDS:
        kinds = 2.0 * (np.arange(2 ** len(means))[:, None] >> np.arange(len(means)) & 1) - 1
        return kinds, np.prod((1 + kinds * means) / 2, axis=1)
    # Each column has its heads at random places, and one coin in between that makes its mean exact.
    ranks = random.random((COIN_KINDS, len(means))).argsort(axis=0)
    kinds = 2 * np.clip(COIN_KINDS * (1 + means) / 2 - ranks, 0, 1) - 1
    return kinds, np.full(COIN_KINDS, 1 / COIN_KINDS)


def _sparse_signs(sizes: Sizes, random: Generator) -> Floats:
    support = random.permutation(sizes.dim) < (sizes.sparsity or sizes.dim)
    return support * random.choice([-1.0, 1.0], sizes.dim)


def _smooth_function(
    smoothness: float, reach: float, random: Generator
) -> Callable[[Floats], Floats]:
    """On [0, 1], within ±`reach`, and just as rough as this Sobolev order allows."""
    orders = np.arange(1.0, COSINES + 1)
    sizes = orders ** -(smoothness + 0.5)
    weights = reach * sizes / sizes.sum() * random.choice([-1, 1], COSINES)
    return lambda x: np.cos(np.pi * np.outer(x, orders)) @ weights


def _distance_to(truth: Floats, request: Request) -> Callable[[Any], float]:
    """Squared, in ℓ₂. A coordinate that a release does not list counts as 0."""

    def squared_error(release: Any) -> float:
        found = {each.name: each.estimate for each in release.estimates}
        names = request.columns[: len(truth)]
        return float(np.sum((np.array([found.get(name, 0) for name in names]) - truth) ** 2))

    return squared_error


def _integrated(truth: Callable[[Floats], Floats], field: str) -> Callable[[Any], float]:
    def squared_error(release: Any) -> float:
        x, found = np.array([(each.x, getattr(each, field)) for each in release.points]).T
        return float(np.trapezoid((found - truth(x)) ** 2, x))

    return squared_error


def _in_bins(keys: np.ndarray, bins: int) -> Entries:
    return Entries(np.arange(len(keys)), keys, np.ones(len(keys)), (len(keys), bins))


def _twinned(noise: Floats) -> Floats:
    return np.concatenate([noise, -noise])


def _midpoints(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count
