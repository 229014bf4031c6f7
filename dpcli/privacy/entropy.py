"""Random bytes, and the exact draws that everything else is built from."""

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpcli.core.units import Ints

Flags = NDArray[np.bool_]


class Entropy:
    """The operating system's generator; or, given a seed, a repeatable one that is not private."""

    def __init__(self, seed: int | None = None) -> None:
        self._bytes: Callable[[int], bytes] = os.urandom
        if seed is not None:
            self._bytes = np.random.default_rng(seed).bytes

    def below(self, bound: int, size: int) -> Ints:
        """Whole numbers uniform on [0, bound), for a bound up to 2^63, by rejection."""
        bits = (bound - 1).bit_length()
        if bits == 0:
            return np.zeros(size, np.int64)
        draws = self._bits(bits, size)
        rejected = np.flatnonzero(draws > bound - 1)
        while rejected.size:
            draws[rejected] = self._bits(bits, rejected.size)
            rejected = rejected[draws[rejected] > bound - 1]
        return draws

    def coins(self, numerator: int, denominator: int, size: int) -> Flags:
        """True with probability exactly numerator/denominator.

        A uniform number in [0, 1) is compared with the fraction one byte at a time, so that all
        but one coin in 256 cost a single byte.
        """
        digit, remainder = divmod(numerator * 256, denominator)
        draws = np.frombuffer(self._bytes(size), np.uint8)
        heads = draws < digit
        ties = np.flatnonzero(draws == digit)
        if remainder and ties.size:
            heads[ties] = self.coins(remainder, denominator, ties.size)
        return heads

    def _bits(self, bits: int, size: int) -> Ints:
        width = next(width for width in (1, 2, 4, 8) if 8 * width >= bits)
        words = np.frombuffer(self._bytes(width * size), f"<u{width}")
        return (words >> (8 * width - bits)).astype(np.int64)
