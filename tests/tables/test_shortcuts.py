"""What saves time on large or many files gives what the plain way would."""

import random
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.core.errors import FileError
from dpcli.tables.dates import to_seconds
from dpcli.tables.matching import Lookup
from dpcli.tables.records import split_records
from dpcli.tables.regular import Grid

CELLS = ["", "a", "b" * 61, '"c,d"', '"e""f"', '5"', '"g\nh"', '"i"j']


def test_a_block_is_a_grid_only_if_its_records_are():
    draw, proved = random.Random(0), 0
    for _ in range(1000):
        widths = draw.choices([2, 3, 4], [1, 10, 1], k=8)
        rows = [draw.choices(CELLS, [40] * 5 + [1] * 3, k=width) for width in widths]
        text = "".join(",".join(row) + draw.choice(["\n", "\r\n"]) for row in rows)
        grid, lines = Grid(text.encode(), ord(",")), text.count("\n")
        is_plain = set(widths) == {3} and all({*row} <= {*CELLS[:5]} for row in rows)
        assert (grid.has_separators(2 * lines) and grid.has_even_rows(3)) == is_plain
        if is_plain:
            proved += 1
            assert [len(each.cells) for each in split_records(text, ",", 1)] == widths
    assert proved > 100


def test_ragged_rows_are_refused_beyond_the_columns_in_use(means):
    with pytest.raises(FileError, match="line 303: the row has more cells"):
        means("user,x,y,z\n" + "a,1,2,3\n" * 301 + "b,1,2,3,4\nc,1,2\n")


@pytest.mark.parametrize("clock", ["", " 23:59", "T07:08:09", " 07:08:09.25", " 07:61:00"])
def test_iso_digits_are_the_calendars(clock):
    days = product((0, 1, 1900, 2000, 2023, 2024, 9999), range(14), (0, 1, 28, 29, 30, 31, 32))
    texts = [f"{year:04}-{month:02}-{day:02}{clock}" for year, month, day in days]
    expected = np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        with suppress(ValueError):
            expected[row] = datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    np.testing.assert_allclose(to_seconds(pl.Series(texts), None, None), expected, 1e-15)


@pytest.mark.parametrize(("keys", "run"), [(0, 1), (1, 1), (5000, 1), (5000, 4)])
def test_a_lookup_finds_its_keys_and_no_other(keys, run):
    known = pl.Series(range(keys)).cast(str)
    asked = np.random.default_rng(0).permutation(6000).repeat(run)
    found = Lookup(known, "of " + known).values(
        pl.Series(asked).cast(str).append(pl.Series([None], dtype=str))
    )
    assert found.to_list() == [*(f"of {each}" if each < keys else None for each in asked), None]


def test_rows_in_runs_keep_their_users(means):
    rows = "".join(
        f"{user}{spelling},{user}\n" * 3 for user in range(200) for spelling in ("", ".0")
    )
    assert means(f"user,x\n{rows},7\n") == {str(user): user for user in range(200)}


@pytest.fixture
def files(tmp_path):
    def write(*bodies):
        paths = [tmp_path / f"{place}.csv" for place in range(len(bodies))]
        for path, body in zip(paths, bodies, strict=True):
            path.write_text(f"user,x\n{body}")
        return paths

    return write


@pytest.mark.parametrize("odd", ["b,4\n", "b,NA\nb, 4\n", "user,x\nb,4\n", "b,$4\n"])
def test_small_files_are_each_read_in_their_own_style(means, files, odd):
    assert means(files("a,1\n", odd, "a,3\nc,5\n")) == {"a": 2, "b": 4, "c": 5}


@pytest.mark.parametrize(
    ("odd", "message"), [("b,4\nb,four\n", "column 'x'"), ("b,4\nTotal,4\n", "as a total")]
)
def test_a_fault_among_small_files_names_its_own(means, files, odd, message):
    many = "a,1\n" * 20
    with pytest.raises(FileError, match=rf"1\.csv, line 3.*{message}"):
        means(files(many, odd, many))


def test_a_key_of_two_users_is_refused_though_no_row_passes():
    orders = pl.DataFrame({"id": [1, 1], "user": ["a", "b"]})
    tables = {"orders": orders, "items": pl.DataFrame({"id": [1], "x": [1]})}
    with pytest.raises(FileError, match="two users hold one value"):
        dpcli.sql(
            "select count(*) from items where x > 5",
            tables,
            user_col="orders.user",
            link="items.id=orders.id",
            alpha=1,
        )
