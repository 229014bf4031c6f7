"""The aggregates that a query may have."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from dpcli.core.errors import UsageError
from dpcli.core.wording import quoted
from dpcli.expressions.record import Expression, call, constant
from dpcli.expressions.relations import Measure

FUNCTIONS = {
    "Sum": "sum",
    "Avg": "mean",
    "Min": "min",
    "Max": "max",
    "Corr": "correlation",
    **dict.fromkeys(("Count", "CountIf"), "count"),
    **dict.fromkeys(("Variance", "Stddev", "StddevSamp"), "variance"),
    **dict.fromkeys(("Median", "PercentileCont"), "quantile"),
}
KNOWN = "COUNT, SUM, AVG, VARIANCE, STDDEV, MEDIAN, QUANTILE_CONT or CORR"
WRAPPERS = (exp.Filter, exp.WithinGroup)


def is_aggregate(node: Any) -> bool:
    return isinstance(node, (exp.AggFunc, *WRAPPERS))


def has_aggregate(tree: Any) -> bool:
    """Outside its subqueries."""
    return any(map(is_aggregate, tree.walk(prune=lambda node: isinstance(node, exp.Query))))


def measure_of(node: Any, value_of: Callable[[Any], Expression]) -> tuple[Measure, bool]:
    """As it was written, and whether its root is wanted."""
    shown, test, order = quoted(node.sql("duckdb")), constant(True), []
    if isinstance(node, exp.Filter):
        node, test = node.this, value_of(node.expression.this)
    if isinstance(node, exp.WithinGroup):
        node, order = node.this, node.expression.expressions
    name = type(node).__name__
    trees = [each for each in node.iter_expressions() if not isinstance(each, exp.Star)]
    if order:
        trees = [each.this for each in order if not each.args.get("desc")] + trees
    is_distinct = bool(trees) and isinstance(trees[0], exp.Distinct)
    trees = trees[0].expressions if is_distinct else trees
    counts = {"Count": (0, 1), "Corr": (2,), "PercentileCont": (2,)}.get(name, (1,))
    if name not in FUNCTIONS or len(trees) not in counts or (is_distinct and name != "Count"):
        raise UsageError(f"{shown} is not supported. Use {KNOWN}.")
    operands = list(map(value_of, trees))
    if FUNCTIONS[name] == "count":
        return _count(name, operands, test, is_distinct), False
    share = (
        _share(operands.pop()) if name == "PercentileCont" else 0.5 if name == "Median" else None
    )
    if test != constant(True):
        operands = [call("case", test, each, constant(None)) for each in operands]
    return Measure(FUNCTIONS[name], tuple(operands), share), name.startswith("Stddev")


def _count(name: str, operands: list[Expression], test: Expression, is_distinct: bool) -> Measure:
    tests = [test] if test != constant(True) else []
    for value in operands:
        if is_distinct:
            if value.operator == "case" and value.operands[2:] == (constant(None),):
                value, tests = value.operands[1], [*tests, value.operands[0]]
            return Measure("distinct", (value, call("and", *tests) if tests else test))
        if name == "CountIf":
            tests.append(value)
        elif value.operator != "constant" or value.value is None:
            tests.append(call("not", call("is_null", value)))
    return Measure("count", (call("and", *tests) if tests else test,))


def _share(share: Expression) -> float:
    if not isinstance(share.value, float) or not 0 < share.value < 1:
        raise UsageError("QUANTILE_CONT takes one share between 0 and 1, such as 0.9.")
    return share.value
