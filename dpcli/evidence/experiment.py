"""The options of `simulate`, checked, with a default for each that is left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from dpcli.core.budget import parse_budget
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.models import METHODS, Model, parse_model
from dpcli.core.options import flag
from dpcli.evidence.problems import PROBLEMS
from dpcli.rates import Sizes, minimax_rate
from dpcli.rates.options import STUDY, parse_list, parse_number, parse_sizes

# Beyond these, a population's own table would fill the memory.
LIMITS = {"users": 10**12, "dim": 20_000, "points_per_curve": 1000}
MOST_FEATURES = 1000


@dataclass(frozen=True)
class Experiment:
    problem: str
    methods: list[str]
    models: list[Model]
    fixed: dict[str, Any]  # the sizes that are the same throughout
    grid: list[Sizes]


def parse_experiment(
    problem: str, method: str, model: str | None, typed: Mapping[str, str | None]
) -> Experiment:
    if problem == "cover":
        raise UsageError("cover is a bound and has no estimator. Try: simulate mean --method vote")
    chosen = PROBLEMS[check_choice("PROBLEM", problem, PROBLEMS)]
    methods = parse_list(method, partial(check_choice, "--method", known=METHODS))
    if methods != ["auto"] and not chosen.has_methods:
        raise UsageError(f"{problem} has only one method. Drop --method.")
    given = _with_defaults({k: v for k, v in typed.items() if v is not None}, chosen.defaults)
    users, rows, alphas = (
        parse_list(given.pop(name), partial(parse_number, name)) for name in STUDY
    )
    # Any estimator with a curator or sites can use δ, even where its rate does not show it.
    delta = parse_number("delta", given.pop("delta", 0))
    fixed: dict[str, Any] = parse_sizes(problem, given | {"users": 1}) | {"delta": delta}
    fixed = {name: size for name, size in fixed.items() if name not in STUDY}
    grid = [
        Sizes(count, each, alpha, **fixed) for count, alpha, each in product(users, alphas, rows)
    ]
    for sizes in grid:
        _check_sizes(problem, sizes)
    return Experiment(problem, methods, _models(problem, model, methods, grid[0]), fixed, grid)


def _with_defaults(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    sizes = defaults | given
    # A default must not clash with a size that was typed.
    if "sparsity" in defaults and "sparsity" not in given:
        sizes["sparsity"] = min(sizes["sparsity"], parse_number("dim", sizes["dim"]))
    elif "sparsity" in defaults and "dim" not in given:
        sizes["dim"] = max(sizes["dim"], 4 * parse_number("sparsity", sizes["sparsity"]))
    return sizes


def _check_sizes(problem: str, sizes: Sizes) -> None:
    parse_budget(sizes.alpha or 0, sizes.delta)
    limits = LIMITS | ({"dim": MOST_FEATURES} if problem.endswith("regress") else {})
    for name, most in limits.items():
        if getattr(sizes, name) > most:
            raise UsageError(f"simulate {problem} takes {flag(name)} up to {most:,}. Lower it.")
    for name in ("rows_per_user", "points_per_curve"):
        if getattr(sizes, name) % 1 > 0:
            raise UsageError(f"simulate draws whole rows. Give {flag(name)} a whole number.")


def _models(problem: str, typed: str | None, methods: list[str], sizes: Sizes) -> list[Model]:
    """By default, those that have a rate."""
    if typed is None:
        models = [model for model in Model if minimax_rate(problem, model, sizes)]
    else:
        models = parse_list(typed, parse_model)
    if PROBLEMS[problem].across_sites and models != [Model.FEDERATED]:
        raise UsageError(f"{problem} is simulated across sites. Use --model federated, or drop it.")
    if models == [Model.NONE] and methods not in (["auto"], ["direct"]):
        raise UsageError("--model none adds no noise, so --method has no use. Drop it.")
    if sizes.delta and all(model.is_local or model == Model.NONE for model in models):
        raise UsageError("Only central and federated models use --delta. Name one, or drop it.")
    return models
