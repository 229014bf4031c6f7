"""Compressed files, Parquet, frames, several files, lists and limits."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from dpcli.core.errors import FileError, UsageError
from dpcli.core.request import ReadOptions
from dpcli.tables import open_table, read_lines
from dpcli.tables.limits import MAX_COLUMNS, MAX_LINE_BYTES

CLEAN = b"user,x\nann,1\nbo,3\n"
FRAME = pl.DataFrame({"user": ["ann", "bo"], "x": [1, 3]})


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def written(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()


PACKED = {
    "gzip": gzip.compress(CLEAN[:9]) + gzip.compress(CLEAN[9:]),
    "bz2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
    "zstd": written(FRAME.write_csv, compression="zstd"),
    "zip": zipped({"a/": "", "a/t.csv": CLEAN, "__MACOSX/a/._t.csv": "?", "README.txt": "?"}),
    "Parquet": written(FRAME.write_parquet),
}


@pytest.mark.parametrize("kind", PACKED)
def test_a_container_is_known_by_its_content(means, kind):
    assert means(PACKED[kind]) == {"ann": 1, "bo": 3}


@pytest.mark.parametrize("kind", PACKED)
def test_a_cut_container_is_refused(means, kind):
    with pytest.raises(FileError, match=f"damaged.* {kind} file"):
        means(PACKED[kind][:-6])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"[Content_Types].xml": "", "xl/workbook.bin": ""}), "workbook.* Save the sheet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "workbook"),
        (zipped({"a.csv": CLEAN, "b.txt": CLEAN}), "zip of 2 files.*a.csv, b.txt"),
        (b'[{"user": "ann", "x": 1}]', "JSON"),
        (b"<!DOCTYPE html><title>Sign in</title>", "HTML"),
    ],
    ids=["xlsb", "xls", "two tables", "json", "html"],
)
def test_another_format_is_named(means, content, message):
    with pytest.raises(FileError, match=message):
        means(content)


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_every_stream_is_read_or_refused(means, pack):
    first, second = pack(CLEAN[:13]), pack(CLEAN[13:])
    assert means(first + bytes(4) + second + bytes(4)) == {"ann": 1, "bo": 3}
    with pytest.raises(FileError, match="damaged"):
        means(first + b"?" + second[1:])


def test_zstd_may_have_a_long_window_and_skippable_frames(means):
    skippable = b"\x5a\x2a\x4d\x18\x02\0\0\0??"
    # A window of 1 GiB, and one last block that is not compressed.
    frame = b"\x28\xb5\x2f\xfd\0\xa0" + (len(CLEAN) << 3 | 1).to_bytes(3, "little") + CLEAN
    assert means(skippable + frame + skippable) == {"ann": 1, "bo": 3}


# Written with pyarrow: FRAME, and a JSON, a decimal256 and a +05:30 column.
ARROW = Path(__file__).with_name("arrow.parquet")


def test_odd_parquet_columns_do_no_harm(cli):
    columns = cli("inspect", ARROW, "--format json").json["columns"]
    assert [each["type"] for each in columns] == ["text", "number", "text", "date"]


def test_a_marker_matches_at_the_columns_precision(means):
    frame = pl.DataFrame({"user": ["ann"] * 2, "x": pl.Series([1, -99.9], dtype=pl.Float32)})
    assert means(frame, missing="-99.9") == {"ann": 1}


def test_only_local_files_are_opened(means, tmp_path):
    with pytest.raises(FileError, match="Download it"):
        means(["http://127.0.0.1:9/table.csv"])
    with pytest.raises(FileError, match="folder"):
        means(tmp_path)


def test_files_may_differ_in_order_case_and_dialect(means, save):
    contents = [CLEAN, "X;extra;User\n2,5;?;ann\n", "user,x\n", PACKED["Parquet"]]
    paths = [save(content, f"{index}.dat") for index, content in enumerate(contents)]
    assert means(paths) == {"ann": 1.5, "bo": 3}


def test_every_file_needs_the_columns(means, save):
    with pytest.raises(FileError, match=r"b\.csv has no column 'x'"):
        means([save(CLEAN), save("user,y\nann,1\n", "b.csv")])


def test_a_file_given_twice_is_refused(means, save, tmp_path):
    (tmp_path / "link.csv").hardlink_to(save(CLEAN))
    for name in ("./table.csv", "link.csv"):
        with pytest.raises(UsageError, match="twice"):
            means([tmp_path / "table.csv", f"{tmp_path}/{name}"])


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([1, 0, None], dtype=pl.Int8),
        pl.Series([1, 0, float("nan")], dtype=pl.Float32),
        pl.Series([Decimal("1.000"), Decimal("0.000"), None]),
        pl.Series([True, False, None]),
        pl.Series(["yes", " no", "NA"], dtype=pl.Categorical),
    ],
    ids=lambda cells: str(cells.dtype),
)
def test_a_frame_of_any_type_reads_like_text(means, cells):
    frame = pl.DataFrame({"list": [[1]] * 3, "user": [10, 9, 8], "x": cells})
    assert list(means(frame).items()) == list(means(frame.lazy()).items()) == [("10", 1), ("9", 0)]


def test_a_failing_lazy_frame_is_not_quoted(means):
    with pytest.raises(FileError) as caught:
        means(FRAME.lazy().with_columns(x=pl.col("user").cast(pl.Int8)))
    assert "ann" not in str(caught.value)


def test_a_list_is_read_like_a_table(save):
    assert read_lines(save(" a,b \r\n\r\nZoe\u0308\rNA".encode("utf-16")), "--keys") == [
        "a,b",
        "Zoë",
        "NA",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\n a\n", "line 3 repeats line 1"),
        ("\n", "empty"),
        pytest.param(2_000_001, "over 2,000,000 lines", marks=pytest.mark.slow),
    ],
)
def test_a_bad_list_is_refused(save, content, message):
    if isinstance(content, int):
        content = "\n".join(map(str, range(content)))
    with pytest.raises(FileError, match=f"--keys: .*{message}"):
        read_lines(save(content), "--keys")


@pytest.mark.slow
def test_input_past_a_limit_is_refused(means):
    with pytest.raises(FileError, match="line 4: the line is over 16 MiB"):
        means(gzip.compress(CLEAN + b"a" * (MAX_LINE_BYTES + 1), 1))
    with pytest.raises(FileError, match="over 65,536 columns"):
        means("a," * MAX_COLUMNS + "a\n")


def test_an_endless_line_on_a_pipe_is_refused(monkeypatch):
    class Endless(io.RawIOBase):
        def read(self, size):
            return b"a" * size

    monkeypatch.setattr(sys, "stdin", type("Pipe", (), {"buffer": Endless()}))
    with pytest.raises(FileError, match="over 16 MiB"), open_table("-", ReadOptions()):
        pass
