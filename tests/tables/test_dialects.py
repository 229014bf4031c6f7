"""Separators, encodings, headers and quotes."""

import codecs

import pytest

from dpcli.core.errors import DpcliError, FileError, UsageError
from dpcli.core.request import ReadOptions
from dpcli.tables import open_table

CLEAN = "user,x\nann,1\nbo,3\n"
ORDINARY = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "stated separator": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "marked utf-16": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "unmarked utf-16": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": "user,x\r\nann,1\rbo,3",
    "DOS end mark": CLEAN + "\x1a",
    "title": "Weights\n\n" + CLEAN,
    "padded title": "Weights,\n,\n" + CLEAN,
    "title with a comma": "Weights, by user\nuser;x\nann;1,0\nbo;3,0\n",
    "comments": "# made by a script, in May\n# units: kg\n" + CLEAN + "# end\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "commented header": "# " + CLEAN,
    "export details": "Exported:,2024-01-31\nRows:,2\n\n" + CLEAN,
    "details above a wider table": "By,Ann\nOn,Monday\nuser,x,y\nann,1,0\nbo,3,0\n",
    "blank rows": "\nuser,x\n\nann,1\n,\n  \nbo,3\n,,,\n\n",
    "double spacing": "user,x\n\nann,NA\n\nann,1\n\nbo,3\n\n",
    "joined files": "\ufeffuser,x\nann,1\n\ufeffUser,X\nbo,3\n",
    "trailing separators": "user,x,,\nann,1,,\nbo,3,,\n",
    "trailing separators in rows only": "user,x\nann,1,\nbo,3,\n",
    "padding": " user , x \n ann ,\t1\nbo\u00a0, 3 \n",
    "padded quotes": '"user", "x"\n"ann" , "1"\n "bo", "3"\n',
    "line break in a name": '"long\nnote",user,x\n,ann,1\n,bo,3\n',
    "line break in a cell": 'user,x,note\nann,1,"one,\n""two"""\nbo,3,\n',
    "text after a quote": 'user,x,note\nann,1,"Big" Joe\nbo,3,"a"\n',
    "other separators in every row": "user,x,tags\nann,1,a;b|c\nbo,3,d;e|f\n",
    "row names of R": '"user"\t"x"\n"1"\t"ann"\t1\n"2"\t"bo"\t3\n',
    "names that are years": "user,x,2023,2024\nann,1,0,0\nbo,3,0,0\n",
    "repeated name of an unused column": "user,x,y,y\nann,1,0,0\nbo,3,0,0\n",
    "text that starts like zlib": "note,user,x\nx^2,ann,1\nx^3,bo,3\n",
}
BROKEN = {
    "extra cell": ("user,x\nann,1\nbo,2,5\n", "line 3"),
    "extra cell in the first row": ("user,x\nann,1,5\nbo,2,5\n", "line 2"),
    "extra cell before an empty one": ("user,x,note\nann,1,a\nbo,2,5,\n", "line 3"),
    "cell under no name": ("user,x,\nann,1,\nbo,2,5\n", "line 3"),
    "short row": ("user,y,x\nann,1,2\nbo,2\n", "line 3"),
    "short row beside a long one": ("user,x,y\nann,1,2\nbo,2\ncy,1,2,3\n", "line 3"),
    "short row beside a quoted comma": ('user,x,y\nann,1,"a,b"\nbo,2\n', "line 3"),
    "two opening quotes": ('user,x,y\nann,1,"a\nbo,2,b\ncy,3,"c\n', "line 2"),
    "ditto marks": ('user,x,y\nann,1,a\nbo,2,"\ncy,3,"\n', "line 3"),
    "fault below a broken cell": ('user,x,y\nann,1,"a\nb"\n\nbo,?,c\n', "line 5"),
    "fault below a title": ("Weights\r\ruser,x\rann,1\rbo,?\r", "line 5"),
    "fault below a repeated header": ("user,x\nann,1\nuser,x\nbo,?\n", "line 4"),
    "row of totals": (CLEAN + "Total:,4\n,\n,", "line 4.*total"),
    "two encodings": (b"user,x\nZo\xc3\xab,1\nZo\xeb,2\n", "--encoding"),
    "unknown encoding": (b"user,x\nann,1\n\x81\x8d,2\n", "line 3.*--encoding"),
    "half a letter": ((CLEAN + "c").encode("utf-16")[:-1], "line 4"),
    "binary": (bytes(range(256)), "--encoding"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_reads_like_a_clean_one(means, name):
    assert means(ORDINARY[name]) == {"ann": 1, "bo": 3}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_at_its_line(means, name):
    content, message = BROKEN[name]
    with pytest.raises(FileError, match=message):
        means(content)


def test_windows_letters_stay_apart(means):
    assert means("user,x\nRené,1\nRenè,3\n".encode("cp1252")) == {"Renè": 3, "René": 1}


def test_ids_that_look_the_same_are_one_user(means):
    assert means("user,x\nRen\u00e9 A,1\nRene\u0301\u00a0A,3\n") == {"René A": 2}


def test_a_user_with_several_rows_may_be_called_total(means):
    assert means("user,x\nTotal,1\nTotal,3\n") == {"Total": 2}


def test_two_encodings_are_refused_however_far_apart(means):
    for first, last in ((b"\xc3\xab", b"\xeb"), (b"\xeb", b"\xc3\xab")):
        with pytest.raises(FileError, match=r"line 53.*--encoding"):
            means(b"user,x\n%s,1\n%s%s,1\n" % (first, b"ann,1\n" * 50, last), block_bytes=64)


def test_a_quoted_cell_may_cross_blocks(means):
    note = "a line of text\n" * 20
    assert means(f'user,x,note\nann,1,"{note}"\nbo,3,\n', 64) == {"ann": 1, "bo": 3}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("user x\nアン 1\n".encode("shift-jis"), {"separator": "space", "encoding": "shift-jis"}),
        ('a,b\n"c,d\nuser,x\nアン,1\n', {"skip_rows": 2}),
        ("user,x\nアン,1\n".encode("utf-16-be"), {"encoding": "UTF-16"}),
    ],
)
def test_flags_override_the_guesses(means, content, options):
    assert means(content, **options) == {"アン": 1}


