"""`dpcli regress`."""

from typing import Annotated, Any

from dpcli.cli import options as shared
from dpcli.cli.estimating import estimate
from dpcli.cli.options import DATA, METHOD, option, with_options
from dpcli.cli.release import View, estimates_csv, estimates_table
from dpcli.core.release import Release

VIEW: View[Release] = View(
    body=lambda release: [estimates_table(release.estimates, "term")],
    csv=estimates_csv,
    plain=lambda release: ([each.name, each.estimate] for each in release.estimates),
)


@with_options(shared.ESTIMATING, shared.DIALECT, shared.CLUSTER)
def regress(
    files: shared.Files,
    value_col: Annotated[
        list[str] | None, option("--value-col", "C", DATA, "The response.")
    ] = None,
    feature_col: Annotated[
        list[str] | None,
        option("--feature-col", "C", DATA, "Repeatable. Default: every other numeric column."),
    ] = None,
    sparsity: Annotated[
        int | None, option("--sparsity", "S", METHOD, "Keep the S features that matter most.")
    ] = None,
    target: shared.Target = None,
    method: shared.SoleMethod = None,
    format: shared.Format = "table",
    **options: Any,
) -> None:
    """Fit a linear regression. Models: federated (default), item-cdp, user-cdp, none.

    Example: dpcli regress data.csv --site-col site --value-col y --alpha 1 --bounds -1:1
    """
    options.update(
        value_col=value_col,
        feature_col=feature_col,
        sparsity=sparsity,
        target=target,
        method=method,
    )
    estimate("regress", VIEW, files, format, **options)
