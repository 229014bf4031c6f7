"""In a study, sites may stay silent or send nonsense. The release must still be finite."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy_sites import linear_table
from dpcli.api import curve, mean, regress
from dpcli.api.options import check_options
from dpcli.api.run import setting_of
from dpcli.core.mechanisms import NoisySum
from dpcli.core.queries import Report, drive
from dpcli.core.request import ReadOptions
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties
from dpcli.tables import open_table

TABLE = linear_table(np.random.default_rng(0), np.array([[0.5] + [0] * 7] * 3), 300)
TWO = {"value_col": "y", "feature_col": ["x0", "x1"]}
JOBS = [
    (mean.COMMAND, {"value_col": "y", "target": "s00"}),
    (regress.COMMAND, TWO),
    (regress.COMMAND, TWO | {"target": "s00"}),
    (regress.COMMAND, {"value_col": "y", "sparsity": 1, "target": "s00"}),
    (curve.COMMAND, {"value_col": "y", "time_col": "x0"}),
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
    return replace(report, values=random.choice([-most, 0, most], report.values.shape))


@pytest.mark.parametrize(("command", "own"), JOBS)
@pytest.mark.parametrize("fault", [silent, flaky, absurd])
@pytest.mark.parametrize(("alpha", "bounds"), [(1, "-1:1"), (100, None)])
def test_release_is_finite(command, own, fault, alpha, bounds):
    options = {"model": "federated", "site_col": "site", "alpha": alpha, "bounds": bounds}
    common = check_options(command.name, options | {"seed": 0}, command.models)
    with open_table(TABLE, ReadOptions()) as table:
        job = command.plan(common, table, **own)
        units = table.summarise(job.request)
    setting, random = setting_of(common, units), np.random.default_rng(0)
    parties = Parties(units.data, setting.party_sizes, common.budget, Entropy(0))
    release = drive(
        job.estimate(setting), lambda query: fault(query, parties.answer(query), random)
    )
    record = json.loads(json.dumps(release.to_dict(), allow_nan=False))
    assert all(each["std_error"] > 0 for each in record.get("points", record["estimates"]))
    if fault is silent:
        assert any("noise dominates" in note for note in release.notes)
        assert not record.get("sources_used")
