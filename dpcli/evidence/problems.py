"""For each problem of `simulate`: the command that solves it, and the data that it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.random import Generator

from dpcli.core.request import Request
from dpcli.evidence import populations
from dpcli.evidence.populations import Population
from dpcli.evidence.stand_in import numbered, site_names
from dpcli.rates import Sizes

# The grid on which a density's or a curve's squared error is integrated.
POINTS = 1025


@dataclass(frozen=True)
class Call:
    """A command's columns and options, but for the model and the budget."""

    command: str
    columns: list[str]
    own: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=lambda: {"bounds": "-1:1"})


@dataclass(frozen=True)
class Problem:
    call: Callable[[Sizes], Call]
    population: Callable[[Sizes, Request, Generator], Population]
    defaults: dict[str, Any]
    across_sites: bool = False  # then it is for `federated` alone
    has_methods: bool = False
    has_plan: bool = False  # in one dimension, `rate` gives its expected error


def _mean(sizes: Sizes) -> Call:
    if sizes.dim > 1 and sizes.ball == "l2":
        return Call("mean", numbered("x", sizes.dim), {"ball": "l2", "radius": 1}, {})
    return Call("mean", numbered("x", sizes.dim))


def _sparse_mean(sizes: Sizes) -> Call:
    return Call("sparse-mean", numbered("x", sizes.dim), {"sparsity": sizes.sparsity})


def _density(sizes: Sizes) -> Call:
    own = {"smoothness": sizes.smoothness, "points": POINTS}
    return Call("density", ["x"], own, {"bounds": "0:1"})


def _curve(sizes: Sizes) -> Call:
    own = {"time_col": "t", "smoothness": sizes.smoothness, "points": POINTS}
    return Call("curve", ["t", "y"], own, {"bounds": ["t=0:1", "y=-1:1"], "user_col": "id"})


def _transfer_mean(sizes: Sizes) -> Call:
    return Call("mean", ["x"], {"target": site_names(int(sizes.users))[0]})


def _regress(sizes: Sizes) -> Call:
    own = _transfer_mean(sizes).own | {"value_col": "y", "sparsity": sizes.sparsity}
    features = numbered("x", sizes.dim)
    return Call("regress", [*features, "y"], own | {"feature_col": features})


USERS = {"users": "4000", "rows_per_user": "1,10,100,1000", "alpha": "1"}
SITES = {"users": "10", "rows_per_user": "1e2,1e3,1e4,1e5", "alpha": "1"}
SPARSE = {"dim": 64, "sparsity": 4}

PROBLEMS = {
    "mean": Problem(_mean, populations.mean, USERS, has_methods=True, has_plan=True),
    "sparse-mean": Problem(_sparse_mean, populations.sparse_mean, USERS | SPARSE, has_methods=True),
    "density": Problem(_density, populations.density, USERS | {"users": "1000"}),
    "curve": Problem(_curve, populations.curve, SITES | {"points_per_curve": 4}, True),
    "transfer-mean": Problem(_transfer_mean, populations.transfer_mean, SITES, True),
    "regress": Problem(_regress, populations.regression, SITES | {"dim": 5}, True),
    "sparse-regress": Problem(_regress, populations.regression, SITES | SPARSE, True),
}
