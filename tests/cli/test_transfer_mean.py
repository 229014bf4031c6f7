"""`dpcli mean --target`."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpcli
from benchmarks.harness import releases
from dpcli.estimators.primitives.borrowing import borrow

FLAGS = "--model federated --site-col site --alpha 1 --seed 2"
OPTIONS = {"model": "federated", "site_col": "site", "alpha": 1, "bounds": "0:1", "target": "s0"}


def coins(means, sizes=200, seed=0):
    site = np.repeat(np.arange(len(means)), sizes)
    heads = np.random.default_rng(seed).random(len(site)) < np.array(means)[site]
    return {"site": [f"s{each}" for each in site], "x": heads.astype(int)}


def test_borrows_from_the_like_sites_and_lists_them(cli, write_table):
    table = write_table(coins([0.4, 0.4, 0.9, 0.4, 0.9], [200, 3000, 3000, 500, 100]))
    release = cli("mean", table, FLAGS, "--bounds 0:1 --target s0 --format json").json
    assert (release["target"], release["sources_used"]) == ("s0", ["s1", "s3"])
    assert release["estimates"][0]["estimate"] == pytest.approx(0.4, abs=0.025)
    assert release["minimax"]["with_sources"] < release["minimax"]["target_only"]
    assert "s1, s3" in cli("mean", table, FLAGS, "--bounds 0:1 --target s0").out


@pytest.mark.slow
@pytest.mark.parametrize(("others", "most"), [([0.4] * 9 + [0.8] * 10, 0.6), ([0.8] * 19, 1.15)])
def test_error_beside_the_target_alone(others, most):
    errors, alone = [], []
    for seed in range(30):
        table = coins([0.4, *others], seed=seed)
        release = dpcli.mean(pl.DataFrame(table), seed=seed, **OPTIONS)
        errors.append(release.estimates[0].estimate - 0.4)
        alone.append(table["x"][:200].mean() - 0.4)
    assert np.linalg.norm(errors) <= most * np.linalg.norm(alone)


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 1, 2, 3])
def test_interval_covers_when_all_sources_are_off_alike(shift):
    random, covered = np.random.default_rng(shift), 0
    for _ in range(400):
        values = random.normal([0] + [shift] * 19)[:, None]
        (interval,), _ = borrow(values, np.ones((20, 1, 1)), 0).intervals()
        covered += interval[0] <= 0 <= interval[1]
    assert covered >= 0.92 * 400


def test_a_site_must_agree_in_every_column(cli, write_table):
    table = coins([0.4] * 3, 1000) | {"y": coins([0.5, 0.5, 0.9], 1000, seed=1)["x"] * 10}
    flags = "--bounds x=0:1 --bounds y=0:10 --target s0 --format json"
    release = cli("mean", write_table(table), FLAGS, flags).json
    assert release["sources_used"] == ["s1"]
    assert [each["estimate"] for each in release["estimates"]] == pytest.approx([0.4, 5], rel=0.1)


def test_each_column_has_its_own_blanks(cli, write_table):
    table = coins([0.4] * 3, 1000) | {"blank": [None] * 3000, "gaps": [0.9, None, None] * 1000}
    flags = "--bounds 0:1 --target s0 --format json"
    x, blank, gaps = cli("mean", write_table(table), FLAGS, flags).json["estimates"]
    assert [x["estimate"], gaps["estimate"]] == pytest.approx([0.4, 0.9], abs=0.05)
    assert blank["interval"] == [0, 1]


@pytest.mark.slow
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(
    far=st.sampled_from([0, 1, 10, 60]),
    blanks=st.sampled_from([0, 100, 195]),
    others=st.sampled_from([0.1, 0.13, 0.9]),
)
def test_interval_holds_the_targets_own_mean(far, blanks, others):
    own = [1.0] * far + [0.1] * (200 - far)
    own[200 - blanks :] = [None] * blanks
    table = pl.DataFrame(coins([0] * 5) | {"x": own + [others] * 800})
    truth, runs = table["x"][:200].mean(), releases("mean", table, 25, **OPTIONS)
    ends = np.array([run.estimates[0].interval for run in runs])
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) >= 0.84


def test_finds_a_range_far_from_zero(cli, write_table):
    values = np.random.default_rng(0).normal(1000, 1, 9000)
    table = write_table({"site": np.repeat(["a", "b", "c"], 3000), "x": values})
    (found,) = cli("mean", table, FLAGS, "--target a --format json").json["estimates"]
    assert found["estimate"] == pytest.approx(1000, abs=0.1)
    assert found["bounds"][0] > 950


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (f"{FLAGS} --target S1x", "Did you mean 's1'?"),
        (f"{FLAGS} --target nowhere", "The sites are s0, s1."),
        (f"{FLAGS} --target s0 --method adaptive", "Drop --method adaptive"),
        ("--model item-cdp --alpha 1 --target s0", "--model federated"),
    ],
)
def test_refusals(cli, write_table, flags, said):
    outcome = cli("mean", write_table(coins([0.4, 0.4])), "--bounds 0:1", flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert said in outcome.err
