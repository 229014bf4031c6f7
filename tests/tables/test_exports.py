"""What tools put around a table: totals, labels, footers. And workbooks and JSON Lines."""

import gzip
import io
import re
import zipfile
from datetime import datetime, time, timedelta

import polars as pl
import pytest

from dpcli.core.errors import FileError, UsageError

MEAN = "--user-col user --value-col x --model none --format plain"
CLEAN, MEANS = "user,x\nann,1\nbo,3\n", {"ann": 1, "bo": 3}
TOTALS = {
    "on top": ("user,x\nGrand Total,4\nann,1\nbo,3\n", 2),
    "above a note": (CLEAN + "Gesamtergebnis,4\nSaved in May,\n", 4),
    "after each user": ("user,x\nann,1\nann Total,1\nbo,3\nbo Total,3\n", 3),
    "after each section": ("user,x\nann,1\nTotal,1\nbo,3\nTotal,3\n", 3),
    "in the id column": ("day,user,x\n1,ann,1\n2,bo,3\n,合计,4\n", 4),
    "beside a count of ids": ("day,user,x\n1,ann,1\n2,bo,3\nTotal,2,4\n", 4),
    "of a long table": ("user,x\n" + "ann,1\nbo,3\n" * 600 + "SUM:,2400\n", 1202),
}


@pytest.mark.parametrize("name", TOTALS)
def test_a_total_is_refused_or_skipped(means, name):
    content, line = TOTALS[name]
    with pytest.raises(FileError, match=f"(?s)line {line}:.*--skip-totals"):
        means(content, block_bytes=1000)
    assert means(content, skip_totals=True) == MEANS


def test_a_frames_total_is_refused(means):
    with pytest.raises(FileError, match="row 3"):
        means(pl.DataFrame({"user": ["ann", "bo", "Total"], "x": [1, 3, 4]}))


def test_a_category_that_comes_again_is_no_total(means):
    assert means("grade,user,x\nAverage,ann,1\nGood,bo,3\nAverage,ann,1\n") == MEANS
    assert means("grade,user,x\nAbove average,ann,1\nGood,bo,3\n", skip_totals=True) == MEANS


def test_only_an_id_takes_a_user_off_a_public_roster(cli, save):
    for label in ("May", "Total"):
        path = save(f"month,user,x\nMay,ann,1\n{label},bo,3\nMay,cy,2\n,Total,6\n")
        flags = "--user-col user --bounds 0:9 --alpha 1 --model user-cdp --format json"
        assert cli("mean", path, flags, "--neighbours replace --skip-totals").json["users"] == 3


@pytest.mark.parametrize("flags", ["--model federated --user-col user", "--site-col user"])
def test_only_an_id_takes_a_site_off_the_list_where_sizes_are_hidden(cli, save, flags):
    for label, rows in ("May", 3), ("Total", 2):
        path = save(f"month,user,x\nMay,ann,1\n{label},bo,3\nMay,cy,2\n,Total,6\n")
        release = cli("count", path, flags, "--alpha 1e4 --seed 1 --skip-totals --format json").json
        assert (release["sites"], round(release["estimates"][0]["estimate"])) == (3, rows)


@pytest.mark.parametrize("added", ["", '{"grade": "Good", "user": "new", "a": 1}\n'])
def test_one_rows_key_does_not_decide_which_others_are_totals(means, added):
    rows = [("Good", "ann", 1), ("Average", "ann", 9), ("Good", "bo", 3)]
    content = "".join(f'{{"grade": "{a}", "user": "{b}", "x": {x}}}\n' for a, b, x in rows)
    assert means(content + added, skip_totals=True) == MEANS


def test_inspect_points_at_a_sum_with_any_label(cli, save):
    path = save("user,x,y\nann,1,5\nbo,3,6.5\ncy,7,1\nEveryone,11,12.5\n")
    notes = cli("inspect", path, "--format json").json["notes"]
    assert re.findall(r"line (\d+) equals the sum", " ".join(notes)) == ["5"]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ('user,x\nWho?,"How\noften?"\n{id},{q1}\nann,1\nbo,3\n', "--skip-after-header 2"),
        ("user,x\nall in kg\nann,1\nbo,3\n", "--skip-after-header 1"),
        (CLEAN + "\n(2 rows)\n\n", "--skip-footer 1"),
        (CLEAN + 'Source,survey\n\n"Rounded\n,\n', "--skip-footer 3"),
    ],
)
def test_the_flag_that_an_error_names_mends_it(cli, save, content, flags):
    refused = cli("mean", save(content.replace('"Rounded', "Rounded,")), MEAN)
    assert (refused.status, flags.split()[0] in refused.err) == (1, True)
    assert float(cli("mean", save(content), MEAN, flags).out) == 2


