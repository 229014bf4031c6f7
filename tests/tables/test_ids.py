"""One person is one unit, however their id is written."""

import json
import random
import uuid
from decimal import Decimal

import polars as pl
import pytest

from dpcli.tables import spelled_ids
from tests.tables.test_containers import written
from tests.tables.test_exports import workbook

USERS = "--user-col user --of users --model none --format plain"
KEY = uuid.UUID("0f8fad5b-d9cb-469f-a165-70867728950e")


def text_of(ids, separator=","):
    frame = pl.DataFrame({"user": ids, "x": range(len(ids))})
    return written(frame.write_csv, separator=separator)


@pytest.mark.parametrize(
    "spellings",
    [
        ["7", "7.0", "7,00", "7.000", "7.", "+7", " 7.0 ", "'7", '="7"', "７", "7.000000e+00"],
        ["100000", "1e+05", "1.0E5", "100,000", "100 000", "100,000.00"],
        ["12345678", "1.2345678E7", "1.2345678e+07", "12.345.678"],
        ["u7", "u7_x000D_", "u7_x000d__x000A_", "\u200eu7", "u\u00ad7", "u7\u2003"],
        ["Ann Lee", "Ann  Lee", "Ann\nLee", "Ann\u00a0Lee"],
        [str(KEY), str(KEY).upper(), f"{{{KEY}}}"],
        [KEY.hex, KEY.hex.upper()],
        ["ann@example.org", "Ann@Example.org"],
    ],
    ids=lambda spellings: spellings[0],
)
def test_a_person_adds_one_user_under_all_spellings(cli, means, save, spellings):
    assert float(cli("count", save(text_of(["other"])), USERS).out) == 1
    path = save(text_of(["other", *spellings]))
    assert float(cli("count", path, USERS).out) == 2
    assert cli("inspect", path, "--user-col user --format json").json["users"] == 2
    assert set(means(path)) == {"other", spellings[0]}


def test_other_differences_make_two_ids(means):
    ids = ["7", "007", "-7", "1.1", "1.10", "12e3", "12000", "5E10", "Home", "home", "0x1F"]
    assert sorted(means(text_of(ids))) == sorted(ids)


def test_a_point_groups_thousands_between_semicolons(means):
    assert list(means(text_of(["1", "1.000", "1000"], ";"))) == ["1", "1000"]


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("100000", pl.Series([1e5])),
        ("100000", pl.Series([1e5], dtype=pl.Float32)),
        ("100", pl.Series([Decimal("100.000")])),
        ("9007199254740993", pl.Series([Decimal("9007199254740993.00")])),
        ("Zoë", pl.Series(["Zoë".encode()])),
        (str(KEY).upper(), pl.Series([KEY.bytes])),
    ],
    ids=lambda each: str(getattr(each, "dtype", "")),
)
def test_a_typed_id_is_the_one_that_text_spells(cli, save, text, typed):
    files = [
        save(text_of([text, "other"])),
        save(written(pl.DataFrame({"user": typed, "x": [1]}).write_parquet), "b.parquet"),
        save(json.dumps({"user": text, "x": 1}), "c.jsonl"),
    ]
    assert float(cli("count", files, USERS).out) == 2


@pytest.mark.slow
def test_a_workbooks_ids_are_unescaped_and_exact(cli, save):
    rows = [["user", "x"], ["u7", 1], ["u7_x000D_", 1], [7.0, 1], ["7", 1]]
    assert float(cli("count", save(workbook(May=rows)), USERS).out) == 2
    refused = cli("count", save(workbook(May=[*rows, [4123456789012340, 1]])), USERS)
    assert (refused.status, "line 6" in refused.err, "rounded" in refused.err) == (1, True, True)


@pytest.mark.parametrize("flags", ["--user-col user", "--site-col user --model federated"])
@pytest.mark.parametrize(
    "cell", ["4.12E+16", "4,12346E+11", "4E+11", "4.12e+07", "4.1234567890123456e16", f"{2**53}.0"]
)
def test_a_rounded_id_is_refused_and_not_shown(cli, save, flags, cell):
    refused = cli("mean", save(text_of(["1", cell])), flags, "--bounds 0:9 --alpha 1")
    assert (refused.status, refused.out, cell in refused.err) == (1, "", False)
    assert "line 3, column 'user': the id is a rounded number" in refused.err


def test_a_narrow_float_rounds_ids_sooner(cli, save):
    frame = pl.DataFrame({"user": pl.Series([1, 2**24 + 1], dtype=pl.Float32)})
    assert "rounded" in cli("count", save(written(frame.write_parquet)), USERS).err


def test_a_site_is_one_under_all_spellings(cli, save):
    flags = "--site-col user --model federated --bounds 0:9 --alpha 1 --seed 1 --format json"
    outputs = [cli("mean", save(text_of(["1", "2", last])), flags).json for last in ("2", "2.0")]
    assert outputs[0] == outputs[1]


def test_one_person_is_one_witness_of_a_decimal_comma(cli, save):
    path = save('user,x\n7,"0,5"\n7.0,"1,5"\n8,"1,234"\n')
    assert "--decimal" in cli("mean", path, "--user-col user --model none").err


PIECES = ["7", "0", "000", ".", ",", "+", "-", " ", "e+0", "E", "'", '="', '"', "_x000D_", "\u200b"]


def test_a_spelled_id_stays_as_it_is():
    """Or the order of the rows would decide who is who."""
    chance = random.Random(0)
    pieces = [*PIECES, "0x", "{", KEY.hex.upper(), "@A.b", "İ", "\u0301"]
    ids = ["".join(chance.choices(pieces, k=chance.randint(1, 5))) for _ in range(40_000)]
    assert spelled_ids(spelled := spelled_ids(ids)) == spelled
