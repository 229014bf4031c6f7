"""Steps for means of several numbers, and the public directions that they project onto."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from dpcli.core.public_random import child_seed, words
from dpcli.core.steps import Step
from dpcli.core.units import Floats, Ints


@dataclass(frozen=True)
class Absolute(Step):
    """The size of each number."""


@dataclass(frozen=True)
class Rotate(Step):
    """The product with `rotation(seed, width)`."""

    seed: int


@dataclass(frozen=True)
class ProjectionSigns(Step):
    """A symbol of `count` bits, for a vector x that is first pulled into the unit ball.

    Bit b says on which side of the party's b-th public direction x lies. A public number turns it
    over with probability (1 − ‖x‖)/2, so that its expectation is linear in x.
    """

    count: int
    seed: int


@dataclass(frozen=True)
class JointCell(Step):
    """One number for a cell of a grid, from its place on each axis of `count` cells."""

    count: int


def directions(seed: int, bit: int, parties: Ints, width: int) -> Floats:
    """For each party, a public direction that is uniform on the unit sphere."""
    normals = _normals(child_seed(seed, bit), parties, width)
    return normals / np.sqrt(np.einsum("ij,ij->i", normals, normals))[:, None]


def rotation(seed: int, width: int) -> Floats:
    """A public random orthogonal matrix."""
    matrix, triangle = np.linalg.qr(_normals(seed, np.arange(width), width))
    return matrix * np.copysign(1, np.diag(triangle))


def _normals(seed: int, rows: Ints, width: int) -> Floats:
    """Each 16 bits of a row's own stream of words pick one of the normal law's quantiles."""
    stream = words(words(seed, rows)[:, None], np.arange(-(-width // 4)))
    return _normal_quantiles().take(stream.astype("<u8", copy=False).view("<u2")[:, :width])


@cache
def _normal_quantiles() -> Floats:
    lower = np.array(list(map(NormalDist().inv_cdf, ((np.arange(2**15) + 0.5) / 2**16).tolist())))
    return np.concatenate([lower, -lower[::-1]])
