"""A plan as one study."""

import json

import numpy as np
import pytest

from dpcli.study import replay
from tests.study.conftest import FIRST, seal

pytestmark = pytest.mark.usefixtures("repeatable")

SITES = "--site-col site --user-col id"
BY_SITE = "--party-col site"
PLAN = """
title = "Baseline"
alpha = 4
bounds = "x=0:10"
[labels.arm]
a = "Placebo"
[[statistic]]
name = "people"
command = "count"
of = "users"
by = "arm=a,b"
cap = 1
[[statistic]]
name = "level"
command = "mean"
value_col = "x"
weight = 2
[[statistic]]
name = "high"
command = "mean"
derive = "high=x > 5"
value_col = "high"
where = "age >= 18"
"""
SEARCHING = PLAN + '[[statistic]]\nname = "age"\ncommand = "mean"\nvalue_col = "age"\n'


@pytest.fixture
def table(write_table):
    ids = np.arange(1200)
    values = np.random.default_rng(0).uniform(2, 8, 1200).round(3)
    sites, arms = np.array(["east", "west"])[ids % 2], np.where(ids < 300, "a", "b")
    return write_table({"id": ids, "site": sites, "arm": arms, "x": values, "age": 20 + ids % 50})


@pytest.fixture
def begin(trial):
    def begin(plan=PLAN, flags=SITES, parties=("east", "west"), cap="--alpha 4"):
        (trial.root / "plan.toml").write_text(plan)
        return trial.try_open(["report", trial.root / "plan.toml", *flags.split()], parties, cap)

    return begin


def check_figures(report):
    assert [each["name"] for each in report["releases"]] == ["people", "level", "high"]
    found = [each for release in report["releases"] for each in release["estimates"]]
    for each, truth in zip(found, (300, 900, 5.1, 0.52), strict=True):
        assert abs(each["estimate"] - truth) < 4 * each["std_error"] + 0.02 * truth
        assert each["std_error"] < 0.3 * truth


def test_sites_answer_once_for_all_and_pay_once(trial, begin, table):
    assert begin().json["rounds_at_most"] == 1
    first = trial.answer(table, BY_SITE).json
    assert (first["alpha"], trial.answer(table, BY_SITE).json["alpha"]) == (4, 0)
    consent = " ".join(first["consent"])
    for words in ("'people'", "'level'", "'arm'", "'age'", "'high' is worked out as 'x > 5'"):
        assert words in consent
    report = trial.next("--out", out := trial.root / "out").json
    check_figures(report)
    assert (report["alpha"], report["delta"], report["neighbours"]) == (4, 0, "add-remove")
    assert [each["alpha"] for each in report["releases"]] == [1, 2, 1]
    assert trial.spent() == 4
    assert json.loads((out / "report.json").read_text()) == report
    page = (out / "report.html").read_text()
    assert all(words in page for words in ("Baseline", "Placebo", "stayed with the parties"))
    assert "budgets add up to the whole" in trial.cli("study next", trial.folder).out
    assert "overwrites nothing" in trial.next("--out", out).err
    assert trial.next("--plot", out / "figure.png").status == 2


def test_each_user_answers_for_one_statistic(trial, begin, table):
    most = begin(flags="", parties=range(1200)).json["rounds_at_most"]
    report = trial.finish(table)
    check_figures(report)
    assert (report["composition"], report["user_col"], trial.spent()) == ("separate-units", None, 4)
    assert trial.status()["round"] <= most
    assert [each["steps"][0][:3] for each in report["releases"]] == ["300", "600", "300"]


def test_a_lone_user_agrees_to_the_whole(trial, begin, write_table):
    begin(flags="--rounds 1", parties=range(1200))
    own = write_table({"arm": ["a"], "x": [3], "age": [40]}, "own.csv")
    user = trial.read(FIRST)["queries"][0]["parties"][0]
    who = f"--party {trial.read('study.json')['parties'][user]} --allow-col arm --allow-col x"
    refused = trial.answer(own, who)
    assert (refused.status, trial.spent()) == (2, 0)
    assert "Statistic 'high': The study asks for column 'age'" in refused.err
    sent = trial.answer(own, f"{who} --allow-col age").json
    assert (sent["alpha"], sent["consent"].count("Sends nothing for it in this round.")) == (4, 2)