@pytest.mark.parametrize(
    "content",
    ["user7,5\nuser8,6\n", "user7,apple\nuser8,pear\n", "user7,NA\nbo,6\n", "user7@a.org,b\nc,d\n"],
)
def test_a_first_row_is_never_shown_as_names(save, content):
    with open_table(save(content), ReadOptions()) as table:
        asks = (lambda: table.find("user", "-"), lambda: table.numeric_columns(()))
        for ask in (*asks, lambda: table.columns):
            with pytest.raises(DpcliError, match="line 1 may be a row") as caught:
                ask()
            assert "user7" not in str(caught.value)


def test_skipping_one_row_too_many_shows_no_cell(means):
    with pytest.raises(UsageError, match="line 2 may be a row") as caught:
        means("user,x\nuser7,5\nuser8,6\n", skip_rows=1)
    assert "user7" not in str(caught.value)


def test_skip_rows_vouches_for_names_that_are_numbers(save):
    with open_table(save("2023,2024\n1,2\n"), ReadOptions(skip_rows=0)) as table:
        assert table.numeric_columns(()) == ["2023", "2024"]


def test_a_name_in_the_exact_case_wins(save):
    with open_table(save("size,Size,*,^s.*$\n1,2,3,4\n"), ReadOptions()) as table:
        assert [table.find(name, "-") for name in table.columns] == ["size", "Size", "*", "^s.*$"]
        with pytest.raises(FileError, match="stands twice"):
            table.find("SIZE", "-")
        with pytest.raises(UsageError, match="no column"):
            table.find("weight", "-")


def test_one_id_cannot_shift_everybodys_columns(means):
    """With R's row names assumed, x would be taken for the user and y for x."""
    table = '"user","x","y"\n"{}",5,90,\n"2",6,90,\n"2",8,90,\n'
    assert means(table.format("0")) == {"0": 5, "2": 7}
    with pytest.raises(FileError, match="row names"):
        means(table.format("1"))


@pytest.mark.parametrize("header", ["Unnamed: 0,user,x", "2024,user,x"])
def test_a_row_below_a_gap_cannot_replace_the_header(save, header):
    path = save(f"{header}\n0,ann,1\n1,bo,3\n\nown,user,secret\n3,cy,5\n")
    with open_table(path, ReadOptions()) as table:
        table.find("user", "-")
        assert table.columns == tuple(header.split(","))


@pytest.mark.parametrize(
    "content", ["ann,yes\nbo,no\n", ",smoker\nann,yes\nbo,no\n", ",x\nann,secret\nbo,3\n"]
)
def test_a_first_row_of_words_is_not_shown_as_names(save, content):
    refused = pytest.raises(FileError, match="may be a row")
    with open_table(save(content), ReadOptions()) as table, refused:
        table.numeric_columns(())
