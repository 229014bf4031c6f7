"""`--margins`, `--percent`, `--test`, and the table of two `--by`."""

import csv
import io
import re

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2, chi2_contingency

import dpcli

ALL = "(all)"
BY = "--by a=x,y,z --by b=0,1"
HELD = "--user-col id --alpha 1 --seed 1"
COUNTS = np.array([[400, 200], [250, 150], [0, 0]])


def people(counts=COUNTS, rows=1):
    """Users in the cells of `counts`, each with so many rows that are all alike."""
    down, across = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    ids = np.arange(len(down))
    columns = {"id": ids, "site": ids % 2, "a": np.array([*"xyz"])[down], "b": across}
    columns["v"] = 4 * across - 1
    return pl.DataFrame({name: np.repeat(each, rows) for name, each in columns.items()})


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    people().write_csv(path := tmp_path_factory.mktemp("cross") / "table.csv")
    return path


def grid(release, field="estimate"):
    return np.array([each.get(field, np.nan) for each in release["estimates"]]).reshape(4, 3, -1)


def framed(cells):
    rows = np.column_stack([cells, cells.sum(axis=1)])
    return np.vstack([rows, rows.sum(axis=0)])


def p_value(frame, **options):
    options = options or {"model": "none"}
    by = {"a": ["x", "y"], "b": [0, 1]}
    return dpcli.count(frame, user_col="id", by=by, test=True, **options).test.p_value


@pytest.mark.parametrize(
    "setting",
    [HELD, f"{HELD} --site-col site", f"{HELD} --delta 1e-6", f"{HELD} --model user-ldp"],
)
def test_margins_add_up_and_shares_follow_them(cli, table, setting):
    release = cli("count", table, setting, BY, "--margins --percent a --format json").json
    keys = [tuple(each["group"].values()) for each in release["estimates"]]
    assert keys == [(a, b) for a in (*"xyz", ALL) for b in (*"01", ALL)]
    found, true = grid(release)[..., 0], framed(COUNTS)
    assert (found == framed(found[:-1, :-1])).all()
    assert found.min() >= 0
    lo, hi = np.moveaxis(grid(release, "interval"), 2, 0)
    assert ((lo <= found) & (found <= hi)).all()
    assert (abs(found - true) <= hi - lo).all()
    filled = [0, 1, 3]
    shares = grid(release, "share")[filled, :, 0]
    assert shares == pytest.approx(found[filled] / found[filled, -1:])
    assert grid(release, "share_interval")[2, 0].tolist() == [0, 1]


def test_the_total_of_many_empty_groups_is_unbiased():
    frame, totals, held = pl.DataFrame({"a": [0] * 1000}), [], 0
    for seed in range(25):
        options = {"model": "item-cdp", "alpha": 1, "seed": seed}
        *cells, total = dpcli.count(frame, by="a=0..200", margins=True, **options).estimates
        assert sum(each.estimate for each in cells) == total.estimate
        totals.append(total.estimate)
        held += total.interval[0] <= 1000 <= total.interval[1]
    # 201 Laplace draws have a standard deviation of 20. Flooring each would add 100.
    assert np.mean(totals) == pytest.approx(1000, abs=12)
    assert held >= 22


def test_margins_of_sums_and_of_bins(cli, table):
    exact = f"--model none --user-col id {BY} --value-col v --margins --format json"
    assert (grid(cli("sum", table, exact).json)[..., 0] == framed(COUNTS * [-1, 3])).all()
    bins = grid(cli("histogram", table, exact, "--bins -2,0,4").json)
    assert (bins[..., 0] == framed(COUNTS * [1, 0])).all()
    assert (bins[..., 1] == framed(COUNTS * [0, 1])).all()
    flags = f"{HELD} {BY} --value-col v --value-col site --bounds -1:3 --margins --format json"
    sums = grid(cli("sum", table, flags).json)
    assert all((each == framed(each[:-1, :-1])).all() for each in np.moveaxis(sums, 2, 0))
    assert sums[-1, 0] == pytest.approx([-650, 325], abs=80)


