"""A party trusts nothing in the folder."""

import json
import os
from pathlib import Path

import pytest

MEAN = "mean --value-col x --bounds 0:10 --alpha 1 --method direct"
SITES = f"{MEAN} --model federated --neighbours replace"
ROUND = "round-001.json"


def edit(trial, name, path, value):
    message = trial.read(name)
    *parents, last = path
    place = message
    for key in parents:
        place = place[key]
    place[last] = value
    trial.write(name, message)


def sent(trial):
    return json.loads(trial.reports()[-1].read_text())["answers"]


def test_asked_again_a_party_repeats_its_answer_for_free(trial, users, write_table):
    ids, table = users
    trial.open(MEAN, ids)
    first = trial.answer(table)
    before = trial.snapshot()
    trial.reports()[0].unlink()
    again = trial.answer(write_table({"id": ids, "x": [0] * 40}, "other.csv")).json
    assert trial.snapshot() == before
    assert (first.json["alpha"], again["alpha"], again["repeated"], trial.spent()) == (1, 0, 40, 1)
    assert "randomised response" in " ".join(first.err.split())


def test_the_folder_holds_no_data_and_does_not_decide_the_noise(trial, users):
    ids, table = users
    trial.open(MEAN, ids)
    trial.answer(table)
    first = sent(trial)
    trial.ledger.unlink()
    trial.cli("ledger init", trial.ledger, "--alpha 1")
    trial.answer(table)
    assert sent(trial) != first  # equal with a chance below 1e-8
    assert {number for answer in first.values() for number in answer[0]} <= {
        *range(trial.symbols())
    }
    cells = [line.split(",")[1] for line in table.read_text().splitlines()[1:]]
    everything = b"".join(trial.snapshot().values()).decode()
    assert not any(cell in everything for cell in cells)


def test_a_new_study_gets_no_more_than_each_partys_cap(trial, users):
    ids, table = users
    trial.open(MEAN, ids[:10], "--alpha 1.5")
    trial.answer(table)
    second = trial.another("second")
    second.open(MEAN, ids)
    refused = second.answer(table, "--party u00 --party-col id")
    assert (refused.status, refused.out, second.reports()) == (3, "", [])
    assert "α = 0.5 left" in refused.err
    partly = second.answer(table).json
    assert (partly["answered"], partly["refused"], trial.spent()) == (30, 10, 1)
    assert sorted(sent(second)) == ids[10:]


def test_answers_and_runs_on_the_whole_table_share_the_cap(trial, users):
    ids, table = users
    trial.open(MEAN, ids[:1], "--alpha 2.4 --neighbours replace")
    whole = ("mean", table, "--user-col id --bounds 0:10 --ledger", trial.ledger, "--alpha")
    assert trial.cli(*whole, "0.5").status == 0
    assert trial.answer(table).status == 0
    assert trial.cli(*whole, "1").status == 3
    second = trial.another("second")
    second.open(MEAN, ids[:1])
    assert (second.answer(table).status, trial.spent()) == (3, 1.5)


@pytest.mark.parametrize("declared", ["1", "8"])
def test_a_query_edited_to_cost_more_is_refused(trial, users, declared):
    ids, table = users
    trial.open(MEAN, ids, "--alpha 2")
    trial.ask_plainly(1)
    edit(trial, "study.json", ["budget", "alpha"], declared)
    edit(trial, ROUND, ["queries", 0, "mechanism", "budget", "alpha"], "8")
    assert (trial.answer(table).status, trial.spent(), trial.reports()) == (3, 0, [])


def test_a_query_that_is_edited_or_doubled_is_charged_as_a_new_one(trial, users):
    ids, table = users
    trial.open(MEAN, ids, "--alpha 5")
    trial.ask_plainly(1)
    query = trial.read(ROUND)["queries"][0]
    edit(trial, ROUND, ["queries"], [query, query])
    assert trial.answer(table).status == 3
    edit(trial, ROUND, ["queries"], [query])
    assert trial.answer(table).status == 0
    edit(trial, ROUND, ["reading", "bounds"], [[0, 5]])
    assert (trial.answer(table).status, trial.spent()) == (3, 1)


