"""Parties that hold counts answer exactly as real parties with those units do."""

import numpy as np
import pytest

from dpcli.core.budget import parse_budget
from dpcli.core.queries import Query
from dpcli.evidence.pooled import Pooled
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.select_largest import SelectLargest
from dpcli.privacy.mechanisms.select_quantile import SelectQuantile
from dpcli.privacy.parties import Parties
from dpcli.privacy.steps.basic import Columns, GridCell

ONE = parse_budget(1)


@pytest.mark.parametrize(
    ("summary", "mechanism"),
    [
        ((), NoisySum(ONE, 3)),
        ((), NoisySum(parse_budget(1, 1e-6), 3, "l2")),
        ((Columns((1,)), GridCell(-2, 0.5, 8)), SelectQuantile(ONE, 8, 0.3)),
        ((), SelectLargest(ONE, 3, 2)),
        ((), SelectLargest(ONE, 3, 1, signed=False)),
    ],
)
def test_the_same_randomness_gives_the_same_reports(summary, mechanism):
    random = np.random.default_rng(0)
    kinds, counts = random.normal(size=(5, 3)), random.integers(1, 5, (60, 5))
    units = np.tile(kinds, (60, 1)).repeat(counts.ravel(), axis=0)
    query = Query(np.arange(5, 60), summary, mechanism)
    real = Parties(units, counts.sum(axis=1), mechanism.budget, Entropy(1)).answer(query)
    assert np.array_equal(Pooled(kinds, counts, Entropy(1)).answer(query).values, real.values)
