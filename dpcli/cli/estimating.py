"""The command of a statistic."""

from collections.abc import Callable
from typing import Any

from dpcli.cli.options import Explain, Files, Format, Plot, flags_of, from_flags, with_options
from dpcli.cli.output import check_format, paid_for, progress_bar
from dpcli.cli.showing import show
from dpcli.render.figures import check_plot
from dpcli.render.release import plot_release
from dpcli.statistics.statistic import Statistic


def command_of(declared: type[Statistic[Any]]) -> Callable[..., None]:
    plot_flag = {"plot": Plot} if declared.view.figure else {}

    @with_options(flags_of(declared) | plot_flag)
    def command(
        files: Files, format: Format = "table", explain: Explain = False, **options: Any
    ) -> None:
        check_format(format)
        check_plot(plot := options.pop("plot", None))
        # Loaded here, so that `--help` is quick.
        from dpcli.run.engine import ledger_path, run

        unstored: list[str] = []
        with progress_bar("Reading") as progress:
            statistic = from_flags(declared, options, progress=progress)
            if plot is not None:
                statistic.check_figure()
            release = run(statistic, files, unstored=unstored.append)
        # Printed first: the budget is spent, and a figure that cannot be written must lose nothing.
        with paid_for(release.to_dict(), ledger_path(statistic.ledger), unstored):
            show(release, format, explain)
        if plot is not None:
            plot_release(plot, release)

    command.__doc__ = declared.__doc__
    return command
