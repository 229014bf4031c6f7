"""In a study, sites may stay silent or send nonsense. The release must still be finite."""

import json

import numpy as np
import pytest

from benchmarks.accuracy_sites import linear_table
from dpcli.core.errors import UsageError
from dpcli.core.queries import Report
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.run.engine import run
from dpcli.statistics import STATISTICS

TABLE = linear_table(np.random.default_rng(0), np.array([[0.5] + [0] * 7] * 3), 300)
TWO = {"value_col": "y", "feature_col": ["x0", "x1"]}
JOBS = [
    ("mean", {"value_col": "y", "target": "s00"}),
    ("regress", TWO),
    ("regress", TWO | {"target": "s00"}),
    ("regress", {"value_col": "y", "sparsity": 1, "target": "s00"}),
    ("curve", {"value_col": "y", "time_col": "x0"}),
]


def silent(query, report, random):
    return Report(report.parties[:0], np.zeros((0, 1), np.int64))


def flaky(query, report, random):
    kept = random.random(len(report.parties)) < 0.6
    return Report(report.parties[kept], report.values[kept])


def absurd(query, report, random):
    if not isinstance(query.mechanism, NoisySum):
        return report
    most = 300 * query.mechanism.grid + 30 * query.mechanism.scale
    return Report(report.parties, random.choice([-most, 0, most], report.values.shape))


@pytest.mark.slow
@pytest.mark.parametrize(("command", "own"), JOBS)
@pytest.mark.parametrize("fault", [silent, flaky, absurd])
@pytest.mark.parametrize(("alpha", "bounds"), [(1, "-1:1"), (100, None)])
def test_release_is_finite(command, own, fault, alpha, bounds):
    options = {"model": "federated", "site_col": "site", "alpha": alpha, "bounds": bounds}
    statistic, random = STATISTICS[command](**options, **own, seed=0), np.random.default_rng(0)
    try:
        release = run(statistic, TABLE, lambda query, answer: fault(query, answer(query), random))
    except UsageError:
        # With no answer there is no range, nor any sign that the default features have values.
        assert fault is silent
        assert bounds is None or "sparsity" in own
        return
    record = json.loads(json.dumps(release.to_dict(), allow_nan=False))
    assert all(each["std_error"] > 0 for each in record.get("points", record["estimates"]))
    if fault is silent:
        assert any("noise dominates" in note for note in release.notes)
        assert not record.get("sources_used")