def test_a_ledger_must_have_room_for_the_whole(trial, begin, table):
    begin(cap="--alpha 3.9")
    assert (trial.answer(table, BY_SITE).status, trial.spent(), trial.reports()) == (3, 0, [])


def test_another_reading_is_another_question_and_passes_no_budget(trial, begin, table):
    begin(cap="--alpha 100")
    trial.answer(table, BY_SITE)
    message = trial.read(FIRST)
    message["statistics"][1]["reading"]["columns"] = ["age"]
    trial.write(FIRST, message)
    assert (trial.answer(table, BY_SITE).status, trial.spent()) == (3, 4)
    assert "not what the collector wrote" in trial.next().err


@pytest.mark.parametrize("change", [{"queries": 2}, {"queries": -1}, {"name": "level"}])
def test_statistics_that_do_not_fit_the_round_are_refused(trial, begin, table, change):
    begin()
    message = trial.read(FIRST)
    message["statistics"][0] |= change
    trial.write(FIRST, seal(message))
    assert (trial.answer(table, BY_SITE).status, trial.spent()) == (1, 0)


def test_the_rounds_are_those_of_the_longest(trial, begin, table):
    most = begin(SEARCHING).json["rounds_at_most"]
    alone = trial.another("alone").open(f"mean --value-col age --alpha 0.8 {SITES}", "ab")
    report = trial.finish(table, BY_SITE)
    assert 1 < trial.status()["round"] <= most == alone["rounds_at_most"]
    assert report["releases"][-1]["estimates"][0]["estimate"] == pytest.approx(44.5, abs=3)
    assert (report["warnings"], trial.spent()) == ([], pytest.approx(4))


def test_a_statistic_that_fails_need_not_lose_the_others(trial, begin, table):
    begin(SEARCHING + "weight = 0.001")
    trial.answer(table, BY_SITE)
    refused = trial.next()
    assert refused.status == 2
    assert all(words in refused.err for words in ("Statistic 'age'", "--force"))
    report = trial.next("--force --out", trial.root / "out").json
    check_figures(report)
    assert [each["code"] for each in report["warnings"]] == ["statistic-left-out"]
    assert "Statistic 'age'" in (trial.root / "out" / "methods.md").read_text()


@pytest.mark.parametrize("local", [False, True])
def test_each_statistic_ends_from_its_own_readout(trial, begin, table, monkeypatch, local):
    begin(flags="--rounds 1", parties=range(1200)) if local else begin()
    trial.answer(table, "--party-col id" if local else BY_SITE)
    monkeypatch.setattr(replay, "_resumed", lambda *_: None)
    report = trial.next().json
    check_figures(report)
    assert {each["method"] for each in report["releases"]} == {"readout"}


@pytest.mark.parametrize(
    ("entry", "flags", "words"),
    [
        ('query = "SELECT COUNT(*) FROM t"', SITES, "in a study a command"),
        ('command = "count"\nby = "arm"', SITES, "keys"),
        ('command = "mean"', SITES, "Give value_col"),
        ('command = "regress"\nvalue_col = "x"', "", "Choose federated"),
        ('command = "mean"\nvalue_col = "x"\ntarget = "north"', SITES, "not in --parties"),
        ('command = "count"\nweight = 1e-6', "", "nobody"),
    ],
)
def test_a_statistic_that_cannot_run_is_refused_by_name(trial, begin, entry, flags, words):
    refused = begin(f'{PLAN}[[statistic]]\nname = "odd"\n{entry}', flags, range(1200))
    assert (refused.status, trial.folder.exists()) == (2, False)
    assert "Statistic 'odd'" in refused.err
    assert words in refused.err


@pytest.mark.parametrize("key", ["seed = 1", 'out = "figures"', 'ledger = "a.db"'])
def test_a_key_that_a_study_would_ignore_is_refused(begin, key):
    assert f"no use for the plan's {key.split()[0]}" in begin(key + PLAN).err
