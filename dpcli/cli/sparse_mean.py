"""`dpcli sparse-mean`."""

from typing import TYPE_CHECKING, Annotated, Any

from dpcli.cli import options as shared
from dpcli.cli.estimating import estimate
from dpcli.cli.options import DATA, METHOD, option, with_options
from dpcli.cli.release import View, estimates_csv, estimates_table
from dpcli.core.methods import METHODS

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.api.sparse_mean import SparseRelease

# The table is for reading. The other formats carry every entry.
MOST_SHOWN = 50


def _body(release: "SparseRelease") -> list["RenderableType"]:
    listed, shown = len(release.estimates), max(MOST_SHOWN, release.sparsity or 0)
    count = f"{listed or 'None':{',' * bool(listed)}} of {release.coordinates:,} selected."
    if listed > shown:
        count += f" These are the largest {shown}; --format csv lists all."
    return [estimates_table(release.estimates[:shown], "entry"), "", count] if listed else [count]


VIEW: View["SparseRelease"] = View(
    body=_body,
    csv=estimates_csv,
    plain=lambda release: ([each.name, each.estimate] for each in release.estimates),
)


@with_options(shared.ESTIMATING, shared.DIALECT, shared.CLUSTER)
def sparse_mean(
    files: shared.Files,
    value_col: Annotated[
        list[str] | None,
        option("--value-col", "C", DATA, "Default: every other numeric column; with keys, 1."),
    ] = None,
    key_col: Annotated[
        str | None, option("--key-col", "C", DATA, "In a long table, the column of the keys.")
    ] = None,
    keys: Annotated[
        str | None, option("--keys", "FILE", DATA, "The public keys, one a line.")
    ] = None,
    sparsity: Annotated[
        int | None, option("--sparsity", "S", METHOD, "List at most this many entries.")
    ] = None,
    method: Annotated[
        str, option("--method", "M", METHOD, f"{', '.join(METHODS)}.", METHODS)
    ] = "auto",
    format: shared.Format = "table",
    **options: Any,
) -> None:
    """Find and estimate the few entries of a mean that are not 0. The default model is user-ldp.

    Example: dpcli sparse-mean wide.csv --user-col id --alpha 1 --bounds -1:1
    """
    options.update(
        value_col=value_col, sparsity=sparsity, key_col=key_col, keys=keys, method=method
    )
    estimate("sparse_mean", VIEW, files, format, **options)
