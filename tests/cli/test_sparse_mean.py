"""`dpcli sparse-mean`, as a user runs it."""

import csv
import io

import numpy as np
import polars as pl
import pytest

import dpcli

PRIVATE = [
    "user-ldp",
    "item-ldp",
    "user-cdp",
    "item-cdp",
    "federated",
    "federated --site-col site",
    "federated --site-col site --delta 1e-6",
]
USERS, ROWS = 1500, 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Wide tables with and without two entries, and a long one with two common keys."""
    folder, random = tmp_path_factory.mktemp("sparse"), np.random.default_rng(0)
    ids = np.repeat(np.arange(USERS), ROWS)
    people = {"id": ids, "site": np.array(["a", "b", "c"])[ids % 3]}
    noise = {f"c{index}": random.normal(0, 0.1, len(ids)).round(2) for index in range(12)}
    wide = pl.DataFrame(people | noise)
    wide.write_csv(folder / "zero.csv")
    wide = wide.with_columns(pl.col("c2") + 0.7, pl.col("c9") - 0.4)
    wide.write_csv(folder / "wide.csv")
    wide.with_columns(pl.col(list(noise)) * 50).write_csv(folder / "large.csv")
    keys = random.choice(["tea", "=milk", "unlisted"], len(ids), p=[0.5, 0.3, 0.2])
    long = {"key": keys, "amount": np.where(keys == "tea", 8, -8)}
    pl.DataFrame(people | long).write_csv(folder / "long.csv")
    (folder / "keys.txt").write_text("\n".join(["absent", "=milk", "tea", *map(str, range(200))]))
    return folder


@pytest.fixture
def sparse(cli, folder):
    def call(name, options, format="json"):
        keys = ["--key-col", "key", "--keys", folder / "keys.txt"] if name == "long" else []
        path = folder / f"{name}.csv"
        options += "" if "--model" in options else " --model user-ldp"
        return cli("sparse-mean", path, f"--user-col id --seed 1 --format {format}", keys, options)

    return call


def entries(release):
    return {each["name"]: each["estimate"] for each in release["estimates"]}


@pytest.mark.slow
@pytest.mark.parametrize("model", PRIVATE)
def test_a_wide_table_lists_its_entries_largest_first(sparse, model):
    release = sparse("wide", f"--alpha 2 --bounds -1:1 --model {model}").json
    assert list(entries(release)) == ["c2", "c9"]
    assert entries(release) == pytest.approx({"c2": 0.7, "c9": -0.4}, abs=0.08)
    assert release["coordinates"] == 12


@pytest.mark.slow
@pytest.mark.parametrize("model", PRIVATE)
def test_a_long_table_lists_the_shares_of_its_listed_keys(sparse, model):
    release = sparse("long", f"--alpha 2 --model {model}").json
    assert entries(release) == pytest.approx({"tea": 0.5, "=milk": 0.3}, abs=0.08)


@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
@pytest.mark.parametrize("bounds", ["--bounds -10:10", ""])
def test_a_long_table_with_values_of_either_sign(sparse, model, bounds):
    release = sparse("long", f"--alpha 5 --model {model} --value-col amount {bounds}").json
    assert entries(release) == pytest.approx({"tea": 4, "=milk": -2.4}, abs=0.7)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
@pytest.mark.parametrize("method", ["direct", "adaptive", "two-stage"])
@pytest.mark.parametrize(("table", "first"), [("wide", "c2"), ("long", "tea")])
def test_each_method_lists_no_more_than_the_sparsity(sparse, model, method, table, first):
    bounds = "--bounds -1:1" * (table == "wide")
    release = sparse(table, f"--alpha 3 --model {model} --method {method} --sparsity 1 {bounds}")
    assert list(entries(release.json)) == [first]
    assert release.json["method"] == method
    assert release.json["could_miss"] >= 0.4


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
@pytest.mark.parametrize("bounds", ["", "--bounds -40:100", "--bounds c2=0:60"])
def test_bounds_may_be_missing_lopsided_or_for_one_column(sparse, model, bounds):
    release = sparse("large", f"--alpha 3 --model {model} {bounds}").json
    assert entries(release) == pytest.approx({"c2": 35, "c9": -20}, abs=4)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--alpha 1", "--alpha 1 --sparsity 2", "--model none"])
def test_a_zero_mean_gives_an_empty_list_and_says_what_could_be_missed(sparse, options):
    release = sparse("zero", f"{options} --bounds -1:1").json
    assert release["estimates"] == []
    assert 0 < release["could_miss"] < 1
    plain = sparse("zero", f"{options} --bounds -1:1", "plain")
    assert (plain.status, plain.out) == (0, "")
    assert f"about {release['could_miss']:.2g} could have been missed" in plain.err
    assert "None of 12 selected" in sparse("zero", f"{options} --bounds -1:1", "table").out


def test_without_privacy_the_means_are_those_of_the_users_means(cli, write_table):
    rows = {"id": list("aaab"), "key": list("xxyz"), "v": [3, 6, 3, 1]}
    path = write_table(rows)
    shares = dpcli.sparse_mean(path, model="none", user_col="id", key_col="key", keys=list("wxy"))
    assert entries(shares.to_dict()) == pytest.approx({"x": 1 / 3, "y": 1 / 6})
    values = dpcli.sparse_mean(
        path, model="none", user_col="id", key_col="key", keys=list("xy"), value_col="v", sparsity=1
    )
    assert entries(values.to_dict()) == pytest.approx({"x": 1.5})
    assert values.could_miss == pytest.approx(0.5)


def test_the_rate_is_that_of_a_sparse_mean(sparse):
    minimax = sparse("wide", "--alpha 1 --bounds -2:2 --sparsity 2 --rows-per-user 10").json[
        "minimax"
    ]
    assert minimax["rate"] == pytest.approx(2 * 12 / (USERS * ROWS))
    assert minimax["rmse"] == pytest.approx(2 * minimax["rate"] ** 0.5)


def test_the_formats_agree_and_keys_stay_text(sparse):
    options = "--alpha 1 --model user-cdp"
    listed = entries(sparse("long", options).json)
    plain = sparse("long", options, "plain").out.splitlines()
    assert plain == [f"{name}\t{value}" for name, value in listed.items()]
    rows = list(csv.DictReader(io.StringIO(sparse("long", options, "csv").out)))
    assert [row["name"] for row in rows] == ["tea", "'=milk"]
    table = sparse("long", options, "table").out
    assert "2 of 203 selected" in table
    assert max(map(len, table.splitlines())) <= 80


@pytest.mark.parametrize("model", ["user-ldp", "user-cdp", "federated --site-col site"])
def test_the_vote_names_the_cell_of_users_who_agree(sparse, model):
    options = "--alpha 1 --bounds -1:1 --method vote --sparsity 2 --rows-per-user 400"
    release = sparse("wide", f"{options} --model {model}").json
    assert [each["name"] for each in release["estimates"]] == ["c2", "c9"]
    for each, truth in zip(release["estimates"], (0.7, -0.4), strict=True):
        assert each["interval"][0] < truth < each["interval"][1] < each["interval"][0] + 0.2


def test_the_vote_grows_finer_with_the_rows(write_table):
    path = write_table({"id": range(2000), "a": [0] * 2000, "b": [-0.3217] * 2000})
    options = {"user_col": "id", "alpha": 1, "bounds": "-1:1", "method": "vote", "seed": 0}
    options["model"] = "user-ldp"
    (entry,) = dpcli.sparse_mean(path, sparsity=1, rows_per_user=1e8, **options).estimates
    assert (entry.name, entry.estimate) == ("b", pytest.approx(-0.3217, abs=2e-4))


def test_the_largest_of_many_small_camps_does_not_win_the_vote(write_table):
    path = write_table({"a": [1, -1, 0, 0, 1] * 400, "b": [0, 0, 1, -1, 0] * 400, "c": [0] * 2000})
    more = write_table({"a": [0, 0] * 400, "b": [0, 0] * 400, "c": [1, -1] * 400}, "more.csv")
    options = {"model": "item-cdp", "alpha": 1, "bounds": "-1:1", "method": "vote", "seed": 0}
    assert dpcli.sparse_mean([path, more], sparsity=1, **options).estimates == []


def test_a_vote_without_agreement_says_so(sparse):
    options = "--alpha 1 --bounds -1:1 --method vote --sparsity 1 --rows-per-user 1e8"
    release = sparse("wide", options).json
    assert release["estimates"] == []
    assert any("no cell won" in note for note in release["notes"])


@pytest.mark.parametrize(
    ("table", "options", "remedy"),
    [
        ("long", "--method vote --sparsity 4", "--method auto"),
        ("long", "--method vote --sparsity 200", "--method auto"),
        ("wide", "--method vote", "--sparsity"),
        ("wide", "--sparsity 13", "from 1 to 12"),
        ("wide", "--key-col site", "--keys"),
        ("long", "--key-col id", "--key-col"),
        ("long", "--bounds 0:5", "--value-col"),
        ("long", "--value-col amount --value-col site", "once"),
    ],
)
def test_wrong_options_name_the_remedy(sparse, table, options, remedy):
    refused = sparse(table, f"--alpha 1 {options}")
    assert (refused.status, refused.out) == (2, "")
    assert remedy in refused.err


def test_keys_need_their_column(cli, folder):
    flags = "--user-col id --alpha 1 --keys"
    refused = cli("sparse-mean", folder / "wide.csv", flags, folder / "keys.txt")
    assert (refused.status, "--key-col" in refused.err) == (2, True)


@pytest.mark.parametrize("keys", [[], ["tea", "tea"], ["tea", " "]])
def test_a_list_of_keys_must_name_each_once(folder, keys):
    with pytest.raises(dpcli.UsageError, match="each key once"):
        dpcli.sparse_mean(folder / "long.csv", model="none", key_col="key", keys=keys)


@pytest.mark.parametrize("model", ["none", "user-cdp", "user-ldp"])
def test_each_column_has_its_own_blanks(model):
    ids = np.arange(3000)
    columns = {"even": np.where(ids % 2, np.nan, 0.8), "odd": np.where(ids % 2, -0.6, np.nan)}
    zeros = {f"zero {at}": 0.0 * ids for at in range(8)}
    table = pl.DataFrame({"id": ids, "none": np.nan * ids} | columns | zeros, nan_to_null=True)
    budget = {} if model == "none" else {"alpha": 4, "seed": 0}
    release = dpcli.sparse_mean(table, user_col="id", model=model, bounds="-1:1", **budget)
    assert entries(release.to_dict()) == pytest.approx({"even": 0.8, "odd": -0.6}, abs=0.1)


@pytest.mark.parametrize(("table", "more"), [("large", ""), ("long", "--value-col amount")])
def test_a_range_that_was_found_is_named_in_the_title(sparse, table, more):
    release = sparse(table, f"--alpha 1 --model user-cdp {more}").json
    lo, hi = release["estimates"][0]["bounds"]
    assert release["limits"].startswith(f"counted between {lo:g} and {hi:g}")
    assert [each["code"] for each in release["warnings"]] == ["seeded"]
    assert len(release["notes"]) <= 2
