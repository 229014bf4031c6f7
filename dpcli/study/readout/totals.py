"""A noisy total for each number that a study has measured, from the latest round that did."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Report
from dpcli.core.units import Ints
from dpcli.privacy.mechanisms.randomised_response import bit_signal
from dpcli.privacy.steps.basic import Shrink
from dpcli.privacy.steps.sparse import Draw, Pick
from dpcli.privacy.steps.step import Summary
from dpcli.study.messages import Kind, Measure, Question, Study
from dpcli.study.readout.decode import Sums, site_sums, starts_lowest, user_sums
from dpcli.study.readout.measures import UNUSED

# Two windows meet if their edges differ by no more than rounding.
LAST_BITS = 1e-12


class Answered(NamedTuple):
    measure: Measure
    query: Question
    report: Report
    sizes: tuple[int, ...]  # that the sites in the round's roster stated, if any
    round: int


class Limit(NamedTuple):
    """A unit's number counts as lying in the `window`, and is measured from the `centre`."""

    centre: float
    window: Bounds
    norm: Literal["l1", "l2"] | None  # in which its numbers shrink together if they are too long
    holding: Summary  # the steps that leave out units without a value

    @property
    def in_ball(self) -> bool:
        return self.norm is not None

    @property
    def reach(self) -> float:
        return max(abs(end - self.centre) for end in self.window)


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


class _Part(NamedTuple):
    total: Total
    weight: float
    round: int


def totals_of(study: Study, answered: Sequence[Answered], kind: Kind) -> Totals:
    counts = _counts(study, [each for each in answered if each.measure.kind == "units"])
    found: dict[Summary, dict[int, list[_Part]]] = {}
    for each in (each for each in answered if each.measure.kind == kind):
        measure, sums, weight = each.measure, _decoded(study, each), _weight(study, each)
        holding = _holding(each.query)
        counted = counts.get(holding, (math.nan if holding else _stated_units(study, each), 0))
        found[measure.source] = by_place = found.pop(measure.source, {})
        for at, (place, limit) in enumerate(zip(measure.places, _limits(each), strict=True)):
            scale, units = measure.scales[at], counted if sums.units is None else sums.units[at]
            total = Total(limit, scale * sums.values[at], scale**2 * sums.variances[at], *units)
            by_place.setdefault(place, []).append(_Part(total, weight, each.round))
        by_place.pop(UNUSED, None)
    return {
        source: {place: _widest(parts) for place, parts in by_place.items()}
        for source, by_place in found.items()
    }


def _holding(query: Question) -> Summary:
    cuts = [at + 1 for at, step in enumerate(query.summary) if step.drops_blanks]
    return query.summary[: max(cuts, default=0)]


def _counts(study: Study, answered: Sequence[Answered]) -> dict[Summary, tuple[float, float]]:
    """The units that each way of leaving some out keeps, and their standard error."""
    found: dict[Summary, list[tuple[float, float, float]]] = {}
    for each in answered:
        (count,), (variance,), _ = _decoded(study, each)
        found.setdefault(_holding(each.query), []).append((_weight(study, each), count, variance))
    pooled = {}
    for holding, parts in found.items():
        weights, counts, variances = np.transpose(parts)
        shares = weights / weights.sum()
        pooled[holding] = float(shares @ counts), math.sqrt(shares**2 @ variances)
    return pooled


def _limits(answered: Answered) -> list[Limit]:
    measure, query = answered.measure, answered.query
    in_l1 = getattr(query.mechanism, "shape", None) == "l1"
    in_l1 |= any(isinstance(step, Shrink | Pick | Draw) for step in query.summary)
    norm: Literal["l1", "l2"] | None = ("l1" if in_l1 else "l2") if measure.in_ball else None
    holding, lowest = _holding(query), starts_lowest(query)
    return [
        Limit(offset - lowest * scale, Bounds(offset - reach, offset + reach), norm, holding)
        for offset, scale, reach in zip(
            measure.offsets, measure.scales, measure.reaches, strict=True
        )
    ]


def _widest(parts: Sequence[_Part]) -> Total:
    """Under the loosest limit of the last round. Answers under another are of another figure."""
    limits = dict.fromkeys(each.total.limit for each in parts if each.round == parts[-1].round)
    totals = [_pooled([each for each in parts if each.total.limit == limit]) for limit in limits]
    joined: list[Total] = []
    for total in sorted(totals, key=lambda each: each.limit.window):
        both = _side_by_side(joined[-1], total) if joined else None
        joined[len(joined) - bool(both) :] = [both or total]
    return max(joined, key=lambda each: (not each.limit.in_ball, each.limit.window.width))


def _side_by_side(lower: Total, upper: Total) -> Total | None:
    """A number clipped to two windows that meet, less their edge, is clipped to both together."""
    one, other = lower.limit, upper.limit
    window, edge = Bounds(one.window.lo, other.window.hi), one.window.hi
    meet = math.isclose(edge, other.window.lo, rel_tol=LAST_BITS, abs_tol=LAST_BITS * window.width)
    if not meet or one.in_ball or other.in_ball or one.holding != other.holding:
        return None
    return replace(
        lower,
        limit=one._replace(centre=one.centre + other.centre - edge, window=window),
        value=lower.value + upper.value,
        variance=lower.variance + upper.variance,
    )


def _decoded(study: Study, answered: Answered) -> Sums:
    measure, query, report, *_ = answered
    if study.model == "federated":
        return site_sums(query, report.values)
    return user_sums(query, report.parties, report.values, measure, len(study.parties))


def _stated_units(study: Study, answered: Answered) -> float:
    if study.model == "user-ldp":
        return len(study.parties)
    return sum(answered.sizes[at] for at in answered.report.parties) if answered.sizes else math.nan


def _weight(study: Study, answered: Answered) -> float:
    """From public numbers: a weight that followed the answers' own spread would bias their mean."""
    alpha = float(answered.query.mechanism.budget.alpha)
    signal = alpha if study.model == "federated" else bit_signal(alpha)
    return answered.report.answered * signal**2


def _pooled(parts: Sequence[_Part]) -> Total:
    whole = sum(each.weight for each in parts)
    shares = [(each.weight / whole, each.total) for each in parts]
    return Total(
        parts[0].total.limit,
        float(sum(share * each.value for share, each in shares)),
        float(sum(share**2 * each.variance for share, each in shares)),
        float(sum(share * each.units for share, each in shares)),
        # The parts may share one count.
        float(sum(share * each.units_error for share, each in shares)),
    )
