"""`dpcli curve`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from dpcli.cli import options as shared
from dpcli.cli.chart import DAY, Chart, plot_chart
from dpcli.cli.estimating import estimate
from dpcli.cli.options import DATA, METHOD, OUTPUT, option, with_options
from dpcli.cli.output import printable, to_precision
from dpcli.cli.release import Rows, View, estimates_table, figure_title
from dpcli.core.release import Estimate

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.api.curve import CurveRelease, Point

# The table lists the two ends and the points that cut the time into this many stretches.
LISTED_STRETCHES = 5


def _chart(release: "CurveRelease") -> Chart:
    points = release.points
    return Chart(
        x=[point.x for point in points],
        y=[point.estimate for point in points],
        x_label=release.time_column,
        y_label=release.value_column,
        band=([point.interval[0] for point in points], [point.interval[1] for point in points]),
        dated=points[0].time is not None,
    )


def _body(release: "CurveRelease") -> list["RenderableType"]:
    points = release.points
    places = {
        round(step * (len(points) - 1) / LISTED_STRETCHES) for step in range(LISTED_STRETCHES + 1)
    }
    listed = [
        Estimate(
            name=_when(point, points[-1].x - points[0].x),
            estimate=point.estimate,
            std_error=point.std_error,
            interval=point.interval,
            worst_case_interval=point.interval,
        )
        for point in (points[place] for place in sorted(places))
    ]
    return [_chart(release), "", estimates_table(listed, printable(release.time_column))]


def _when(point: "Point", span: float) -> str:
    if point.time is None:
        return to_precision(point.x, span / 20)
    day, _, time = point.time.partition("T")
    return day if span > 50 * DAY else f"{day} {time[:8]}"


def _csv(release: "CurveRelease") -> tuple[Sequence[str], Rows]:
    dated = release.points[0].time is not None
    header = ("x", "estimate", "std_error", "interval_lo", "interval_hi", "time")
    width = len(header) - (not dated)
    return header[:width], (
        (each.x, each.estimate, each.std_error, *each.interval, each.time)[:width]
        for each in release.points
    )


def _draw(path: str, release: "CurveRelease") -> None:
    subject = f"Mean of {release.value_column} over {release.time_column}"
    plot_chart(path, _chart(release), figure_title(subject, release))


VIEW: View["CurveRelease"] = View(
    body=_body,
    draw=_draw,
    csv=_csv,
    plain=lambda release: ([each.time or each.x, each.estimate] for each in release.points),
)


@with_options(shared.ESTIMATING, shared.DIALECT, shared.CLUSTER)
def curve(
    files: shared.Files,
    time_col: Annotated[
        str | None, option("--time-col", "C", DATA, "When a value was measured: numbers or dates.")
    ] = None,
    value_col: Annotated[
        list[str] | None, option("--value-col", "C", DATA, "Default: the other numeric column.")
    ] = None,
    smoothness: Annotated[
        float | None, option("--smoothness", "B", METHOD, "Sobolev order. Default: 2.")
    ] = None,
    terms: Annotated[
        int | None, option("--terms", "M", METHOD, "Splines. Default: by the table's size.")
    ] = None,
    points: Annotated[
        int | None, option("--points", "K", OUTPUT, "Size of the output grid. Default: 101.")
    ] = None,
    method: shared.SoleMethod = None,
    plot: shared.Plot = None,
    format: shared.Format = "table",
    **options: Any,
) -> None:
    """Estimate a mean curve over time. Models: federated (default), item-cdp, user-cdp, none.

    Example: dpcli curve data.csv --site-col site --user-col id --time-col day --alpha 1
    """
    options.update(
        time_col=time_col,
        value_col=value_col,
        smoothness=smoothness,
        terms=terms,
        points=points,
        method=method,
    )
    estimate("curve", VIEW, files, format, plot, **options)
