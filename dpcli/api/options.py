"""The options that every estimating command takes, and the checks that need no data."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypedDict

from dpcli.core.bounds import BoundsOption, DeclaredBounds, parse_bounds
from dpcli.core.budget import Amount, Budget, parse_budget
from dpcli.core.errors import UsageError
from dpcli.core.models import Model, parse_model
from dpcli.core.request import Progress, ReadOptions

Names = str | Sequence[str] | None


class Options(TypedDict, total=False):
    """Keywords named after the flags. None is the same as leaving one out."""

    alpha: Amount | None
    epsilon: Amount | None
    delta: Amount | None
    model: str | None
    user_col: str | None
    site_col: str | None
    bounds: BoundsOption
    rows_per_user: float | None
    seed: int | None
    ledger: str | os.PathLike[str] | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    skip_rows: int | None
    missing: Names
    cluster: str | None
    progress: Progress | None


@dataclass(frozen=True)
class Common:
    """The shared options, checked."""

    model: Model
    budget: Budget | None  # None under the model `none`
    user_col: str | None
    site_col: str | None
    bounds: DeclaredBounds
    rows_per_user: float | None
    seed: int | None

    @property
    def users_are_sites(self) -> bool:
        return self.model == Model.FEDERATED and self.site_col is None

    @property
    def by_user(self) -> bool:
        """Whether the protected unit is a user, not a row."""
        by_row = self.model in (Model.ITEM_LDP, Model.ITEM_CDP) or self.users_are_sites
        return self.user_col is not None and not by_row

    @property
    def roles(self) -> list[str]:
        """The columns that are ids, and so never values."""
        return [name for name in (self.user_col, self.site_col) if name is not None]


def check_options(command: str, options: Options, models: Sequence[Model]) -> Common:
    """`models` are those that the command has, the default first."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(
            f"{command.replace('-', '_')}() got an unexpected keyword argument {name!r}"
        )
    typed = options.get("model")
    model = models[0] if typed is None else parse_model(typed)
    if model not in models:
        raise UsageError(f"{command} has no --model {model}. Choose from {', '.join(models)}.")
    common = Common(
        model=model,
        budget=_budget(model, options),
        user_col=options.get("user_col"),
        site_col=options.get("site_col"),
        bounds=parse_bounds(options.get("bounds")),
        rows_per_user=_rows_per_user(options),
        seed=whole_number("--seed", options.get("seed"), least=0),
    )
    _check_roles(common)
    return common


def read_options(options: Options) -> ReadOptions:
    return ReadOptions(
        separator=options.get("separator"),
        decimal=options.get("decimal"),
        encoding=options.get("encoding"),
        skip_rows=options.get("skip_rows"),
        missing=as_names(options.get("missing")),
        cluster=options.get("cluster"),
        progress=options.get("progress"),
    )


def as_names(names: Names) -> tuple[str, ...]:
    """A repeatable option, which Python callers may give as one string."""
    return (names,) if isinstance(names, str) else tuple(names or ())


def whole_number(
    flag: str, number: int | None, least: int = 1, most: float = math.inf
) -> int | None:
    """`number`, if it is None or a whole number in range."""
    if number is not None and not (isinstance(number, Integral) and least <= number <= most):
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise UsageError(f"{flag} must be a whole number {allowed}, not {number}.")
    return None if number is None else int(number)


def check_sole_method(command: str, method: str | None) -> None:
    """A command with one method still takes `auto`, which scripts pass to every command."""
    if method not in (None, "auto"):
        raise UsageError(f"{command} has only one method. Drop --method {method}.")


def _budget(model: Model, options: Options) -> Budget | None:
    alpha, epsilon, delta = options.get("alpha"), options.get("epsilon"), options.get("delta")
    if alpha is not None and epsilon is not None:
        raise UsageError("--epsilon is another name for --alpha. Give only one.")
    alpha = epsilon if alpha is None else alpha
    if model == Model.NONE:
        if alpha is not None or delta:
            flag = "--delta" if alpha is None else "--alpha"
            raise UsageError(f"--model none adds no noise. Drop {flag}, or choose a private model.")
        return None
    if alpha is None:
        raise UsageError(f"--model {model} needs a privacy budget, such as --alpha 1.")
    budget = parse_budget(alpha, delta or 0)
    if budget.delta and model.is_local:
        raise UsageError(
            f"--model {model} is private with δ = 0 and has no use for --delta. Drop it."
        )
    return budget


def _rows_per_user(options: Options) -> float | None:
    rows = options.get("rows_per_user")
    if rows is None:
        return None
    if not 1 <= rows <= 1e18:
        raise UsageError(f"--rows-per-user must be a number from 1 to 1e18, not {rows:g}.")
    if options.get("user_col") is None:
        raise UsageError("--rows-per-user describes users. Add --user-col, or drop it.")
    return rows


def _check_roles(common: Common) -> None:
    model = common.model
    if common.site_col is not None and model not in (Model.FEDERATED, Model.NONE):
        raise UsageError(
            f"--model {model} has no sites. Drop --site-col, or use --model federated."
        )
    if model in (Model.USER_LDP, Model.USER_CDP) and common.user_col is None:
        by_row = model.replace("user", "item")
        raise UsageError(
            f"--model {model} needs --user-col, the column that says whose a row is.\n"
            f"If each person has one row, use --model {by_row}."
        )
    if model == Model.FEDERATED and not common.roles:
        raise UsageError(
            "--model federated needs --site-col, or --user-col if users are the sites."
        )
