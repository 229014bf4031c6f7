"""With no flag beyond the ids, a run tells nothing exact about one user, and loses no column."""

import json
import re
from itertools import cycle

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.privacy.parties import Parties
from dpcli.statistics import STATISTICS

pytestmark = pytest.mark.slow
X = {"value_col": "x"}
CALLS = {
    "mean": X,
    "count": {"where": "x>=0"},
    "sum": X,
    "quantile": X,
    "histogram": X,
    "sd": X,
    "variance": X,
    "ratio": X | {"per": "y"},
    "correlation": {"value_col": ["x", "y"]},
    "sparse-mean": {"value_col": ["x", "y"]},
    "density": X,
    "curve": X | {"time_col": "y"},
    "regress": X | {"feature_col": "y"},
}
# The others take what they need from noisy answers, at any size, or always ask for bounds.
SEARCHING = ["mean", "sparse-mean", "density", "curve", "regress"]
WHOLE_USER = "all rows of one user"


def people(users=40, rows=2):
    ids = np.arange(users).repeat(rows)
    x, y = np.random.default_rng(0).uniform(0, 1, (2, len(ids)))
    labels = {"id": [f"u{each}" for each in ids], "site": [f"s{each % 2}" for each in ids]}
    return pl.DataFrame(labels | {"x": x, "y": y})


def with_x(table, value):
    """User u0 has this value in every row."""
    return table.with_columns(x=pl.when(pl.col("id") == "u0").then(value).otherwise("x"))


def flags(options):
    return [
        f"--{name.replace('_', '-')}={each}"
        for name, given in options.items()
        for each in (given if isinstance(given, list) else [given])
    ]


def offered(commands, models):
    return [
        (command, model)
        for command in commands
        for model in models
        if model is None or model in STATISTICS[command].models
    ]


@pytest.fixture(params=["command", "report", "function"])
def ask(request, cli, tmp_path):
    """Ask by each way in. Gives the exit status, and the release or else the error's text."""
    path, plan = tmp_path / "table.csv", tmp_path / "plan.toml"

    def by_command(command, own, shared):
        outcome = cli(command, path, flags(own | shared), "--format json")
        return outcome.status, outcome.out + outcome.err if outcome.status else outcome.json

    def by_report(command, own, shared):
        keys = {"name": "figure", "command": command} | own
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
        plan.write_text("\n".join(["[[statistic]]", *lines]))
        status, whole = by_command(["report", plan], {}, shared)
        if status:
            return status, whole
        (release,) = whole["releases"]
        assert all(whole[name] == release[name] for name in ("model", "protects", "neighbours"))
        return status, release

    def by_function(command, own, shared):
        try:
            return 0, getattr(dpcli, command.replace("-", "_"))(path, **own | shared).to_dict()
        except dpcli.DpcliError as error:
            return error.status, str(error)

    def call(command, table, own=None, **shared):
        table.write_csv(path)
        own = CALLS[command] if own is None else own
        shared = {"user_col": "id", "alpha": 1, "seed": 1} | shared
        if command == "count":
            shared.pop("bounds", None)
        way = {"command": by_command, "report": by_report, "function": by_function}[request.param]
        return way(command, own, {key: each for key, each in shared.items() if each is not None})

    return call


@pytest.fixture
def on_both(ask, monkeypatch):
    """Ask of two tables, with the noisy reports of the first given for the second too."""
    real = Parties.answer

    def call(command, one, other, *own, **shared):
        reports = []

        def listen(parties, query):
            reports.append(real(parties, query))
            return reports[-1]

        monkeypatch.setattr(Parties, "answer", listen)
        first = ask(command, one, *own, **shared)
        monkeypatch.setattr(Parties, "answer", lambda *_: reports.pop(0))
        return first, ask(command, other, *own, **shared)

    return call


def test_every_statistic_has_a_call():
    assert CALLS.keys() == STATISTICS.keys()


@pytest.mark.parametrize(("command", "model"), offered(CALLS, [None, "user-ldp", "federated"]))
def test_without_bounds_no_value_decides_whether_a_run_is_refused(on_both, command, model):
    """With these filters, the exit status would say whether u0's value is at least 500."""
    tables = (with_x(people(), value) for value in (499, 500))
    first, second = on_both(command, *tables, model=model, where=["id=u0", "x>=500"], alpha=1e-6)
    assert first == second


@pytest.mark.parametrize(("command", "model"), offered(SEARCHING, ["user-ldp", "user-cdp"]))
def test_a_small_table_is_asked_for_bounds_whatever_it_holds(ask, command, model):
    inside, beyond = (
        ask(command, table, model=model, neighbours="replace")
        for table in (people(), with_x(people(), 5000))
    )
    status, message = inside
    assert (status, "bounds" in message, beyond) == (2, True, inside)
    assert not re.search(r"\d", message)


