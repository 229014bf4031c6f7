"""What a study's parties give away for free, and what their ledgers allow."""

import math

import pytest

HIDDEN = "mean --model federated --site-col site --value-col x --bounds 0:10 --alpha 1"
SITES = f"{HIDDEN} --neighbours replace"
LOCAL = "mean --value-col x --bounds 0:10 --method direct --alpha 1"


def sent(trial):
    return trial.read(trial.reports()[-1])["answers"]


def as_first_format(trial, name, **changes):
    message = trial.read(name)
    for field in ("neighbours", "hides_sizes", "states_rosters"):
        message.pop(field, None)
    trial.write(name, message | {"format": 1} | changes)


@pytest.fixture
def gaps(write_table):
    return write_table({"site": ["a"] * 5 + ["b"] * 2, "x": [1, 2, "", 4, 5, "", ""]})


@pytest.mark.parametrize("older", [(), ("study.json", "round-001.json")])
def test_a_size_is_the_roster_whatever_the_column(trial, gaps, older):
    trial.open(SITES, "ab")
    for name in older:
        as_first_format(trial, name)
    trial.answer(gaps, "--party-col site")
    assert sent(trial) == {"a": [[5]], "b": [[2]]}


def test_a_forged_size_does_not_probe_for_the_usable_count(trial, gaps):
    trial.open(SITES, "ab", "--alpha 9")
    trial.answer(gaps, "--party-col site")
    trial.next()
    as_first_format(trial, "study.json")
    statuses = []
    for guess in range(1, 7):
        as_first_format(trial, "round-002.json", sizes=[guess, 2])
        statuses.append(trial.answer(gaps, "--party-col site").status)
    assert statuses == [0, 0, 0, 0, 0, 1]


@pytest.fixture
def cases(write_table):
    """Two tables that differ in one person, who is the eleventh to have a case number."""
    numbers = [*range(10), *[0] * 30]
    return [
        write_table(
            {"id": range(len(held)), "case": held, "x": [1] * len(held)}, f"{len(held)}.csv"
        )
        for held in (numbers, [*numbers, 10])
    ]


@pytest.mark.parametrize(
    ("agreed", "asked"),
    [
        ("", "--user-col case --neighbours replace"),
        ("", "--user-col case"),
        ("", ""),
        ("--neighbours replace", "--user-col case --neighbours replace"),
        ("--protects row", "--neighbours replace"),
        # This one asks for no size, but it would leave the ledger open to the next that does.
        ("--protects row", "--neighbours replace --where x>0"),
        ("--protects user-at-site --user-col id", "--user-col id --neighbours replace"),
        ("--protects user-at-site --user-col id --neighbours replace", "--user-col case"),
    ],
)
def test_a_site_sends_nothing_on_terms_that_its_owner_did_not_set(trial, cases, agreed, asked):
    trial.cli("ledger init", trial.ledger, "--alpha 9", agreed)
    trial.open(f"{HIDDEN} {asked}", ["h"])
    before = trial.snapshot(), trial.ledger.read_bytes()
    one, other = (trial.answer(table, "--party h") for table in cases)
    assert (one, one.status, one.err.count("\n")) == (other, 3, 2)
    assert (trial.snapshot(), trial.ledger.read_bytes()) == before


def test_by_default_a_site_answers_alike_whatever_its_size(trial, cases):
    trial.open(f"{HIDDEN} --user-col id", ["h"], "--alpha 9 --protects user-at-site --user-col id")
    one, other = (trial.answer(table, "--party h --dry-run") for table in cases)
    assert (one, one.status) == (other, 0)
    assert "without noise" not in one.err


def test_a_new_id_does_not_renew_a_files_cap(trial, write_table):
    table = write_table({"x": [1]})
    statuses = []
    for party in ("me", "alias", "another"):
        study = trial.another(party)
        study.open(LOCAL, [party], "--alpha 2")
        statuses.append(study.answer(table, f"--party {party}").status)
    assert (statuses, trial.spent()) == ([0, 0, 3], 2)


def test_under_add_remove_no_size_is_asked_or_given(trial, sites):
    names, table = sites
    trial.open(HIDDEN, names)
    release = trial.finish(table, "--party-col site")
    assert (release["neighbours"], release["public"]) == ("add-remove", ["columns", "sites"])
    assert release["estimates"][0]["estimate"] == pytest.approx(5, abs=0.4)
    rounds = [trial.read(path.name) for path in trial.folder.glob("round-*")]
    assert {(each["asks"], *each["sizes"]) for each in rounds} == {("answers",)}
    assert trial.spent() == 1

    forged = trial.another("forged")
    forged.open(HIDDEN, names)
    forged.write("round-001.json", forged.read("round-001.json") | {"asks": "sizes", "queries": []})
    assert forged.answer(table, "--party-col site").status == 1
    sized = trial.another("sized")
    sized.open(SITES, names)
    assert (sized.answer(table, "--party-col site").status, sized.reports()) == (3, [])


