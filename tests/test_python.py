"""Frames in and out, and how a result shows at the prompt and in a notebook."""

import inspect
import io
import pydoc
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

import dpcli

ODD = "<b>[red]$x$"
COLUMNS = {"id": [1, 1, 2, 3], "g": ["007", ODD, "=1", "007"], "x": [1.0, 3.0, None, 8.0]}
PLAN = {"statistic": [{"name": ODD, "command": "count", "by": "g"}]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"id": "category", "g": "category", "x": "float32"}),
        lambda frame: frame.set_index("id"),
        lambda frame: frame.set_index(["g", "id"], drop=False).iloc[::-1],
        lambda frame: frame.assign(id=pd.array([2**60, 2**60, None, 2**60 + 1], "Int64")),
        lambda frame: frame.assign(id=pd.to_datetime(frame["id"], unit="D")),
    ],
)
def test_a_pandas_frame_reads_as_its_polars_twin(change):
    options = {"user_col": "id", "value_col": "x", "by": "g", "model": "none"}
    expected = dpcli.mean(pl.DataFrame(COLUMNS), **options).estimates
    assert dpcli.mean(change(pd.DataFrame(COLUMNS)), **options).estimates == expected


def test_pandas_dates_and_numbered_columns_are_read():
    frame = pd.DataFrame({0: [1, 2], "day": pd.to_datetime(["2024-01-01", "2024-03-01"])})
    assert dpcli.sum(frame, model="none", where="day>2024-02-01").to_frame()["estimate"][0] == 2
    with pytest.raises(dpcli.FileError, match="two columns"):
        dpcli.count(pd.DataFrame([[1, 2]], columns=["a", "a"]), model="none")


@pytest.mark.slow
def test_pandas_is_loaded_only_by_whoever_has_it():
    code = "dpcli.count(pl.DataFrame({'x': [1]}), model='none').to_frame()"
    code = f"import sys, dpcli, polars as pl; {code}; assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_frame_holds_the_csv_and_keys_stay_as_they_are(cli, write_table):
    table = write_table(COLUMNS)
    for result, line in (
        (
            dpcli.mean(table, model="none", value_col="x"),
            ["mean", table, "--model=none", "--value-col=x"],
        ),
        (dpcli.count(table, model="none", by="g=a"), ["count", table, "--model=none", "--by=g=a"]),
        (dpcli.rate(users=10, rows_per_user=5, alpha=1), ["rate", "-n10", "-T5", "--alpha=1"]),
    ):
        printed = pl.read_csv(io.StringIO(cli(line, "--format csv").out))
        assert result.to_frame().to_dicts() == printed.to_dicts()
        assert repr(result) + "\n" == cli(line).out
        assert "<table>" in result._repr_html_()
    assert dpcli.report(PLAN, table, model="none").to_frame()["g"].to_list() == ["007", ODD, "=1"]


def test_a_notebook_shows_users_text_as_text():
    report = dpcli.report(PLAN, pl.DataFrame(COLUMNS), model="none")
    for result, times in ((report, 2), (report[ODD], 1)):
        assert repr(result).count(ODD) == times
        assert result._repr_html_().count("&lt;b&gt;[red]$x$") == times
        assert "<b>" not in result._repr_html_()


def test_a_record_that_extends_the_release_shows_as_its_table_too():
    release = dpcli.density(pl.DataFrame({"x": range(50)}), model="none", bounds=(0, 50))
    assert repr(release).startswith("Distribution")
    assert "<pre>" in release._repr_html_()


@pytest.mark.parametrize("name", ["mean", "regress", "report"])
def test_help_explains_every_keyword(name):
    function = getattr(dpcli, name)
    page = pydoc.plain(pydoc.render_doc(function))
    assert all(f"\n    {each}: " in page for each in inspect.signature(function).parameters)
    with pytest.raises(TypeError, match="alhpa"):
        function(*["t.csv"] * (1 + (name == "report")), alhpa=1)
