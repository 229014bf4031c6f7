"""Ranking noisy scores. Ties keep their order, so that a study's replay chooses the same."""

import numpy as np

from dpcli.core.units import Floats, Ints


def largest(sizes: Floats, count: int) -> Ints:
    """The places of the `count` largest sizes, largest first."""
    return np.argsort(-sizes, kind="stable")[:count]
