"""In short forms and keys, a cell is compared as what it is, whatever format holds it."""

import json
from collections import Counter
from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

import dpcli

TIMES = ["2024-03-30 10:00:00", "2024-03-31 00:00:00", "2024-03-31T15:20", "2024-04-01 09:00:00.5"]
OFFSETS = ["2024-03-31T12:00:00-07:00", "2024-03-31T19:30:00-07:00", "31 Mar 2024 23:30 UTC"]


@pytest.fixture
def counts(cli, write_table):
    """Each cell stands on two users' rows. The counts are of cells."""

    def run(cells, *flags):
        path = write_table({"id": range(2 * len(cells)), "c": cells * 2})
        found = cli("count --user-col id --model none --format json", path, list(flags)).json
        by_key = {
            " ".join(each["group"].values()): each["estimate"] / 2
            for each in found["estimates"]
            if "group" in each
        }
        return by_key or found["estimates"][0]["estimate"] / 2

    return run


@pytest.mark.parametrize(
    ("cells", "condition", "passing"),
    [
        (TIMES, "c<=2024-03-31", 3),
        (TIMES, "c>2024-03-31", 1),
        (TIMES, "c<2024-03-31", 1),
        (TIMES, "c=2024-03-31", 2),
        (TIMES, "c<=2024-03", 3),
        (TIMES, "c>=2024-Q2", 1),
        (TIMES, "c<=2024", 4),
        (TIMES, "c=2024-03-31 15:20", 1),
        ([*TIMES, "", "NA"], "c!=2024-W13", 1),
        (["3/30/2024", "3/31/2024", "4/1/2024"], "c=2024-04-01", 1),
        (["30/3/2024", "31.03.2024", "4/1/2024"], "c=2024-01", 1),
        (["15JAN2024", "03FEB24", "20MAR2024:10:00:00"], "c>=2024-02-01", 2),
        (OFFSETS, "c<2024-04-01", 3),
        (["2011-12", "2012-13", "2013-14"], "c=2011-12", 1),
        (["TRUE", "t", "Yes", "1", "FALSE", ""], "c=true", 4),
        (["TRUE", "FALSE", "NA"], "c!=true", 1),
        (["t", "f", "t"], "c", 2),
        (["True", "False"], "c=0", 1),
        (["F", "M", "0", "no"], "c=F", 1),
        (["Le Mans", "LE  MANS ", "Nice"], "c=le mans", 2),
        (["mW", "MW", "mw"], "c=mW,MW", 2),
        (["NA", "None", "EU", "", "NULL"], "c!=EU", 2),
        (["NA", "3", "4.0"], "c!=4", 1),
        (["NA", "EU", ""], "c IS NULL", 1),
        (["NA", "3", ""], "c IS NULL", 2),
        (["0389", "389", "V30"], "c=0389", 1),
        (["1", "2", "10"], "c=01,02", 2),
        (["5%", "25%", "10 %"], "c>=10%", 2),
        (["5%", "25%"], "c=25", 1),
        (["Trinidad and Tobago", "18-24"], "c=Trinidad and Tobago,18-24", 2),
        (["O'Brien", "<5", "a..z"], 'c=O\'Brien,"<5","a..z"', 3),
    ],
)
def test_a_condition_passes_the_cells_that_it_means(counts, cells, condition, passing):
    assert counts(cells, "--where", condition) == passing


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("c=2024-03-30..2024-04-01", {"2024-03-30": 1, "2024-03-31": 2, "2024-04-01": 1}),
        ("c=2023-12..2024-03", {"2023-12": 0, "2024-01": 0, "2024-02": 0, "2024-03": 3}),
        ("c=2024-Q2,2024-Q1", {"2024-Q2": 1, "2024-Q1": 3}),
        ("c=2023..2024", {"2023": 0, "2024": 4}),
        ("c:week", {"2024-W13": 3, "2024-W14": 1}),
        ("c:month", {"2024-03": 3, "2024-04": 1}),
        ("c:month=3,4", {"3": 3, "4": 1}),
        ("c:weekday=Sat..Mon", {"Sat": 1, "Sun": 2, "Mon": 1}),
        ("c:hour=0,9..10", {"0": 1, "9": 1, "10": 1}),
        ("c:weekday=Sunday --by c:hour=0,15", {"Sunday 0": 1, "Sunday 15": 1}),
        ("c=2024-04 --other", {"2024-04": 1, "(other)": 4}),
    ],
)
def test_times_fall_into_periods(counts, by, expected):
    assert list(counts([*TIMES, ""], "--by", *by.split()).items()) == list(expected.items())


def test_a_zone_converts_only_the_times_that_have_one(counts):
    cells = [*OFFSETS, "2024-03-31 23:59", "2024-01-15T23:30:00Z"]
    assert counts(cells, "--by", "c:month", "--time-zone", "UTC") == {
        "2024-01": 1,
        "2024-03": 3,
        "2024-04": 1,
    }
    hours = counts(cells, "--by", "c:hour", "--time-zone", "europe/paris")
    assert [int(hour) for hour, count in hours.items() if count] == [0, 1, 4, 21, 23]


