"""`dpcli ledger`."""

from typing import Annotated, Any

import typer

from dpcli.cli import output
from dpcli.cli.help import Command, Group
from dpcli.cli.options import Explain, Format, flags
from dpcli.cli.output import check_format, write_facts, write_record
from dpcli.cli.showing import show_stored
from dpcli.core.budget import ALPHA, Budget, parse_amount, parse_budget
from dpcli.core.errors import UsageError, check_choice
from dpcli.core.numbers import whole
from dpcli.core.options import OUTPUT, PRIVACY
from dpcli.core.protection import Neighbours, Protection, Unit
from dpcli.privacy.period_cap import UNITS, PeriodCap
from dpcli.render.ledger import runs_table, summary

RUNS_IN_TABLE = 30
RUN_COLUMNS = ("run", "time", "command", "alpha", "delta", "study", "parties", "label", "in_period")
PERIOD_COLUMNS = ("period", "period_alpha")
UNIT_NAMES = (Unit.USER, Unit.ROW, Unit.USER_AT_SITE)

ledger = typer.Typer(
    cls=Group,
    help="Keep a privacy budget across runs.",
    epilog="Example: dpcli ledger init my.db --alpha 2",
)
LedgerFile = Annotated[
    str, typer.Argument(metavar="FILE", envvar="DPCLI_LEDGER", help="The ledger.")
]


@ledger.command("init", cls=Command)
def init(
    file: LedgerFile,
    alpha: Annotated[str, flags("--alpha --epsilon", "A", PRIVACY, "The cap on all runs.")],
    delta: Annotated[str, flags("--delta", "D", PRIVACY, "The cap on δ.")] = "0",
    period: Annotated[
        str | None,
        flags("--period", "P", PRIVACY, "week, month or year: also cap each of these.", UNITS),
    ] = None,
    period_alpha: Annotated[
        str | None, flags("--period-alpha", "A", PRIVACY, "The cap on each --period.")
    ] = None,
    protects: Annotated[
        str | None,
        flags(
            "--protects",
            "UNIT",
            PRIVACY,
            f"{', '.join(UNIT_NAMES)}. Default: whatever the first run protects.",
            UNIT_NAMES,
        ),
    ] = None,
    user_col: Annotated[
        str | None, flags("--user-col", "C", PRIVACY, "The column that users are known by.")
    ] = None,
    neighbours: Annotated[
        str | None,
        flags(
            "--neighbours",
            "N",
            PRIVACY,
            "replace or add-remove. Default: the first run's.",
            Neighbours,
        ),
    ] = None,
    format: Format = "table",
) -> None:
    """Start a ledger. An existing file is never overwritten.

    Example: dpcli ledger init my.db --alpha 2
    """
    check_format(format)
    from dpcli.privacy.ledger import create_ledger

    cap, protection = parse_budget(alpha, delta), _protection(protects, user_col, neighbours)
    create_ledger(file, cap, protection, _period_cap(period, period_alpha, cap))
    show(file, format=format)


def _period_cap(unit: str | None, alpha: str | None, cap: Budget) -> PeriodCap | None:
    if unit is None and alpha is None:
        return None
    if unit is None or alpha is None:
        raise UsageError("--period and --period-alpha go together. Give both, or neither.")
    each = parse_amount(ALPHA, "--period-alpha", alpha)
    if each > cap.alpha:
        raise UsageError("--period-alpha is above --alpha, the cap on all periods. Lower it.")
    return PeriodCap(check_choice("--period", unit, UNITS), each)


def _protection(unit: str | None, user_column: str | None, neighbours: str | None) -> Protection:
    if unit is not None:
        check_choice("--protects", unit, UNIT_NAMES)
    elif user_column is not None:
        unit = Unit.USER
    if user_column is not None and unit == Unit.ROW:
        raise UsageError("--user-col needs --protects user or --protects user-at-site.")
    # Left open, it would be a collector's to choose: a column of row numbers protects one row.
    if unit == Unit.USER_AT_SITE and user_column is None:
        raise UsageError("--protects user-at-site needs --user-col, the column of your users' ids.")
    kind = (
        None
        if neighbours is None
        else Neighbours(check_choice("--neighbours", neighbours, Neighbours))
    )
    return Protection(Unit(unit) if unit else None, user_column, neighbours=kind)


@ledger.command("show", cls=Command)
def show(
    file: LedgerFile,
    run: Annotated[
        str | None, flags("--run", "N", OUTPUT, "Print that run's release again, for free.")
    ] = None,
    runs: Annotated[
        bool, flags("--runs", "", OUTPUT, "List only the runs, all of them, with their labels.")
    ] = False,
    format: Format = "table",
    explain: Explain = False,
) -> None:
    """Show the cap, what is spent, and every run.

    Example: dpcli ledger show my.db --run 1
    """
    check_format(format)
    if explain and run is None:
        raise UsageError("--explain is about one release. Add --run, or drop it.")
    if runs and run is not None:
        raise UsageError("--runs lists every run, and --run prints one. Give only one of them.")
    from dpcli.privacy.ledger import open_ledger

    with open_ledger(file) as accounts:
        record = accounts.to_dict()
    if run is not None:
        number = whole(1, least=0).read("--run", run)
        show_stored(_release_of(record["runs"], number), format, explain)
    elif runs or format == "csv":
        _list_runs(record, format)
    elif format == "table":
        write_facts(summary(record))
        if record["runs"]:
            hidden = len(record["runs"]) - RUNS_IN_TABLE
            more = [f"--runs lists {hidden:,} earlier runs too."] * (hidden > 0)
            output.write_rich("", runs_table(record["runs"][-RUNS_IN_TABLE:]), *more)
    else:
        write_record(record, format)


def _list_runs(record: dict[str, Any], format: str) -> None:
    runs, period = record["runs"], [record[name] for name in PERIOD_COLUMNS]
    cells = ([*(each[name] for name in RUN_COLUMNS), *period] for each in runs)
    rows = (["" if cell is None else cell for cell in row] for row in cells)
    if format == "table":
        output.write_rich(runs_table(runs))
    elif format == "json":
        output.write_json({"runs": runs})
    elif format == "csv":
        output.write_csv(RUN_COLUMNS + PERIOD_COLUMNS, rows)
    else:
        output.write_plain(rows)


def _release_of(runs: list[dict[str, Any]], number: int) -> dict[str, Any]:
    run = next((each for each in runs if each["run"] == number), None)
    if run is None:
        raise UsageError(f"The ledger has no run {number}. List its runs without --run.")
    if not isinstance(run["release"], dict):
        why = "answered a study" if run["study"] else "was charged, and then stopped or not stored"
        raise UsageError(f"Run {number} {why}, so it has no release. Choose another --run.")
    return run["release"]