MECHANISM, STEPS = ["queries", 0, "mechanism"], ["queries", 0, "summary"]
ONE = {"alpha": "1", "delta": "0"}
BAD_ROUNDS = [
    (MECHANISM, {"type": "ExactMoments", "budget": None}),
    ([*MECHANISM, "budget"], None),
    *(([*MECHANISM, "budget", "alpha"], bad) for bad in ("0", "-1", "1/0", "1e999999999", 0.5)),
    ([*MECHANISM, "budget", "delta"], "1/100"),
    *(([*MECHANISM, "symbols"], bad) for bad in (1, 10**30, 2.0, True)),
    ([*MECHANISM, "seed"], 1),
    (MECHANISM, {"type": "NoisySum", "budget": ONE, "width": 10**9}),
    (MECHANISM, {"type": "NoisySum", "budget": ONE, "width": 2}),
    (MECHANISM, {"type": "NoisySum", "budget": ONE, "shape": "none"}),
    (MECHANISM, {"type": "SelectLargest", "budget": ONE, "width": 1, "count": 2}),
    (STEPS, [{"type": "Step"}]),
    (STEPS, [{"type": "Columns", "indices": [3]}]),
    (STEPS, [{"type": "Columns", "indices": [-1]}]),
    (STEPS, [{"type": "Cell", "edges": [5, 1, 7]}]),
    (STEPS, [{"type": "Cell", "edges": [float("nan")]}]),
    (STEPS, [{"type": "Marks", "power": 10**6}]),
    (STEPS, [{"type": "OneHot", "count": 10**12}]),
    (STEPS, [{"type": "Norm"}] * 17),
    (STEPS, [{"type": "OneHot", "count": 2}, {"type": "Knots", "gaps": 1}, {"type": "Norm"}]),
    *((["queries", 0, "parties"], bad) for bad in ([0, 0], [1, 0], [-1], [40])),
    (["reading", "bounds"], [[5, 5]]),
    (["reading", "layout"], {"type": "AsBins", "count": 10**12}),
    (["reading"], None),
    (["asks"], "sizes"),
    (["study"], "0" * 32),
    (["round"], 2),
    (["format"], 3),
]


def test_a_malformed_round_is_refused_before_anything_is_spent(trial, users):
    ids, table = users
    trial.open(MEAN, ids)
    trial.ask_plainly(1)
    sound = trial.read(ROUND)
    for path, value in BAD_ROUNDS:
        edit(trial, ROUND, path, value)
        refused = trial.answer(table)
        assert (refused.status, refused.out, refused.err.count("\n")) == (1, "", 2), (path, value)
        trial.write(ROUND, sound)
    assert (trial.spent(), trial.reports()) == (0, [])
    assert trial.answer(table).json["answered"] == 40


def test_a_users_ledger_never_gives_a_row_count(trial, users):
    ids, table = users
    trial.cli("ledger init", trial.ledger, "--alpha 9 --protects user")
    trial.open(SITES, ids)
    refused = trial.answer(table)
    assert (refused.status, trial.reports()) == (3, [])
    assert "all rows of one user" in refused.err


@pytest.mark.parametrize(
    ("options", "who"),
    [
        ("", "--party-col site"),
        ("--site-col site --user-col x --value-col id", "--party-col site"),
        ("--site-col site --user-col id", "--party-col x"),
    ],
)
def test_a_later_study_cannot_change_what_a_site_protects(trial, sites, options, who):
    names, table = sites
    trial.open(f"{SITES} --site-col site --user-col id", names, "--alpha 9")
    assert trial.answer(table, "--party-col site").json["answered"] == 3
    assert sent(trial) == {"east": [[100]], "north": [[150]], "west": [[200]]}
    second = trial.another("second")
    second.open(
        f"mean --model federated --neighbours replace --bounds 0:9 --alpha 1 {options}", names
    )
    assert (second.answer(table, who).status, second.reports()) == (3, [])


