"""Nobody's budget goes on a study that cannot give a figure."""

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("repeatable")
GROUPED = ["sum", "quantile", "mean --by g=a"]
SITES = "--site-col site --neighbours replace"


def salaries(write_table, users, extra=()):
    values = [*np.random.default_rng(0).normal(72_000, 9_000, users).round(), *extra]
    ids = np.arange(len(values))
    return write_table({"id": ids, "site": ids % 2, "x": values}, f"{len(values)}.csv")


@pytest.mark.parametrize("columns", ["--value-col x", ""])
@pytest.mark.parametrize("command", ["mean", "sparse-mean", "density", *GROUPED])
def test_too_few_users_for_a_range_are_refused_at_the_opening(trial, command, columns):
    refused = trial.try_open(f"{command} {columns} --alpha 0.5", range(200))
    assert (refused.status, "--bounds" in refused.err) == (2, True)
    assert not trial.folder.exists()


@pytest.mark.parametrize("command", ["mean", "density"])
def test_sites_that_prove_too_small_pay_nothing_whatever_they_hold(trial, write_table, command):
    refusals = []
    for at, extra in enumerate([[0.5], [1e9]]):
        study = trial.another(f"study {at}")
        study.open(f"{command} --value-col x --alpha 0.5 {SITES}", "01")
        study.answer(salaries(write_table, 20, extra), "--party-col site")
        refusals.append(study.next())
    assert refusals[0] == refusals[1]
    assert (refusals[0].status, "--bounds" in refusals[0].err, trial.spent()) == (2, True, 0)


def test_sites_that_hide_their_sizes_pay_only_for_the_count(trial, write_table):
    trial.open("mean --value-col x --alpha 1 --site-col site", "01")
    trial.answer(salaries(write_table, 20), "--party-col site")
    refused = trial.next()
    assert (refused.status, "--bounds" in refused.err) == (2, True)
    assert trial.spent() <= 0.1


@pytest.mark.parametrize(
    ("command", "model", "column"),
    [
        ("mean --by g=a", "user-ldp", "id"),
        ("mean", "federated", "site"),
        ("sum", "federated", "site"),
    ],
)
def test_a_search_that_finds_no_range_says_so_and_asks_no_more(
    trial, write_table, command, model, column
):
    ids = np.arange(600)
    columns = {"id": ids, "site": ids % 2, "g": ["a"] * 600, "x": ["7"] * 2 + [""] * 598}
    options = f"{command} --value-col x --alpha 4 --model {model} --neighbours replace"
    trial.open(options, np.unique(columns[column]), "--alpha 4")
    table = write_table(columns)
    for _ in range(trial.status()["rounds_at_most"]):
        trial.answer(table, f"--party-col {column}")
        if (ended := trial.next()).status:
            break
    assert (ended.status, ended.out) == (2, "")
    assert all(words in ended.err for words in ("No range", "charged", "--bounds", "new study"))
    spent = trial.spent()
    trial.answer(table, f"--party-col {column}")
    assert (trial.next(), trial.spent()) == (ended, spent)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["mean", "density"])
def test_the_smallest_study_that_opens_gives_a_figure(trial, write_table, command):
    options, refused, opened = f"{command} --value-col x --alpha 4", 1, 2048
    while opened - refused > 1:
        users = (refused + opened) // 2
        fits = trial.another(f"of {users}").try_open(options, range(users), "--alpha 4").status == 0
        refused, opened = (refused, users) if fits else (users, opened)
    trial.open(options, range(opened))
    release = trial.finish(salaries(write_table, opened))
    lo, hi = release.get("bounds") or release["estimates"][0]["interval"]
    assert 0.3 * lo < 72_000 < 3 * hi
