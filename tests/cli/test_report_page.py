"""`report.html`, and the labels of a plan."""

import re
from html import unescape

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.statistics import STATISTICS

ODD = "<script>*a*|[b](c)&lt;\"'"
IDS = np.arange(1200)
TABLE = pl.DataFrame(
    {"id": IDS, "g": np.where(IDS % 4, "a", "b"), "t": IDS % 3, "x": IDS % 11, "y": IDS % 5 % 2}
).with_columns(pl.lit(ODD).alias(ODD))
LABELS = {"G": {"a": "Apples", "b": "Pears"}}
COUNT = {"command": "count", "by": "g=a,b"}
X = {"value_col": "x", "bounds": "0:10"}
EVERY_COMMAND = {
    "count": COUNT | {"by": ["g=a,b", "t=0..2"], "margins": True, "percent": "g", "test": True},
    "sum": X | {"by": "t=0..2"},
    "mean": X | {"by": "g=a,b", "baseline": "a"},
    "quantile": X | {"by": "g=a,b", "quantile": [0.25, 0.75]},
    "histogram": X,
    "sd": X,
    "variance": X,
    "ratio": {"value_col": "x", "per_user": True},
    "correlation": X | {"value_col": ["x", "t"]},
    "sparse-mean": {"key_col": "g", "keys": ["a", "b"]},
    "density": X | {"quantile": 0.5, "points": 9},
    "curve": X | {"time_col": "t", "points": 9},
    "regress": {"value_col": "y", "bounds": "0:1", "feature_col": "g=a,b", "family": "logistic"},
}
EXPECTED = {
    "count": ["As a share of each g", "Independence of g and t", "Total"],
    "sum": ["<circle"],
    "mean": ["minus Apples", "from a population", "(x)"],
    "histogram": ["<rect"],
    "sparse-mean": ["Apples"],
    "density": ["<polyline", "q = 0.5"],
    "curve": ["<polygon"],
    "regress": ["odds ratio", "g: Pears"],
}


@pytest.fixture
def page(tmp_path):
    def write(*entries, table=TABLE, **top):
        named = [{"name": f"n{at}"} | each for at, each in enumerate(entries)]
        budget = {} if top.get("model") == "none" else {"alpha": len(entries)}
        plan = {"user_col": "id", "statistic": named} | budget | top
        dpcli.report(plan, table, out=tmp_path / "out")
        return (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    return write


def lines(html):
    """The text of each cell of each line of the figures' tables."""
    rows = re.findall(r"(?s)<tr.*?</tr>", html.partition('id="methods"')[0])
    cells = (re.findall(r"(?s)<t[dh](?![^>]*mark).*?</t[dh]>", row) for row in rows)
    return [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in cells]


@pytest.mark.slow
@pytest.mark.parametrize("privacy", [{"alpha": 100, "seed": 1}, {"model": "none"}])
def test_every_command_is_shown_and_a_test_run_says_that_it_is_not_private(page, privacy):
    assert EVERY_COMMAND.keys() == STATISTICS.keys()
    entries = ({"command": name} | keys for name, keys in EVERY_COMMAND.items())
    head, *sections, _ = page(*entries, labels=LABELS, **privacy).split("<section")
    assert "NOT PRIVATE" in head
    for name, section in zip(EVERY_COMMAND, sections, strict=True):
        for words in ("NOT PRIVATE", "<td", *EXPECTED.get(name, ())):
            assert words in section, name


def test_counts_are_whole_and_lost_ones_are_struck_out_in_words_too(page, tmp_path):
    users = {"command": "count", "of": "users"}
    html = page(users, users | {"by": "g=a,b,c"}, labels=LABELS, alpha=4, seed=1)
    _, everyone, _, apples, _, nobody = lines(html)
    assert re.fullmatch(r"1,[12]\d\d 1,[12]\d\d to 1,[12]\d\d", " ".join(everyone[1:]))
    assert (apples[0], abs(int(apples[1]) - 900) < 9) == ("Apples", True)
    assert (nobody[1].endswith(" lost"), html.count("<s>")) == (True, 1)
    assert "Apples" not in (tmp_path / "out" / "n1.csv").read_text()


def test_a_cross_table_is_wide_and_keys_with_one_label_stay_apart(page):
    labels = {"t": {0: "Early", 1: "Early"}}
    found = lines(page(COUNT | {"by": ["t=0..2", "g=a,b"]}, model="none", labels=labels))
    assert found[1:] == [["t", "a", "b"], *([key, "300", "100"] for key in ("Early", "Early", "2"))]


def test_a_table_without_any_share_is_still_shown(page):
    html = page(COUNT | {"by": ["g=c,d", "t=8,9"], "percent": "g"}, model="none")
    assert lines(html)[2:] == [["c", "0", "0"], ["d", "0", "0"]]


def test_columns_that_no_sheet_holds_go_on_in_another_table(page):
    found = lines(page(COUNT | {"by": ["id=0..39", "x=0..39"]}, model="none"))
    titles = [line[1:] for line in found if line[0] == "id"]
    assert len(titles) > 1
    assert [key for some in titles for key in some] == list(map(str, range(40)))


def test_a_query_has_a_line_for_each_of_its_rows(page):
    query = "SELECT g, COUNT(*) AS n, AVG(x) AS m FROM data WHERE g IN ('a', 'b') GROUP BY g"
    html = page({"query": query, "bounds": "x=0:10"}, table={"data": TABLE}, labels=LABELS)
    titles, apples, pears = lines(html)
    assert (titles, apples[0], pears[0]) == (["g", "n", "m"], "Apples", "Pears")
    assert re.fullmatch(r"[\d,]+ ±\d+ \d\.\d+ ±\d\.\d+", " ".join(apples[1:]))
    assert query in unescape(html)


def test_text_stays_text_and_nothing_is_loaded(page, tmp_path):
    labels = {"g": {"a": ODD, "b": "10\xa0kg\x1b"}}
    html = page(COUNT | {"by": {"g": ["a", "b"], ODD: [ODD]}}, labels=labels, title=ODD)
    assert [line[:2] for line in lines(html)] == [["g", ODD], [ODD, ODD], ["10\xa0kg\\x1b", ODD]]
    assert ODD in unescape(html.partition('id="methods"')[2])
    assert not re.search(r'<script|<em|<link|src=|url\(|@import|href="[^#]|NOT PRIVATE', html)
    for paragraph in (tmp_path / "out" / "methods.md").read_text(encoding="utf-8").split("\n\n"):
        if not re.search(r"[`|#*]|^-", paragraph):
            assert paragraph in unescape(html)


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ('[labels.gg]\na = "A"', "Did you mean 'g'?"),
        ("[labels.g]\na = 1", "must be text"),
        ('[labels.g]\n1.5 = "Low"', "has a dot"),
        ('[labels]\na = "A"', "a table for each column"),
        ("labels = 3", "a table for each column"),
        ("title = 3", "title takes text"),
    ],
)
def test_faulty_labels_are_refused_before_the_table_is_opened(cli, save, top, words):
    plan = save(f'{top}\n[[statistic]]\nname = "n"\ncommand = "count"\nby = "g=a"', "plan.toml")
    refused = cli("report", plan, "absent.csv --user-col id --alpha 1")
    assert (refused.status, words in refused.err) == (2, True)
