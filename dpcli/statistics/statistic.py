"""What a statistic declares, and the options that all of them take."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar, Generic, cast

from dpcli.core.bounds import BoundsOption, parse_bounds
from dpcli.core.budget import ALPHA, DELTA, Amount, Budget, parse_budget
from dpcli.core.errors import UsageError
from dpcli.core.kinds import Kind
from dpcli.core.models import METHODS, Model
from dpcli.core.numbers import SEED, between, whole
from dpcli.core.options import DATA, METHOD, PRIVACY, READING, as_given, of_type, option
from dpcli.core.periods import check_zone
from dpcli.core.protection import Neighbours
from dpcli.core.release import Record, Release
from dpcli.core.request import ReadOptions
from dpcli.core.selection import Grouping, check_condition, parse_derived
from dpcli.core.view import View
from dpcli.statistics.common import Common

if TYPE_CHECKING:
    from dpcli.statistics.header import Header
    from dpcli.statistics.job import Job

TRUSTED_MODELS = tuple(model for model in Model if not model.is_local)


def _amount(flag: str, given: Any) -> Any:
    """A fraction stays exact."""
    number = (DELTA if flag == "--delta" else ALPHA).read(flag, given)
    return given if isinstance(given, Fraction) else number


@dataclass(frozen=True, kw_only=True)
class RunOptions(ReadOptions):
    """Whom a run protects, and at what cost."""

    name: ClassVar[str]
    models: ClassVar[tuple[Model, ...]] = tuple(Model)

    user_col: str | None = option("C", DATA, "Who a row belongs to.")
    site_col: str | None = option("C", DATA, "Where a row is held.")
    bounds: BoundsOption = option(
        "[C=]LO:HI",
        DATA,
        "Clip values to this range. Repeatable.",
        repeatable=True,
        all_at_once=True,
        check=as_given,
    )
    where: str | Sequence[str] | None = option(
        "COND",
        DATA,
        "Keep rows: C=A,B, 'C>=V' or a SQL condition. Repeatable.",
        repeatable=True,
        check=check_condition,
    )
    derive: str | Sequence[str] | Mapping[str, str] | None = option(
        "NAME=EXPR",
        DATA,
        "A new column, in SQL: 'late=delay > 15'. Repeatable.",
        repeatable=True,
        all_at_once=True,
        check=parse_derived,
    )
    time_zone: str | None = option(
        "Z", READING, "Convert times that have an offset, as to UTC.", check=check_zone
    )
    rows_per_user: float | None = option(
        "T",
        DATA,
        "A user's usual number of rows. Default: estimated privately.",
        number=between("1", "1e18", "50"),
    )
    alpha: Amount | None = option(
        "A", PRIVACY, "The run's budget. Smaller is more private.", check=_amount, alias="--epsilon"
    )
    epsilon: Amount | None = None
    delta: Amount | None = option("D", PRIVACY, "Allow Gaussian noise. Default: 0.", check=_amount)
    model: str | None = option(
        "M",
        PRIVACY,
        f"Whom to trust: {', '.join(Model)}. Default: user-cdp; with --site-col, federated.",
        choices=[*map(str, Model)],
    )
    neighbours: str | None = option(
        "N",
        PRIVACY,
        "Hide that a unit is there (add-remove, the default), or only its cells (replace).",
        choices=[*map(str, Neighbours)],
    )
    ledger: str | os.PathLike[str] | None = option(
        "FILE",
        PRIVACY,
        "Charge the run here. Default: $DPCLI_LEDGER.",
        check=of_type(str | os.PathLike, "a path"),
        not_in_study="each party charges its own. Give it to study answer",
    )
    label: str | None = option(
        "TEXT",
        PRIVACY,
        "The run's name in the ledger.",
        not_in_study="the collector has no ledger. Drop it",
    )
    seed: int | None = option(
        "N",
        PRIVACY,
        "The same output each time, for tests. Not private.",
        number=SEED,
        not_in_study="the parties draw their own noise. Drop it",
    )

    def relies_on_rows(self, model: Model) -> bool:
        """Whether T shapes the method, and not only the rate that is printed beside it."""
        return False

    @property
    def selects(self) -> bool:
        """Whether it is about some rows or groups, so that the number of units is of no use."""
        return bool(self.where)

    @property
    def user_column(self) -> str | None:
        return self.user_col

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return ()

    def common(self, of_ledger: Neighbours | None = None, in_study: bool = False) -> Common:
        model = Model(self.model or (Model.FEDERATED if self.site_col else Model.USER_CDP))
        if model not in self.models:
            choices = ", ".join(self.models)
            raise UsageError(f"{self.name} has no --model {model}. Choose from {choices}.")
        neighbours = self._neighbours(model, of_ledger, in_study)
        common = Common(
            command=self.name,
            model=model,
            budget=self._budget(model),
            user_col=self.user_column,
            site_col=self.site_col,
            bounds=parse_bounds(self.bounds),
            rows_per_user=self.rows_per_user,
            seed=self.seed,
            neighbours=neighbours,
            hides_sizes=model.is_trusted and (neighbours == Neighbours.ADD_REMOVE or self.selects),
            relies_on_rows=self.relies_on_rows(model),
            one_site_each=self.model is None and bool(self.user_col and self.site_col),
            where=cast("Any", self.where or ()),
            by=self.groupings,
            derived=cast("Any", self.derive or ()),
            time_zone=self.time_zone,
        )
        if self.join is not None and common.budget and common.user_col and not common.by_user:
            raise UsageError(
                f"--join gives all of a user's rows the same cells, and --model {model} protects "
                "single rows.\nUse --model user-cdp or user-ldp, or federated with --site-col."
            )
        return common

    def _neighbours(self, model: Model, of_ledger: Neighbours | None, in_study: bool) -> Neighbours:
        # Each site adds noise, so every error bar tells how many there are. A study lists its
        # parties beforehand; on a file, users who stand in as sites are counted from the table.
        counts_users = model == Model.FEDERATED and self.site_col is None and not in_study
        if model.is_trusted and not counts_users:
            return Neighbours(self.neighbours or of_ledger or Neighbours.ADD_REMOVE)
        if model == Model.NONE and self.neighbours is not None:
            raise UsageError(
                "--model none protects nobody. Drop --neighbours, or choose a private model."
            )
        if self.neighbours == Neighbours.ADD_REMOVE:
            central = Model.ITEM_CDP if model == Model.ITEM_LDP else Model.USER_CDP
            raise UsageError(
                f"Under --model {model} it shows how many add noise, so --neighbours add-remove "
                f"cannot hold.\nDrop it, or use --model {central}."
            )
        return Neighbours.REPLACE

    def _budget(self, model: Model) -> Budget | None:
        alpha, epsilon, delta = self.alpha, self.epsilon, self.delta
        if alpha is not None and epsilon is not None:
            raise UsageError("--epsilon is another name for --alpha. Give only one.")
        alpha = epsilon if alpha is None else alpha
        if model == Model.NONE:
            if alpha is not None or delta:
                flag = "--delta" if alpha is None else "--alpha"
                raise UsageError(
                    f"--model none adds no noise. Drop {flag}, or choose a private model."
                )
            return None
        if alpha is None:
            raise UsageError(f"--model {model} needs a privacy budget, such as --alpha 1.")
        budget = parse_budget(alpha, delta or 0)
        if budget.delta and model.is_local:
            raise UsageError(
                f"--model {model} is private with δ = 0 and has no use for --delta. Drop it."
            )
        return budget


def method_option(methods: Sequence[str] = METHODS) -> Any:
    return option("M", METHOD, f"{', '.join(methods)}.", "auto", choices=methods)


@dataclass(frozen=True, kw_only=True)
class Statistic(RunOptions, Generic[Record]):
    """A subclass's fields are its flags and its keywords, and its docstring is its help.

    Its module must load without numpy, so it imports its estimators where it uses them.
    """

    summary: ClassVar[str]  # for the list of commands
    record: ClassVar[type[Release]] = Release
    view: ClassVar[View[Any]]

    method: str = method_option(("auto",))
    rounds: int | None = option(
        "R", METHOD, "Ask the parties at most R times.", number=whole(3, least=1)
    )

    def common(self, of_ledger: Neighbours | None = None, in_study: bool = False) -> Common:
        common = super().common(of_ledger, in_study)
        if self.rounds is not None and common.budget is None:
            raise UsageError("--model none asks nobody. Drop --rounds.")
        return replace(common, rounds=self.rounds)

    def job(self, common: Common, table: "Header") -> "Job":
        """`plan`, with the derived columns beside the table's, and every expression checked."""
        from dpcli.expressions.formulas import formulas_of
        from dpcli.statistics.header import WithDerived

        header = WithDerived(table, common.derived, common.time_zone)
        truths = tuple(name for name, kind in header.kinds.items() if kind == Kind.BOOLEAN)
        job = self.plan(replace(common, truths=truths), header)
        formulas_of(job.request, table)
        return job

    @abstractmethod
    def plan(self, common: Common, header: "Header") -> "Job":
        """From the options and the names of the columns alone, so that a study can do it too."""

    def check_figure(self) -> None:
        """Refuse `--plot` where there is nothing to draw."""
        if self.view.figure is None:
            raise UsageError(f"{self.name} has no figure. Drop --plot.")


def columns_option(help: str) -> Any:
    return option("C", DATA, help, repeatable=True)


def check_method(model: Model, method: str) -> None:
    if model == Model.NONE and method not in ("auto", "direct"):
        raise UsageError(f"--model none adds no noise, so --method {method} has no use. Drop it.")