@pytest.mark.parametrize(
    "line",
    [
        "mean --model item-cdp --alpha 0.01 --seed 1 --neighbours replace --value-col x",
        "mean --model none --value-col far",
        "mean --model none --value-col x --bounds x=2020-01-01:2021-01-01",
        "histogram --model none --value-col x",
        "curve --model none --value-col x --time-col day --bounds=-5:5",
        "curve --model none --value-col x --time-col x2 --bounds x2=2020-01-01:2021-01-01",
        "curve --model item-cdp --alpha 0.01 --neighbours replace --value-col x --time-col day",
        *(f"mean --model none --bounds {wrong}" for wrong in ("7", "5:5", "nan:1")),
    ],
)
def test_no_message_offers_numbers_to_paste_as_bounds(cli, write_table, line):
    columns = {"x": [1, 2], "x2": [3, 4], "far": [1, "inf"], "day": ["2024-01-01", "2024-01-02"]}
    refused = cli(line, write_table(columns))
    assert (refused.status, "bounds" in refused.err) == (2, True)
    assert set(re.findall(r"[\d.-]*\d:-?\d[\d.-]*", refused.err)) <= {"5:5"}


@pytest.mark.parametrize("site", [None, "site"])
@pytest.mark.parametrize("command", CALLS)
def test_by_default_nothing_exact_shows_a_user_with_many_rows(on_both, command, site):
    heavy = pl.DataFrame({"id": "heavy", "site": "s0", "x": [0.0] * 2000, "y": 1.0})
    first, second = on_both(
        command, people(), pl.concat([people(), heavy]), site_col=site, bounds="0:1"
    )
    assert first == second
    promise = [first[1][name] for name in ("model", "protects", "neighbours")]
    assert promise == ["federated" if site else "user-cdp", WHOLE_USER, "add-remove"]


@pytest.mark.parametrize("site", [None, "site"])
@pytest.mark.parametrize("command", ["mean", "regress", "curve", "density"])
def test_by_default_a_users_many_rows_barely_move_the_figures(ask, command, site):
    """By rows, the one user would be two thirds of the table."""
    heavy = pl.DataFrame({"id": "heavy", "site": "s0", "x": 0.0, "y": np.linspace(0, 1, 4000)})
    figures = []
    for table in (people(1000), pl.concat([people(1000), heavy])):
        _, release = ask(command, table, site_col=site, bounds="0:1", alpha=200)
        entries = release["estimates"] or release["points"]
        figures.append([each.get("estimate", each.get("cdf")) for each in entries])
    assert figures[1] == pytest.approx(figures[0], abs=0.03)


@pytest.mark.parametrize(
    ("command", "where"), list(zip(CALLS, cycle([None, "site=s0", "id!=u0", "x>5"])))
)
def test_a_user_at_two_sites_is_refused_whatever_the_filter_or_the_cells(ask, command, where):
    options = {"site_col": "site", "bounds": "0:1", "where": where}
    refusals = [
        ask(command, pl.concat([people(), visit.with_columns(site=pl.lit("s1"))]), **options)
        for visit in (people()[:1], with_x(people(), None)[:1])
    ]
    status, message = refusals[0]
    assert (status, refusals[1]) == (2, refusals[0])
    assert "two sites" in message
    assert "u0" not in message


def test_a_typed_model_takes_a_user_at_two_sites_and_says_what_it_protects(ask):
    table = pl.concat([people(), people()[:1].with_columns(site=pl.lit("s1"))])
    _, release = ask("mean", table, site_col="site", bounds="0:1", model="federated")
    assert release["protects"] == "one user's rows at one site"


def test_a_user_at_two_sites_is_found_across_files(cli, write_table):
    files = [write_table({"id": ["a", "b"], "site": [site] * 2}, f"{site}.csv") for site in "st"]
    refused = cli("count", files, "--user-col id --site-col site --alpha 1")
    assert (refused.status, "two sites" in refused.err) == (2, True)


@pytest.mark.parametrize(("command", "model"), offered(CALLS, ["user-ldp", "item-ldp"]))
def test_a_local_run_does_not_show_that_a_cell_is_blank(on_both, command, model):
    table = people(500, rows=1)
    first, second = on_both(command, table, with_x(table, None), model=model, bounds="0:1")
    assert first == second
    assert (second[1]["users"], second[1]["public"]) == (500, ["columns", "users"])


@pytest.mark.parametrize(("command", "model"), offered(CALLS, ["user-ldp", "user-cdp"]))
def test_no_run_shows_the_rows_of_the_median_user(on_both, command, model):
    others = pl.concat([people(40, rows=1)[1:20], people(39, rows=30)[600:]])
    one, other = (pl.concat([others, people(1, rows)]) for rows in (7, 8))
    first, second = on_both(command, one, other, model=model, neighbours="replace", bounds="0:1")
    assert (first[0], first) == (0, second)


@pytest.mark.parametrize("model", [None, "none"])
@pytest.mark.parametrize(
    ("command", "own"),
    [("sum", {}), ("quantile", {}), ("mean", {"by": "site=s0,s1"}), ("mean", {})],
    ids=["sum", "quantile", "grouped mean", "mean"],
)
def test_a_blank_in_one_column_leaves_the_others_whole(ask, command, own, model):
    """The bonus is blank for the better paid, or for all but one user."""
    table = people(2000).with_columns(y=pl.col("x"), x=pl.when(pl.col("x") < 0.5).then("x"))
    options = {"model": model, "bounds": "0:1", "alpha": None if model else 50}

    def salaries(table, columns):
        _, release = ask(command, table, own | {"value_col": columns}, **options)
        return [each["estimate"] for each in release["estimates"] if each["name"] == "y"]

    alone = salaries(table, "y")
    assert alone
    for each in (table, with_x(table.with_columns(x=pl.lit(None, pl.Float64)), 0.3)):
        assert salaries(each, ["x", "y"]) == pytest.approx(alone, rel=0.05)
