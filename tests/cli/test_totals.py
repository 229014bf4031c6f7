"""`count`, `sum`, `histogram` and a grouped `mean`, against figures that are worked out here."""

import csv
import io
import re

import numpy as np
import polars as pl
import pytest

import dpcli

IDS = {
    "none": "--user-col id",
    "user-cdp": "--user-col id",
    "item-cdp": "",
    "federated": "--user-col id --site-col site",
    "user-ldp": "--user-col id",
    "item-ldp": "",
}
SETTINGS = [
    *(f"--model {model} {ids}" for model, ids in IDS.items()),
    *(
        f"--model {model} {IDS[model]} --neighbours replace"
        for model in ("user-cdp", "item-cdp", "federated")
    ),
]
X = pl.col("x")
# The flags of each command, and what it gives for a group.
COMMANDS = {
    "count": ("", [pl.len()]),
    "sum": ("--value-col x", [X.sum()]),
    "histogram": ("--value-col x --bins 0,5,10", [(X < 5).sum(), (X >= 5).sum()]),
    "mean": ("--value-col x --bounds 0:10 --of rows", [X.mean()]),
}
HELD = "--user-col id --model user-cdp --alpha 1 --seed 1"


def people(users=3000):
    """Users with one to five rows, spread over groups of unlike sizes and values."""
    random = np.random.default_rng(0)
    ids = np.repeat(np.arange(users), 1 + np.arange(users) % 5)
    g = random.choice(3, len(ids), p=[0.5, 0.3, 0.2])
    x, day = random.uniform(0, 7, len(ids)) + 3 * (g == 1), random.integers(1, 6, len(ids))
    return pl.DataFrame({"id": ids, "site": ids % 3, "g": g, "day": day, "x": x})


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    people().write_csv(path := tmp_path_factory.mktemp("totals") / "table.csv")
    return path


def covers(estimate, truth):
    return estimate.interval[0] <= truth <= estimate.interval[1]


def run(function, frame, **options):
    return function(frame, **{"user_col": "id", "alpha": 1, "seed": 1, **options})


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("command", COMMANDS)
def test_every_model_answers_for_each_group_of_the_rows_that_pass(cli, table, command, setting):
    flags, statistics = COMMANDS[command]
    flags += " --by g=1,0 --where day>1 --seed 1 --format json"
    release = cli(command, table, flags, setting, "" if "none" in setting else "--alpha 8").json
    groups = [people().filter(pl.col("day") > 1, g=key) for key in (1, 0)]
    truth = [rows.select(each).item() for rows in groups for each in statistics]
    share = 1e-6 if "none" in setting else 0.5 if "ldp" in setting else 0.03
    assert [each["estimate"] for each in release["estimates"]] == pytest.approx(truth, rel=share)
    assert [each["group"]["g"] for each in release["estimates"]][:: len(statistics)] == ["1", "0"]
    for each, true in zip(release["estimates"], truth, strict=True):
        assert abs(each["estimate"] - true) <= 4 * each["std_error"] + 1e-6 * true
    if "none" not in setting:
        replaces = "ldp" in setting or "replace" in setting
        assert release["neighbours"] == ("replace" if replaces else "add-remove")


def test_a_user_counts_once_in_each_group_and_bin():
    truth = people().group_by("g", high=X >= 5).agg(pl.n_unique("id")).sort("g", "high")["id"]
    options = {"value_col": "x", "bins": [0, 5, 10], "by": "g=0..2", "of": "users"}
    found = run(dpcli.histogram, people(), **options).estimates
    assert [each.estimate for each in found] == pytest.approx(truth.to_list(), abs=40)