def test_the_title_says_what_a_total_of_users_or_of_chosen_groups_is(cli, table):
    flags = f"{HELD} --delta 1e-6 --by a --of users --margins --format json"
    assert (
        cli("count", table, flags)
        .json["limits"]
        .endswith(
            "where totals are of the groups shown and count a user once in each of their groups"
        )
    )


def test_a_key_in_the_table_is_not_taken_for_a_total():
    frame = pl.DataFrame({"a": [ALL, "k", "k"]})
    found = dpcli.count(frame, model="none", by="a", margins=True).estimates
    assert {each.group["a"]: each.estimate for each in found} == {'"(all)"': 1, "k": 2, ALL: 3}


def test_new_figures_come_last_in_csv_and_plain(cli, table):
    flags = f"--model none {BY} --percent all --test --format"
    header, first, *rest = csv.reader(io.StringIO(cli("count", table, flags, "csv").out))
    assert header[-5:] == ["lost", "share", "share_lo", "share_hi", "p_value"]
    assert len(rest) == 5
    expected = chi2_contingency(COUNTS[:2], correction=False).pvalue
    assert list(map(float, first[-4:])) == pytest.approx([0.4, 0.4, 0.4, expected])
    plain = cli("count", table, flags, "plain")
    assert plain.out.startswith("x\t0\t400.0\t0.4\n")
    assert str(expected)[:8] in plain.err
    assert "test" not in cli("count", table, "--model none", BY, "--format json").json


@pytest.mark.parametrize("rows", [1, 7])
def test_without_privacy_the_test_is_pearsons_on_the_users(rows):
    counts = np.array([[30, 0, 12], [25, 9, 20], [8, 3, 0]])
    found = dpcli.count(people(counts, rows), user_col="id", model="none", by=["a", "b"], test=True)
    assert found.test.p_value == pytest.approx(chi2_contingency(counts, correction=False).pvalue)
    assert "small-cells" in [each.code for each in found.warnings]


def test_without_privacy_users_in_several_cells_get_their_design_effect():
    random = np.random.default_rng(0)
    ids = np.repeat(np.arange(300), 6)
    a, b = (random.random(len(ids)) < random.random(300)[ids] for _ in "ab")
    # In a 2 × 2 table the statistic is the square of a sum of these products.
    products = (a - a.mean()) * (b - b.mean())
    effect = (np.bincount(ids, products) ** 2).sum() / (products**2).sum()
    pearson = len(ids) * np.corrcoef(a, b)[0, 1] ** 2
    frame = pl.DataFrame({"id": ids, "a": np.where(a, "x", "y"), "b": b * 1})
    assert p_value(frame) == pytest.approx(chi2.sf(pearson / effect, 1))


def test_a_table_of_one_row_has_no_test(cli, table):
    release = cli("count", table, "--model none --where a=x", BY, "--test --format json").json
    assert "test" not in release
    assert "no-test" in [each["code"] for each in release["warnings"]]


def test_alike_rows_raise_few_false_alarms_and_a_real_gap_is_found():
    random = np.random.default_rng(0)

    def rejected(users, second, rows, runs):
        chances = np.array([0.7, 0.3, 1 - second, second]) / 2
        tables = (random.multinomial(users, chances).reshape(2, 2) for _ in range(runs))
        frames = enumerate(people(each, rows) for each in tables)
        return sum(p_value(frame, alpha=1, seed=seed) < 0.05 for seed, frame in frames)

    # Pearson's own test would raise 33.
    assert rejected(500, 0.3, 20, 50) <= 5
    assert rejected(5000, 0.36, 2, 10) >= 8


