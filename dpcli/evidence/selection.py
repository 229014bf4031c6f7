"""The scores by which the selecting mechanisms choose, from a party's totals."""

import numpy as np

from dpcli.core.units import Floats, Ints


def quantile_moves(counts: Floats | Ints, share: float) -> Floats:
    """For each cell, the units that would have to move for it to hold the wanted rank."""
    up_to = np.cumsum(counts, dtype=float)
    rank = np.clip(np.ceil(share * up_to[-1]), 1, up_to[-1])
    return np.maximum(np.maximum(rank - up_to, up_to - counts - (rank - 1)), 0)
