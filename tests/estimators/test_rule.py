"""The rule for intervals: each holds the statistic that its title names, on every table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.accuracy_rule import CALLS, MODELS, holds, table_of, with_minorities
from benchmarks.harness import releases

USERS, RUNS = 1500, 16
MINORITIES = st.sampled_from([0, 1, 5, 30, 120, 450])


@st.composite
def tables(draw):
    centre, spread = draw(st.floats(0, 1000)), draw(st.sampled_from([0, 0.5, 20]))
    x = with_minorities(USERS, centre, spread, draw(MINORITIES), draw(MINORITIES))
    blank = np.random.default_rng(1).random(USERS) < draw(st.sampled_from([0, 0.1, 0.6]))
    return np.where(blank, np.nan, x)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", CALLS)
def test_intervals_hold_with_declared_bounds(name, model):
    (command, options), shares = CALLS[name], []

    @settings(max_examples=4, derandomize=True, deadline=None, database=None)
    @given(tables())
    def on_one_table(x):
        found = holds(x, command, RUNS, model=model, alpha=2, **MODELS[model], **options)
        shares.append(np.mean(found))
        # A true interval misses five times in sixteen on one table in a thousand.
        assert shares[-1] > 11 / RUNS

    on_one_table()
    assert np.mean(shares) >= 0.87


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-cdp", "user-ldp"])
@pytest.mark.parametrize("options", [{}, {"cap": 3}], ids=["found", "declared"])
def test_a_count_holds_the_rows_under_the_cap_in_its_title(model, options):
    rows = np.minimum(np.random.default_rng(0).zipf(1.8, USERS), 500)
    table = table_of(np.zeros(USERS)).select("id")[np.repeat(np.arange(USERS), rows)]
    covers = []
    for release in releases("count", table, 40, user_col="id", alpha=2, model=model, **options):
        (found,) = release.estimates
        assert release.limits.endswith(f"capped at {found.cap:,.0f}")
        covers.append(found.interval[0] <= np.minimum(rows, found.cap).sum() <= found.interval[1])
    assert sum(covers) >= 34
