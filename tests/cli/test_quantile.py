"""`dpcli quantile`, against quantiles that are worked out here."""

import json
from fractions import Fraction
from itertools import cycle

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpcli

PRIVATE = {
    "user-cdp": {"user_col": "id"},
    "item-cdp": {},
    "federated": {"user_col": "id", "site_col": "site"},
    "user-ldp": {"user_col": "id"},
    "item-ldp": {},
}


def people(users=2000, centre=50.0, spread=10.0):
    """Users with one to five rows, which are partly alike."""
    random = np.random.default_rng(0)
    ids = np.repeat(np.arange(users), 1 + np.arange(users) % 5)
    x = centre + spread * (
        0.6 * random.normal(size=users)[ids] + 0.8 * random.normal(size=len(ids))
    )
    return pl.DataFrame({"id": ids, "site": ids % 3, "g": random.integers(0, 2, len(ids)), "x": x})


def exact(values, q):
    return np.quantile(values, q, method="inverted_cdf")


def run(table, model="user-cdp", **options):
    options = {"value_col": "x", "alpha": 1, "seed": 0, **PRIVATE[model], **options}
    return dpcli.quantile(table, model=model, **options)


def test_without_privacy_it_is_the_smallest_value_whose_share_reaches_q(cli, write_table):
    table = write_table({"x": range(100, 0, -1)})
    flags = "--quantile 0.55 --quantile 0.07 --quantile 0.55 --quantile 0.071"
    lines = cli("quantile", table, "--model none --format plain", flags).out.split()
    assert list(map(float, lines)) == [55, 7, 55, 8]


def test_without_privacy_each_user_can_weigh_the_same():
    table, shares = people(30).with_columns(pl.col("x").round()), ["0.1", "0.5", "0.9"]
    options = {"user_col": "id", "value_col": "x", "model": "none", "of": "users", "by": "g"}
    for each in dpcli.quantile(table, quantile=list(map(float, shares)), **options).estimates:
        rows = table.filter(g=int(each.group["g"])).with_columns(n=pl.len().over("id")).sort("x")
        up_to = np.cumsum([Fraction(1, n) for n in rows["n"]])
        assert (
            each.estimate == rows["x"][int(np.argmax(up_to >= Fraction(str(each.q)) * up_to[-1]))]
        )


@pytest.mark.slow
def test_each_format_names_the_group_and_the_quantile(cli, tmp_path):
    people().write_csv(path := tmp_path / "table.csv")
    call = ("quantile", path, "--user-col id --value-col x --alpha 5 --seed 1 --bounds 0:100")
    call += ("--by g=1,0 --quantile 0.75 --quantile 0.25",)
    estimates = cli(*call, "--format json").json["estimates"]
    labels = [(each["group"]["g"], each["q"]) for each in estimates]
    assert labels == [("1", 0.75), ("1", 0.25), ("0", 0.75), ("0", 0.25)]
    lines = [f"{each['group']['g']}\t{each['estimate']}" for each in estimates]
    assert cli(*call, "--format plain").out.splitlines() == lines
    assert cli(*call, "--format csv").out.startswith("g,name,q,estimate,")
    assert "0.75" in cli(*call).out


@pytest.mark.slow
@pytest.mark.parametrize(("model", "bounds"), list(zip(PRIVATE, cycle([None, (0, 100)]))))
def test_every_model_finds_the_quantiles_of_each_group(model, bounds):
    table = people().with_columns(pl.col("x") + 10 * pl.col("g"))
    found = run(table, model, alpha=8, bounds=bounds, by="g=0,1", quantile=[0.5, 0.7]).estimates
    for each in found:
        truth = exact(table.filter(g=int(each.group["g"]))["x"], each.q)
        assert each.estimate == pytest.approx(truth, abs=6 if "ldp" in model else 1)
        assert each.interval[0] <= truth <= each.interval[1]


@pytest.mark.slow
@pytest.mark.parametrize("bounds", [(0, 1), None])
@pytest.mark.parametrize("model", ["user-cdp", "item-cdp", "federated"])
def test_a_tied_value_comes_back_as_it_is(model, bounds):
    table = (
        people()
        .with_columns((pl.col("x") / 10).round() / 10 - 0.2)
        .with_columns(pl.col("x").round(1))
    )
    (found,) = run(table, model, bounds=bounds).estimates
    assert found.estimate == exact(table["x"], 0.5) == 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("centre", "spread"), [(1000, 1), (-3e9, 1e8), (2e-7, 1e-7), (0, 1e4)])
def test_without_bounds_any_scale_is_found(centre, spread):
    table = people(centre=centre, spread=spread)
    (found,) = run(table, quantile=0.75).estimates
    assert found.estimate == pytest.approx(exact(table["x"], 0.75), abs=0.1 * spread)


def test_bounds_may_be_far_too_wide():
    (found,) = run(people(), bounds=(0, 1e9), quantile=0.75).estimates
    assert found.estimate == pytest.approx(exact(people()["x"], 0.75), abs=1)


def test_estimates_do_not_cross_however_noisy():
    found = run(people(50), bounds=(0, 100), quantile=[0.52, 0.5, 0.51, 0.5]).estimates
    assert found[1].estimate == found[3].estimate <= found[2].estimate <= found[0].estimate
    assert all(each.interval[0] <= each.estimate <= each.interval[1] for each in found)


def test_columns_filters_and_chosen_keys():
    table = people().with_columns(y=-pl.col("x"))
    options = {"value_col": ["x", "y"], "by": "g", "where": "site=0,1", "delta": 1e-6, "alpha": 8}
    found = run(table, bounds=(-100, 100), **options).estimates
    assert len(found) == 4
    for each in found:
        rows = table.filter(pl.col("site") < 2, g=int(each.group["g"]))
        assert each.estimate == pytest.approx(exact(rows[each.name], 0.5), abs=1)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-cdp", "federated", "user-ldp"])
