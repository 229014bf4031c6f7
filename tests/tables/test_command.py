"""Files that trip CSV tools, through the real command."""

import gzip
import io
import os
import sys

import pytest

MEAN = "--user-col user --value-col x --bounds 0:10 --model none --format plain"


@pytest.mark.parametrize(
    ("content", "printed"),
    [
        ("user,x\n01,2\n01,4\n1,8\n001,1\n", "4"),
        ("user,x\n" + "ann,2\n" * 300 + "bo,0.5\n", "1.25"),
        ('user,x\nann,N/A\nann,5\nbo,"NULL"\ncy,nan\ndi,\ned,2\n', "3.5"),
        ('user,x\n"",7\nann,5\nNULL,7\n ,7\nbo,2\n', "3.5"),
        ("user,x\nann,Infinity\nbo,-inf\ncy,1e400\ndi,1\n", "5.25"),
        ('user,x,size\nann,1,27" screen\nbo,2,-\ncy,3,32" screen\ndi,8,-\n', "3.5"),
        ("Report\r\n\r\nUSER;X\r\nann;0,25\r\nbo;1,25\r\n", "0.75"),
    ],
)
def test_an_awkward_file_gives_the_exact_mean(cli, save, content, printed):
    outcome = cli("mean", save(content), MEAN)
    assert (outcome.status, float(outcome.out)) == (0, float(printed))


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("user,x\nann,1\nprivate,2,3\n", "line 3"),
        ("user,x\nann,1\nbo,private\n", "line 3, column 'x'"),
        ('user,x\nann,1\n"private,2\ncy,3\n', "line 3"),
        ("user,x\n", "no rows"),
        ("", "empty"),
        ("x,user,x\n1,ann,2\n", "'x' stands twice"),
    ],
)
def test_a_broken_file_is_refused_without_its_cells(cli, save, content, named):
    outcome = cli("mean", save(content), MEAN)
    assert (outcome.status, outcome.out) == (1, "")
    assert named in outcome.err
    assert "private" not in outcome.err
    assert outcome.err.count("\n") <= 2


def test_a_path_is_not_a_pattern(cli, save):
    save("user,x\nann,9\n", "t1.csv")
    assert float(cli("mean", save("user,x\nann,2\n", "t[1].csv"), MEAN).out) == 2


def test_a_mistyped_column_gets_a_suggestion(cli, save):
    outcome = cli("mean", save("user,weight\nann,2\n"), "--value-col wieght --model none")
    assert outcome.status == 2
    assert "--value-col" in outcome.err
    assert "Did you mean 'weight'?" in outcome.err


@pytest.mark.parametrize(
    "flag",
    [
        "--separator ab",
        "--decimal ;",
        "--encoding rot13",
        "--encoding idna",
        "--skip-rows -1",
        "--cluster tcp://127.0.0.1:x",
    ],
)
def test_a_senseless_override_is_a_usage_error(cli, save, flag):
    outcome = cli("mean", save("user,x\nann,2\n"), MEAN, flag)
    assert outcome.status == 2
    assert flag.split()[0] in outcome.err


def test_standard_input_may_be_compressed(cli, monkeypatch):
    packed = gzip.compress(b"user;x\nann;1,5\nbo;3,5\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert float(cli("mean -", MEAN).out) == 2.5


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd")
def test_a_pipe_may_be_given_as_a_path(cli):
    outlet, inlet = os.pipe()
    os.write(inlet, b"user,x\nann,1\nbo,4\n")
    os.close(inlet)
    with open(outlet):
        assert float(cli(f"mean /dev/fd/{outlet}", MEAN).out) == 2.5
