"""Peak memory of every command under every model."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from benchmarks.large_tables import KEYS, SITES, five_columns
from benchmarks.processes import CACHE, DPCLI, Cost, measure
from dpcli.statistics import STATISTICS

ROWS, USERS = 10_000_000, 100_000
X, FEW = "--value-col x --bounds 0:100", f"--by site=1..{SITES}"
T_AND_X = "--value-col x --bounds x=0:100 --bounds t=0:1"
COMMANDS = {
    "mean": X,
    "count": FEW,
    "sum": f"--value-col x {FEW}",
    "quantile": X,
    "histogram": "--value-col x --bins 0,20,40,60,80,100",
    "sparse-mean": "--key-col g --keys keys.txt --sparsity 3",
    "density": X,
    "curve": f"--time-col t {T_AND_X}",
    "regress": f"--feature-col t --feature-col g --bounds g=0:{KEYS} {T_AND_X}",
    "report": "",
}
PLAN = f"""
[[statistic]]
name = "rows"
command = "count"
[[statistic]]
name = "mean"
command = "mean"
value_col = "x"
bounds = "0:100"
by = "site=1..{SITES}"
"""
BY_USER = "--user-col id --alpha 1"
MODELS = {
    "`none`": "none --user-col id",
    "`user-ldp`": f"user-ldp {BY_USER}",
    "`item-ldp`": "item-ldp --user-col id --alpha 1",
    "`user-cdp`": f"user-cdp {BY_USER}",
    "`item-cdp`": "item-cdp --user-col id --alpha 1",
    "`federated`": f"federated --site-col site {BY_USER}",
    "by row": "federated --site-col site --alpha 1",
    "users as sites": f"federated {BY_USER}",
}
OTHERS = {"inspect": ["`none`"], "study answer": ["`user-ldp`", "`federated`"]}
HEADER = ("command", *MODELS)


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    return grid(_cell)


def grid(cell: Callable[[str, str], str]) -> Iterator[tuple[str, ...]]:
    """A row for each command, with a cell for each model that it offers."""
    for command in (*COMMANDS, *OTHERS):
        cells = (cell(command, model) if _offers(command, model) else "" for model in MODELS)
        yield (f"`{command}`", *cells)


def _offers(command: str, model: str) -> bool:
    if command in OTHERS:
        return model in OTHERS[command]
    return command == "report" or MODELS[model].split()[0] in STATISTICS[command].models


def _cell(command: str, model: str) -> str:
    return f"{cost(command, model, ROWS).megabytes:,.0f}"


@cache
def cost(command: str, model: str, rows: int) -> Cost:
    table, plan, keys = five_columns(rows, USERS), CACHE / "two.toml", CACHE / "keys.txt"
    if command == "inspect":
        return measure([DPCLI, command, table, "--user-col", "id", "--by", "g"])
    if command == "study answer":
        return _answer(table, model)
    plan.write_text(PLAN)
    keys.write_text("\n".join(map(str, range(1, KEYS + 1))))
    words = [keys if word == keys.name else word for word in COMMANDS[command].split()]
    files = [plan, table] if command == "report" else [table]
    return measure([DPCLI, command, *files, *words, "--model", *MODELS[model].split()])


def _answer(table: Path, model: str) -> Cost:
    """The first round of a study of a median, with all parties answering from one file."""
    local = model == "`user-ldp`"
    names = [f"u{each}" for each in range(USERS)] if local else map(str, range(1, SITES + 1))
    with tempfile.TemporaryDirectory() as scratch:
        folder, parties, ledger = (Path(scratch, each) for each in ("study", "parties", "ledger"))
        parties.write_text("\n".join(names))
        options = f"{X} --model {MODELS[model]}".split()
        unit = ["user"] if local else ["user-at-site", "--user-col", "id"]
        measure([DPCLI, "ledger", "init", ledger, "--alpha", "1", "--protects", *unit])
        measure([DPCLI, "study", "open", folder, "quantile", "--parties", parties, *options])
        own = ["--party-col", "id" if local else "site", "--ledger", ledger]
        return measure([DPCLI, "study", "answer", folder, table, *own])