@pytest.mark.parametrize("seed", range(4))
def test_an_empty_row_is_no_evidence_however_small_the_noise(cli, table, seed):
    release = cli(
        "count", table, f"--user-col id --alpha 1e6 --seed {seed}", BY, "--test --format json"
    )
    assert release.json["test"]["p_value"] >= chi2_contingency(COUNTS[:2], correction=False).pvalue


def test_the_measured_variance_lets_independent_rows_count():
    random = np.random.default_rng(0)
    ids = np.repeat(np.arange(2000), 20)
    second = ids % 2 == 1
    b = random.random(len(ids)) < 0.3 + 0.04 * second
    frame = pl.DataFrame({"id": ids, "a": np.where(second, "y", "x"), "b": b * 1})
    options = {"alpha": 1, "seed": 0, "cap": 20}
    assert p_value(frame, **options) < 0.001 < p_value(frame, **options, rounds=1)


def test_two_by_make_a_cross_table(cli, table):
    out = cli("count", table, "--model none", BY, "--margins --percent a").out
    lines = [line.split() for line in out.splitlines()]
    assert lines[2] == ["a", "\\", "b", "0", "1", ALL]
    assert [ALL, "650", "350", "1,000"] in lines
    assert ["y", "62.5%", "37.5%", "100.0%"] in lines
    noisy = cli("count", table, HELD, BY, "--test").out
    assert re.search(r"\nz +\* [\d.]+ +±[\d.]+ +\* ", noisy)
    assert "* lost in the noise" in noisy
    assert re.search(r"Independence of a and b: p = 0\.\d+, with users as the draws", noisy)


@pytest.mark.parametrize(
    ("down", "across", "corner"), [(2, 2, "a \\ b"), (2, 30, "b \\ a"), (12, 12, "estimate")]
)
def test_a_wide_table_is_turned_or_listed_and_keys_stay_text(
    cli, write_table, down, across, corner
):
    keys = [(f"[red]{a:02}\x1b", f"[bold]{b:02}") for a in range(down) for b in range(across)]
    table = write_table(dict(zip("ab", zip(*keys, strict=True), strict=True)))
    out = cli("count", table, "--model none --by a --by b").out
    assert corner in out
    assert "[red]01\\x1b" in out
    assert "[bold]01" in out
    assert max(map(len, out.splitlines())) <= 80


def test_a_plot_draws_the_shares(cli, table, tmp_path):
    cli("count", table, HELD, BY, "--percent b --test --plot", path := tmp_path / "shares.svg")
    assert "share of each" in path.read_text()
    assert "Independence" in path.read_text()


def test_a_report_takes_the_flags(cli, table, save):
    plan = '[[statistic]]\nname = "t"\ncommand = "count"\nby = ["a=x,y,z", "b=0,1"]\n'
    plan = save(plan + 'margins = true\npercent = "all"\ntest = true\n', "plan.toml")
    (release,) = cli("report", plan, table, HELD, "--format json").json["releases"]
    assert release["estimates"][-1]["share"] == 1
    assert 0 < release["test"]["p_value"] < 1


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--margins", "--margins needs groups"),
        ("--percent all --by a=x", "--percent needs groups"),
        ("--margins --by a=x,(all)", "keeps the key (all)"),
        ("--percent a --by a=x,y", "Choose from all."),
        (f"--percent v {BY}", "Choose from all, a, b."),
        ("--test --by a=x,y", "exactly two --by"),
        ("--test --by a=x --by b=0,1", "two keys or more"),
        ("--test --by a --by b=0,1 --delta 1e-6", "Declare the keys"),
        ("--test --by a=1..50 --by b=1..50", "up to 2,000 cells"),
        (f"--test {BY} --model user-ldp", "no --model user-ldp"),
        (f"--test {BY} --model item-cdp", "--rows-per-user"),
    ],
)
def test_what_cannot_be_given_is_refused(cli, table, flags, said):
    outcome = cli("count", table, HELD, flags)
    assert outcome.status == 2
    assert said in outcome.err
