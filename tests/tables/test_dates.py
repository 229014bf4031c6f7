"""The time column of a curve."""

from datetime import UTC, datetime

import polars as pl
import pytest

import dpcli
from dpcli.core.errors import FileError
from dpcli.core.request import AsRows, ReadOptions, Request
from dpcli.tables import open_table


def seconds(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


def read(source, zone=None, **options):
    with open_table(source, ReadOptions(**options)) as table:
        table.is_exact = True
        units = table.summarise(Request(("t",), (None,), AsRows("t"), "user", time_zone=zone))
        return table.kind("t") == "date", units.data.whole().values[:, 0].tolist()


@pytest.fixture
def times(write_table):
    def write(cells, users=None, **options):
        return read(write_table({"user": users or range(len(cells)), "t": cells}), **options)

    return write


def test_each_spelling_gives_its_moment(times):
    day, noon = seconds(2024, 3, 5), seconds(2024, 3, 5, 12, 30)
    expected = {
        **dict.fromkeys(["2024-03-05", "2024/3/5", " 5 Mar 2024", "March 5, 2024"], day),
        **dict.fromkeys(["05-Mar-24", "Tue, 5 Mar 2024 00:00 GMT", "2024-03-05 12:00 AM"], day),
        **dict.fromkeys(["2024-03-05T12:30:00Z", "2024-03-05 12:30 pm"], noon),
        **dict.fromkeys(["2024-03-05 14:00:00+01:30", "2024-03-05T07:30-0500"], noon),
        "2024-03-05 12:30:01.25": noon + 1.25,
        "2024-03": seconds(2024, 3, 1),
        "31-Dec-69": -86_400,
    }
    assert times(list(expected), zone="UTC") == (True, list(expected.values()))


def test_a_time_is_read_alike_whatever_cell_comes_first(write_table):
    odd = ["2024-03-05 10:00:00.1", "2024-03-05 10:00:00.1234567", "24-03-05 10:00:00.1"]
    odd += ["2024-03-05 10:5:00.1", "2024-03-05 10:00:60.1", "0000-03-05 10:00:00.1", ""]
    found = []
    for first in ("2024-01-01 00:00:00.5", "1 Jan 2024 0:00:00.5"):
        path = write_table({"id": range(8), "t": [first, *odd]})
        derive = "z=epoch(CAST(t AS TIMESTAMP))"
        found.append(dpcli.count(path, derive=derive, by=["id", "z"], model="none").estimates)
    assert found[0] == found[1]
    assert len(found[0]) == 3


def test_two_users_prove_the_order_of_day_and_month(times):
    assert times(["01.02.2024", "13.02.2024", "14.02.2024"])[1][0] == seconds(2024, 2, 1)
    assert times(["1/2/2024", "2/13/2024", "2/14/2024"])[1][0] == seconds(2024, 1, 2)


@pytest.mark.parametrize(
    ("cells", "users", "message"),
    [
        (["01/02/2024", "03/04/2024"], None, "line 2.*day or the month"),
        (["01/02/2024", "13/02/2024", "14/02/2024"], "abb", "line 2.*day or the month"),
        (["13/02/2024", "02/13/2024"], None, "line 3.*another order"),
        (["2024-02-28", "2024-02-30"], None, "line 3.*not a date"),
        (["2024-02-28", "2024-02-29", "45351"], None, "line 4.*not a date"),
        (["2024-02-28", "13/02/24"], None, "line 3.*not a date"),
    ],
)
def test_a_doubtful_date_is_refused(times, cells, users, message):
    with pytest.raises(FileError, match=message):
        times(cells, users)


def test_a_date_may_mark_missing_cells(times):
    cells = ["1970-01-02", "9999-12-31", "NA"]
    assert times(cells, missing=("9999-12-31",)) == (True, [86_400])


def test_numbers_are_times_too(times):
    assert times(["2024", "2024.5"]) == (False, [2024, 2024.5])


def test_a_time_of_day_counts_from_midnight(times):
    assert times(["0:30", "14:30"]) == (False, [1800, 52_200])


def test_a_frame_keeps_its_time_zone():
    moments = pl.Series([datetime(2024, 3, 5, 13)]).dt.replace_time_zone("Europe/Paris")
    frame = pl.DataFrame({"user": [1], "t": moments})
    assert read(frame) == (True, [seconds(2024, 3, 5, 13)])
    assert read(frame, "UTC") == (True, [seconds(2024, 3, 5, 12)])
