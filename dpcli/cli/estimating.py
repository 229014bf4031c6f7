"""What every estimating command does around its Python function."""

from typing import Any

import dpcli
from dpcli.cli.figures import check_plot
from dpcli.cli.output import check_format, progress_bar
from dpcli.cli.release import Record, View, show


def estimate(
    function: str,
    view: View[Record],
    files: list[str],
    format: str,
    plot: str | None = None,
    **options: Any,
) -> None:
    """Run `dpcli.FUNCTION` and show its release. It is loaded here, so that `--help` is quick."""
    check_format(format)
    check_plot(plot)
    with progress_bar("Reading") as progress:
        release = getattr(dpcli, function)(files, progress=progress, **options)
    # Printed first: the budget is spent, and a figure that cannot be written must lose nothing.
    show(release, view, format)
    if plot is not None and view.draw is not None:
        view.draw(plot, release)