def test_bins_hold_their_left_edge_and_the_outer_ones_what_lies_beyond(cli, write_table):
    table = write_table({"x": [-9, 0.1, 0.2, 0.3, 0.3, 0.4, 9]})
    lines = cli("histogram", table, "--model none --bounds 0.1:0.4 --bins 3 --format plain").out
    assert list(map(float, lines.split())) == [0.1, 2, 0.2, 1, 0.3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_python_takes_a_mapping_and_returns_what_the_command_prints(cli, table, command):
    words = COMMANDS[command][0].split()
    options = {
        flag[2:].replace("-", "_"): v for flag, v in zip(words[::2], words[1::2], strict=True)
    }
    options |= {"by": {"g": [2, 0], "day": None}, "where": ["x>1"], "delta": 1e-6}
    release = run(getattr(dpcli, command), people(), model="user-cdp", **options)
    flags = "--by g=2,0 --by day --where x>1 --delta 1e-6 --format json"
    assert release.to_dict() == cli(command, table, words, flags, HELD).json
    groups = list(dict.fromkeys(tuple(each.group.values()) for each in release.estimates))
    assert groups == [(g, day) for g in "20" for day in "12345"]


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_all_groups_cost_one_alpha_and_so_does_a_filter_that_matches_nothing(
    cli, table, tmp_path, command
):
    cli("ledger init", ledger := tmp_path / "ledger.db", "--alpha 2")
    call = (command, table, COMMANDS[command][0], "--user-col id --model user-cdp --alpha 1")
    call += ("--by g=0..2 --format json --ledger", ledger)
    sizes = [len(cli(*call, more).json["estimates"]) for more in ("", "--where day>9")]
    assert sizes == [3 * len(COMMANDS[command][1])] * 2
    shown = cli("ledger show", ledger, "--format json").json
    assert (shown["spent_alpha"], shown["neighbours"], cli(*call).status) == (2, "add-remove", 3)


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS[1:6])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_filter_that_matches_nothing_gives_lost_figures(cli, table, command, setting):
    call = (command, table, COMMANDS[command][0], setting, "--by g=0,1 --where day>9 --alpha 1")
    outcomes = [cli(*call, f"--seed {seed}") for seed in range(3)]
    assert {each.status for each in outcomes} == {0}
    # Noise passes for a figure in up to one run of twenty.
    advice = "dpcli inspect and the same --by and --where"
    assert sum(advice in " ".join(each.out.split()) for each in outcomes) >= 2


@pytest.mark.parametrize("command", COMMANDS)
def test_a_group_of_one_is_lost_beside_one_that_is_not(cli, tmp_path, command):
    frame = people().with_columns(g=(pl.col("id") == 0).cast(int))
    frame.write_csv(path := tmp_path / "table.csv")
    release = cli(command, path, COMMANDS[command][0], HELD, "--by g=0,1 --format json").json
    lost = {(each["group"]["g"], each["lost"]) for each in release["estimates"]}
    assert lost == {("0", False), ("1", True)}