@pytest.mark.slow
@pytest.mark.parametrize("cells", [["3", "4"], ["NA", ""], ["3", "positive"], ["inf", "-1e308"]])
def test_a_user_answers_whatever_its_values_are(trial, write_table, cells):
    trial.open("mean --alpha 1 --user-col id --bounds 0:9", ["me", "you"])
    table = write_table({"id": ["me"] * 2, "x": cells})
    trial.answer(table, "--party me")
    assert sent(trial) == {"me": [["id", "x"]]}
    trial.next()
    assert trial.answer(table, "--party me").json["answered"] == 1
    assert trial.status()["awaited"] == ["you"]
    assert trial.spent() == 1


@pytest.mark.slow
@pytest.mark.usefixtures("repeatable")
def test_a_text_column_does_not_spoil_a_users_other_columns(trial, write_table):
    options = "mean --bounds 0:10 --alpha 120 --method direct"
    table = write_table({"town": ["Ely"] * 2, "x": [7, 9], "y": [2, ""]})
    ids = [f"u{user}" for user in range(8)]
    trial.open(f"{options} --value-col town --value-col x --value-col y", ids, "--alpha 120")
    for party in ids:
        assert "count as blank" in trial.answer(table, f"--party {party}").err
    town, *others = trial.next().json["estimates"]
    assert town["interval"] == [0, 10]
    assert [each["estimate"] for each in others] == pytest.approx([8, 2], abs=0.3)


@pytest.mark.usefixtures("repeatable")
def test_a_blank_in_one_column_leaves_a_user_its_other_rows(trial, write_table):
    options = "mean --value-col x --value-col y --bounds 0:10 --alpha 80 --method direct"
    trial.open(options, ["me"], "--alpha 80")
    release = trial.finish(write_table({"x": [7, "", 9], "y": ["", 1, 3]}), "--party me")
    assert [each["estimate"] for each in release["estimates"]] == pytest.approx([8, 2], abs=0.1)


def test_a_party_that_was_not_yet_asked_keeps_the_unit_it_was_shown(trial, write_table):
    trial.open("mean --value-col x --bounds 0:10 --alpha 1", range(2000))
    idle = min({str(user) for user in range(2000)}.difference(trial.status()["awaited"]))
    table = write_table({"x": [1, 2, 3]})
    trial.answer(table, f"--party {idle}")
    second = trial.another("second")
    second.open(SITES, [idle])
    assert (second.answer(table, f"--party {idle}").status, second.reports()) == (3, [])


def test_a_ledger_for_users_at_a_site_must_name_their_column(trial):
    vague = trial.cli("ledger init", trial.root / "new.db", "--alpha 1 --protects user-at-site")
    assert (vague.status, "--user-col" in vague.err) == (2, True)


def test_a_wrong_party_column_neither_closes_the_round_nor_binds_the_ledger(trial, sites):
    names, table = sites
    trial.open(SITES, names)
    assert "Check the column" in trial.answer(table, "--party-col id").err
    assert trial.reports() == []
    assert trial.answer(table, "--party-col site").json["answered"] == 3


def test_a_repeated_size_is_shown_as_it_is_sent(trial, write_table):
    trial.open(SITES, ["a"])
    trial.answer(write_table({"x": [1, 2, 3]}), "--party a")
    again = trial.answer(write_table({"x": [1, 2]}, "less.csv"), "--party a")
    assert ("number of rows: 3" in again.err, sent(trial)) == (True, {"a": [[3]]})


def test_a_table_inside_the_folder_is_refused(trial, users):
    ids, table = users
    trial.open(MEAN, ids)
    inside = trial.folder / "mine.csv"
    inside.write_bytes(Path(table).read_bytes())
    refused = trial.answer(inside)
    assert (refused.status, "mine.csv' lies in the study's folder" in refused.err) == (2, True)


def test_a_first_row_is_never_sent_as_column_names(trial):
    trial.open("mean --alpha 1 --bounds 0:9", ["me"])
    table = trial.root / "headless.csv"
    for text in ("me,71.25\nme,72.5\nme,70\n", "71.25\n72.5\n"):
        table.write_text(text)
        trial.answer(table, "--party me")
        assert b"71.25" not in b"".join(trial.snapshot().values())


