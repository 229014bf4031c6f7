"""Three TPC-H queries in bare polars, without privacy: `python polars_tpch.py FOLDER NUMBER`."""

import sys
from datetime import date

import polars as pl

C = pl.col
REVENUE = C("l_extendedprice") * (1 - C("l_discount"))
IN_1994 = (date(1994, 1, 1), date(1994, 12, 31))


def table(name):
    return pl.scan_csv(f"{sys.argv[1]}/{name}.csv", try_parse_dates=True)


def joined(rows, *steps):
    for name, left, right in steps:
        rows = rows.join(table(name), left_on=left, right_on=right, coalesce=False)
    return rows


def first():
    rows = table("lineitem").filter(C("l_shipdate") <= date(1998, 9, 2))
    return rows.group_by("l_returnflag", "l_linestatus").agg(
        C("l_quantity", "l_extendedprice").sum().name.suffix("_sum"),
        C("l_quantity", "l_extendedprice", "l_discount").mean(),
        pl.len(),
        revenue=REVENUE.sum(),
        charge=(REVENUE * (1 + C("l_tax"))).sum(),
    )


def fifth():
    rows = joined(
        table("region"),
        ("nation", "r_regionkey", "n_regionkey"),
        ("customer", "n_nationkey", "c_nationkey"),
        ("orders", "c_custkey", "o_custkey"),
        ("lineitem", "o_orderkey", "l_orderkey"),
        ("supplier", ["l_suppkey", "n_nationkey"], ["s_suppkey", "s_nationkey"]),
    )
    kept = rows.filter(C("r_name") == "ASIA", C("o_orderdate").is_between(*IN_1994))
    return kept.group_by("n_name").agg(REVENUE.sum())


def twelfth():
    rows = joined(table("orders"), ("lineitem", "o_orderkey", "l_orderkey")).filter(
        C("l_shipmode").is_in(["MAIL", "SHIP"]),
        C("l_commitdate") < C("l_receiptdate"),
        C("l_shipdate") < C("l_commitdate"),
        C("l_receiptdate").is_between(*IN_1994),
    )
    is_high = C("o_orderpriority").is_in(["1-URGENT", "2-HIGH"])
    return rows.group_by("l_shipmode").agg(high=is_high.sum(), low=(~is_high).sum())


print({"1": first, "5": fifth, "12": twelfth}[sys.argv[2]]().collect())
