"""The real process, on a machine that is full, closed, locked or set to another language."""

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing

import pytest

from dpcli.cli.options import expanded

DPCLI = [sys.executable, "-m", "dpcli"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and signals")


def shell(redirection, *words, **variables):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *DPCLI, *map(str, words)]
    return subprocess.run(command, capture_output=True, env=os.environ | variables)


@pytest.fixture
def mean(write_table):
    return ["mean", write_table({"größe": [1, 3]}), "--bounds=0:9", "--model=item-cdp", "--alpha=1"]


@pytest.fixture
def ledger(cli, tmp_path):
    cli("ledger init", tmp_path / "ledger.db", "--alpha 5")
    return tmp_path / "ledger.db"


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    ("redirection", "said", "spent"),
    [(">/dev/full", b"ledger holds the release", 1), (">&-", b"closed", 0)],
)
def test_output_that_fails_loses_no_release(cli, mean, ledger, redirection, said, spent):
    done = shell(redirection, *mean, "--ledger", ledger)
    assert (done.returncode, said in done.stderr) == (1, True)
    assert done.stderr.count(b"\n") <= 2
    assert cli("ledger show", ledger, "--format json").json["spent_alpha"] == spent


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_csv_is_utf8_and_needs_no_standard_error(mean, redirection):
    done = shell(redirection, *mean, "--format=csv", "--seed=1", PYTHONIOENCODING="ascii")
    assert (done.returncode, "größe" in done.stdout.decode()) == (0, True)


@on_linux
@pytest.mark.slow
def test_ctrl_c_ends_the_wait_for_a_ledger(ledger):
    code = "import dpcli.privacy.ledger, dpcli.cli.main as it; print(flush=True); it.main()"
    with closing(sqlite3.connect(ledger, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with subprocess.Popen(
            [sys.executable, "-c", code, "ledger", "show", ledger],
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as waiting:
            waiting.stdout.readline()
            time.sleep(0.7)
            waiting.send_signal(signal.SIGINT)
            assert waiting.wait(10) == 130


# Sends Ctrl-C in the middle of an import, which lets it through, renames it or swallows it.
INTERRUPTED = """
import os, runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
module, way = sys.argv.pop(1), sys.argv.pop(1)

class Interrupting:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def hook(event, arguments):
    if event == "import" and arguments[0] == module:
        try:
            Interrupting() if way == "swallowed" else signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            raise ImportError if way == "renamed" else error

sys.addaudithook(hook)
runpy.run_module("dpcli", run_name="__main__")
"""


@on_linux
@pytest.mark.parametrize("when", ["typer plain", "typer swallowed", "numpy renamed"])
def test_ctrl_c_during_start_up_is_quiet(mean, when):
    command = [sys.executable, "-c", INTERRUPTED, *when.split(), *mean]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


@on_linux
def test_a_here_string_is_a_file_without_a_name(cli):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"a,b\n1,2\n")
        assert cli(f"inspect /dev/fd/{file.fileno()} --format json").json["rows"] == 1


@on_linux
def test_every_statistic_of_a_plan_gets_what_a_pipe_held(cli, tmp_path):
    def pipe(name, text):
        os.mkfifo(path := tmp_path / name)
        threading.Thread(target=path.write_text, args=(text,), daemon=True).start()
        return path

    def table(name):
        return pipe(name, "id,g,x\n" + "".join(f"{name}{i},{i % 2},{i}\n" for i in range(50)))

    keys, public = pipe("keys", "0\n1\n"), table("public")
    entries = [f'command = "count"\nby = "g=@{keys}"'] * 2
    entries += [f'command = "mean"\nvalue_col = "x"\nbounds = "0:50"\npublic_data = "{public}"'] * 2
    plan = "".join(f'[[statistic]]\nname = "s{i}"\n{each}\n' for i, each in enumerate(entries))
    done = cli("report", pipe("plan", plan), table("own"), "--user-col id --alpha 9 --format json")
    assert [len(each["estimates"]) for each in done.json["releases"]] == [2, 2, 1, 1]


def test_a_warning_keeps_its_symbol_small(cli, mean):
    assert "Warning   α = 20 " in cli(mean, "--alpha 20").out


def test_wildcards_are_expanded_for_windows(tmp_path):
    names = [str(tmp_path / name) for name in ("a[1].csv", "a1.csv")]
    for name in names:
        open(name, "w").close()
    assert expanded([names[0], "-", str(tmp_path / "*.csv")]) == [names[0], "-", *sorted(names)]


def test_repeats_have_a_limit(cli):
    assert "100,000" in cli("simulate --repeats 1e9").err