@pytest.mark.slow
@pytest.mark.parametrize("by", ["g", 'g==1+1,[red],"a,b"'], ids=["chosen", "declared"])
@pytest.mark.parametrize("command", ["count", "mean"])
def test_keys_stay_text(cli, write_table, command, by):
    keys = ["=1+1", "[red]", "a,b"]
    table = write_table({"id": range(900), "g": keys * 300, "x": [5] * 900})
    call = (command, table, COMMANDS[command][0], HELD, "--delta 1e-6 --by", [by])
    assert [each["group"]["g"] for each in cli(*call, "--format json").json["estimates"]] == keys
    rows = csv.DictReader(io.StringIO(cli(*call, "--format csv").out))
    assert [row["g"] for row in rows] == ["'=1+1", "[red]", "a,b"]
    assert [line.split("\t")[0] for line in cli(*call, "--format plain").out.splitlines()] == keys
    assert re.search(r"^=1\+1 .*\n\[red\] .*\na,b ", cli(*call).out, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_one_user_with_very_many_rows_moves_no_figure_far(cli, table, tmp_path, command):
    vast = (
        people()[:1]
        .with_columns(g=pl.lit(0, pl.Int64), x=9.0)
        .sample(300_000, with_replacement=True)
    )
    vast.write_csv(path := tmp_path / "vast.csv")
    flags = (COMMANDS[command][0], HELD, "--by g=0,1 --format plain")
    alone, beside = (
        [float(line.split()[-1]) for line in cli(command, files, *flags).out.splitlines()]
        for files in ([table], [table, path])
    )
    assert len(alone) >= 2
    assert beside == pytest.approx(alone, rel=0.05)


def test_a_declared_cap_gives_the_capped_total_and_the_title_names_it():
    release = run(dpcli.count, people(), cap=2)
    (found,) = release.estimates
    assert found.estimate == pytest.approx(600 + 2 * 2400, abs=15)
    assert covers(found, 600 + 2 * 2400)
    assert (found.cap, release.limits) == (2, "with a user's rows capped at 2")


@pytest.mark.slow
def test_a_few_users_at_a_wall_are_not_cut_off_when_they_stand_out():
    ids = np.repeat(np.arange(2670), np.repeat([1, 2, 3, 4, 5], [900, 820, 600, 280, 70]))
    frame = pl.DataFrame({"id": ids, "g": np.arange(len(ids)) % 2})
    runs = [run(dpcli.count, frame, by="g=0,1", alpha=3, seed=seed) for seed in range(15)]
    assert max(abs(each.estimates[0].estimate - len(ids) / 2) for each in runs) < 20


def test_a_large_cap_is_written_out():
    steps = run(dpcli.sum, people(), value_col="x", cap=208_100).steps
    assert steps[-1].endswith("a cap of 208,100")


@pytest.mark.slow
def test_among_many_empty_bins_hardly_any_passes_for_occupied():
    options = {"value_col": "x", "bounds": (0, 500), "bins": 50}
    runs = [run(dpcli.histogram, people(600), seed=seed, **options).estimates for seed in range(20)]
    assert not any(bins[0].lost for bins in runs)
    assert sum(not all(each.lost for each in bins[1:]) for bins in runs) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("negative", [0, 0.05, 1])
def test_a_sum_without_bounds_holds_the_plain_total_of_either_sign(negative):
    """The negative users are the largest, so that the cut is theirs."""
    sizes = np.sort(np.random.default_rng(0).lognormal(0, 0.8, 20_000))[::-1]
    x = np.where(np.arange(len(sizes)) < negative * len(sizes), -sizes, sizes)
    frame = pl.DataFrame({"id": range(len(x)), "x": x})
    found = [run(dpcli.sum, frame, seed=seed).estimates[0] for seed in range(20)]
    assert sum(covers(each, x.sum()) for each in found) >= 18


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("count --alpha 1", "--model item-cdp"),
        ("count --alpha 1 --user-col id --by g", "--delta 1e-6"),
        ("count --alpha 1 --user-col id --model user-ldp --by g", "--by g=A,B"),
        ("count --alpha 1 --model item-cdp --of users", "--user-col"),
        ("count --alpha 1 --model item-cdp --cap 5", "--cap"),
        ("count --alpha 1 --user-col id --bounds 0:1", "--where"),
        ("count --alpha 1 --user-col id --where day=>1", "SQL"),
        ("count --alpha 1 --user-col id --by g=1..2000 --by day=1..2000", "fewer keys"),
        ("histogram --alpha 1 --user-col id --value-col x", "--bounds"),
        ("histogram --alpha 1 --user-col id --value-col x --bins 5,1", "rising"),
    ],
)
def test_what_cannot_be_asked_is_refused_with_a_remedy(cli, table, line, remedy):
    outcome = cli(line, table)
    assert (outcome.status, outcome.out) == (2, "")
    assert remedy in outcome.err


@pytest.mark.slow
def test_noise_seldom_carries_the_cap_far_beyond_every_user():
    x = np.random.default_rng(0).lognormal(0, 1, 1000)
    frame = pl.DataFrame({"id": range(len(x)), "x": x})
    caps = [run(dpcli.sum, frame, seed=seed).estimates[0].cap for seed in range(100)]
    # A cap is generous on purpose: it follows the tail beyond the last users that show.
    assert sum(cap > 3 * x.max() for cap in caps) <= 4
