"""Numbers, missing markers and the default columns."""

import itertools

import pytest

from dpcli.core.errors import FileError
from dpcli.core.request import AsMeans, ReadOptions, Request
from dpcli.tables import open_table


def table_of(cells, separator=","):
    rows = (f'u{index}{separator}"{cell}"\n' for index, cell in enumerate(cells))
    return f"user{separator}x\n" + "".join(rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1e3", "-2.5E-1", "+.5", "7.", "1.234"], ",", [1000, -0.25, 0.5, 7, 1.234]),
        (["−1.5", "(2.50)", "1 234.5", "1'000"], ",", [-1.5, -2.5, 1234.5, 1000]),
        (["1,234", "2,345.5", "12,34,567"], ",", [1234, 2345.5, 1234567]),
        (["1,5", "1,234", "-2,5e1", "3"], ";", [1.5, 1.234, -25, 3]),
        (["1.234,5", "2.000", "1\u00a0000,25"], ";", [1234.5, 2000, 1000.25]),
        (["1.5", "1.234"], ";", [1.5, 1.234]),
        (["0,5", "2,25", "1,234"], ",", [0.5, 2.25, 1.234]),
        (["$1,200.50", "-$3", "$-4", "($5)"], ",", [1200.5, -3, -4, -5]),
        ([" $4.00 ", " $-   ", "$1.50-"], ",", [4, 0, -1.5]),
        (["0:00:02", "26:00:00.5", "-0:01:00", "NA"], ",", [2, 93_600.5, -60]),
        (["1 day, 0:00:01", "-1 days +23:59:59", "PT1M2.5S"], ",", [86_401, -1, 62.5]),
        (["12:30 AM", "2:30 pm", "14:30:00"], ",", [1800, 52_200, 52_200]),
        (["1,5 €", "2 €"], ";", [1.5, 2]),
        (["12.5%", "7 %"], "\t", [12.5, 7]),
        (["TRUE", "false", "Yes", "no", "1"], ",", [1, 0, 1, 0, 1]),
        (["2", "#N/A", "\\N", " NA ", ".", "-nan", "None"], ",", [2]),
    ],
)
def test_numbers_are_read_as_written(means, cells, separator, values):
    assert list(means(table_of(cells, separator)).values()) == values


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["7", "1,234"], ",", "(?s)line 3.*--decimal"),
        (["1,234", "7"], ";", "(?s)line 2.*--decimal"),
        (["1.234", "7"], ";", "(?s)line 2.*--decimal"),
        (["1.5", "2,5"], "\t", "line 3.*differs from that of line 2"),
        (["$1", "$2", "€3"], ",", "line 4.*currency"),
        (["5%", "0.05", "6%"], ",", "line 3.*percent"),
        (["0:01:00", "3:45"], ",", "line 3.*hours or in minutes"),
        (["0:01:00", "0:02:00", "5"], ",", "line 4.*not a duration"),
        (["5", "no"], ",", "line 3.*not a number"),
        *(
            (["1", cell], ",", "line 3.*not a number")
            for cell in ("1,2,3", "1 2", "0x1", "-", "5,-")
        ),
    ],
)
def test_a_doubtful_number_is_refused(means, cells, separator, message):
    with pytest.raises(FileError, match=message):
        means(table_of(cells, separator))


def test_the_decimal_flag_settles_the_doubt(means):
    assert means(table_of(["1,234"]), decimal=",") == {"u0": 1.234}
    assert means(table_of(["1,234"]), decimal=".") == {"u0": 1234}
    assert means(table_of(["1.234"]), decimal=",") == {"u0": 1234}
    with pytest.raises(FileError, match=r"line 2.*--decimal ,"):
        means(table_of(["1.5"]), decimal=",")


def test_a_column_of_one_may_have_decimal_commas(save):
    with open_table(save("x\n1,5\n2\n3,25\n"), ReadOptions()) as table:
        assert table.summarise(Request(("x",), (None,))).data.whole()[:, 0].tolist() == [
            1.5,
            2,
            3.25,
        ]


@pytest.mark.slow
@pytest.mark.parametrize("separator", [",", ";"])
def test_no_user_can_change_how_another_is_read(means, separator):
    for victim, bystander in itertools.product(["1,234", "1.234"], ["7", "0,5"]):
        readings = set()
        for own in ("7", "1,5", "1.5"):
            rows = f'me{separator}"{own}"\n' * 3
            try:
                readings.add(means(table_of([victim, bystander], separator) + rows)["u0"])
            except FileError:
                continue
        assert len(readings) <= 1


def test_declared_markers_join_the_usual_ones(means):
    content = table_of(["2", "-999", "-999.0", "?", "NA"]) + "?,5\n"
    assert means(content, missing=("-999", "?")) == {"u0": 2}
    assert means(table_of(["1,5", "-9,9"], ";"), missing=("-9,9",)) == {"u0": 1.5}


def test_an_empty_marker_lets_na_be_an_id(means):
    assert means("user,x\nNA,1\nNA,NA\n,2\n", missing=("",)) == {"NA": 1}


def defaults(path):
    with open_table(path, ReadOptions(), block_bytes=2**13) as table:
        columns = table.numeric_columns(["user"])
        table.summarise(Request(tuple(columns), (None,) * len(columns), AsMeans(own_blanks=True)))
        return columns


def test_default_columns_are_the_numbers_and_blanks_that_have_a_name(save):
    content = ",Unnamed: 0,user,x,name,day,paid,void\n0,0,1,2.5,ann,2024-01-31,yes,NA\n"
    assert defaults(save(content + "1,1,2,3,bo,2024-02-01,no,\n")) == ["x", "paid", "void"]


def test_codes_that_are_sometimes_numbers_stay_text(save):
    rows = "".join(f"{index},1,{index * 2654435761 % 2**32:08x}\n" for index in range(500))
    assert defaults(save("user,x,code\n" + rows)) == ["x"]


@pytest.mark.parametrize(("row", "words"), [(0, 1), (1500, 1), (2999, 1), (0, 200)])
def test_stray_words_never_drop_a_column(save, row, words):
    cells = ["1"] * row + ["oops"] * words + ["1"] * (3000 - row - words)
    with pytest.raises(FileError, match="column 'y'"):
        defaults(save("user,x,y\n" + "".join(f"ann,2,{cell}\n" for cell in cells)))


def test_a_stray_word_does_not_hide_a_sparse_column(save):
    with pytest.raises(FileError, match="line 2, column 'y'"):
        defaults(save("user,x,y\nann,2,oops\n" + "ann,2,\n" * 500 + "bo,3,4\n"))


def test_a_column_that_starts_empty_is_found(save):
    content = "user,x,y\n" + "ann,2,NA\n" * 500 + "bo,3,4\n" + "ann,2,\n" * 500
    assert defaults(save(content)) == ["x", "y"]
