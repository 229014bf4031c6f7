"""Steps for means of several numbers, and the public directions that they project onto."""

from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np

from dpcli.core.public_random import child_seed, uniforms, words
from dpcli.core.units import Floats, Ints
from dpcli.privacy.arithmetic import row_lengths, row_totals, rows_times
from dpcli.privacy.steps.step import Label, Passes, Step


class Rotate(Step, frozen=True):
    """xQ, where QR is the d × d matrix of normal(seed, i, j), and R has a positive diagonal."""

    seed: Label

    widest_input = 2**12

    does = "combines these numbers with public random weights"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        return rows_times(data, rotation(self.seed, data.shape[1]))


class ProjectionSigns(Step, frozen=True):
    """A symbol of `count` bits, for a vector x that is first pulled into the unit ball.

    Bit b says on which side of the party's b-th public direction x lies. A public number turns it
    over with probability (1 − ‖x‖)/2, so that its expectation is linear in x.

    So it adds 2ᵇ where both or neither of these hold, with b in decimal in the texts:
    Σ xⱼ·normal(child(seed, "b"), p, j) > 0, and 2·uniform(child(seed, "turn b"), p) − 1 < ‖x‖₂.
    """

    count: Passes
    seed: Label

    does = "notes on which side of public random directions that lies"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        lengths = row_lengths(data)
        symbols = np.zeros(len(data))
        for bit in range(self.count):
            ahead = row_totals(data * directions(self.seed, bit, owners, data.shape[1])) > 0
            kept = 2 * uniforms(child_seed(self.seed, f"turn {bit}"), owners) - 1 < lengths
            symbols += (ahead == kept) * 2.0**bit
        return symbols[:, None]


class JointCell(Step, frozen=True):
    """One number for a cell of a grid, from its place on each axis: Σ xⱼ·countʲ."""

    count: Label

    does = "joins these numbers into one"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        return row_totals(data * float(self.count) ** np.arange(data.shape[1]))[:, None]


def directions(seed: int, bit: int, parties: Ints, width: int) -> Floats:
    """For each party, a public direction that is uniform on the unit sphere."""
    normals = _normals(child_seed(seed, bit), parties, width)
    return normals / row_lengths(normals)[:, None]


@lru_cache(maxsize=1)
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