def test_a_user_spends_nothing_on_a_file_that_no_study_could_read(trial):
    trial.open(MEAN, ["me"])
    table = trial.root / "ragged.csv"
    table.write_text("x,y\n1,2\n3,4\n5,6,7\n")
    assert (trial.answer(table, "--party me").status, trial.spent()) == (1, 0)


@pytest.mark.usefixtures("repeatable")
def test_users_without_a_value_in_a_shared_file_answer_with_noise_alone(trial, write_table):
    trial.open(MEAN.replace("--alpha 1", "--alpha 1.4"), range(1001), "--alpha 2")
    trial.ask_plainly(1)
    table = write_table({"id": range(1000), "x": [10] + ["NA"] * 999})
    assert trial.answer(table).json["answered"] == 1000
    # At a bound, the symbols would lean to one end by 0.2 or more.
    lean = sum(answer[0][0] for answer in sent(trial).values()) / 1000 / (trial.symbols() - 1)
    assert lean == pytest.approx(0.5, abs=0.06)


def test_a_user_averages_its_rows_as_a_shared_file_would(trial, write_table):
    options = "mean --value-col x --bounds 0:10 --alpha 40 --method direct"
    trial.open(options, ["me"], "--alpha 40")
    trial.ask_plainly(40, 10001)
    trial.answer(write_table({"x": [1, 2, 500, "NA", 3]}), "--party me")
    top = trial.symbols() - 1
    assert sent(trial)["me"][0][0] / top * 10 == pytest.approx(4, abs=0.01)


def test_a_party_that_is_not_asked_reads_nothing_and_pays_nothing(trial):
    trial.open("mean --value-col x --bounds 0:10 --alpha 1", range(2000))
    idle = min({str(user) for user in range(2000)}.difference(trial.status()["awaited"]))
    assert trial.answer("absent.csv", f"--party {idle}").json["answered"] == 0
    assert trial.spent() == 0


def test_a_dry_run_and_a_barred_column_send_nothing(trial, users):
    ids, table = users
    trial.open(MEAN, ids)
    before = trial.ledger.read_bytes()
    dry = trial.answer(table, "--party-col id --dry-run")
    assert (dry.json["answered"], dry.json["alpha"]) == (0, 1)
    assert "'x' (kept between 0 and 10)" in dry.err
    assert trial.answer(table, "--party-col id --allow-col y").status == 2
    assert (trial.ledger.read_bytes(), trial.reports()) == (before, [])


def test_who_answers_and_with_which_ledger_must_be_said(trial, users):
    ids, table = users
    trial.open(f"{MEAN} --user-col id", ids)
    assert trial.answer(table, "").status == 2
    assert "Did you mean 'u07'" in trial.answer(table, "--party U07").err
    assert "--ledger" in trial.cli("study answer", trial.folder, table, "--party u00").err
    assert "Add --party-col" in trial.answer(table, "--party u00 --dry-run").err


def test_a_party_is_warned_when_it_answers_one_study_under_two_ids(trial, write_table):
    trial.open(MEAN, ["me", "alias"])
    table = write_table({"x": [1]})
    assert "another id" not in trial.answer(table, "--party me").err
    assert "another id" in trial.answer(table, "--party alias --dry-run").err


def test_a_site_whose_file_has_changed_is_stopped(trial, sites, write_table):
    names, table = sites
    trial.open(SITES, names)
    trial.answer(table, "--party-col site")
    trial.next()
    refused = trial.answer(write_table({"x": [1, 2]}), "--party east")
    assert (refused.status, trial.spent()) == (1, 0)
    assert "same file" in refused.err


def test_links_and_pipes_in_the_folder_are_never_followed(trial, users):
    ids, table = users
    trial.open(MEAN, ids)
    elsewhere = trial.root / "elsewhere"
    (trial.folder / "reports").rename(elsewhere)
    (trial.folder / "reports").symlink_to(elsewhere)
    assert (trial.answer(table).status, list(elsewhere.iterdir())) == (1, [])
    (trial.folder / ROUND).rename(elsewhere / ROUND)
    for plant in (os.mkfifo, lambda path: path.symlink_to(elsewhere / ROUND)):
        plant(trial.folder / ROUND)
        assert ROUND in trial.answer(table).err
        (trial.folder / ROUND).unlink()
