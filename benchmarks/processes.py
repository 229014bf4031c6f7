"""Timing whole processes side by side."""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(__file__).parent / ".cache"
DPCLI = str(Path(sys.executable).with_name("dpcli"))
# Bytecode is cached, as it is for a user.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONDONTWRITEBYTECODE", "DPCLI_LEDGER")
}
# A child's peak memory starts from its parent's, so each command is started by this small process.
LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
cpu = usage.ru_utime + usage.ru_stime
print(time.perf_counter() - start, usage.ru_maxrss, cpu, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    cpu_seconds: float


def measure(command: Sequence[object], status: int = 0) -> Cost:
    words = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    result = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True)
    if result.returncode != status:
        raise RuntimeError(f"{command} failed:\n{result.stderr}")
    seconds, peak, cpu = result.stderr.splitlines()[-1].split()
    return Cost(
        float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10), float(cpu)
    )


def side_by_side(commands: Sequence[Sequence[object]], turns: int) -> list[Cost]:
    """Each command's median time and highest peak memory. They take turns, after a warm-up."""
    costs = [[measure(command) for command in commands] for _ in range(turns + 1)][1:]
    return [
        Cost(
            statistics.median(run.seconds for run in runs),
            max(run.megabytes for run in runs),
            statistics.median(run.cpu_seconds for run in runs),
        )
        for runs in zip(*costs, strict=True)
    ]