def test_the_interval_covers_where_a_few_users_hold_the_whole_tail(model):
    values = np.random.default_rng(0).lognormal(3, 1, 1000).repeat(4)
    table = pl.DataFrame({"id": np.arange(4000) // 4, "site": np.arange(4000) // 2000, "x": values})
    runs = [run(table, model, bounds=(0, 999), quantile=0.95, seed=seed) for seed in range(10)]
    lows, highs = np.array([each.estimates[0].interval for each in runs]).T
    assert np.mean((lows <= exact(values, 0.95)) & (exact(values, 0.95) <= highs)) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("model", PRIVATE)
@pytest.mark.parametrize("options", [{"where": "x>999"}, {"alpha": 1e-6}, {"by": "key=0,-1"}])
def test_with_nothing_to_see_the_figures_are_finite_and_lost(model, options):
    table = people(200).with_columns(key="id")
    # In one run of twenty, noise closes an end.
    runs = (run(table, model, bounds=(0, 100), seed=seed, **options) for seed in range(2))
    release = next(each for each in runs if all(found.lost for found in each.estimates))
    json.dumps(release.to_dict(), allow_nan=False)
    assert "noise-dominates" in [each.code for each in release.warnings]


@pytest.mark.parametrize("neighbours", ["replace", "add-remove"])
def test_a_vast_budget_gives_nearly_the_exact_value(neighbours):
    table = people(201)
    (found,) = run(table, alpha=1e6, bounds=(0, 100), neighbours=neighbours).estimates
    assert found.estimate == pytest.approx(exact(table["x"], 0.5), abs=0.01)


def test_without_bounds_an_open_end_is_closed_by_a_range_that_the_title_names():
    release = run(people(1000), "item-cdp", quantile=0.999, seed=1)
    (found,) = release.estimates
    assert release.limits.startswith("counted between")
    assert found.interval[1] == found.bounds[1]
    assert run(people(1000), "item-cdp").limits is None


def test_the_title_names_a_cap():
    release = run(people(), bounds=(0, 100))
    assert release.limits == f"with a user's weight capped at {release.estimates[0].cap:g}"
    assert run(people(), bounds=(0, 100), of="users").limits is None


@pytest.mark.slow
@pytest.mark.parametrize("size", [450_000, -3e22, 7e-30])
def test_local_users_find_any_magnitude(size):
    values = size * np.random.default_rng(0).lognormal(0, 0.5, 20_000)
    (found,) = run(pl.DataFrame({"id": range(20_000), "x": values}), "user-ldp").estimates
    assert found.estimate == pytest.approx(exact(values, 0.5), rel=0.06)
    assert found.interval[0] <= exact(values, 0.5) <= found.interval[1]


@st.composite
def hard_tables(draw, users=600):
    """One row a user, so that no cap can change the quantile."""
    random = np.random.default_rng(draw(st.integers(0, 99)))
    centre, spread = draw(st.sampled_from([1, 37.3, 500])), draw(st.sampled_from([0, 2]))
    values = random.normal(centre, spread, users)
    values = values.round(draw(st.sampled_from([0, 9])))
    minority = st.sampled_from([0, 1, users // 100, users // 10, users * 3 // 10])
    values[: draw(minority)] = 0
    values[users - draw(minority) :] = 990
    values[random.random(users) < draw(st.sampled_from([0, 0.3]))] = np.nan
    ids = np.arange(users)
    return pl.DataFrame({"id": ids, "site": ids % 2, "x": values.clip(0, 1000)}, nan_to_null=True)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-cdp", "federated", "user-ldp"])
def test_the_interval_holds_on_hard_shapes(model):
    held = []

    # At 0.1, 0.3, 0.7 and 0.9 a minority can end just at the quantile, which is the worst case.
    @settings(max_examples=30, derandomize=True, deadline=None, database=None)
    @given(hard_tables(), st.sampled_from([0.1, 0.3, 0.5, 0.7, 0.9]))
    def record(table, q):
        options = {"bounds": (0, 1000), "quantile": q, "alpha": 3, "rounds": 8, "seed": len(held)}
        lo, hi = run(table, model, **options).estimates[0].interval
        held.append(lo <= exact(table["x"].drop_nulls(), q) <= hi)

    record()
    assert np.mean(held) >= 0.9


@pytest.mark.slow
def test_one_vast_user_cannot_take_the_estimate_along():
    table = people().select("id", "x")
    vast = pl.DataFrame({"id": -1, "x": np.full(10**5, np.inf)}, table.schema)
    (found,) = run(pl.concat([table, vast])).estimates
    assert found.estimate == pytest.approx(exact(table["x"], 0.5), abs=1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--quantile 1", "between 0 and 1"),
        ("--by g=1..6000 --quantile 0.1 --quantile 0.2", "limit is 10,000"),
        ("--of users", "--user-col"),
    ],
)
def test_what_cannot_be_asked_is_refused(cli, write_table, flags, words):
    outcome = cli(
        "quantile", write_table({"g": [1], "x": [2]}), "--model item-cdp --alpha 1", flags
    )
    assert outcome.status == 2
    assert words in outcome.err


def test_more_quantiles_than_local_users_are_lost_and_no_crash():
    table = pl.DataFrame({"id": [0, 1], "x": [1.0, 2.0]})
    options = {"user_col": "id", "model": "user-ldp", "alpha": 1, "seed": 0, "bounds": "0:3"}
    release = dpcli.quantile(table, quantile=[0.25, 0.5, 0.75], **options)
    assert all(each.lost for each in release.estimates)
