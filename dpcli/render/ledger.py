"""The tables of `dpcli ledger show`."""

from typing import TYPE_CHECKING, Any

from dpcli.core.text import printable
from dpcli.core.wording import budget_words, to_precision

if TYPE_CHECKING:
    from rich.console import RenderableType


def summary(record: dict[str, Any]) -> list[tuple[str, str]]:
    columns = [repr(record[name]) for name in ("user_col", "site_col") if record[name]]
    protects = record["protects"] or "whatever the first run protects"
    parties = record["parties"]
    return [
        ("Cap", budget_words(record["alpha"], record["delta"])),
        ("Spent", budget_words(record["spent_alpha"], record["spent_delta"])),
        ("Left", budget_words(record["left_alpha"], record["left_delta"])),
        ("Period", _period(record) if record["period"] else ""),
        ("Protects", protects + (f" (by {' and '.join(columns)})" if columns else "")),
        ("Neighbours", record["neighbours"] or "those of the first run"),
        (
            "Parties",
            f"{parties:,}, each with its own cap; shown is the most spent" * (parties > 1),
        ),
    ]


def _period(record: dict[str, Any]) -> str:
    spent, left = (f"{record[f'period_{name}_alpha']:.12g}" for name in ("spent", "left"))
    renews = record["left_alpha"] > record["period_left_alpha"] < record["period_alpha"]
    return (
        f"{budget_words(record['period_alpha'], 0)} a {record['period']}. "
        f"In {record['in_period']}, {spent} is spent and {left} left."
        + (f" More is free on {record['next_period_starts']} (UTC)." if renews else "")
    )


def runs_table(runs: list[dict[str, Any]]) -> "RenderableType":
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in ("run", "time (UTC)", "command", "α", "δ", "result"):
        table.add_column(title, justify="right" if len(title) <= 3 else "left", overflow="fold")
    for run in runs:
        time = run["time"][:16].replace("T", " ")
        cells = (run["run"], time, run["command"], f"{run['alpha']:.4g}", f"{run['delta']:.2g}")
        result = [run["label"], _result(run)] if run["label"] else [_result(run)]
        table.add_row(*(printable(str(cell)) for cell in cells), "\n".join(map(printable, result)))
    return table


def _result(run: dict[str, Any]) -> str:
    if run["study"]:
        parties = f", {run['parties']:,} parties" if run["parties"] > 1 else ""
        return f"{run['study'][:8]} round {run['options']['round']}{parties}"
    if run["release"] is None:
        return "stopped; no release"
    if len(estimates := run["release"].get("estimates", ())) != 1:
        return f"see --run {run['run']}"
    (each,) = estimates
    # Rounded to its error alone, -14.87 would read as -10, and with no sign of that error.
    value, error = each["estimate"], each["std_error"]
    shown = to_precision(value, min(error, abs(value) / 10) or error)
    return f"{each['name']}: {shown}" + f" ± {to_precision(error, error)}" * bool(error)
