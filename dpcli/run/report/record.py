"""The record that `report` prints and `dpcli.report` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

from dpcli.core.notes import WARNING
from dpcli.core.release import SCHEMA, Caution, Release
from dpcli.core.shown import Shown
from dpcli.core.view import Lines
from dpcli.core.wording import budget_words
from dpcli.statistics import csv_of, view_of

BASIC, CONCENTRATED, SEPARATE_UNITS = "basic", "zero-concentrated", "separate-units"
FORECAST = ("expected_error", "groups", "lost", "fails")


@dataclass(frozen=True, kw_only=True)
class Part:
    """One statistic's part of the budget."""

    name: str
    command: str
    weight: float
    share: float  # of the weights; under a local model, of the units
    # What holds for it. Where it has a ρ or a share of the units, that holds for all such together.
    alpha: float | None
    delta: float
    rho: float | None


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """How one statistic fared on a stand-in table."""

    name: str
    command: str
    expected_error: float | None  # the middle one of its columns'; None if no trial gave a figure
    expected_errors: dict[str, float]  # by column
    groups: int
    lost: int  # of the groups
    fails: float  # the share of trials that found no range, which would stop the report


@dataclass(frozen=True, kw_only=True)
class Publication(Shown):
    schema: int = SCHEMA
    command: str = "report"
    model: str
    alpha: float | None
    delta: float
    private: bool
    protects: str
    user_col: str | None = None
    neighbours: str | None
    public: list[str]
    composition: str | None
    dry_run: bool
    division: list[Part]
    releases: list[Release]  # empty in a dry run
    warnings: list[Caution]  # about the whole; each release has its own too
    study: str | None = None  # its id, where the data stayed with the parties
    forecasts: list[Forecast] = field(default_factory=list)  # the JSON has them as `releases`

    def __getitem__(self, name: str) -> Release:
        return {each.name: each for each in self.releases}[name]

    def to_dict(self) -> dict[str, Any]:
        """The object that `--format json` prints."""
        own = {name: value for name, value in vars(self).items() if name != "forecasts"}
        return own | {
            "public": list(self.public),
            "division": list(map(asdict, self.division)),
            "releases": [*(each.to_dict() for each in self.releases), *map(asdict, self.forecasts)],
            "warnings": list(map(asdict, self.warnings)),
        }

    @property
    def by(self) -> list[str]:
        """The columns that any release has groups by."""
        return list(dict.fromkeys(column for each in self.releases for column in each.by))

    def csv(self) -> tuple[list[str], Lines]:
        """Each release's lines below one another: its name, every key, and then the figures."""
        if self.dry_run:
            parts = list(map(vars, self.division))
            for place, each in enumerate(self.forecasts):
                parts[place] = parts[place] | {name: getattr(each, name) for name in FORECAST}
            return list(parts[0]), [[*each.values()] for each in parts]
        keys = self.by
        first = _apart("statistic", keys)
        header, rows = dict.fromkeys([first, *keys]), []
        for release in self.releases:
            names, lines = csv_of(release)
            names = [*release.by, *(_apart(name, keys) for name in names[len(release.by) :])]
            header |= dict.fromkeys(names)
            rows += [{first: release.name, **dict(zip(names, line, strict=True))} for line in lines]
        return list(header), [[row.get(name) for name in header] for row in rows]

    def plain(self) -> Lines:
        if self.forecasts:
            return [[each.name, each.expected_error or ""] for each in self.forecasts]
        if self.dry_run:
            return [[each.name, each.share] for each in self.division]
        return [
            [release.name, *line]
            for release in self.releases
            for line in view_of(release).plain(release)
        ]

    def cost(self, part: Part) -> str:
        """Its own part: of the units, of a shared ρ, or of α and δ."""
        if self.composition == SEPARATE_UNITS:
            return f"{100 * part.share:.3g}%"
        if part.alpha is None:
            return "none"
        return f"ρ = {part.rho:.3g}" if part.rho else budget_words(part.alpha, part.delta, digits=3)

    @property
    def overall_warnings(self) -> list[str]:
        """As they stand among a release's notes."""
        return [WARNING + each.text for each in self.warnings]

    @property
    def how_divided(self) -> str:
        """In a sentence or two."""
        if self.composition == SEPARATE_UNITS:
            return (
                f"Each {'user' if self.model == 'user-ldp' else 'row'} was drawn at random to "
                "answer for one statistic, with the whole α."
            )
        if self.composition == CONCENTRATED:
            rho = sum(each.rho or 0 for each in self.division)
            others = " The others add their own α and δ." * any(not p.rho for p in self.division)
            return (
                "The statistics that have a ρ share one α and δ, in zero-concentrated privacy: "
                f"their ρ add up to {rho:.3g}, which implies it.{others}"
            )
        return "The statistics' budgets add up to the whole." if self.composition else ""


def _apart(name: str, keys: list[str]) -> str:
    return _apart(f"{name}_", keys) if name in keys else name
