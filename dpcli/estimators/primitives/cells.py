"""How the units are spread over numbered cells, under any private model."""

import math

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.public_random import child_seed, words
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.noisy_means import mean_of_sums
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.mechanisms.select_largest import SelectLargest
from dpcli.privacy.steps.basic import OneHot, Parity
from dpcli.privacy.steps.step import Summary


def cell_shares(allowance: Allowance, summary: Summary, cells: int) -> Asking[tuple[Floats, float]]:
    """The noisy share of units whose `summary` names each cell, and the variance of a small one."""
    if allowance.model.is_local:
        return (yield from _local_shares(allowance, summary, cells))
    mechanism = allowance.noisy_sum(cells, "l1")
    found = yield from mean_of_sums(allowance, (*summary, OneHot(cells)), mechanism, rounding=0)
    if found.unanswered:
        return np.full(cells, 1 / cells), 1.0
    return found.values[0], float(found.variances.min())


def fullest_cell(allowance: Allowance, summary: Summary, cells: int) -> Asking[int]:
    """The winner of a private vote in which each unit names one cell."""
    if allowance.model.is_central:
        mechanism = SelectLargest(Budget(allowance.budget.alpha), cells, signed=False)
        (report,) = yield [allowance.query((*summary, OneHot(cells)), mechanism)]
        return int(report.values[0, 0])
    shares, _ = yield from cell_shares(allowance, summary, cells)
    return int(np.argmax(shares))


def _local_shares(
    allowance: Allowance, summary: Summary, cells: int
) -> Asking[tuple[Floats, float]]:
    """Each user sends one bit: its cell's sign in a public random row of a Hadamard matrix."""
    mechanism = RandomisedResponse(Budget(allowance.budget.alpha))
    seed = child_seed(allowance.seed, "rows")
    (report,) = yield [allowance.query((*summary, Parity(seed)), mechanism)]
    if not report.answered:
        return np.full(cells, 1 / cells), 1.0
    size = 2 ** math.ceil(math.log2(cells))
    signs = np.zeros(size)
    for parties, bits in report.blocks():
        rows = (words(seed, parties) % size).astype(np.int64)
        signs += np.bincount(rows, 1.0 - 2 * bits[:, 0], size)
    signal = report.answered * allowance.signal(mechanism)
    return _hadamard(signs)[:cells] / signal, report.answered / signal**2


def _hadamard(numbers: Floats) -> Floats:
    """The product with Sylvester's Hadamard matrix, one bit of the index at a time."""
    for bit in range(len(numbers).bit_length() - 1):
        low, high = numbers.reshape(-1, 2, 2**bit).transpose(1, 0, 2)
        numbers = np.stack([low + high, low - high], axis=1).ravel()
    return numbers
