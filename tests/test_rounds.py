"""Every statistic keeps to any limit on rounds from its least up, and stays near the truth."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from dpcli import UsageError
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.run import engine
from dpcli.statistics import STATISTICS
from dpcli.statistics.course import rounds_of
from dpcli.statistics.draft import make_release

pytestmark = pytest.mark.slow
USERS, ROWS, WIDE = 2400, 4, [f"w{at:02}" for at in range(12)]
MODELS = {
    "user-ldp": {"user_col": "id", "alpha": 3},
    "item-ldp": {"alpha": 2},
    "user-cdp": {"user_col": "id", "alpha": 2},
    "item-cdp": {"alpha": 1, "neighbours": "replace"},
    "federated": {"user_col": "id", "site_col": "site", "alpha": 8, "neighbours": "replace"},
}


def draw(seed, users=USERS):
    """x lies around 30, and y follows it and the time t. Of the wide columns, w00 lies at 0.5."""
    random, size = np.random.default_rng(seed), users * ROWS
    ids, t = np.arange(size) // ROWS, random.uniform(0, 1, size)
    x = random.normal(30, 2, users)[ids] + random.normal(0, 1, size)
    wide = {name: random.normal(0.5 * (name == "w00"), 0.1, size) for name in WIDE}
    y = 2 * t + wide["w01"] * 5 + random.normal(0, 0.2, size)
    labels = {
        "site": ids % 20,
        "arm": ids // 20 % 2,
        "key": random.choice(3, size, p=[0.8, 0.1, 0.1]),
    }
    return pl.DataFrame({"id": ids, "x": x, "t": t, "y": y, **labels, **wide})


def first(release):
    return release.estimates[0].estimate


def named(name):
    return lambda release: {each.name: each.estimate for each in release.estimates}[name]


def median(release):
    return release.quantiles[0].value


@dataclass(frozen=True)
class Case:
    command: str
    options: dict
    truth: float
    least: tuple  # under a local model, a central one and `federated`; None where there is none
    figure: object = first
    tolerance: float = 0.25  # of the truth


TABLE, PUBLIC = draw(0), draw(1, users=30)
X, ARMS, OWN = {"value_col": "x"}, {"by": "arm=0,1"}, {"bounds": (0, 100)}
VECTOR, UNIT = {"value_col": WIDE[:5]}, {"bounds": (-1, 1)}
SPARSE, KEYS = {"value_col": WIDE, "sparsity": 1}, {"key_col": "key", "keys": list(range(40))}
FIT, CURVE = {"value_col": "y", "feature_col": ["t", "w01"]}, {"value_col": "y", "time_col": "t"}
LOOSE, WHERE, KNOWN = {"bounds": (-4, 4)}, {"where": "arm=0"}, {"public_data": PUBLIC}
FEW = {"value_col": "y", "feature_col": ["t", *WIDE], "sparsity": 2}
MEDIAN, ALL, STAGES = {"quantile": [0.5]}, USERS * ROWS, {"rows_per_user": 400}
CASES = {
    "mean": Case("mean", X | OWN, 30, (1, 1, 1)),
    "mean, no bounds": Case("mean", X, 30, (3, 2, 2)),
    "mean, where": Case("mean", X | OWN | WHERE, 30, (1, 1, 1)),
    "mean, population": Case("mean", X | OWN | {"population": True}, 30, (2, 2, 2)),
    "mean, two-stage": Case("mean", X | OWN | STAGES | {"method": "two-stage"}, 30, (2, 2, 2)),
    "vote": Case("mean", X | STAGES | {"method": "vote"}, 30, (3, 2, 2), tolerance=0.5),
    "two columns": Case("mean", {"value_col": ["x", "y"]}, 30, (3, 2, 2), tolerance=0.5),
    "vector": Case("mean", VECTOR | UNIT, 0.5, (1, 1, 1)),
    "vector, no bounds": Case("mean", VECTOR, 0.5, (3, 2, 2), tolerance=1),
    "vector, adaptive": Case("mean", VECTOR | LOOSE | {"method": "adaptive"}, 0.5, (2, 2, 2)),
    "ball": Case("mean", VECTOR | {"ball": "l2", "radius": 1}, 0.5, (1, 1, 1)),
    "target": Case("mean", X | OWN | {"target": "3"}, 30, (None, None, 1)),
    "target, no bounds": Case("mean", X | {"target": "3"}, 30, (None, None, 2)),
    "groups": Case("mean", X | OWN | ARMS, 30, (1, 1, 1)),
    "groups, no bounds": Case("mean", X | ARMS, 30, (3, 2, 2), tolerance=0.5),
    "groups, public": Case("mean", X | ARMS | KNOWN, 30, (1, 1, 1)),
    "baseline": Case("mean", X | OWN | ARMS | {"baseline": "0"}, 30, (2, 2, 2), tolerance=0.5),
    "of rows": Case("mean", X | OWN | {"of": "rows"}, 30, (3, 2, 2)),
    "count": Case("count", {}, ALL, (3, 2, 2)),
    "count, cap": Case("count", ARMS | {"cap": 4}, ALL / 2, (1, 1, 1)),
    "count, where": Case("count", WHERE, ALL / 2, (3, 2, 2)),
    "count, chosen keys": Case("count", {"by": "arm", "delta": 1e-6}, ALL / 2, (None, 3, 3)),
    "sum": Case("sum", X | OWN, 30 * ALL, (3, 2, 2)),
    "sum, no bounds": Case("sum", X, 30 * ALL, (3, 2, 2), tolerance=0.5),
    "histogram": Case("histogram", X | {"bins": "0,30,100"}, ALL / 2, (3, 2, 2)),
    "quantile": Case("quantile", X | OWN, 30, (4, 5, 5)),
    "quantile of users": Case("quantile", X | OWN | {"of": "users"}, 30, (1, 3, 2)),
    "quantiles, groups": Case("quantile", X | ARMS | {"quantile": [0.1, 0.9]}, 27, (4, 5, 5)),
    "quantile, public": Case("quantile", X | KNOWN, 30, (2, 4, 3)),
    "sd": Case("sd", {"value_col": "t", "bounds": (0, 1)}, 0.289, (5, 3, 3), tolerance=0.5),
    "variance": Case("variance", {"value_col": "t", "of": "users"}, 1 / 48, (5, 3, 3), tolerance=2),
    "ratio": Case("ratio", X | OWN | {"per_user": True}, 30 * ROWS, (3, 2, 2), tolerance=0.5),
    "correlation": Case(
        "correlation", {"value_col": ["t", "y"]}, 0.73, (None, 5, 5), tolerance=0.5
    ),
    "density": Case("density", X | MEDIAN | OWN, 30, (1, 1, 1), median),
    "density, no bounds": Case("density", X | MEDIAN, 30, (3, 2, 2), median),
    "density, public": Case("density", X | MEDIAN | KNOWN, 30, (1, 1, 1), median),
    "density, where": Case("density", X | MEDIAN | OWN | WHERE, 30, (1, 2, 2), median),
    "sparse": Case("sparse-mean", SPARSE | UNIT, 0.5, (1, 1, 1)),
    "sparse, no bounds": Case("sparse-mean", SPARSE, 0.5, (3, 2, 2), tolerance=1),
    "sparse, adaptive": Case("sparse-mean", SPARSE | UNIT | {"method": "adaptive"}, 0.5, (3, 3, 3)),
    "sparse, keys": Case("sparse-mean", KEYS, 0.8, (1, 1, 1)),
    "regress": Case(
        "regress",
        FIT | {"bounds": ["t=0:1", "w01=-0.5:0.5", "y=-2:4"]},
        2,
        (None, 1, 1),
        named("t"),
    ),
    "regress, no bounds": Case("regress", FIT, 2, (None, 2, 2), named("t")),
    "regress, target": Case("regress", FIT | {"target": "3"}, 2, (None, None, 2), named("t")),
    "regress, sparse": Case(
        "regress",
        FEW | {"bounds": ["-1:1", "t=0:1", "y=-2:4"]},
        2,
        (None, 2, 2),
        named("t"),
        tolerance=0.5,
    ),
    "curve": Case(
        "curve",
        CURVE | {"bounds": ["t=0:1", "y=-2:4"]},
        1,
        (None, 1, 1),
        lambda r: r.points[len(r.points) // 2].estimate,
    ),
    "curve, no bounds": Case(
        "curve",
        CURVE,
        1,
        (None, 5, 5),
        lambda r: min(r.points, key=lambda p: abs(p.x - 0.5)).estimate,
    ),
}


# Where rows as the units change the plan.
BY_ROW = {"groups", "count", "sum", "histogram", "quantile", "density", "sparse, keys", "regress"}


def column_of(model):
    return ("ldp", "cdp", "ted").index(model[-3:])


def applies(case, model):
    return case.least[column_of(model)] is not None


def read(case, model, table=TABLE, **more):
    options = {"model": model, "seed": 0, **MODELS[model], **case.options, **more}
    job, common, units = engine.read(STATISTICS[case.command](**options), table)
    whole = Allowance.whole(engine.setting_of(common, units))
    return job, common, units, rounds_of(job, common, whole)


def run(job, common, units):
    """The release, and the rounds that were asked."""
    course, asked = engine.answered(job, common, units, engine.meter_of(common, units)), 0
    while True:
        try:
            next(course)
        except StopIteration as end:
            return make_release(common, *end.value), asked
        asked += 1


def test_every_statistic_has_a_case():
    assert {case.command for case in CASES.values()} == set(STATISTICS)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        (name, model)
        for name, case in CASES.items()
        for model in MODELS
        if applies(case, model) and (name in BY_ROW or not model.startswith("item"))
    ],
)
def test_a_limit_is_kept_or_refused_with_the_least(name, model):
    case = CASES[name]
    job, common, units, (least, usual) = read(case, model)
    stated = case.least[column_of(model)]
    if model == "user-cdp":  # under add-remove, a count of the units may have to come first
        stated += least > stated
    assert least <= stated if model.startswith("item") else least == stated
    with pytest.raises(UsageError, match=f"--rounds {least} or more"):
        run(job, replace(common, rounds=least - 1), units)
    for limit in {least, (least + usual) // 2, usual}:
        release, asked = run(job, replace(common, rounds=limit), units)
        assert asked <= limit
        assert case.figure(release) == pytest.approx(case.truth, rel=case.tolerance), limit


def test_an_entry_of_a_report_has_a_limit_of_its_own(cli, write_table, tmp_path):
    table, plan = write_table(TABLE.select("id", "x").to_dict()), tmp_path / "plan.toml"
    entry = 'name = "rows"\ncommand = "count"\nrounds ='
    for rounds, status in ((2, 0), (1, 2)):
        plan.write_text(f'user_col = "id"\nalpha = 1\n[[statistic]]\n{entry} {rounds}')
        assert (outcome := cli("report", plan, table)).status == status
    assert "rounds = 2 or more" in outcome.err
