"""The files of Stata, SPSS and SAS."""

import gzip
import sys
from datetime import date

import polars as pl
import pyreadstat
import pytest

from dpcli.core.errors import FileError
from dpcli.tables import frame_part

WRITERS = {
    "dta": (pyreadstat.write_dta, {}),
    "old dta": (pyreadstat.write_dta, {"version": 10}),
    "sav": (pyreadstat.write_sav, {"row_compress": True}),
    "zsav": (pyreadstat.write_sav, {"compress": True}),
    "sas7bdat": (pyreadstat.write_sas7bdat, {}),
    "xpt": (pyreadstat.write_xport, {"file_format_version": 5}),
}
PLAIN = "--model none --format plain"
LONG = {"user": [float(row // 2) for row in range(600)], "x": [1.0, 3.0] * 300, "y": ["hid"] * 600}
DAYS = (date(2024, 4, 1) - date(1960, 1, 1)).days
SPSS_SECONDS = (date(2024, 4, 1) - date(1582, 10, 14)).total_seconds()


@pytest.fixture
def export(tmp_path):
    def write(kind, columns, **options):
        writer, usual = WRITERS[kind]
        frame = pl.DataFrame(columns) if isinstance(columns, dict) else columns
        writer(frame, tmp_path / "export", **usual, **options)
        return tmp_path / "export"

    return write


@pytest.mark.parametrize("kind", WRITERS)
def test_every_row_is_read_and_has_the_id_of_its_csv(means, export, save, monkeypatch, kind):
    monkeypatch.setattr(frame_part, "BATCH_CELLS", 400)
    monkeypatch.setattr(frame_part, "LEAST_BATCH_ROWS", 1)
    found = means([export(kind, LONG), save("user,x\n7,8\n")])
    assert found == {str(user): 2 for user in range(300)} | {"7": 4}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_cut_file_is_refused(cli, export, save, kind):
    whole = export(kind, LONG).read_bytes()
    for length in (len(whole) // 160 * 80, len(whole) - 101, 40):
        refused = cli("count", save(whole[:length]), PLAIN)
        assert (refused.status, "damaged" in refused.err, "hid" in refused.err) == (1, True, False)


def test_missing_codes_are_blanks_and_labels_are_ignored(means, export):
    import pandas

    table = {"user": ["ann"] * 3, "x": [1.0, 99.0, None]}
    labels = {"variable_value_labels": {"x": {1: "yes"}}}
    assert means(export("sav", table, missing_ranges={"x": [99.0]}, **labels)) == {"ann": 1}
    for kind, code in ("dta", "a"), ("sas7bdat", "A"):
        coded = pandas.DataFrame(table | {"x": [1.0, code, None]})
        assert means(export(kind, coded, missing_user_values={"x": [code]})) == {"ann": 1}


@pytest.mark.parametrize(
    ("kind", "display", "april"),
    [
        ("dta", "%tdDD/NN/CCYY", DAYS),
        ("dta", "%tc", DAYS * 86_400_000),
        ("dta", "%tm", 64 * 12 + 3),
        ("dta", "%tq", 64 * 4 + 1),
        ("sav", "ADATE10", SPSS_SECONDS),
        ("sav", "DATETIME20", SPSS_SECONDS),
        ("sas7bdat", "YYMMDD10.", DAYS),
        ("xpt", "DATETIME20.", DAYS * 86_400),
    ],
)
def test_a_date_is_known_by_its_format(cli, export, kind, display, april):
    cells = [april - 1.0] * 2 + [float(april)] * 3 + [1e30, None]
    path = export(kind, {"at": cells}, variable_format={"at": display})
    for condition, rows in ("at>=2024-04-01", 3), ("at<2024-04-01", 2):
        assert float(cli("count", path, PLAIN, "--where", condition).out) == rows


@pytest.mark.parametrize(
    ("kind", "display", "cell"), [("dta", "%tcHH:MM", 9e4), ("sav", "TIME8", 90.0)]
)
def test_a_time_is_in_seconds(means, export, kind, display, cell):
    path = export(kind, {"user": ["ann"], "x": [cell]}, variable_format={"x": display})
    assert means(path) == {"ann": 90}


def test_a_packed_file_is_unpacked(means, export):
    content = export("dta", {"user": ["Zoë"], "x": [1]}).read_bytes()
    assert means(gzip.compress(content)) == {"Zoë": 1}


def test_text_may_need_its_encoding(means, export):
    content = export("xpt", {"user": ["Zo?"], "x": [1]}).read_bytes().replace(b"Zo?", b"Zo\xeb")
    with pytest.raises(FileError, match="--encoding"):
        means(content)
    assert means(content, encoding="latin-1") == {"Zoë": 1}


def test_a_second_table_is_not_taken_for_rows(means, export):
    content = export("xpt", LONG).read_bytes()
    with pytest.raises(FileError, match="2 tables"):
        means(content + content[240:])


def test_the_missing_extra_is_named(cli, export, monkeypatch):
    path = export("dta", LONG)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    refused = cli("count", path, PLAIN)
    assert (refused.status, 'pip install ".[readstat]"' in refused.err) == (2, True)
