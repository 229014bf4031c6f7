"""Tables that are too large for memory, imitated by making the blocks tiny."""

import errno
import io
import itertools
import json
import re

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.core import shelf, sorting
from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError
from dpcli.core.request import AsMeans, AsRows, ReadOptions, Request
from dpcli.core.spans import Spans, deal
from dpcli.privacy import held
from dpcli.privacy.meter import SpanMeter
from dpcli.tables import open_table

ROWS = 3000
RANDOM = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "id": RANDOM.zipf(1.3, ROWS) % 400,
        "site": RANDOM.integers(0, 3, ROWS),
        "g": RANDOM.integers(0, 40, ROWS),
        "t": RANDOM.random(ROWS),
        "x": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.random(ROWS).round(2)),
    }
).fill_nan(None)
X = {"value_col": "x", "bounds": "0:1"}


def shrink(monkeypatch):
    monkeypatch.setattr(shelf, "IN_MEMORY", 2000)
    monkeypatch.setattr(shelf, "AT_ONCE", 1500)
    monkeypatch.setattr(held, "MOST_RECORDS", 700)


@pytest.mark.parametrize(
    ("command", "model", "options"),
    [
        ("mean", "item-cdp", X),
        ("mean", "item-ldp", X),
        ("mean", "federated", X | {"user_col": None, "site_col": "site"}),
        ("count", "user-cdp", {"by": "g", "delta": 0.01, "alpha": 30}),
        ("sum", "user-ldp", X | {"by": "g=0..39"}),
        ("quantile", "user-cdp", X | {"by": "site=0..2"}),
        ("quantile", "none", X | {"by": "site", "alpha": None}),
        ("sparse_mean", "user-cdp", X | {"key_col": "g", "keys": range(40)}),
        ("density", "item-cdp", X | {"points": 5}),
        ("regress", "federated", X | {"feature_col": "t", "site_col": "site"}),
        ("curve", "none", X | {"time_col": "t", "points": 5, "alpha": None}),
    ],
)
def test_a_release_does_not_hang_on_the_blocks(monkeypatch, command, model, options):
    def figures():
        given = {"user_col": "id", "alpha": 2, "seed": 1, "model": model} | options
        text = json.dumps(getattr(dpcli, command)(TABLE, **given).to_dict())
        return [float(each) for each in re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?", text)]

    whole = figures()
    shrink(monkeypatch)
    assert figures() == pytest.approx(whole, rel=1e-7)


def test_inspect_counts_a_user_once_in_a_group_over_files_and_blocks(cli, tmp_path, monkeypatch):
    shrink(monkeypatch)
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    TABLE[:2000].write_csv(files[0])
    TABLE[2000:].write_csv(files[1])
    found = cli("inspect", files, "--user-col id --by g --format json").json["groups"]
    true = TABLE.group_by("g").agg(pl.len(), pl.n_unique("id")).rows()
    assert {(int(each["group"]["g"]), each["rows"], each["users"]) for each in found} == set(true)


def shuffled_times(*requests):
    """For each request, the time of the row at each place, or NaN where that row is blank."""
    with open_table(TABLE, ReadOptions()) as table:
        for request in requests:
            data, usable = table.summarise(request).data.take(np.arange(ROWS))
            times = np.full(ROWS, np.nan)
            times[usable] = getattr(data, "values", data)[:, 0]
            yield times


def test_requests_of_one_run_shuffle_rows_alike_and_two_runs_do_not(monkeypatch):
    """Otherwise a row could answer for two entries of a report, and pay for one."""
    monkeypatch.setattr(sorting, "DECK", 700)
    how = {"shuffled": True, "keep_blanks": True}
    narrow = Request(("t",), (None,), AsMeans(), **how)
    wide = Request(("t", "x"), (None, None), AsRows(), **how)
    every, some = shuffled_times(narrow, wide)
    assert sorted(every) == sorted(TABLE["t"])
    assert np.isnan(some).sum() == TABLE["x"].null_count()
    assert np.array_equal(every[~np.isnan(some)], some[~np.isnan(some)])
    assert (next(shuffled_times(narrow)) == every).mean() < 0.01


@pytest.mark.parametrize("seed", [0, 7, 55, 2**60])
def test_runs_of_parties_are_dealt_out_once_each(seed):
    parties = Spans(np.array([3, 20, 31, 32, 40, 82]))
    hands = [each.listed().tolist() for each in deal(parties, [10, 10, 45], seed)]
    assert [*map(len, hands)] == [10, 0, 35, 15]
    assert sorted(itertools.chain(*hands)) == [*range(3, 20), 31, *range(40, 82)]


def test_a_run_that_overlaps_an_earlier_one_by_a_party_is_refused():
    meter = SpanMeter(Budget(1), 100)
    meter.charge(Spans(np.array([10, 50])), Budget(1))
    meter.charge(Spans(np.array([0, 10, 60, 100])), Budget(1))
    with pytest.raises(BudgetError):
        meter.charge(Spans(np.array([49, 60])), Budget(1))
    meter.charge(Spans(np.array([50, 60])), Budget(1))


def test_a_full_temporary_folder_is_named_with_the_remedy(cli, write_table, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shelf, "SpooledTemporaryFile", lambda size: Full())
    outcome = cli("mean", write_table({"x": [1, 2]}), "--model item-cdp --alpha 1 --bounds 0:9")
    assert (outcome.status, outcome.out) == (1, "")
    assert "TMPDIR" in outcome.err
