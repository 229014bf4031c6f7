"""`--plot` for groups and bins."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

import dpcli
from dpcli.render.release import plot_release

PRIVATE = "--user-col id --model user-cdp --alpha 1 --seed 1 --format json"


@pytest.fixture
def table(write_table):
    rows = range(900)
    return write_table(
        {
            "id": rows,
            "shop": ["ab"[row % 3 == 0] for row in rows],
            "day": [row % 2 for row in rows],
            "x": [row % 10 for row in rows],
            "y": [100] * 900,
        }
    )


@pytest.fixture
def saved(monkeypatch):
    """The figures that matplotlib is asked to write."""
    figures, save = [], Figure.savefig

    def spy(figure, *given, **options):
        figures.append(figure)
        save(figure, *given, **options)

    monkeypatch.setattr(Figure, "savefig", spy)
    return figures


@pytest.fixture
def svg(tmp_path):
    return tmp_path / "figure.svg"


def texts(svg):
    return [each.text or "" for each in ElementTree.parse(svg).iterfind(".//{*}text")]


def dots(axes):
    """From the top: each one's value, and whether it is hollow."""
    found = [
        (y, x, line.get_markerfacecolor() == "white")
        for line in axes.lines
        for x, y in line.get_xydata()
    ]
    return [each[1:] for each in sorted(found)]


def lines(axes):
    drawn = (each for each in axes.collections if isinstance(each, LineCollection))
    return [segment for each in drawn for segment in each.get_segments()]


def bars(axes):
    """From the left: each one's edges, its height, and whether it is hatched."""
    return sorted(
        (box.x0, box.x1, box.y1, bool(each.get_hatch()))
        for each in axes.collections
        if isinstance(each, PolyCollection)
        for box in (path.get_extents() for path in each.get_paths())
    )


