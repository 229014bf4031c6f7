"""dpcli beside other libraries, at the same α and with the user as the protected unit."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import releases, rmse
from benchmarks.large_tables import large_table
from benchmarks.processes import CACHE, DPCLI, side_by_side
from benchmarks.real_tables import flights

HEADER = ("tool", "trust", "time", "memory", "RMSE, tight bounds", "RMSE, loose bounds")
ALPHA = 0.5
BOUNDS = ((-60, 180), (-2460, 2580))
FOLDER = Path(__file__).parent / "peers"
PYTHON = CACHE / "peers" / "bin" / "python"
# Label, trust, and either the peer's name or dpcli's model and method.
TOOLS = (
    ("dpcli", "central", ("user-cdp", "auto")),
    ("dpcli `--method direct`", "central", ("user-cdp", "direct")),
    ("OpenDP", "central", "opendp"),
    ("diffprivlib", "central", "diffprivlib"),
    ("python-dp", "central", "python_dp"),
    ("PipelineDP", "central", "pipeline_dp"),
    ("dpcli", "local", ("user-ldp", "auto")),
    ("pure-ldp", "local", "pure_ldp"),
)


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    install_peers()
    large, delays = large_table(5_000_000, 50_000), CACHE / "delays.csv"
    flights().select(id="tailnum", x="arr_delay").drop_nulls().write_csv(delays)
    costs = side_by_side([_command(tool, large, (0, 100), 1) for *_, tool in TOOLS], 3)
    for (label, trust, tool), cost in zip(TOOLS, costs, strict=True):
        runs = repeats * (5 if trust == "central" else 1)
        errors = (f"{_error(tool, delays, bounds, runs):.2f}" for bounds in BOUNDS)
        yield (label, trust, f"{cost.seconds:.2f} s", f"{cost.megabytes:,.0f} MB", *errors)


def install_peers() -> None:
    """In an environment of their own, because OpenDP pins an older polars."""
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", PYTHON.parents[1]], check=True)
    install = [PYTHON, "-m", "pip", "install", "-q", "-r", FOLDER / "requirements.txt"]
    subprocess.run(install, check=True, stdout=sys.stderr)


def _command(tool, table: Path, bounds, repeats: int) -> list[str]:
    if isinstance(tool, str):
        words = [PYTHON, FOLDER / "run_peer.py", tool, table, *bounds, ALPHA, repeats]
        return list(map(str, words))
    options = f"--user-col id --alpha {ALPHA} --model {tool[0]} --method {tool[1]}"
    options += " --neighbours replace"
    return [DPCLI, "mean", str(table), *options.split(), "--bounds", "{}:{}".format(*bounds)]


def _error(tool, table: Path, bounds, repeats: int) -> float:
    clipped = pl.col("x").clip(*bounds)
    truth = pl.read_csv(table).group_by("id").agg(clipped.mean())["x"].mean()
    if isinstance(tool, str):
        printed = subprocess.check_output(_command(tool, table, bounds, repeats), text=True)
        found = list(map(float, printed.split()))
    else:
        options = {"user_col": "id", "alpha": ALPHA, "model": tool[0], "method": tool[1]}
        options["neighbours"] = "replace"  # as most of the peers have it
        runs = releases("mean", table, repeats, bounds=bounds, **options)
        found = [each.estimates[0].estimate for each in runs]
    return rmse(np.array(found) - truth)
