"""Every reader gives all of the rows or refuses the file."""

import bz2
import io
import subprocess
import sys
import zipfile

import polars as pl
import pytest

from dpcli.core.errors import FileError
from tests.tables.test_containers import written, zipped
from tests.tables.test_exports import workbook

ROWS = 3000
TABLE = pl.DataFrame({"user": range(ROWS), "x": [row * 7919 % 1000 for row in range(ROWS)]})
COUNT = "--user-col user --model none --format plain"
SHEET = "xl/worksheets/sheet2.xml"


@pytest.mark.parametrize(
    ("kind", "odd", "limit"),
    [
        (pl.Datetime("us"), 2**63 - 1, "1970-01-01"),
        (pl.Datetime("ms", "Asia/Tokyo"), -(2**63), "1970-01-01"),
        (pl.Datetime("ns"), 2**63 - 1, "1970-01-01"),
        (pl.Date, 2**31 - 1, "1970-01-01"),
        (pl.Duration("ms"), -(2**63), "0"),
    ],
    ids=str,
)
def test_one_users_endless_time_is_a_blank(cli, save, kind, odd, limit):
    for cell, passing in ((1, ROWS), (odd, ROWS - 1)):
        times = pl.Series([1] * 9 + [cell] + [1] * (ROWS - 10)).cast(kind)
        path = save(written(TABLE.with_columns(t=times).write_parquet, row_group_size=500))
        assert float(cli("count", path, COUNT, f"--where t>={limit}").out) == passing


def test_a_frame_whose_query_panics_is_not_read_short(means):
    endless = pl.when(pl.col("user") == ROWS - 1).then(2**31 - 1).otherwise(0).cast(pl.Date)
    with pytest.raises(FileError, match="query fails"):
        means(TABLE.lazy().with_columns(user=endless.cast(pl.String)))


def test_a_parquet_file_must_have_the_rows_that_it_states(means):
    whole = written(TABLE.write_parquet, row_group_size=1000)
    stated, more = b"\x16\xf0\x2e", b"\x16\xf2\x2e"  # 3,000 and 3,001 in the footer
    with pytest.raises(FileError, match="damaged"):
        means(whole.replace(stated, more))


@pytest.mark.slow
def test_a_panic_does_not_reach_the_terminal(save):
    whole = written(TABLE.write_parquet, row_group_size=1000, compression="uncompressed")
    footer = int.from_bytes(whole[-8:-4], "little") + 8
    path = save(whole[:100] + whole[-footer:])  # its pages now lie past its end
    words = [sys.executable, "-m", "dpcli", "mean", str(path), *COUNT.split()]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    message = f"Error: {path} is a damaged Parquet file. Copy it again.\n"
    assert (done.returncode, done.stdout, done.stderr) == (1, "", message)


@pytest.mark.parametrize(
    "content", [b"user,x\nann,1\nb%b,3\n" % bytes(512), b"user,x\nann,1\n" + bytes(4096)], ids=len
)
def test_zeros_in_place_of_rows_are_refused(means, content):
    with pytest.raises(FileError, match=r"line 3.*damaged"):
        means(content)


def test_a_garbled_bz2_block_is_not_taken_for_a_header(cli, save):
    packed = bytearray(bz2.compress(written(pl.concat([TABLE] * 5).write_csv)))
    packed[16] ^= 1  # where the block's text starts
    outcome = cli("count", save(bytes(packed)), COUNT)
    assert (outcome.status, "damaged" in outcome.err) == (1, True)


def edited(content, old, new):
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members[SHEET]
    return zipped(members | {SHEET: members[SHEET].replace(old, new)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'<row r="3"', b'<row r="2"', "damaged"),
        (b'r="A3"', b'r="C3"', "damaged"),
        (b"<v>3</v>", b"<f>1+2</f><v>0</v>", "line 3, column 'x'.*never computed"),
        (
            b"</sheetData>",
            b'</sheetData><mergeCells><mergeCell ref="A2:A3"/></mergeCells>',
            "line 2, column 'user'.*merged",
        ),
    ],
)
def test_a_sheet_that_would_lose_cells_is_refused(means, old, new, message):
    with pytest.raises(FileError, match=message):
        means(edited(workbook(May=[["user", "x"], ["ann", 1], ["bo", 3]]), old, new))


@pytest.mark.slow
def test_a_lost_sheet_is_not_replaced_by_another(means):
    rows = [["user", "x"], ["ann", 1]]
    archive = zipfile.ZipFile(io.BytesIO(workbook(May=rows, June=rows)))
    with pytest.raises(FileError, match="damaged"):
        means(zipped({name: archive.read(name) for name in archive.namelist() if name != SHEET}))
