"""`dpcli inspect`."""

import shlex

import pytest

TABLE = (
    "Visits\n\n"
    "user;weight;paid;day;note;void\n"
    "Zoë;71,25;yes;2024-01-31;a;\n"
    "Zoë;-3,5;no;2024-02-01;b;\n"
    "Zoë;987,5;NA;;c;\n"
    "bo;;no;2025-02-01;;\n"
    ";654,5;no;2024-02-02;d;\n"
)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my visits.csv").write_bytes(TABLE.encode("cp1252"))
    return tmp_path / "my visits.csv"


def test_it_reports_how_the_file_was_read(cli, path):
    report = cli("inspect", path, "--user-col USER --format json").json
    assert (report["rows"], report["users"], report["private"]) == (5, 2, False)
    assert (report["encoding"], report["separator"]) == ("windows-1252", ";")
    assert report["files"][0]["header_line"] == 3
    assert report["rows_per_user"] == {"least": 1, "median": 2, "most": 3}
    assert [(each["name"], each["type"], each["missing"]) for each in report["columns"]] == [
        ("user", "text", 1),
        ("weight", "number", 1),
        ("paid", "boolean", 1),
        ("day", "date", 1),
        ("note", "text", 1),
        ("void", "empty", 5),
    ]


def test_it_counts_what_bounds_would_clip(cli, path):
    bounds = "--bounds 0:100 --bounds day=2024-02-01:2024-12-31"
    columns = cli("inspect", path, bounds, "--format json").json["columns"]
    clipped = {each["name"]: (each["below"], each["above"]) for each in columns if each["bounds"]}
    assert clipped == {"weight": (1, 2), "paid": (0, 0), "day": (1, 1)}


@pytest.mark.parametrize("format", ["table", "json", "csv", "plain"])
def test_every_format_warns_and_shows_no_value(cli, path, format):
    outcome = cli("inspect", path, "--user-col user --format", format)
    shown = (outcome.out + outcome.err).replace(str(path.parent), "")
    assert "not for publication" in shown
    assert not any(text in shown for text in ("987.5", "987,5", "-3.5", "Zoë", "--bounds -"))


def test_the_suggested_command_runs(cli, path):
    flags = "--user-col user --bounds weight=-5:100 --missing ? --format json"
    words = shlex.split(cli("inspect", path, flags).json["next_command"])
    assert words[-2:] == ["--missing", "?"]
    estimate = cli(words[1:], "--format json").json["estimates"][0]
    assert (estimate["name"], estimate["bounds"]) == ("weight", [-5, 100])


