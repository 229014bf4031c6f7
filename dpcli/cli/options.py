"""The options that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

import typer

from dpcli.cli.output import FORMATS
from dpcli.core.models import Model

Command = TypeVar("Command", bound=Callable[..., None])

DATA, PRIVACY, METHOD, OUTPUT, READING = "Data", "Privacy", "Method", "Output", "Reading the file"


def option(
    flags: str, metavar: str, panel: str, help: str, choices: Iterable[str] = (), **more: Any
) -> Any:
    """An option in a help panel. `choices` only feed shell completion: the library checks them."""
    if names := list(choices):
        more["autocompletion"] = lambda: names
    return typer.Option(*flags.split(), metavar=metavar, rich_help_panel=panel, help=help, **more)


Files = Annotated[
    list[str], typer.Argument(metavar="FILE", help="Tables to read; - is standard input.")
]
Format = Annotated[str, option("--format", "F", OUTPUT, "table, json, csv or plain.", FORMATS)]
Plot = Annotated[str | None, option("--plot", "FILE", OUTPUT, "Also draw a PNG or SVG figure.")]
UserColumn = Annotated[str | None, option("--user-col", "C", DATA, "Who a row belongs to.")]
BoundsList = Annotated[
    list[str] | None,
    option("--bounds", "[C=]LO:HI", DATA, "Clip values to this range. Repeatable."),
]
Target = Annotated[
    str | None, option("--target", "SITE", METHOD, "Estimate for this site, borrowing from others.")
]
SoleMethod = Annotated[str | None, option("--method", "M", METHOD, "Only auto.", ["auto"])]

ESTIMATING = {
    "user_col": UserColumn,
    "site_col": Annotated[str | None, option("--site-col", "C", DATA, "Where a row is held.")],
    "bounds": BoundsList,
    "rows_per_user": Annotated[
        float | None,
        option("--rows-per-user", "T", DATA, "Declare T, so that row counts stay unpublished."),
    ],
    "alpha": Annotated[
        float | None,
        option("--alpha --epsilon", "A", PRIVACY, "The run's budget. Smaller is more private."),
    ],
    "delta": Annotated[
        float | None, option("--delta", "D", PRIVACY, "Allow Gaussian noise. Default: 0.")
    ],
    "model": Annotated[
        str | None,
        option("--model", "M", PRIVACY, f"Whom to trust: {', '.join(Model)}.", map(str, Model)),
    ],
    "ledger": Annotated[
        str | None,
        option("--ledger", "FILE", PRIVACY, "Charge the run here. Default: $DPCLI_LEDGER."),
    ],
    "seed": Annotated[
        int | None, option("--seed", "N", PRIVACY, "Repeatable output for tests. Not private.")
    ],
}

DIALECT = {
    "separator": Annotated[
        str | None, option("--separator", "S", READING, "Between fields: , ; | or tab.")
    ],
    "decimal": Annotated[str | None, option("--decimal", "D", READING, "Decimal mark: . or ,")],
    "encoding": Annotated[
        str | None, option("--encoding", "E", READING, "Such as utf-8 or windows-1252.")
    ],
    "skip_rows": Annotated[
        int | None, option("--skip-rows", "N", READING, "Lines above the header.")
    ],
    "missing": Annotated[
        list[str] | None, option("--missing", "TEXT", READING, "Marks a missing cell. Repeatable.")
    ],
}

CLUSTER = {
    "cluster": Annotated[
        str | None, option("--cluster", "ADDRESS", READING, "Read the files on a Dask cluster.")
    ],
}


def with_options(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these groups of options. It receives them in its `**options`."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for group in groups
            for name, kind in group.items()
        ]
        # Help panels stand in the order of their first option, so the shared ones come first.
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own]
        first = len(groups[0])
        ordered = [*shared[:first], *parameters, *shared[first:]]
        command.__signature__ = signature.replace(parameters=ordered)  # type: ignore[attr-defined]
        return command

    return extend
