"""A study of 10,000 users beside the same mean on one file, each command a process of its own."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Row

USERS, ROWS_PER_USER = 10_000, 100
LIMIT = 20
OPTIONS = ("--user-col", "id", "--value-col", "x", "--bounds", "0:100", "--alpha", "1")
# An installed package has its bytecode, and the one-file command must not be charged to a ledger.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONDONTWRITEBYTECODE", "DPCLI_LEDGER")
}


def rows(repeats: int):
    """Each study is some twenty processes, so one is run for every 30 repeats."""
    with tempfile.TemporaryDirectory() as scratch:
        table, parties = _write_inputs(Path(scratch))
        for method in ("direct", "auto"):
            options = (*OPTIONS, "--model", "user-ldp", "--method", method)
            ratios, rounds = [], []
            for _ in range(max(repeats // 30, 1)):
                alone = statistics.median(_timed("mean", table, *options)[0] for _ in range(3))
                seconds, count = _study(
                    Path(tempfile.mkdtemp(dir=scratch)), table, parties, options
                )
                ratios.append(seconds / alone)
                rounds.append(count)
            ratio = statistics.median(ratios)
            yield Row(
                f"`study` of `mean --method {method}`, {USERS:,} users × {ROWS_PER_USER} rows, "
                "α = 1, with `--party-col`",
                f"under {LIMIT} × the one-file command",
                f"{ratio:.1f} ×; rounds: {statistics.median(rounds):g}",
                ratio < LIMIT,
            )


def _write_inputs(folder: Path) -> tuple[Path, Path]:
    generator = np.random.default_rng(0)
    means = np.repeat(generator.normal(40, 5, USERS), ROWS_PER_USER)
    ids = np.repeat(np.arange(USERS), ROWS_PER_USER)
    table, parties = folder / "table.csv", folder / "parties.txt"
    pl.DataFrame({"id": ids, "x": generator.normal(means, 10).round(2)}).write_csv(table)
    parties.write_text("\n".join(map(str, range(USERS))))
    return table, parties


def _study(scratch: Path, table: Path, parties: Path, options) -> tuple[float, int]:
    """The seconds from `open` to the release, and the rounds."""
    folder, ledger = scratch / "study", scratch / "ledger.db"
    _timed("ledger", "init", ledger, "--alpha", "1")
    total, record = _timed("study", "open", folder, "mean", "--parties", parties, *options)
    rounds = 0
    while "estimates" not in record:
        total += _timed("study", "answer", folder, table, "--party-col", "id", "--ledger", ledger)[
            0
        ]
        seconds, record = _timed("study", "next", folder)
        total, rounds = total + seconds, rounds + 1
    return total, rounds


def _timed(*words) -> tuple[float, dict]:
    command = [sys.executable, "-m", "dpcli", *map(str, words), "--format", "json"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=True, env=ENVIRONMENT)
    return time.perf_counter() - start, json.loads(done.stdout)


if __name__ == "__main__":
    for row in rows(int(sys.argv[1]) if sys.argv[1:] else 100):
        print(row)
