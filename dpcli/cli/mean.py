"""`dpcli mean`."""

from typing import Annotated, Any

from dpcli.cli import options as shared
from dpcli.cli.estimating import estimate
from dpcli.cli.options import DATA, METHOD, option, with_options
from dpcli.cli.release import View, estimates_csv, estimates_table
from dpcli.core.methods import METHODS
from dpcli.core.release import Release

VIEW: View[Release] = View(
    body=lambda release: [estimates_table(release.estimates)],
    csv=estimates_csv,
    plain=lambda release: ([each.estimate] for each in release.estimates),
)


@with_options(shared.ESTIMATING, shared.DIALECT, shared.CLUSTER)
def mean(
    files: shared.Files,
    value_col: Annotated[
        list[str] | None,
        option("--value-col", "C", DATA, "Repeatable. Default: every other numeric column."),
    ] = None,
    ball: Annotated[
        str | None, option("--ball", "l2", DATA, "Rows lie in a ball around 0.", ["l2"])
    ] = None,
    radius: Annotated[float | None, option("--radius", "R", DATA, "The ball's radius.")] = None,
    method: Annotated[
        str, option("--method", "M", METHOD, f"{', '.join(METHODS)}.", METHODS)
    ] = "auto",
    target: shared.Target = None,
    format: shared.Format = "table",
    **options: Any,
) -> None:
    """Estimate the mean of one or several columns. The default model is user-ldp.

    Example: dpcli mean data.csv --user-col id --alpha 0.5 --bounds 0:100
    """
    options.update(value_col=value_col, method=method, ball=ball, radius=radius, target=target)
    estimate("mean", VIEW, files, format, **options)
