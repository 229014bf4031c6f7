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
