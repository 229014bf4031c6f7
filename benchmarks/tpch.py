"""The 22 queries of TPC-H at scale factor 0.125, each with its error or its refusal."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import dpcli
from benchmarks.processes import CACHE

HEADER = ("query", "median error", "intervals that hold, or why it is refused")
QUERIES = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8").split("\n\n")[1:]
BY_CUSTOMER = {
    "user_col": ["customer.c_custkey"],
    "link": ["orders.o_custkey=customer.c_custkey", "lineitem.l_orderkey=orders.o_orderkey"],
    "public": ["supplier", "part", "partsupp", "nation", "region"],
}
SMALL, ALPHA = 0.125, 0.8
# Nothing public lists the groups of these.
CHOOSE_KEYS = (1, 4, 9, 13)


def tables(scale: float) -> list[Path]:
    folder = CACHE / f"tpch-{scale}"
    if not folder.exists():
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, "csv", "-s", str(scale), f"--output-dir={folder}"], check=True)
    return sorted(folder.glob("*.csv"))


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    refused: dict[str, list[str]] = {}
    for number, query in enumerate(QUERIES, 1):
        try:
            yield (f"Q{number}", *_error(query, number in CHOOSE_KEYS, max(repeats // 40, 1)))
        except dpcli.UsageError as error:
            refused.setdefault(str(error).split(".")[0], []).append(f"Q{number}")
    for reason, names in refused.items():
        yield ", ".join(names), "refused", reason


def _error(query: str, choose_keys: bool, runs: int) -> tuple[str, str]:
    plain = _figures(query, model="none")
    errors, held = [], []
    for seed in range(runs):
        found = _figures(query, alpha=ALPHA, delta=1e-6 if choose_keys else None, seed=seed)
        for key in found.keys() & plain.keys():
            true, (lo, hi) = plain[key].estimate, found[key].interval
            errors.append(abs(found[key].estimate / true - 1) if true else np.inf)
            held.append(lo <= true <= hi)
    lost = ", all marked as lost" if all(each.lost for each in found.values()) else ""
    return f"{100 * np.median(errors):.3g}%", f"{np.mean(held):.0%} of {len(held)}{lost}"


def _figures(query: str, **options) -> dict:
    release = dpcli.sql(query, tables(SMALL), **BY_CUSTOMER, **options)
    return {(each.name, str(each.group)): each for each in release.estimates}
