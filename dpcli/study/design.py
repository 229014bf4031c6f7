"""From a command's options to a job, for a collector that has no table to look at."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from typing import Any

from dpcli.api.job import Command, Job, with_real_names
from dpcli.api.options import Common, check_options
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.release import Release

MODELS = (Model.USER_LDP, Model.FEDERATED)
# The options of every command that say what is estimated. The rest are about a file.
SHARED = ("alpha", "delta", "model", "user_col", "site_col", "bounds", "rows_per_user")
# Stands for the id column where none is named: in a study, a party knows who it is.
PARTY = "(party)"


class ColumnsUnknownError(Exception):
    """The options leave the columns to the table, so the parties must be asked for them."""


@dataclass(frozen=True)
class NamedColumns:
    """A header that believes every name. Each party looks the names up in its own file."""

    common: Common
    reported: Sequence[str] | None

    def find(self, name: str, flag: str) -> str:
        known = [*self.common.roles, *(self.reported or ()), *self.common.bounds.by_column]
        alike = [each for each in known if each.casefold() == name.casefold()]
        return name if name in (self.reported or ()) or not alike else alike[0]

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        if self.reported is None:
            raise ColumnsUnknownError
        taken = {name.casefold() for name in excluding}
        return [name for name in self.reported if name.casefold() not in taken]

    def holds_dates(self, column: str) -> bool:
        bounds = self.common.bounds
        return (column if column in bounds.by_column else None) in bounds.dated


def command_named(name: str) -> Command[Release]:
    return import_module(f"dpcli.api.{name.replace('-', '_')}").COMMAND


def own_options(command: Command[Release]) -> list[str]:
    parameters = signature(command.plan).parameters.values()
    return [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]


def common_of(command: Command[Release], options: Mapping[str, Any]) -> Common:
    shared: Any = {name: options.get(name) for name in SHARED}
    models = [model for model in command.models if model in MODELS]
    if shared["model"] not in (None, *models):
        raise UsageError(
            f"A study of {command.name} cannot have --model {shared['model']}. "
            f"Choose {' or '.join(models)}, where each party adds its own noise."
        )
    if shared["user_col"] is None:
        if (shared["model"] or models[0]) == Model.USER_LDP or (
            shared["site_col"] is None and shared["rows_per_user"] is not None
        ):
            shared["user_col"] = PARTY
        elif shared["site_col"] is None:
            shared["site_col"] = PARTY
    return check_options(command.name, shared, models)


def plan_job(
    command: Command[Release], options: Mapping[str, Any], reported: Sequence[str] | None
) -> Job[Release]:
    """`reported` are the parties' columns, once they have been asked."""
    common = common_of(command, options)
    header = NamedColumns(common, reported)
    own = {name: options[name] for name in own_options(command) if name in options}
    return command.plan(with_real_names(common, header), header, **own)
