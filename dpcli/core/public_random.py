"""Public randomness: who is asked what. It never touches the noise, and need not be secret.

Each number is a hash of a seed and a position, so a party can work out its own without the
others', and the stream cannot change with numpy's version. The hash is SplitMix64.
"""

from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from dpcli.core.units import Floats, Ints

# Seeds stay below 2^53, which every JSON reader holds exactly.
SEED_BITS = 48

# Long arrays are hashed in blocks of this many, which stay in the cache.
BLOCK = 2**14

Words = NDArray[np.uint64]


def child_seed(seed: int, label: object) -> int:
    """A seed for one use, unrelated to that of any other label."""
    return int.from_bytes(sha256(f"{seed}/{label}".encode()).digest()[: SEED_BITS // 8], "big")


def words(seed: int | Words, positions: Ints) -> Words:
    """Output number `position` (from 0) of SplitMix64 started at `seed`. The two broadcast."""
    if isinstance(seed, int) and positions.ndim == 1 and len(positions) > BLOCK:
        out = np.empty(len(positions), np.uint64)
        for start in range(0, len(positions), BLOCK):
            out[start : start + BLOCK] = words(seed, positions[start : start + BLOCK])
        return out
    state = (positions.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    state ^= state >> 30
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> 27
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> 31
    return state


def uniforms(seed: int | Words, positions: Ints) -> Floats:
    """A number strictly between 0 and 1 for each position: (top 32 bits + ½) / 2^32."""
    return ((words(seed, positions) >> 32).astype(np.uint32) + 0.5) / 2**32
