"""A run shows nothing exact beyond what it lists as public, and says where it protects little."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.run import engine
from dpcli.statistics import STATISTICS

USERS = 38
CALLS = {
    "mean": [
        {"value_col": "x"},
        {"value_col": "x", "method": "direct"},
        {"method": "two-stage"},
        {"by": "key=0..2"},
        {"value_col": "x", "of": "rows"},
        {"value_col": "x", "null": 5},
        {"value_col": "x", "by": "key=0..2", "baseline": 0},
    ],
    "sparse-mean": [{}, {"value_col": "x", "key_col": "key", "keys": range(3)}],
    "count": [{"where": "x>=0"}, {"by": "key=0..2", "where": "x>=0"}],
    "sum": [{"value_col": "x", "by": "key", "delta": 1e-6}, {"value_col": ["x", "y"]}],
    "quantile": [{"value_col": "x", "by": "key=0..2"}],
    "sd": [{"value_col": "x"}],
    "variance": [{"value_col": "x", "by": "key=0..2"}],
    "ratio": [{"value_col": "x", "per": "y"}],
    "correlation": [{"value_col": ["x", "y"]}],
    "histogram": [{"value_col": "x"}],
    "density": [{"value_col": "x", "quantile": 0.5}],
    "curve": [{"time_col": "y", "value_col": "x"}],
    "regress": [{"value_col": "x", "feature_col": "y"}],
}
MODELS = {
    "item-cdp": {},
    "user-cdp": {"user_col": "id"},
    "federated": {"user_col": "id", "site_col": "site"},
}
LOCAL_MODELS = {"item-ldp": {}, "user-ldp": {"user_col": "id"}}


def cases(models):
    """Keys are chosen, at a δ, only by a trusted party."""
    return [
        pytest.param(name, {"model": model, **ids, **options}, id=f"{name} {model} {index}")
        for name, statistic in STATISTICS.items()
        for index, options in enumerate(CALLS[name])
        for model, ids in models.items()
        if model in statistic.models and not (model in LOCAL_MODELS and "delta" in options)
    ]


CASES, EVERY_CASE = cases(MODELS), cases(MODELS | LOCAL_MODELS)


def people(users=USERS):
    """User 0 has one row, and is the one who changes."""
    ids = np.repeat(np.arange(users), 1 + np.arange(users) % 4)
    x, y = np.random.default_rng(0).uniform(0, 10, (2, len(ids)))
    names = {"id": [f"u{each}" for each in ids], "site": [f"s{each % 2}" for each in ids]}
    return pl.DataFrame(names | {"key": [f"{each % 3}" for each in ids], "x": x, "y": y})


def blanked(frame, rows=None):
    return frame.with_columns(
        x=pl.when(~(pl.col("id") == "u0" if rows is None else rows)).then("x")
    )


def same_given_the_reports(name, options, one, *others):
    """Whether the tables give one release, down to its notes, when the noisy reports agree."""
    statistic, reports = STATISTICS[name](**options, seed=1), []

    def listen(query, answer):
        reports.append(answer(query))
        return reports[-1]

    first = engine.run(statistic, one, listen)

    def replayed(table):
        left = iter(reports)
        return engine.run(statistic, table, lambda *_: next(left))

    return all(first == replayed(each) for each in others)


def bounded(name, options):
    return options if name == "count" else {"bounds": (0, 10), **options}


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1e-6, 8])
@pytest.mark.parametrize(("name", "options"), EVERY_CASE)
def test_no_field_shows_that_cells_are_blank(name, options, alpha):
    options = bounded(name, options) | {"alpha": alpha, "neighbours": "replace"}
    others = blanked(people()), blanked(people(), pl.col("id") != "u0")
    assert same_given_the_reports(name, options, people(), *others)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"), [each for each in EVERY_CASE if "user_col" in each.values[1]]
)
def test_no_field_shows_how_many_rows_users_have(name, options):
    options = bounded(name, options) | {"alpha": 8, "neighbours": "replace"}
    assert same_given_the_reports(name, options, people(), pl.concat([people()] * 5))


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1e-6, 8])
@pytest.mark.parametrize(("name", "options"), CASES)
def test_under_add_remove_no_field_shows_the_size(name, options, alpha):
    options = bounded(name, options) | {"alpha": alpha, "neighbours": "add-remove"}
    assert same_given_the_reports(name, options, people(), people()[1:])
    assert same_given_the_reports(name, options, people(), people(400))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), EVERY_CASE)
def test_a_table_with_no_value_at_all_gets_a_release(name, options):
    options = bounded(name, {"value_col": "x"} | options if name != "count" else options)
    empty = people().with_columns(x=pl.lit(None, pl.Float64))
    assert engine.run(STATISTICS[name](**options, alpha=1), empty).private
    if options["model"].endswith("cdp"):
        statistic = STATISTICS[name](**options, alpha=1, neighbours="add-remove", seed=1)
        assert engine.run(statistic, people().clear()).public == ["columns"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "users", "public"),
    [
        ("--user-col id --neighbours replace", USERS, "users"),
        ("--model item-cdp --neighbours replace", 93, "users"),
        ("--site-col site --neighbours replace", 93, "users sites"),
        ("--model federated --user-col id", USERS, "users sites"),
        ("--model user-ldp --user-col id", USERS, "users"),
        ("--model item-ldp", 93, "users"),
        ("--user-col id", None, ""),
        ("--site-col site", None, "sites"),
    ],
)
def test_a_release_lists_what_is_public(cli, tmp_path, flags, users, public):
    blanked(people()).write_csv(path := tmp_path / "table.csv")
    call = ("mean", path, flags, "--value-col x --bounds 0:10 --alpha 1e-6 --seed 1")
    release = cli(*call, "--format json").json
    assert release["public"] == ["columns", *public.split()]
    assert release["users"] == users if users else release["users"] not in (USERS, 93)
    assert release["neighbours"] == ("add-remove" if users is None else "replace")
    assert ("no size" in cli(*call, "--explain").out) == (users is None)


@pytest.mark.parametrize(
    "text", ["x\n1\n\n3\n", "x\n1\n2\n\n", 'x\n""\n2\n3\n', "x,y\n1,1\n,\n3,3\n"]
)
def test_a_row_with_no_id_still_counts_when_it_is_blank(cli, tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    flags = "--model item-cdp --neighbours replace --bounds 0:9 --alpha 1 --format json"
    assert cli("mean", path, flags).json["users"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("neighbours", ["replace", "add-remove"])
@pytest.mark.parametrize(
    "options", [{"bounds": (0, 10)}, {"bounds": (0, 10), "method": "direct"}, {}]
)
def test_with_half_blank_the_estimate_is_of_the_rest_and_covers(options, neighbours):
    x = np.where(
        np.arange(2000) % 2, np.random.default_rng(0).normal(9, 0.3, 2000).clip(0, 10), np.nan
    )
    table = pl.DataFrame({"id": np.arange(2000), "x": x})
    job, common, units = engine.read(
        STATISTICS["mean"](
            user_col="id", model="user-cdp", alpha=1, neighbours=neighbours, **options
        ),
        table,
    )
    found = [
        engine.run_job(job, replace(common, seed=seed), units).estimates[0] for seed in range(60)
    ]
    assert sum(each.interval[0] <= np.nanmean(x) <= each.interval[1] for each in found) >= 53
    assert np.median([each.std_error for each in found]) < 0.1


def test_a_hidden_size_is_printed_as_a_rough_one():
    release = dpcli.mean(
        people(5003), user_col="id", value_col="x", bounds=(0, 10), model="user-cdp",
        neighbours="add-remove", alpha=1, seed=1,
    )  # fmt: skip
    assert (release.users % 10, release.users) == (0, pytest.approx(5003, abs=200))
    assert release.rows_per_user in (2, 3)


def test_a_refusal_after_a_noisy_count_costs_only_that_count(
    cli, write_table, tmp_path, repeatable
):
    cli("ledger init", ledger := tmp_path / "ledger.db", "--alpha 5")
    refused = cli(
        "mean", write_table({"x": [0.5] * 20}), "--model item-cdp --alpha 1 --ledger", ledger
    )
    assert (refused.status, "--bounds" in refused.err) == (2, True)
    assert cli("ledger show", ledger, "--format json").json["spent_alpha"] == 0.04


@pytest.mark.parametrize("flags", ["--model user-ldp --alpha 1", "--model none"])
def test_add_remove_needs_a_trusted_model(cli, write_table, flags):
    table = write_table(people().to_dict())
    refused = cli("mean", table, flags, "--user-col id --neighbours add-remove")
    assert (refused.status, "--neighbours" in refused.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "code", "remedy"),
    [
        ("mean --model user-cdp --user-col id --alpha 9 --delta 0.002", "weak-delta", "--delta"),
        ("mean --user-col id --alpha 50", "weak-alpha", "--alpha"),
        ("mean --model none", "not-private", "no noise"),
    ],
)
def test_weak_protection_warns_in_every_format(cli, write_table, line, code, remedy):
    call = (line, write_table(people(1000).to_dict()), "--value-col x --bounds 0:10")
    release = cli(*call, "--format json").json
    (text,) = (each["text"] for each in release["warnings"] if each["code"] == code)
    assert remedy in text
    assert f"Warning: {text}" in release["notes"]
    assert all(text in cli(*call, "--format", [each]).err for each in ("csv", "plain"))
    assert "Warning" in cli(*call).out


def test_an_ordinary_run_has_no_warning():
    options = {"user_col": "id", "value_col": "x", "bounds": (0, 10), "model": "user-cdp"}
    assert dpcli.mean(people(1000), alpha=2, delta=1e-6, **options).warnings == []


@pytest.mark.slow
@pytest.mark.parametrize("command", ["mean", "regress --feature-col y"])
def test_users_who_stand_in_as_sites_are_never_named(cli, write_table, command):
    x = np.random.default_rng(0).uniform(0, 10, 3000)
    table = write_table({"id": ["ann", "zed1", "zed2"] * 1000, "x": x, "y": x[::-1]})
    call = (command, table, "--model federated --user-col id --value-col x --bounds 0:10 --alpha 5")
    release = cli(*call, "--target ann --seed 1 --format json")
    assert release.json["sources"] > 0
    for outcome in (release, *(cli(*call, "--target", [name]) for name in ("ann", "bob", "zed"))):
        assert "zed1" not in outcome.out + outcome.err


@pytest.mark.parametrize("added", ["", "a,1 500\n"])
def test_no_cell_decides_whether_a_report_counts_blank_rows(tmp_path, added):
    (table := tmp_path / "t.csv").write_text("g,x\n" + "a,1\n" * 50 + ",\n" * 1000 + added)
    entries = [{"name": "n", "command": "count"}, {"name": "x", "command": "sum", "bounds": "0:9"}]
    figures = dpcli.report({"statistic": entries}, table, model="item-cdp", alpha=1000)
    assert figures["n"].estimates[0].estimate == pytest.approx(50 + bool(added), abs=0.5)


@pytest.mark.parametrize("flags", ["--where x>=5", "--by x=5", "--value-col x --bounds 0:9"])
@pytest.mark.parametrize("files", [1, 2])
@pytest.mark.parametrize(("most", "status"), [(3, 2), (4, 0)])
def test_no_value_decides_that_there_are_too_many_keys(
    cli, write_table, monkeypatch, flags, files, most, status
):
    monkeypatch.setattr("dpcli.tables.keys.MOST_GROUPS", most)
    command = "sum" if "--bounds" in flags else "count"
    for value in (5, ""):
        table = {"id": ["a", "b", "c", "d"], "x": [5, 5, 5, value]}
        paths = [
            write_table({name: cells[at::files] for name, cells in table.items()}, f"{at}.csv")
            for at in range(files)
        ]
        options = "--model item-cdp --by id --alpha 1 --delta 1e-6 --seed 1"
        assert cli(command, paths, options, flags).status == status
