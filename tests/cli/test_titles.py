"""What a reader is told beside a figure: every limit, and an error that does not mislead."""

import re

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.render.figures import wrapped
from dpcli.statistics.draft import counted_between

USERS = 3000
RUN = {"user_col": "id", "alpha": 1, "seed": 1}


def table(**columns):
    return pl.DataFrame({"id": np.arange(USERS), **columns})


def bell(scale=1.0):
    return scale * np.random.default_rng(0).normal(50, 5, USERS)


def test_a_title_names_the_limits_of_every_column():
    release = dpcli.mean(table(**{f"x{at}": bell(10.0**at) for at in range(5)}), **RUN)
    for each in release.estimates:
        assert f"{each.bounds[1]:,.12g} for {each.name}" in release.limits


def test_columns_with_the_same_limits_are_named_together():
    ranges = {"a": Bounds(0, 1), "b": Bounds(0, 5), "c": Bounds(0, 1), "d": None}
    assert counted_between(ranges) == "counted between 0 and 1 for a, c; between 0 and 5 for b"


def test_limits_have_the_digits_that_their_width_needs():
    ends = Bounds(49.9863877012, 49.9903877012)
    assert counted_between({"x": ends}) == "counted between 49.986388 and 49.990388"


def test_a_sum_gives_the_bounds_that_its_values_were_clipped_to():
    assert dpcli.sum(table(x=bell()), bounds="0:60", **RUN).estimates[0].bounds == (0, 60)


def test_a_private_quantile_at_a_tie_keeps_its_interval():
    shown = str(dpcli.quantile(table(x=np.full(USERS, 4.0)), bounds="0:8", **RUN))
    assert "95% interval" in shown
    assert "about 0," not in shown


def test_a_plot_names_the_limits(cli, tmp_path):
    table(x=bell(), arm=np.arange(USERS) % 2).write_csv(path := tmp_path / "table.csv")
    cli("mean", path, "--user-col id --alpha 1 --seed 1 --by arm=0,1 --plot", tmp_path / "a.svg")
    lines = re.findall(r">([^<]+)</text>", (tmp_path / "a.svg").read_text(encoding="utf-8"))
    assert "counted between" in " ".join(lines)


def test_a_plots_title_keeps_the_budget_on_one_line():
    assert all("α = 1" in wrapped("the mean (user-cdp, α = 1)", width) for width in range(8, 30))


def test_the_methods_page_names_the_limits(tmp_path):
    plan = {"statistic": [{"name": "total", "command": "sum"}]}
    report = dpcli.report(plan, table(x=bell()), out=str(tmp_path / "out"), **RUN)
    page = (tmp_path / "out" / "methods.md").read_text(encoding="utf-8")
    assert report.releases[0].limits in page


@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_the_error_counts_a_far_minority_that_the_estimate_leaves_out(statistic):
    values = np.where(np.arange(USERS) < 15, 1e4, bell())
    truth = getattr(values, statistic)()
    for seed in range(5):
        options = RUN | {"seed": seed, "bounds": "0:10000"}
        (found,) = getattr(dpcli, statistic)(table(x=values), **options).estimates
        assert abs(found.estimate - truth) < 6 * found.std_error


@pytest.mark.parametrize("model", ["user-cdp", "user-ldp", "none"])
def test_groups_are_compared_in_the_widest_bounds(model):
    budget = {} if model == "none" else {"alpha": 1, "seed": 1}
    release = dpcli.mean(
        table(x=bell(1e97), arm=np.arange(USERS) % 2),
        user_col="id",
        model=model,
        bounds="-1e100:1e100",
        by="arm=0,1",
        baseline="0",
        **budget,
    )
    assert np.isfinite(release.estimates[1].difference_interval).all()


@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_a_failed_search_names_the_column_that_needs_bounds(statistic):
    with pytest.raises(UsageError, match="No range was found privately for 'idle'"):
        getattr(dpcli, statistic)(table(x=bell(), idle=np.zeros(USERS)), **RUN)
