"""A Dask scheduler and two workers, each a process of its own on 127.0.0.1."""

import socket
import subprocess
import sys

import numpy as np
import pytest

from dpcli.core.request import AsMeans, ReadOptions, Request
from dpcli.tables import cluster, open_table

SERVE = """
import asyncio, sys
from distributed import Scheduler, Worker

async def serve():
    local = dict(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0")
    if sys.argv[1:]:
        server = Worker(sys.argv[1], nthreads=1, **local)
    else:
        server = Scheduler(port=0, **local)
    async with server:
        print(server.address, flush=True)
        await server.finished()

asyncio.run(serve())
"""
MEAN = "--user-col user --bounds 0:10 --alpha 1 --seed 3 --format json"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The scheduler's address, and the workers' processes."""
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def start(*arguments):
        command = [sys.executable, "-c", SERVE, *arguments]
        processes.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    try:
        address = start().stdout.readline().strip()
        assert address.startswith("tcp://127.0.0.1:")
        workers = [start(address), start(address)]
        assert all(worker.stdout.readline() for worker in workers)
        yield address, workers
    finally:
        for process in processes:
            process.kill()
            process.communicate()


@pytest.fixture
def files(write_table):
    rng = np.random.default_rng(0)
    return [
        write_table({"user": rng.integers(0, 300, 500), "x": rng.normal(5, 2, 500)}, f"{day}.csv")
        for day in range(10)
    ]


@pytest.mark.slow
def test_a_cluster_prints_what_one_process_prints(cli, running, files):
    assert cli("mean", files, MEAN, "--cluster", running[0]).json == cli("mean", files, MEAN).json


@pytest.mark.slow
@pytest.mark.parametrize("by", ["g=3,1,2", "g --delta 1e-6"])
@pytest.mark.parametrize(
    "command", ["count", "sum --value-col x", "quantile --value-col x", "histogram --bins 0,5,9"]
)
def test_a_cluster_forms_the_same_groups(cli, running, write_table, command, by):
    rng = np.random.default_rng(0)
    columns = [{"user": rng.integers(0, 900, 500), "x": rng.normal(5, 2, 500)} for _ in range(3)]
    # Each file has keys of its own, and meets them in another order.
    files = [
        write_table(each | {"g": rng.integers(day, day + 3, 500)}, f"{day}.csv")
        for day, each in enumerate(columns)
    ]
    call = (command, files, f"--user-col user --alpha 3 --seed 3 --where x>2 --by {by}")
    here = cli(*call, "--format json").json
    assert len(here["estimates"]) >= 3
    assert cli(*call, "--format json --cluster", running[0]).json == here


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "inspect --by user --bounds 0:5",
        "mean --model item-ldp --bounds 0:10 --alpha 1 --seed 3",
        "density --bounds 0:10 --alpha 1 --seed 3",
        "sparse-mean --bounds 0:10 --alpha 1 --seed 3 --value-col x",
        "curve --time-col user --value-col x --model none",
        "regress --feature-col user --value-col x --model none",
    ],
)
def test_a_cluster_serves_the_other_commands(cli, running, files, line):
    command, options = line.split(maxsplit=1)
    options += " --user-col user" * ("none" not in options)
    call = (command, files[:3], options, "--format json")
    unhinted = {"next_command": None}  # which repeats --cluster
    assert cli(*call, "--cluster", running[0]).json | unhinted == cli(*call).json | unhinted


@pytest.mark.slow
def test_a_cluster_serves_a_report(cli, running, files, tmp_path):
    plan = tmp_path / "plan.toml"
    entry = '[[statistic]]\nname = "{0}"\ncommand = "{0}"\nvalue_col = "x"\nbounds = "0:10"\n'
    plan.write_text(entry.format("mean") + entry.format("quantile"))
    call = ("report", plan, files[:3], "--user-col user --alpha 1 --seed 3 --format json")
    assert cli(*call, "--cluster", running[0]).json == cli(*call).json


@pytest.mark.slow
def test_a_cluster_serves_a_party(cli, running, write_table, tmp_path):
    values = np.random.default_rng(0).uniform(0, 10, (3, 200))
    files = [write_table({"x": each}, f"{day}.csv") for day, each in enumerate(values)]
    study, sites, ledger = (tmp_path / name for name in ("study", "sites.txt", "ledger.db"))
    sites.write_text("ash")
    terms = "--model federated --site-col site --value-col x --bounds 0:10 --method direct"
    assert cli("ledger init", ledger, "--alpha 1e4 --protects row").status == 0
    assert cli("study open", study, "mean --alpha 1e4", terms, "--parties", sites).status == 0
    party = ("--party ash --cluster", running[0], "--ledger", ledger)
    for _ in ("sizes", "sums"):
        assert cli("study answer", study, files, *party).status == 0
        assert cli("study next", study).status == 0
    (estimate,) = cli("study next", study, "--format json").json["estimates"]
    assert estimate["estimate"] == pytest.approx(values.mean(), abs=1e-3)


@pytest.mark.slow
def test_dask_can_move_a_workers_rows(cli, running, files, monkeypatch):
    fetch, holders = cluster._outcome, []

    def from_the_copy(client, future, address):
        future.exception()
        (first,) = client.who_has([future])[future.key]
        copy = client.submit(
            lambda it: it, future, workers=list(client.nthreads().keys() - {first})
        )
        assert copy.exception(timeout=10) is None
        holders.append(first)
        return fetch(client, copy, address)

    monkeypatch.setattr(cluster, "_outcome", from_the_copy)
    call = ("mean", files[:2], MEAN, "--model item-ldp")
    assert cli(*call, "--cluster", running[0]).json == cli(*call).json
    assert len(holders) == 2


def test_a_workers_refusal_reaches_the_user(cli, running, files, save):
    broken = save("user,x\n1,2\n3,private\n")
    outcome = cli("mean", [*files[:2], broken], MEAN, "--cluster", running[0])
    assert (outcome.status, outcome.out) == (1, "")
    assert "table.csv, line 3" in outcome.err
    assert "private" not in outcome.err


@pytest.mark.slow
def test_a_worker_may_die_during_the_run(running, files):
    address, workers = running
    request = Request(("x",), (None,), AsMeans(), "user", by_user=True)
    results = []
    for options in (
        ReadOptions(cluster=address, progress=lambda _: workers[0].kill()),
        ReadOptions(),
    ):
        with open_table(files, options) as table:
            units = table.summarise(request)
        results.append((units.data.tobytes(), units.row_counts.tolist()))
    assert workers[0].wait(5) != 0
    assert results[0] == results[1]


@pytest.mark.slow
def test_a_scheduler_that_dies_leaves_one_line(files):
    dying = SERVE.replace(
        "await server.finished()",
        "while not server.tasks: await asyncio.sleep(0.05)\n        __import__('os')._exit(1)",
    )
    with subprocess.Popen([sys.executable, "-c", dying], stdout=subprocess.PIPE, text=True) as it:
        command = [sys.executable, "-m", "dpcli", "mean", files[0], *MEAN.split(), "--cluster"]
        done = subprocess.run([*command, it.stdout.readline().strip()], capture_output=True)
        it.kill()
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"has stopped" in done.stderr


@pytest.mark.slow
def test_an_unreachable_cluster_is_a_clear_error(cli, files):
    with socket.socket() as reserved:  # bound and not listening, so nobody else can answer
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        outcome = cli("mean", files, MEAN, "--cluster", address)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert f"No cluster answers at {address}" in outcome.err


def test_tls_without_certificates_is_a_usage_error(cli, files):
    outcome = cli("mean", files, MEAN, "--cluster tls://127.0.0.1:9")
    assert outcome.status == 2
    assert "certificates" in outcome.err


def test_the_missing_extra_is_named(cli, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = cli("mean", files, MEAN, "--cluster tcp://127.0.0.1:9")
    assert outcome.status == 2
    assert '".[cluster]"' in outcome.err
