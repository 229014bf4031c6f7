"""`regress` with columns that hold no numbers."""

import numpy as np
import pytest

SITES = "--site-col site --value-col y"
FEATURES = "--feature-col x --feature-col ward=A,B,C"
TERMS = {"(intercept)": 1, "x": 2, "ward=B": 3, "ward=C": -1}


def wards(rows):
    random = np.random.default_rng(0)
    x, ward = random.uniform(0, 1, rows).round(3), random.choice(["A", "B", "C", "other"], rows)
    y = 1 + 2 * x + np.select([ward == "B", ward == "C", ward == "other"], [3, -1, 5])
    return {"site": np.arange(rows) % 2, "ward": ward, "x": x, "y": y}


def terms(record):
    return {each["name"]: each["estimate"] for each in record["estimates"]}


@pytest.mark.parametrize("privacy", ["--model none", "--alpha 20 --bounds 0:8 --seed 1"])
def test_each_key_after_the_first_is_a_term(cli, write_table, privacy):
    record = cli(
        "regress", write_table(wards(4000)), SITES, FEATURES, privacy, "--format json"
    ).json
    assert list(terms(record)) == list(TERMS)
    assert terms(record) == pytest.approx(TERMS, abs=0.2)


def test_a_text_column_that_is_left_out_is_named_in_every_format(cli, write_table):
    outcome = cli("regress", write_table(wards(100)), SITES, "--model none --format csv")
    assert "left out: ward" in outcome.err


@pytest.mark.parametrize("typed", ["", "--feature-col ward", "--feature-col ward=A"])
def test_the_advice_on_a_text_feature_works(cli, write_table, typed):
    table = write_table({name: cells for name, cells in wards(100).items() if name != "x"})
    refused = cli("regress", table, SITES, "--model none", typed)
    advice = refused.err.rpartition(": ")[2].strip(".\n")
    assert (refused.status, advice) == (2, "--feature-col ward=A,B")
    assert cli("regress", table, SITES, "--model none", advice).status == 0


def test_a_column_with_an_equals_sign_in_its_name_is_still_a_column(cli, write_table):
    table = write_table({"a=1,2": [0, 1, 2], "a": [1, 2, 1], "y": [1, 3, 5]})
    record = cli("regress", table, "--model none --value-col y --feature-col a=1,2 --format json")
    assert terms(record.json) == pytest.approx({"(intercept)": 1, "a=1,2": 2})


def test_the_warning_does_not_tell_of_one_rows_text(cli, write_table):
    table = write_table(wards(100) | {"note": ["ill", *[""] * 99]})
    outcome = cli("regress", table, SITES, "--alpha 1 --bounds 0:8 --format csv")
    assert (outcome.status, outcome.out) == (1, "")
