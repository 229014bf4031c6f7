"""Three counts on TPC-H, beside the errors that Dong et al. (2022) published for R2T."""

from collections.abc import Iterator

import dpcli
from benchmarks.harness import Row, rmse
from benchmarks.tpch import ALPHA, BY_CUSTOMER, SMALL, tables

COUNT = "SELECT COUNT(*) FROM lineitem JOIN "
ORDERS = COUNT + "orders ON l_orderkey = o_orderkey"
# The case, its query, who owns the rows, and R2T's error.
CASES = (
    (
        "Q3, by customer",
        f"{ORDERS} WHERE l_shipdate > DATE '1994-01-01' AND o_orderdate < DATE '1997-01-01'",
        BY_CUSTOMER,
        0.0209,
    ),
    (
        "Q12, by order",
        ORDERS,
        {"user_col": "orders.o_orderkey", "link": "lineitem.l_orderkey=orders.o_orderkey"},
        0.00173,
    ),
    (
        "Q20, by supplier",
        COUNT + "partsupp ON l_suppkey = ps_suppkey AND l_partkey = ps_partkey",
        {"user_col": ["partsupp.ps_suppkey", "lineitem.l_suppkey"]},
        0.0443,
    ),
)


def rows(repeats: int) -> Iterator[Row]:
    for case, query, owners, theirs in CASES:
        true = _count(query, model="none", **owners)
        found = [_count(query, alpha=ALPHA, seed=seed, **owners) for seed in range(repeats // 5)]
        error = rmse([each / true - 1 for each in found])
        measured = f"{100 * error:.2g}%, against {100 * theirs:.3g}%"
        yield Row(case, "a tenth of R2T's", measured, error <= theirs / 10)


def _count(query: str, **options) -> float:
    return dpcli.sql(query, tables(SMALL), **options).estimates[0].estimate
