"""A noisy total for each number that a study has measured, from the latest round that did."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Report
from dpcli.core.units import Ints
from dpcli.privacy.mechanisms.randomised_response import bit_signal
from dpcli.privacy.steps.step import Summary
from dpcli.study.messages import Kind, Measure, Question, Study
from dpcli.study.readout.decode import Sums, site_sums, user_sums
from dpcli.study.readout.measures import UNUSED


class Answered(NamedTuple):
    measure: Measure
    query: Question
    report: Report
    sizes: tuple[int, ...]  # that the sites in the round's roster stated, if any


class Limit(NamedTuple):
    """A unit's number counts as lying within `reach` of `centre`."""

    centre: float
    reach: float
    in_ball: bool  # and all its numbers shrink together if they are too long

    @property
    def window(self) -> Bounds:
        return Bounds(self.centre - self.reach, self.centre + self.reach)


@dataclass(frozen=True)
class Total:
    """Of the units' distances from the limit's centre."""

    limit: Limit
    value: float
    variance: float
    units: float  # NaN where nothing tells how many they are
    units_error: float

    @property
    def mean(self) -> float:
        return self.limit.centre + self.value / self.units

    @property
    def mean_variance(self) -> float:
        """If the number of units were exact."""
        return self.variance / self.units**2

    @property
    def drift(self) -> float:
        """How far one standard error in the number of units moves the mean."""
        return self.value * self.units_error / self.units**2


# For each source, the latest last: a total for each of its numbers.
Totals = dict[Summary, dict[int, Total]]


def from_same_sites(answered: Sequence[Answered], sites: Ints) -> list[Answered]:
    """The answers of these sites, to the queries that all of them answered."""
    kept = []
    for each in answered:
        among = np.isin(each.report.parties, sites)
        if among.sum() == len(sites) > 0:
            kept.append(each._replace(report=Report(sites, each.report.values[among])))
    return kept


def totals_of(study: Study, answered: Sequence[Answered], kind: Kind) -> Totals:
    """Answers under one limit are pooled. Under another they are of another figure."""
    counts = [_decoded(study, each) for each in answered if each.measure.kind == "units"]
    counted = (counts[-1].values[0], math.sqrt(counts[-1].variances[0])) if counts else None
    found: dict[Summary, dict[int, list[tuple[float, Total]]]] = {}
    for each in (each for each in answered if each.measure.kind == kind):
        measure, sums, weight = each.measure, _decoded(study, each), _weight(study, each)
        units = sums.units or counted or (_stated_units(study, each), 0)
        found[measure.source] = by_place = found.pop(measure.source, {})
        for at, place in enumerate(measure.places):
            limit = Limit(measure.offsets[at], measure.reaches[at], measure.in_ball)
            scale = measure.scales[at]
            total = Total(limit, scale * sums.values[at], scale**2 * sums.variances[at], *units)
            alike = [part for part in by_place.get(place, ()) if part[1].limit == limit]
            by_place[place] = [*alike, (weight, total)]
        by_place.pop(UNUSED, None)
    return {
        source: {place: _pooled(parts) for place, parts in by_place.items()}
        for source, by_place in found.items()
    }


def _decoded(study: Study, answered: Answered) -> Sums:
    measure, query, report, _ = answered
    if study.model == "federated":
        return site_sums(query, report.values)
    return user_sums(query, report.parties, report.values, len(measure.places), len(study.parties))


def _stated_units(study: Study, answered: Answered) -> float:
    if study.model == "user-ldp":
        return len(study.parties)
    return sum(answered.sizes[at] for at in answered.report.parties) if answered.sizes else math.nan


def _weight(study: Study, answered: Answered) -> float:
    """From public numbers: a weight that followed the answers' own spread would bias their mean."""
    alpha = float(answered.query.mechanism.budget.alpha)
    signal = alpha if study.model == "federated" else bit_signal(alpha)
    return answered.report.answered * signal**2


def _pooled(parts: Sequence[tuple[float, Total]]) -> Total:
    whole = sum(weight for weight, _ in parts)
    shares = [(weight / whole, total) for weight, total in parts]
    return Total(
        parts[0][1].limit,
        float(sum(share * each.value for share, each in shares)),
        float(sum(share**2 * each.variance for share, each in shares)),
        float(sum(share * each.units for share, each in shares)),
        # The parts may share one count.
        float(sum(share * each.units_error for share, each in shares)),
    )
