"""What a study asked for, and the figures under a title that names what their intervals are for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.release import Estimate, Release
from dpcli.core.selection import declared_groups
from dpcli.statistics.common import Common
from dpcli.statistics.draft import counted_between
from dpcli.study.messages import Reading
from dpcli.study.readout.solve import Figure


@dataclass(frozen=True)
class Asked:
    common: Common
    options: dict[str, Any]
    reading: Reading
    statistic: Any

    @property
    def unit(self) -> str:
        return "user" if self.common.by_user else "row"

    @property
    def groups(self) -> list[dict[str, str] | None]:
        names = [each.column for each in self.reading.by]
        keys = declared_groups(self.reading.by)
        return [dict(zip(names, each, strict=True)) or None for each in keys]

    def shares(self, *default: float) -> Sequence[float]:
        return np.atleast_1d(self.options.get("quantile", default)).tolist()


@dataclass(frozen=True)
class Finished:
    estimand: str
    estimates: Sequence[Estimate | None] = ()  # None where the answers give no figure
    record: Callable[..., Release] = Release
    limits: Sequence[str | None] = ()  # that the study chose, for its title


def estimate_of(name: str, figure: Figure | None, **more: Any) -> Estimate | None:
    if figure is None or not np.isfinite([figure.value, figure.error, *figure.interval]).all():
        return None
    interval = (float(figure.interval.lo), float(figure.interval.hi))
    fields: dict[str, Any] = {"interval": interval, "worst_case_interval": interval} | more
    return Estimate(
        name=name, estimate=float(figure.value), std_error=float(figure.error), **fields
    )


def tidy(window: Bounds) -> Bounds:
    """For a title, without the digits that say nothing beside its width."""
    places = 3 - math.floor(math.log10(window.width))
    return Bounds(round(window.lo, places) + 0.0, round(window.hi, places) + 0.0)


def between(window: Bounds) -> str:
    return f", {counted_between({'': tidy(window)})}"