def test_a_long_suggestion_is_continued_over_lines(cli, write_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "the patient's weight in kilograms"
    write_table({"patient_number": [1, 2], name: [3, 4]})
    words = "inspect table.csv --user-col patient_number --bounds -5:100"
    out = cli(words).out
    assert max(map(len, out.splitlines())) <= 80
    assert "2, with 1 row each" in out
    joined = out.partition("Try next:")[2].replace("\\\n", "")
    assert shlex.split(joined) == shlex.split(cli(words, "--format json").json["next_command"])


def test_it_names_each_problem_without_stopping(cli, write_table):
    first = write_table({"x": [1, "private", 3], "y": [1, 2, 3], "z": [1, 2, 3]})
    second = write_table({"z": [4], "x": [4]}, "second.csv")
    outcome = cli("inspect", [first, second], "--format json")
    x, y, z = (column["problem"] for column in outcome.json["columns"])
    assert "line 3, column 'x'" in x
    assert "second.csv has no column 'y'" in y
    assert z is None
    assert "private" not in x


@pytest.mark.parametrize("format", ["table", "csv", "plain"])
def test_names_stay_text(cli, write_table, format):
    names = ["[bold]x", "=1+1", "$x$", "*", "a\x1b[31m"]
    out = cli("inspect", write_table({name: [1] for name in names}), "--format", format).out
    assert all(name in out for name in names[:4])
    assert "\x1b" not in out
    assert ("'=1+1" in out) == (format == "csv")


def test_the_table_fits_the_screen(cli, write_table):
    out = cli("inspect", write_table({"long " * 40: [1]}), "--bounds 0:1").out
    assert max(map(len, out.partition("Try next")[0].splitlines())) <= 80


VISITS = {
    "id": ["a", "a", "b", "c", "", "c", "d"],
    "month": ["10", "2.0", "2", "10", "2", "", "9"],
    "shop": ["x", "x", "y, z", "", "x", "x", "NA"],
    "paid": [1, 200, "", 4, 5, 6, 7],
}


def sizes(report):
    return [(*each["group"].values(), each["rows"], each["users"]) for each in report["groups"]]


def test_where_counts_the_rows_that_pass(cli, write_table):
    flags = "--user-col id --bounds paid=2:100 --where MONTH<10 --format json"
    report = cli("inspect", write_table(VISITS), flags).json
    assert (report["rows"], report["rows_in_file"], report["users"]) == (4, 7, 3)
    assert [each["missing"] for each in report["columns"]] == [1, 0, 0, 1]
    assert (report["columns"][3]["below"], report["columns"][3]["above"]) == (0, 1)
    assert "groups" not in report


def test_where_reads_dates_and_decimal_commas_as_a_run_does(cli, path):
    flags = "--where day>=2024-02-01 --where weight<700 --where paid!=yes --format json"
    assert cli("inspect", path, flags).json["rows"] == 2
    assert cli("count", path, flags, "--model none").json["estimates"][0]["estimate"] == 2


def test_where_may_compare_the_ids(cli, write_table):
    table = write_table({"id": [1, 2, 2, 3]})
    report = cli("inspect", table, "--user-col id --where id>1 --format json").json
    assert (report["rows"], report["users"]) == (3, 2)


@pytest.mark.parametrize("format", ["table", "json", "csv", "plain"])
def test_a_filter_that_passes_nothing_is_no_error(cli, write_table, format):
    flags = "--user-col id --where shop=q --by month --format"
    outcome = cli("inspect", write_table(VISITS), flags, format)
    assert outcome.status == 0
    assert "Take keys, like bounds" in outcome.out + outcome.err
    assert ("0 of 7 pass" in outcome.out) == (format == "table")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected", "left_out"),
    [
        ("--by month", [("2", 3, 2), ("9", 1, 1), ("10", 2, 2)], 1),
        ("--by month=10,5,2", [("10", 2, 2), ("5", 0, 0), ("2", 3, 2)], 2),
        ("--by shop=x,NA --by month", [("x", "2", 2, 1), ("x", "10", 1, 1), ("NA", "9", 1, 1)], 3),
        ("--by shop --where paid>=5", [("NA", 1, 1), ("x", 3, 2)], 0),
    ],
)
def test_by_lists_the_groups_of_a_release(cli, write_table, flags, expected, left_out):
    words = write_table(VISITS), "--user-col id --format json", flags
    report = cli("inspect", *words).json
    assert (sizes(report), report["rows_in_no_group"]) == (expected, left_out)
    released = cli("count", *words, "--model none --of users").json["estimates"]
    assert [(each["group"], each["estimate"]) for each in released] == [
        (each["group"], each["users"]) for each in report["groups"]
    ]


def test_a_key_that_matches_nothing_is_named_beside_undeclared_keys(cli, write_table):
    report = cli("inspect", write_table(VISITS), "--by shop=x,typo --by month --format json").json
    assert "No group has shop = typo." in report["notes"]


def test_groups_and_users_span_files(cli, write_table, tmp_path):
    first = write_table({"id": ["a", "b"], "k": ["4", "7"]})
    (second := tmp_path / "second.csv").write_text("k;id\n1;c\n4,0;a\n4;b\n")
    report = cli("inspect", [first, second], "--user-col id --by k --format json").json
    assert sizes(report) == [("1", 1, 1), ("4", 3, 2), ("7", 1, 1)]


def test_csv_and_plain_list_the_groups(cli, write_table):
    table = write_table(VISITS)
    out = cli("inspect", table, "--user-col id --by month=2,5 --format csv").out
    assert out == "month,rows,users\n2,3,2\n5,0,0\n"
    assert cli("inspect", table, "--by month=2,5 --format plain").out == "2\t3\n5\t0\n"


def test_the_groups_fit_the_screen_and_stay_text(cli, write_table):
    table = write_table({"k": ["[bold]x", "\x1b[31m", "a" * 300, *(f"z{n}" for n in range(600))]})
    out = cli("inspect", table, "--by k").out
    assert max(map(len, out.splitlines())) <= 80
    assert all(text in out for text in ("[bold]x", "\\x1b[31m", "lists 103 more"))


def test_the_suggested_command_keeps_the_filter(cli, write_table):
    flags = ["--where", 'shop="y, z",x', "--bounds", "paid=0:9"]
    report = cli("inspect", write_table(VISITS), flags, "--format json").json
    words = shlex.split(report["next_command"])
    assert words[words.index("--where") + 1] == flags[1]
    assert cli(words[1:]).status == 0


@pytest.mark.parametrize(
    "flags", ["--where shop>1", "--where paid=>1", "--where nil=1", "--by shop --by SHOP"]
)
def test_a_selection_is_refused_as_in_a_run(cli, write_table, flags):
    outcome = cli("inspect", table := write_table(VISITS), flags)
    assert outcome.status
    assert outcome == cli("count", table, "--model none", flags)