def test_a_footer_may_cross_blocks(means):
    assert means(CLEAN + "a long note\n" * 9 + "\n" * 40, 16, skip_footer=9) == MEANS


def test_a_table_may_have_no_header(cli, save):
    path = save("ann;1;\nbo;3;5\n")
    refused = cli("mean", path, MEAN)
    assert (refused.status, "--no-header" in refused.err, "ann" in refused.err) == (2, True, False)
    named = ["--user-col", "column 1", "--no-header"]
    found = cli("inspect", path, named, "--format json").json
    assert (found["users"], found["columns"][2]["missing"]) == (2, 1)
    assert found["next_command"].endswith("--no-header")


def test_misread_names_point_at_the_encoding(cli, save):
    path = save("用户,金额\n张三,1\n李四,3\n".encode("gbk"))
    flags = "--value-col 金额 --model none --format plain"
    refused = cli("mean", path, flags)
    assert (refused.status, "--encoding" in refused.err) == (2, True)
    assert float(cli("mean", path, flags, "--encoding gbk").out) == 2


def test_columns_that_share_no_row_each_have_a_mean(cli, save):
    found = cli("mean", save("user,x,y\nann,1,\nann,,2\n"), MEAN, "--value-col y")
    assert found.out.split() == ["1.0", "2.0"]


def test_a_flag_for_another_format_is_refused(means):
    with pytest.raises(UsageError, match="--sheet"):
        means(CLEAN, sheet="May")
    with pytest.raises(UsageError, match="--skip-footer"):
        means(pl.DataFrame({"user": ["ann"], "x": [1]}), skip_footer=1)


def workbook(**sheets):
    from openpyxl import Workbook

    book, buffer = Workbook(), io.BytesIO()  # its first sheet stays empty
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.slow
def test_a_sheet_reads_like_its_csv(means):
    rows = [["Weights"], [], ["user", "x", "on"], [7, 0.1 + 1e-12], ["7", None], ['a,"b"', "3"]]
    rows += [[datetime(2024, 1, 31), True, "two\nlines"], ["Total", 4]]
    with pytest.raises(FileError, match=r"line 7.*not a number"):
        means(workbook(May=rows[:-1]))
    rows[6][1] = 1
    expected = {"7": 0.1 + 1e-12, 'a,"b"': 3, "2024-01-31": 1}
    assert means(workbook(May=rows), skip_totals=True) == pytest.approx(expected, abs=1e-14)


@pytest.mark.slow
def test_a_formula_without_a_value_is_no_blank(means):
    with pytest.raises(FileError, match=r"line 3.*never computed"):
        means(workbook(May=[["user", "x"], ["ann", 1], ["bo", "=1+2"]]))


@pytest.mark.slow
def test_a_sheet_is_chosen_by_name(means):
    times = [["user", "x"], ["ann", time(0, 1)], ["bo", timedelta(days=1)]]
    content = workbook(May=[["user", "x"], ["cy", 1]], June=times)
    for wanted in (None, "July"):
        with pytest.raises(UsageError, match=r"--sheet from .*'May', 'June'"):
            means(content, sheet=wanted)
    assert means(content, sheet="june") == {"ann": 60, "bo": 86_400}


@pytest.mark.slow
def test_a_sheet_that_states_too_few_rows_loses_none(means):
    whole = zipfile.ZipFile(io.BytesIO(workbook(May=[["user", "x"], *MEANS.items()])))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, whole.read(name).replace(b"A1:B3", b"A1:B2"))
    assert means(buffer.getvalue()) == MEANS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_lines_keep_each_cell_as_written(means, pack):
    lines = [
        '{"user": 9007199254740993, "tags": [1, NaN], "note": ":null, NaN"}',
        "",
        '{"x": 1, "user": 9007199254740993}',
        '{"user": 1.5, "x": "3"}',
        '{"user": "\\ud83d", "x": NaN}',
    ]
    assert means(pack("\r\n".join(lines).encode())) == {"9007199254740993": 1, "1.5": 3}


def test_json_lines_do_not_hide_a_rounded_id(means):
    with pytest.raises(FileError, match="rounded"):
        means('{"user": 4.12e+16, "x": 1}')


@pytest.mark.parametrize("line", ['{"user": "private"', '["private"]', '{"x": ["private"]}'])
def test_a_bad_json_line_is_named_and_not_shown(cli, save, line):
    refused = cli("mean", save('{"user": "ann", "x": 1}\n\n' + line), MEAN)
    assert (refused.status, "line 3" in refused.err, "private" in refused.err) == (1, True, False)
