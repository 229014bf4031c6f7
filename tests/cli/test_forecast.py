"""`report --dry-run --public-data`."""

import numpy as np
import polars as pl
import pytest

import dpcli

PLAN = """
user_col = "id"
alpha = 1
[[statistic]]
name = "rows"
command = "count"
by = "shop=0..4"
[[statistic]]
name = "paid"
command = "mean"
value_col = "paid"
bounds = "0:100"
"""


def table(seed):
    random = np.random.default_rng(seed)
    ids = random.integers(2000, size=10_000)
    return pl.DataFrame({"id": ids, "shop": ids % 3, "paid": random.gamma(3, 9, len(ids))})


@pytest.fixture
def forecast(cli, save):
    plan, like = save(PLAN, "plan.toml"), save(table(1).write_csv(), "like.csv")
    return lambda *more: cli("report", plan, "--public-data", like, *more)


def test_it_is_near_the_real_error_of_a_like_table(forecast, save):
    rows, paid = forecast("--dry-run --format json").json["releases"]
    plan, real = save(PLAN, "plan.toml"), table(2)
    runs = [dpcli.report(plan, real, seed=seed) for seed in range(60)]
    counts = np.array([[each.estimate for each in run["rows"].estimates[:3]] for run in runs])
    means = np.array([run["paid"].estimates[0].estimate for run in runs])
    errors = {
        rows["expected_error"]: counts - np.bincount(real["shop"]),
        paid["expected_error"]: means - real.group_by("id").mean()["paid"].mean(),
    }
    for expected, own in errors.items():
        assert 1 / 1.5 < expected / np.sqrt(np.mean(own**2)) < 1.5
    assert (rows["groups"], rows["lost"]) == (5, 2)


def test_it_allows_for_what_a_found_cap_cuts_off():
    """Three users hold a tenth of the rows, and are too few to show through the noise."""
    like = pl.concat([table(1), pl.DataFrame({"id": [-1, -2, -3] * 400})], how="diagonal")
    plan = {"statistic": [{"name": "rows", "command": "count"}], "user_col": "id", "alpha": 1}
    (found,) = dpcli.report(plan, like, dry_run=True, public_data=like, seed=1).to_dict()[
        "releases"
    ]
    assert 1000 < found["expected_error"] < 1200


def test_it_reads_no_private_row_and_charges_nothing(forecast, cli, save, tmp_path):
    cli("ledger init", ledger := tmp_path / "ledger", "--alpha 1")
    broken = save("id,shop,paid\n" + "1,2,word\n" * 500 + '1,"', "real.csv")
    outcome = forecast(broken, f"--dry-run --ledger {ledger}")
    assert "2 of 5" in outcome.out
    assert cli("ledger show", ledger, "--format json").json["spent_alpha"] == 0


def test_the_private_header_must_fit_too(forecast, save):
    outcome = forecast(save("id,shop,price\n1,2,3\n", "real.csv"), "--dry-run")
    assert outcome.status == 2
    assert "no column 'paid'" in outcome.err


def test_a_stand_in_is_for_a_dry_run_only(forecast, save):
    outcome = forecast(save("id,shop,paid\n1,2,3\n", "real.csv"))
    assert outcome.status == 2
    assert "--dry-run" in outcome.err