def test_noise_for_add_remove_is_refused_in_a_study_under_replace(trial, gaps):
    trial.open(SITES, "ab")
    trial.answer(gaps, "--party-col site")
    trial.next()
    message, budget = trial.read("round-002.json"), {"alpha": "1/2", "delta": "0"}
    mechanism = {"type": "NoisySum", "budget": budget, "neighbours": "add-remove"}
    message["queries"] = [{"parties": [0, 1], "summary": [], "mechanism": mechanism}]
    trial.write("round-002.json", message)
    assert (trial.answer(gaps, "--party-col site").status, trial.spent()) == (1, 0)


def test_an_add_remove_study_costs_a_replace_ledger_twice(trial, sites):
    names, table = sites
    trial.open(HIDDEN, names, "--alpha 2.5 --protects row --neighbours replace")
    trial.finish(table, "--party-col site")
    assert trial.spent() == 2


@pytest.mark.slow
@pytest.mark.parametrize("flags", [LOCAL, "mean --bounds 0:10 --method direct --alpha 1"])
@pytest.mark.parametrize(
    "text",
    [
        "label,x\nmonday,3\naverage,4\n",
        "label,x\ntotal,4\n",
        "x\n\n",
        "x\n",
        'x\n""\n',
        "x\nx1\n",
        "\n",
        "",
    ],
)
def test_a_local_party_answers_whatever_its_rows_hold(trial, tmp_path, flags, text):
    trial.open(flags, ["me"])
    (path := tmp_path / "mine.csv").write_text(text)
    assert trial.answer(path, "--party me").json["answered"] == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_cannot_pass_its_cap_by_answering_whole_and_by_column(trial, write_table, order):
    table = write_table({"ward": ["a", "b"] * 20, "x": range(40)})
    ways = [("H", "--party H"), ("ab", "--party-col ward")][::order]
    trial.open(SITES, ways[0][0])
    trial.finish(table, ways[0][1])
    second = trial.another("second")
    second.open(SITES, ways[1][0])
    assert (second.answer(table, ways[1][1]).status, trial.spent()) == (3, 1)


def test_a_ledger_tells_id_from_id_in_capitals(cli, trial, write_table):
    both = write_table({"id": [1, 1, 2], "ID": [1, 2, 3], "x": [1, 2, 3]})
    trial.open(LOCAL, "123", "--alpha 9 --protects user --user-col id --neighbours replace")
    run = ("--value-col x --bounds 0:9 --alpha 1 --ledger", trial.ledger)
    assert [cli("mean", both, "--user-col", [name], *run).status for name in ("ID", "id")] == [3, 0]
    assert [trial.answer(both, f"--party-col {name}").status for name in ("ID", "id")] == [3, 0]
    one = write_table({"ID": [1, 2, 3], "x": [1, 2, 3]}, "one.csv")
    assert cli("mean", one, "--user-col ID", *run).status == 0


@pytest.fixture
def spend(cli, gaps, tmp_path):
    def run(flags):
        call = (
            "mean",
            gaps,
            "--model item-cdp --bounds 0:9 --format json --ledger",
            tmp_path / "l.db",
        )
        return cli(*call, flags), cli("ledger show", tmp_path / "l.db", "--format json").json

    return run


def test_a_replace_ledger_charges_add_remove_as_two_changes(cli, spend, tmp_path):
    cli("ledger init", tmp_path / "l.db", "--alpha 3 --delta 1e-5")
    assert spend("--alpha 0.5 --neighbours replace")[1]["neighbours"] == "replace"
    _, ledger = spend("--alpha 1 --delta 1e-6 --neighbours add-remove")
    assert (ledger["spent_alpha"], ledger["spent_delta"]) == (
        2.5,
        pytest.approx((1 + math.e) * 1e-6),
    )
    assert spend("--alpha 0.3 --neighbours add-remove")[0].status == 3


def test_an_add_remove_ledger_sets_the_default_and_refuses_public_sizes(cli, spend, tmp_path):
    cli("ledger init", tmp_path / "l.db", "--alpha 3 --neighbours add-remove")
    assert spend("--alpha 1")[0].json["neighbours"] == "add-remove"
    for flags in ("--neighbours replace", "--model item-ldp"):
        refused, ledger = spend(f"--alpha 1 {flags}")
        assert (refused.status, ledger["spent_alpha"]) == (3, 1)


@pytest.mark.slow
@pytest.mark.parametrize("value", [4, 6])
def test_a_flaw_in_another_column_does_not_show_whether_a_row_passes(trial, tmp_path, value):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["day", "x"], ["Monday", value], [None, 1]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(path := tmp_path / "own.xlsx")
    trial.open(f"{LOCAL} --where x>=5", ["ann"])
    assert trial.answer(path, "--party ann").status == 0
    assert list(sent(trial)) == ["ann"]


@pytest.mark.parametrize("label", ["May", "Total"])
def test_no_label_keeps_a_user_from_naming_its_columns(trial, write_table, label):
    trial.open("mean --bounds 0:10 --method direct --alpha 1", ["ann", "bo", "cy"])
    table = write_table({"month": ["May", label, "May"], "id": ["ann", "bo", "cy"], "x": [1, 2, 3]})
    trial.answer(table, "--party-col id --skip-totals")
    assert list(sent(trial)) == ["ann", "bo", "cy"]