def test_weekdays_and_hours_are_public_keys_and_months_are_not(cli, write_table):
    path, line = write_table({"id": range(4), "at": TIMES}), "count --user-col id --alpha 1 --by"
    assert len(cli(line, "at:weekday --format json", path).json["estimates"]) == 7
    refused = cli(line, "at:month", path)
    assert (refused.status, "at=2013-01..2013-12" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "mend"),
    [
        ("count --by at:month=2024", "2013-01..2013-12"),
        ("count --by at=2024-03,2024-04-01", "one form"),
        ("count --by at=2024-04..2024-03", "cannot count"),
        ("count --by v=2024-03", "serial"),
        ("count --by town:month", "holds text"),
        ("count --other", "one --by"),
        ("count --by town --other", "keys"),
        ("count --time-zone UTC", "no use"),
        ("count --by at:hour --time-zone Mars", "Europe/Paris"),
        ("count --where v=1 --where v=2", "C=A,B"),
        ("histogram --value-col town", "count --by town"),
        ("histogram --value-col at --bounds 0:5", "holds dates"),
        ("histogram --value-col v --bins 2024-01..2024-03", "no dates"),
    ],
)
def test_what_does_not_fit_a_column_is_refused(cli, write_table, flags, mend):
    path = write_table({"id": range(4), "at": TIMES, "v": range(4), "town": list("abcd")})
    refused = cli(flags, "--model none", path)
    assert (refused.status, mend in refused.err) == (2, True), refused.err


@pytest.mark.parametrize(
    ("bins", "expected"),
    [
        ("--bins 2024-03..2024-04", "2024-03-01 3.0 2024-04-01 1.0"),
        ("--bins 2024-03-30,2024-03-31,2024-05-01", "2024-03-30 1.0 2024-03-31 3.0"),
        ("--bounds 2024-03-30:2024-04-03 --bins 2", "2024-03-30 3.0 2024-04-01 1.0"),
    ],
)
def test_a_histogram_of_dates_has_dates_for_edges(cli, write_table, tmp_path, bins, expected):
    line, path = f"histogram --value-col at --model none {bins}", write_table({"at": TIMES})
    assert cli(line, path, "--format plain").out.split() == expected.split()
    assert expected[:10] in cli(line, path, "--plot", tmp_path / "bins.svg").out


def test_a_key_that_the_guessed_encoding_cannot_hold_points_to_the_flag(cli, save):
    path = save("id,city\n1,Łódź\n2,Łódź\n3,Nice\n".encode("cp1250"))
    line = "count --model none --format plain --where city=Łódź"
    assert "--encoding" in cli(line, path).err
    assert cli(line, path, "--encoding cp1250").out == "2.0\n"


def test_a_narrow_float_is_the_number_that_was_typed():
    frame = pl.DataFrame({"dose": pl.Series([0.1, 0.1, 0.3], dtype=pl.Float32)})
    for condition in ("dose=0.1", "dose<=0.1", "dose IN (0.1, 0.2)"):
        assert dpcli.count(frame, where=condition, model="none").estimates[0].estimate == 2


def test_a_lone_note_is_no_reason_to_refuse_asking_for_blanks(cli, write_table):
    line = ["count", "--user-col", "id", "--alpha", "1", "--where", "note IS NULL"]
    for notes, status in ((["", "", ""], 0), (["ill", "", ""], 0), (["ill", "NA", "NA"], 1)):
        assert cli(line, write_table({"id": [1, 2, 3], "note": notes})).status == status


def test_one_user_cannot_decide_how_the_others_are_matched(cli, write_table):
    """Without the odd cell, each of these runs and compares numbers."""
    for odd, condition in (("007", "c=07"), ("abc", "c = '7'")):
        line = ["count", "--user-col", "id", "--alpha", "1", "--where", condition]
        assert cli(line, write_table({"id": [2, 3], "c": ["7.0", "7"]})).status == 0
        cells = {
            "id": [1] * 5 + [2, 3],
            "c": [odd + "0" * each for each in range(5)] + ["7.0", "7"],
        }
        assert "only one user" in cli(line, write_table(cells)).err


CELLS = {
    "paid": st.booleans(),
    "size": st.sampled_from([0.1, 2.0, 30.0, -4.25]),
    "town": st.sampled_from(["Lyon", "NA", "None", "São Tomé"]),
    "day": st.dates(date(2023, 12, 25), date(2024, 1, 5)),
    "at": st.datetimes(datetime(2023, 12, 31), datetime(2024, 1, 2)).map(
        lambda at: at.replace(microsecond=0)
    ),
}
SPELLED = {
    "paid": lambda row: str(row["paid"]).lower(),
    "size": lambda row: f"{row['size']:g}",
    "town": lambda row: row["town"],
    "day": lambda row: str(row["day"]),
    "day:week": lambda row: f"{row['day']:%G-W%V}",
    "at": lambda row: str(row["at"]).removesuffix(" 00:00:00"),
    "at:month": lambda row: f"{row['at']:%Y-%m}",
}


@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.fixed_dictionaries({name: st.none() | each for name, each in CELLS.items()}), max_size=8
    ),
    st.lists(st.fixed_dictionaries(CELLS), min_size=2, max_size=4),
)
def test_every_format_gives_the_same_groups(tmp_path_factory, gapped, whole):
    rows = [{"id": place, **row} for place, row in enumerate(whole + gapped)]
    folder, frame, book = tmp_path_factory.mktemp("formats"), pl.DataFrame(rows), Workbook()
    frame.write_csv(folder / "t.csv")
    frame.write_parquet(folder / "t.parquet")
    (folder / "t.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    for cells in (frame.columns, *frame.rows()):
        book.active.append(cells)
    book.save(folder / "t.xlsx")
    plan = {
        "statistic": [
            {"name": str(at), "command": "count", "by": by} for at, by in enumerate(SPELLED)
        ]
    }
    for path in folder.iterdir():
        releases = dpcli.report(plan, path, user_col="id", model="none").releases
        for (by, spell), release in zip(SPELLED.items(), releases, strict=True):
            name = by.partition(":")[0]
            expected = Counter(spell(row) for row in rows if row[name] is not None)
            assert {each.group[name]: each.estimate for each in release.estimates} == expected
