"""Summaries against plain Python, and what they may depend on."""

import math
import random
import threading
from collections import defaultdict
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from dpcli.core.bounds import Bounds
from dpcli.core.records import as_records
from dpcli.core.request import AsBins, AsKeys, AsMeans, AsRows, ReadOptions, Request
from dpcli.core.units import Entries, Rows
from dpcli.tables import open_table
from dpcli.tables.index import Labels

KEYS = ("c", "a", "NA", "unused")
BOUNDS = Bounds(-1.0, 2.0)
LAYOUTS = [AsMeans(), AsMeans(1.5), AsKeys("key", KEYS), AsBins(4), AsRows()]


def summarise(source, request, block_bytes=2**16, **options):
    with open_table(source, ReadOptions(**options), block_bytes) as table:
        return table.summarise(request)


def dense(data):
    data = as_records(data).whole()
    if isinstance(data, Rows):
        return data.values
    if not isinstance(data, Entries):
        return data
    assert (np.diff(data.unit * data.shape[1] + data.key) > 0).all()
    matrix = np.zeros(data.shape)
    matrix[data.unit, data.key] = data.value
    return matrix


def random_rows(count):
    rng = random.Random(1)
    return [
        {
            "site": rng.choice(["north", "east", "east", ""]),
            "user": rng.choice(["9", "10", "010", "é", "Z", "a long id 1", "a long id 0", ""]),
            "key": rng.choice(["a", " a", "b", "c", "NA", ""]),
            "x": rng.choice([rng.gauss(0, 2), rng.gauss(0, 1e-6), 2.0, ""]),
            "y": rng.gauss(0, 1),
        }
        for _ in range(count)
    ]


def vector(row, layout):
    x, y = BOUNDS.clip(row["x"]), BOUNDS.clip(row["y"])
    if isinstance(layout, AsKeys):
        return [x * (row["key"].strip() == key) for key in KEYS]
    if isinstance(layout, AsBins):
        return [float(min(int((x + 1) / 0.75), 3) == place) for place in range(4)]
    shrink = min(1, (getattr(layout, "radius", None) or math.inf) / math.hypot(x, y))
    return [x * shrink, y * shrink]


def request_for(layout, by_user, canonical_order=False):
    columns = ("x",) if isinstance(layout, AsKeys | AsBins) else ("x", "y")
    bounds = (BOUNDS,) * len(columns)
    return Request(
        columns, bounds, layout, "user", "site", by_user, canonical_order=canonical_order
    )


@pytest.fixture
def write_rows(write_table):
    def write(rows, name="table.csv"):
        return write_table({column: [row[column] for row in rows] for column in rows[0]}, name)

    return write


@pytest.mark.slow
@pytest.mark.parametrize("by_user", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_summaries_match_plain_python(write_rows, layout, by_user):
    rows, groups = random_rows(200), defaultdict(list)
    for place, row in enumerate(rows):
        if "" not in (row["site"], row["user"], row["x"]):
            groups[row["site"], row["user"] if by_user else place].append(vector(row, layout))
    names = sorted(groups)
    files = [write_rows(rows[:70], "a.csv"), write_rows(rows[70:], "b.csv")]

    units = summarise(files, request_for(layout, by_user))

    if isinstance(layout, AsRows):
        expected = [row for name in names for row in groups[name]]
    else:
        expected = [np.mean(groups[name], axis=0) for name in names]
    np.testing.assert_allclose(dense(units.data), expected, rtol=1e-12, atol=1e-15)
    assert units.row_counts.tolist() == [len(groups[name]) for name in names]
    assert list(units.user_ids) == [user for _, user in names if by_user]
    assert list(units.site_names) == ["east", "north"]
    assert units.site_sizes.tolist() == [
        sum(s == site for s, _ in names) for site in units.site_names
    ]


@pytest.mark.slow
@pytest.mark.parametrize("by_user", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_order_and_cuts_change_no_bit(write_rows, layout, by_user):
    rows, asked = random_rows(40), request_for(layout, by_user, canonical_order=True)
    whole = dense(summarise(write_rows(rows), asked).data)
    random.Random(2).shuffle(rows)
    files = [write_rows(rows[start::3], f"{start}.csv") for start in range(3)]
    assert dense(summarise(files, asked, 64).data).tobytes() == whole.tobytes()


def mean_by_user(users, values, bounds=None):
    frame = pl.DataFrame({"user": users, "x": values})
    return summarise(frame, Request(("x",), (bounds,), AsMeans(), "user", by_user=True))


@pytest.mark.parametrize("scale", [1e-90, 1e-6, 1, 1e18, 1e90])
@pytest.mark.parametrize("bounds", [None, Bounds(-1e95, 1e95)])
def test_means_are_precise_at_any_scale(scale, bounds):
    values = np.random.default_rng(0).lognormal(0, 3, 300) * scale
    exact = sum(map(Fraction, values)) / len(values)
    assert abs(mean_by_user([1] * 300, values, bounds).data[0, 0] / exact - 1) < 1e-15


def test_large_sums_do_not_wrap():
    rows = 300_000
    units = mean_by_user(np.zeros(rows, int), np.full(rows, 6e18), Bounds(0, 7e18))
    assert units.data[0, 0] == pytest.approx(6e18, rel=1e-15)


def test_a_summary_ignores_other_users():
    own = np.random.default_rng(0).normal(0, 1, 50).tolist()
    others = (0.0, 5e-324, 1e-30, 2.0**21, 1e30, math.inf, -math.inf)
    means = [mean_by_user([0] * 50 + [1], [*own, other]).data for other in others]
    assert len({each[0, 0] for each in means}) == 1
    assert np.isfinite(means).all()


def test_keys_without_values_give_shares_of_real_rows(save):
    path = save("key,note\na,\n,\n,kept\nkey,note\nz,\nc,\n")
    units = summarise(path, Request((), (), AsKeys("key", KEYS)))
    assert dense(units.data)[:, :2].tolist() == [[0, 1], [0, 0], [0, 0], [1, 0]]


class Colliding(Labels):
    def _hashes(self, texts, attempt):
        return super()._hashes(texts, attempt) % 4 ** (attempt + 1)


def test_colliding_hashes_never_merge_users():
    labels, ids = Colliding(), pl.Series([*map(str, range(100))] * 2)
    codes = labels.add(ids)
    assert (len(set(codes)), labels.texts.gather(codes).to_list()) == (100, ids.to_list())


def test_many_users_keep_their_own_rows():
    users = np.random.default_rng(0).permutation(100_000).repeat(2)
    units = mean_by_user(users, users)
    assert units.data[:, 0].tolist() == [int(user) for user in units.user_ids]
    assert list(units.user_ids) == sorted(map(str, range(100_000)))


def test_progress_rises_to_one(save):
    files = [save("x\n" + "1.5\n" * 40 + "−2\n", name) for name in ("a.csv", "b.csv")]
    shares = []
    summarise(files, Request(("x",), (None,)), 64, progress=shares.append)
    assert shares == sorted(shares)
    assert 0 < shares[0] < 0.5 < shares[-1] == 1


def test_an_interrupted_read_leaves_no_thread(save):
    def interrupt(share):
        raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        summarise(save("x\n" + "1\n" * 500), Request(("x",), (None,)), 64, progress=interrupt)
    assert threading.active_count() == before
