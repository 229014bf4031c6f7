"""The record that an estimating command prints and its Python function returns."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from dpcli.core.shown import Shown

SCHEMA = 1
Range = tuple[float, float]
Bin = tuple[float | str, float | str]  # dates are text


@dataclass(frozen=True, kw_only=True)
class Estimate:
    name: str
    estimate: float
    std_error: float
    interval: Range  # 95%, for the statistic within the release's `limits`
    worst_case_interval: Range  # 95%, for the mean over the whole bounds
    bounds: Range | None = None
    window: Range | None = None
    cap: float | None = None  # on what one unit adds
    # The JSON has these only where they are set.
    group: dict[str, str] | None = None
    q: float | None = None
    bin: Bin | None = None
    lost: bool | None = None  # whether noise hides it
    population_interval: Range | None = None  # 95%, with the sampling of users too
    difference: float | None = None  # from the baseline's estimate
    difference_interval: Range | None = None  # 95%, for the population
    p_value: float | None = None  # two-sided, against the null value or the baseline
    share: float | None = None  # of the total that the release's `percent` names, from 0 to 1
    share_interval: Range | None = None
    odds_ratio: float | None = None  # e to the estimate, in a logistic regression
    odds_ratio_interval: Range | None = None


OPTIONAL_FIELDS = (
    *("group", "q", "bin", "lost", "share", "share_interval"),
    *("population_interval", "difference", "difference_interval", "p_value"),
    *("odds_ratio", "odds_ratio_interval"),
)


@dataclass(frozen=True)
class Population:
    """What was asked about the population that the table was drawn from."""

    draws: str  # what is taken as independent: "users" or "rows"
    null: float | None
    baseline: str | None


@dataclass(frozen=True)
class Independence:
    """The test that a table's two groupings are independent."""

    p_value: float
    draws: str  # what is taken as independent: "users" or "rows"


@dataclass(frozen=True, kw_only=True)
class Minimax:
    formula: str
    rate: float  # squared error for data in [-1, 1], constants and logarithms dropped
    rmse: float | None  # its root in the column's units; None where the column has no bounds
    # The same at the scale that the run found: that of its window, where it has one.
    rmse_at_scale: float | None = None
    regime: str
    target_only: float | None = None  # the two sides of a transfer rate
    with_sources: float | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Caution:
    """Something that could make a reader misjudge the figure or its protection."""

    code: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Release(Shown):
    """Commands with more to say, such as `density`, extend this record."""

    name: str | None = None  # in a report
    schema: int = SCHEMA
    command: str
    model: str
    method: str
    alpha: float | None
    delta: float
    private: bool
    protects: str
    neighbours: str | None  # None under the model `none`
    public: list[str]  # the exact facts about the table that the run used or printed
    estimand: str
    limits: str | None = None  # on the values or on one unit, as found or given; part of the title
    # A size that is not public is a noisy estimate, or None.
    users: int | None  # protected units; where a row is the unit and users are not sites, rows
    rows_per_user: int | float | None
    sites: int | None
    unit: str  # what `users` counts: "user" or "row"
    by: list[str] = field(default_factory=list)  # the columns of the estimates' groups
    estimates: list[Estimate]
    error_from: list[str] = field(default_factory=list)  # in `interval`: "privacy", "sampling"
    population: Population | None = None
    percent: str | None = None  # shares are of "all", or of each key of this column
    test: Independence | None = None
    minimax: Minimax | None
    steps: list[str]
    notes: list[str]
    warnings: list[Caution]  # each is among the notes too

    def to_dict(self) -> dict[str, Any]:
        """The object that `--format json` prints."""
        record = _as_json(self)
        for estimate in record["estimates"]:
            for name in OPTIONAL_FIELDS:
                if estimate[name] is None:
                    del estimate[name]
        for name in ("name", "percent", "test"):
            if record[name] is None:
                del record[name]
        return record


Record = TypeVar("Record", bound=Release)


def _as_json(value: Any) -> Any:
    if isinstance(value, str | float | int | None):
        return value
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    # Not `vars`, which lacks the defaults in a record that was restored.
    return {each.name: _as_json(getattr(value, each.name)) for each in fields(value)}
