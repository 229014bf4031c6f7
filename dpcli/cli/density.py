"""`dpcli density`."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated, Any

from dpcli.cli import options as shared
from dpcli.cli.chart import Chart, plot_chart
from dpcli.cli.estimating import estimate
from dpcli.cli.options import DATA, METHOD, OUTPUT, option, with_options
from dpcli.cli.release import View, estimates_table, figure_title
from dpcli.core.release import Estimate

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.api.density import DensityRelease

# Standard errors on each side of a 95% band.
BAND_REACH = 1.96


def _chart(release: "DensityRelease") -> Chart:
    points = release.points
    return Chart(
        x=[point.x for point in points],
        y=[point.density for point in points],
        x_label=release.column,
        y_label="density",
        band=(
            [max(point.density - BAND_REACH * point.std_error, 0) for point in points],
            [point.density + BAND_REACH * point.std_error for point in points],
        ),
        area=True,
        marks={f"q = {each.q:g}": each.value for each in release.quantiles},
    )


def _body(release: "DensityRelease") -> list["RenderableType"]:
    quantiles = [
        Estimate(
            name=f"{each.q:g}",
            estimate=each.value,
            std_error=each.std_error,
            interval=each.interval,
            worst_case_interval=each.interval,
        )
        for each in release.quantiles
    ]
    return [_chart(release), *(["", estimates_table(quantiles, "quantile")] if quantiles else [])]


def _draw(path: str, release: "DensityRelease") -> None:
    plot_chart(
        path, _chart(release), figure_title(f"{release.column}: {release.estimand}", release)
    )


VIEW: View["DensityRelease"] = View(
    body=_body,
    draw=_draw,
    csv=lambda release: (
        ("x", "density", "std_error", "cdf", "cdf_std_error"),
        map(astuple, release.points),
    ),
    plain=lambda release: ((point.x, point.density) for point in release.points),
    asides=lambda release: (f"Quantile {each.q}: {each.value}" for each in release.quantiles),
)


@with_options(shared.ESTIMATING, shared.DIALECT, shared.CLUSTER)
def density(
    files: shared.Files,
    value_col: Annotated[
        list[str] | None, option("--value-col", "C", DATA, "Default: the one other numeric column.")
    ] = None,
    smoothness: Annotated[
        float | None, option("--smoothness", "B", METHOD, "Sobolev order. Default: learnt.")
    ] = None,
    terms: Annotated[
        int | None, option("--terms", "M", METHOD, "Cosines in the basis. Default: learnt.")
    ] = None,
    quantile: Annotated[
        list[float] | None,
        option("--quantile", "Q", OUTPUT, "Such as 0.5, at no further cost. Repeatable."),
    ] = None,
    points: Annotated[
        int | None,
        option("--points", "K", OUTPUT, "Size of the output grid. Default: 201 or more."),
    ] = None,
    method: shared.SoleMethod = None,
    format: shared.Format = "table",
    plot: shared.Plot = None,
    **options: Any,
) -> None:
    """Estimate a column's density, distribution function and quantiles.

    Example: dpcli density data.csv --user-col id --alpha 1 --bounds 0:100 --quantile 0.5
    """
    options.update(
        value_col=value_col,
        quantile=quantile,
        smoothness=smoothness,
        terms=terms,
        points=points,
        method=method,
    )
    estimate("density", VIEW, files, format, plot, **options)