def rows_named(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_groups_have_their_intervals_and_lost_ones_are_hollow(cli, table, svg, saved):
    found = cli("count", table, PRIVATE, "--by shop=b,none,a --plot", svg).json["estimates"]
    (axes,) = saved[0].axes
    assert rows_named(axes) == ["b", "none", "a"]
    assert axes.yaxis_inverted()
    assert dots(axes) == [(each["estimate"], each["lost"]) for each in found]
    assert [hollow for _, hollow in dots(axes)] == [False, True, False]
    drawn = sorted(lines(axes), key=lambda ends: ends[0, 1])
    assert [ends[:, 0].tolist() for ends in drawn] == [each["interval"] for each in found]
    assert all(words in " ".join(texts(svg)) for words in ("NOT PRIVATE", "lost in the noise"))


def test_each_value_column_has_a_panel_and_each_combination_a_row(cli, table, svg, saved):
    flags = "--model none --by shop --by day --value-col x --value-col y --plot"
    assert cli("sum", table, flags, svg).status == 0
    first, second = saved[0].axes
    assert (first.get_xlabel(), second.get_xlabel()) == ("x", "y")
    assert rows_named(first) == ["a, 0", "a, 1", "b, 0", "b, 1"]
    assert [x for x, _ in dots(second)] == pytest.approx([30_000, 30_000, 15_000, 15_000])
    assert "interval" not in " ".join(texts(svg))


@pytest.mark.parametrize(
    ("count", "rows"), [(1, ["a, 0", "b, 0"]), (2, ["a", "b"]), (7, ["a, 0", "a, 0.1"])]
)
def test_a_few_quantiles_share_the_row_of_their_group(table, svg, saved, count, rows):
    release = dpcli.mean(table, model="none", by="shop", value_col="x")
    estimates = [
        replace(each, q=at / 10, estimate=at) for each in release.estimates for at in range(count)
    ]
    plot_release(str(svg), replace(release, estimates=estimates))
    (axes,) = saved[0].axes
    assert rows_named(axes)[:2] == rows
    assert [x for x, _ in dots(axes)] == [*range(count)] * 2
    assert (axes.get_legend() is not None) == (count == 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bins", "expected", "said"),
    [
        ("0,5,10", [(0, 5, 450), (5, 10, 450)], "outer bins"),
        ("0,2,10", [(0, 2, 90), (2, 10, 90)], "area is its count"),
        ("0,2,1e9", [(0, 1, 180), (1, 2, 720)], "not drawn to scale"),
    ],
)
def test_bars_are_true_to_their_bins(cli, table, svg, saved, bins, expected, said):
    cli("histogram", table, "--model none --value-col x --bins", bins, "--plot", svg)
    assert [bar[:3] for bar in bars(saved[0].axes[0])] == expected
    assert said in " ".join(texts(svg))


def test_each_group_has_a_histogram_on_one_scale(cli, table, svg, saved):
    flags = "--value-col x --bins 0,5,10,20 --by shop=a,b --plot"
    found = cli("histogram", table, PRIVATE, flags, svg).json["estimates"]
    assert [axes.get_title() for axes in saved[0].axes] == ["a", "b"]
    assert len({axes.get_ylim() for axes in saved[0].axes}) == 1
    drawn = [bar for axes in saved[0].axes for bar in bars(axes)]
    assert [hatched for *_, hatched in drawn] == [False, False, True] * 2
    areas = [(hi - lo) * height for lo, hi, height, _ in drawn]
    assert areas == pytest.approx([each["estimate"] for each in found])
    ends = np.array([line[:, 1] for axes in saved[0].axes for line in lines(axes)])
    widths = np.array([[5], [5], [10]] * 2)
    assert ends * widths == pytest.approx(np.array([each["interval"] for each in found]))


@pytest.mark.slow
def test_a_hundred_names_do_not_overlap(cli, table, tmp_path, saved):
    cli("count", table, PRIVATE, "--by x=1..104 --plot", png := tmp_path / "figure.png")
    assert png.read_bytes().startswith(b"\x89PNG")
    boxes = [label.get_window_extent() for label in saved[0].axes[0].get_yticklabels()]
    assert len(boxes) == 104
    assert not any(boxes[at].overlaps(boxes[at + 1]) for at in range(103))


@pytest.mark.slow
def test_thousands_of_groups_are_cut_short_and_say_so(cli, table, svg):
    assert cli("count", table, "--model none --by id=1..5000 --plot", svg).status == 0
    assert "lists 3,000 more" in " ".join(texts(svg))
    assert len(texts(svg)) < 200


@pytest.mark.parametrize("command", ["count", "histogram --value-col x --bounds 0:10"])
def test_a_release_without_estimates_says_so(cli, table, svg, command):
    name, *flags = command.split()
    outcome = cli(name, table, flags, PRIVATE, "--delta 1e-6 --by id --plot", svg)
    assert outcome.json["estimates"] == []
    assert "This release has no estimates." in texts(svg)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("flags", ["sum", "histogram --bounds 0:9"])
def test_keys_stay_text(cli, write_table, svg, flags):
    keys = ["$x^$", "a\x1b\nb", "W" * 900 + "end", "<b>&"]
    table = write_table({"$k_$" + "W" * 900: keys, "$v^$": [1, 2, 3, 4]})
    name, *more = flags.split()
    outcome = cli(name, table, more, "--model none --plot", svg, "--by", "$k_$" + "W" * 900)
    assert (outcome.status, outcome.err) == (0, "")
    shown = texts(svg)
    assert {"$x^$", "a\\x1b\\nb", "<b>&", "$v^$"} <= set(shown)
    assert any(text.endswith("Wend") and len(text) < 40 for text in shown)


def test_a_figure_ignores_the_settings_of_a_matplotlibrc(cli, table, tmp_path):
    with rc_context({"text.usetex": True, "axes.facecolor": "#123456"}):
        done = cli("count", table, PRIVATE, "--by shop=a,b --plot", tmp_path / "a.svg")
    assert (done.status, "#123456" in (tmp_path / "a.svg").read_text()) == (0, False)
