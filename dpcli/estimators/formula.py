"""Any formula of the means of a row's terms, for each group and under any model.

A unit gives its totals of the terms, less their rough means times its size, and that size. Near
the answer its rows cancel, so a far smaller cap will do. The cap scales all of a unit's numbers
alike, and so only gives the largest units less weight.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.formula import ONE, PER_USER, Formula
from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.core.quotients import Quotients, rooted
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.capped import (
    Cap,
    Contributions,
    counts,
    find_cap,
    tight_share,
    totals_rounds,
    totals_under,
)
from dpcli.estimators.primitives.clip import (
    can_look,
    choose_cap,
    choose_clip,
    clip_rounds,
    find_range,
)
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.extent import Clip
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.fit import final_step
from dpcli.estimators.primitives.intervals import student_95
from dpcli.estimators.primitives.sampling import (
    MEASURED,
    Design,
    Sampling,
    Spread,
    set_aside,
    summed_squares,
)
from dpcli.estimators.primitives.sums import Sums, sum_error
from dpcli.privacy.steps.basic import Holding, Norm
from dpcli.privacy.steps.groups import Amounts, OverallMean, Terms, WithValue
from dpcli.privacy.steps.step import Summary, as_tuple

# Of the budget: for a column's range, for a rough size, for rough means, and for the two caps.
RANGE_SHARE, ROUGH_SIZE_SHARE, ROUGH_SHARE, CAP_SHARES = 0.15, 0.02, 0.06, (0.08, 0.15)
# Local users need more for each search, and gain nothing from rough means.
LOCAL_SEARCHES = 2
# A rough size is passed by this share of the units. It is sought if they are counted to the other.
ROUGHLY_OUTSIDE, ROUGH_ERROR = 0.4, 0.07
# The room that the size takes beside the terms: for rough means, and then at least and at most.
ROUGH_ROOM, ROOMS = 0.3, (0.12, 0.8)
# Rough means are off by this share of a usual unit's own: for one group, and for several.
DOUBTS = (0.12, 0.5)
# From this root of the information on, a cap grows with it, up to so many times.
AMPLE, MOST_WIDER = 900, 2.5
# Where a formula need not keep any one row whole, its cap is at most this many times the usual.
MOST_BEYOND = 1.5
# A cap grows by less than this for the sake of a column's own mean.
MOST_GROWTH = 1.6
# A column's scale, as a share of its range: at least, and where nothing shows it.
LEAST_SCALE, UNSEEN_SCALE = 2.0**-10, 0.2


@dataclass(frozen=True)
class Subject:
    """What is public about the rows that a formula is to be worked out for."""

    formula: Formula
    cells: Summary
    groups: int
    of: Literal["rows", "users"]
    columns: Sequence[int]
    bounds: Sequence[Bounds | None]
    by_user: bool
    own_blanks: bool  # a row that lacks one of the columns is left out

    def step(self, centre: Sequence[float], scale: Sequence[float], mix: Floats) -> Terms:
        left, right = (tuple(each) for each in zip(*self.formula.terms, strict=True))
        columns = tuple(self.columns), tuple(centre), tuple(scale)
        return Terms(self.of, *columns, left, right, len(mix), as_tuple(mix), self.own_blanks)

    def rows(self, of_size: bool) -> Contributions:
        """How many rows' worth a unit can add."""
        counts_users = of_size and PER_USER in self.formula.terms[-1]
        return counts(self.cells, "users" if counts_users else self.of, self.groups, self.by_user)


@dataclass(frozen=True)
class _Frame:
    """The columns' centres and scales, the ranges that are declared or found, and rough means."""

    subject: Subject
    centre: Sequence[float]
    scale: Sequence[float]
    ranges: Sequence[Bounds | None]
    anchor: Floats
    doubt: float | None = None  # how far a group's means may lie from the anchor, if it was found
    lift: float = 1  # the weight of the terms that are a column itself
    local: bool = False

    def mix(self, weight: float = 1) -> Floats:
        matrix = np.eye(len(self.anchor) + 1)
        matrix[:, -1] = [*-self.anchor, weight]
        if self.doubt is not None and (balance := self.subject.formula.balance):
            matrix[:-1] = np.array(balance(self.anchor.tolist())) @ matrix[:-1]
        matrix[:-1] *= [
            [self.lift if ONE in each else 1] for each in self.subject.formula.terms[:-1]
        ]
        return matrix

    @property
    def signed(self) -> bool:
        """Local users say far more about numbers that cannot be negative."""
        is_positive = all(each and each.lo >= 0 for each in self.subject.bounds)
        return not (self.local and is_positive and self.subject.formula.usual is None)

    def summary(self, mix: Floats, **changes: object) -> Summary:
        step = self.subject.step(self.centre, self.scale, mix)
        return (*self.subject.cells, step.changed(**changes))

    def part(self, of_size: bool) -> Contributions:
        """The size alone, or the terms without it."""
        subject, mix = self.subject, self.mix()[-1:] if of_size else self.mix()[:-1]
        held = Contributions(self.summary(mix), subject.groups * len(mix), self.signed)
        held = replace(held, per_group=len(mix), may_be_empty=of_size)
        rows, columns = subject.rows(of_size), {*subject.formula.terms[-1]} if of_size else {1}
        if max(columns) <= 0:
            return replace(held, one_row=(1, 1), limits=rows.limits, whole=True)
        if not all(self.ranges):
            return held
        largest = self._largest(mix)
        row = float(largest.sum()), float(np.linalg.norm(largest))
        if not all(subject.bounds):
            return replace(held, one_row=row)
        return replace(held, one_row=row, limits=(row[0] * rows.limits[0], row[1] * rows.limits[1]))

    def _largest(self, mix: Floats) -> Floats:
        """Of each number, for one row. A product is extreme where its factors are, or are 0."""
        sides = zip(self.ranges, self.centre, self.scale, strict=True)
        ends = [[(end - at) / by for end in (*(each or ()), at)] for each, at, by in sides]
        factors = np.array([(1, *corner, 1) for corner in product(*ends)])
        left, right = np.transpose(self.subject.formula.terms)
        return np.abs((factors[:, left] * factors[:, right]) @ mix.T).max(axis=0)

    def quotients(self, sums: Sums, weight: float) -> Quotients:
        totals, errors = (
            each.reshape(-1, len(self.anchor) + 1) for each in (sums.values, sums.errors)
        )
        return Quotients(
            self.subject.formula, totals, errors, sums.reach, self.mix(weight), self.scale
        )


def formula_rounds(allowance: Allowance, subject: Subject, design: Design | None) -> Rounds:
    return _scale_rounds(allowance, subject).plus(_fit_rounds(allowance, subject, design))


def _scale_rounds(allowance: Allowance, subject: Subject) -> Rounds:
    searches, (least, usual) = (
        subject.bounds if subject.formula.usual else (),
        clip_rounds(allowance),
    )
    return Rounds(least * list(searches).count(None), (usual + 1) * len(searches))


def _fit_rounds(allowance: Allowance, subject: Subject, design: Design | None) -> Rounds:
    frame = _unscaled(allowance, subject)
    size, terms = (totals_rounds(allowance, frame.part(each)) for each in (True, False))
    rough = Rounds(0, 2 * allowance.model.is_trusted)
    return size.plus(-1).plus(rough).plus(terms).plus(_sampling_rounds(allowance, design))


def _sampling_rounds(allowance: Allowance, design: Design | None) -> Rounds:
    return totals_rounds(allowance, Contributions((), 1, False)) if design else Rounds(0, 0)


def formula_figures(whole: Allowance, subject: Subject, design: Design | None) -> Asking[Figures]:
    """With a `design`, the variance of sampling is measured too."""
    if whole.model == Model.NONE:
        return (yield from _exact(whole, subject))
    first = whole.sharing(_scale_rounds(whole, subject), _fit_rounds(whole, subject, design))
    frame, rest = yield from _scaled(first, subject)
    looked = whole.less(rest)
    has_looked = looked.units if whole.model.is_local else looked.alpha
    stages = [looked.stage("found where the values lie")] if has_looked else []
    rest = rest.until(whole)
    aside, rest = set_aside(rest) if design else (rest, rest)
    fitting = rest.before(_sampling_rounds(whole, design).least)
    figures, frame, found = yield from _fitted(fitting, frame)
    figures = replace(figures, stages=(*stages, *figures.stages))
    if design is None:
        return figures
    squares = yield from summed_squares(aside, _influences(frame, found), subject.groups, design)
    samplings = [Sampling(Spread(each)) for each in squares.tolist()]
    return replace(figures, samplings=samplings, stages=(*figures.stages, aside.stage(MEASURED)))


def _unscaled(allowance: Allowance, subject: Subject) -> _Frame:
    count, usual = len(subject.columns), subject.formula.usual
    anchor = np.array(usual or [0.0] * (len(subject.formula.terms) - 1), float)
    return _Frame(
        subject,
        [0.0] * count,
        [1.0] * count,
        subject.bounds,
        anchor,
        local=allowance.model.is_local,
    )


def _scaled(allowance: Allowance, subject: Subject) -> Asking[tuple[_Frame, Allowance]]:
    frame, rest, found = _unscaled(allowance, subject), allowance, []
    if subject.formula.usual is None:
        return frame, rest
    for place, (column, bounds) in enumerate(zip(subject.columns, subject.bounds, strict=True)):
        waiting = subject.bounds[place + 1 :].count(None) * clip_rounds(rest).least
        clip, rest = yield from _scale_of(rest.before(waiting), subject, column, bounds)
        found.append(clip)
        rest = rest.until(allowance)
    centre, scale = zip(*((each.centre, each.spread) for each in found), strict=True)
    return replace(frame, centre=centre, scale=scale, ranges=[each.bounds for each in found]), rest


def _scale_of(
    allowance: Allowance, subject: Subject, column: int, bounds: Bounds | None
) -> Asking[tuple[Clip, Allowance]]:
    """The centre is that of the units' means. Their rows may spread far more widely."""
    cells = (*subject.cells, WithValue(column)) if subject.own_blanks else subject.cells
    number, clip, rest = (*cells, OverallMean(subject.of, column), Holding((0,))), None, allowance
    share = _share(allowance, RANGE_SHARE) / math.sqrt(len(subject.columns))
    if bounds is None:
        clip, rest = yield from find_range(rest, number, share)
    elif can_look(rest):
        clip, rest = yield from choose_clip(rest, number, bounds, share, tails=False)
    if clip is None:
        assert bounds is not None
        clip = Clip(bounds, bounds, bounds.centre, 0)
    spread = clip.spread
    if subject.by_user and subject.of == "rows":
        spread = 0
        if _affords_rough(rest, 1):
            spent, rest = rest.take(_share(rest, ROUGH_SIZE_SHARE))
            distance = (*cells, OverallMean("rows", column, clip.centre), Holding((0,)))
            spread = (yield from _rough_size(spent, distance)) or 0
    width = clip.bounds.width
    return replace(clip, spread=max(spread or UNSEEN_SCALE * width, LEAST_SCALE * width)), rest


def _share(allowance: Allowance, share: float) -> float:
    return share * (LOCAL_SEARCHES if allowance.model.is_local else 1)


def _affords_rough(allowance: Allowance, rounds: int) -> bool:
    part, _ = allowance.take(_share(allowance, ROUGH_SIZE_SHARE))
    if allowance.model.is_local:
        return can_look(part.before(rounds + 1))
    return part.rounds >= rounds and sum_error(part, 1, "l1") <= ROUGH_ERROR * part.units


def _rough_size(allowance: Allowance, norm: Summary) -> Asking[float | None]:
    return choose_cap(allowance, norm, ROUGHLY_OUTSIDE * allowance.listed)


def _anchored(allowance: Allowance, frame: _Frame) -> Asking[tuple[_Frame, Allowance]]:
    """With the means of all groups together, roughly, if they can be had."""
    if allowance.model.is_local or not _affords_rough(allowance, 2):
        return frame, allowance
    spent, rest = allowance.take(2 * ROUGH_SIZE_SHARE)
    mixes = frame.mix()[:-1], frame.mix()[-1:]
    norms = ((*frame.summary(each, pooled=True), Norm("l1")) for each in mixes)
    terms, size = yield from together(list(map(_rough_size, spent.divide(2), norms)))
    if not terms or not size:
        return frame, rest
    spent, rest = rest.take(ROUGH_SHARE)
    weight = ROUGH_ROOM * terms / size
    held = Contributions(frame.summary(frame.mix(weight), pooled=True), len(mixes[0]) + 1, True)
    sums = yield from totals_under(spent, held, Cap(terms + weight * size, 1))
    if abs(sums.values[-1]) < 5 * sums.errors[-1]:
        return frame, rest
    found = frame.quotients(sums, weight)
    doubt = terms / size * DOUBTS[frame.subject.groups > 1]
    return replace(frame, anchor=np.ravel(found.means(found.totals)), doubt=doubt), rest


def _fitted(whole: Allowance, frame: _Frame) -> Asking[tuple[Figures, _Frame, Quotients]]:
    """The cap is that on the terms, with room beside it for the sizes that nearly all keep to."""
    needed = totals_rounds(whole, frame.part(False))
    first = whole.before(needed.least)
    size, _, rest = yield from find_cap(first, frame.part(True), _share(whole, CAP_SHARES[0]))
    rest = rest.until(whole)
    frame, rest = yield from _anchored(rest.before(needed.usual), frame)
    rest, held = rest.until(whole), frame.part(False)
    cap, usual, rest = yield from find_cap(rest, held, _share(whole, CAP_SHARES[1]))
    if usual and not frame.subject.formula.keeps_any_row:
        cap = replace(cap, size=min(cap.size, MOST_BEYOND * usual), binds=True)
    cap, size = (
        _widened(rest, held, cap, usual, frame.subject.formula.margin),
        _widened(rest, frame.part(True), size, size.size),
    )
    asking = [_under(rest, frame, cap, size.size)]
    if share := tight_share(rest, usual and cap.size / usual):
        pairs = zip(rest.take(1 - share), (cap, replace(cap, size=usual)), strict=True)
        asking = [_under(part, frame, each, size.size) for part, each in pairs]
    found, *tight = yield from together(asking)
    figures = _figures(found, frame.subject)
    if tight:
        figures = figures.quieted(_figures(tight[0], frame.subject), found.reach)
    stages: list[Stage] = [] if rest is whole else [whole.less(rest).stage("found the caps")]
    stages.append(final_step(rest, "under those caps", "totals"))
    figures = replace(
        figures, stages=tuple(stages), cap=replace(cap, binds=cap.binds or size.binds)
    )
    return _finished(figures, frame.subject), frame, found


def _widened(
    allowance: Allowance, held: Contributions, cap: Cap, usual: float, least: float = 1
) -> Cap:
    """With many units the noise is small beside the few whose size no search can see."""
    # At a large α the search sees them all, so only more units count.
    information = min(allowance.information, allowance.units**2 / 20)
    factor = math.sqrt(information / held.groups) / AMPLE
    limit, wanted = held.limits[cap.power - 1], usual * min(max(factor, least), MOST_WIDER)
    if not cap.binds or wanted <= cap.size:
        return cap
    return replace(cap, size=min(wanted, limit), binds=wanted < limit)


def _under(allowance: Allowance, frame: _Frame, cap: Cap, size: float) -> Asking[Quotients]:
    # This leaves the least error, as the size's noise counts in proportion to the doubt.
    best = (frame.doubt * size / cap.size) ** (2 / 3) if frame.doubt else ROOMS[1]
    room = float(np.clip(best, *ROOMS))
    frame, cap = _lifted(allowance, frame, cap, size)
    weight, count = room * cap.size / size, len(frame.anchor) + 1
    held = Contributions(
        frame.summary(frame.mix(weight)), frame.subject.groups * count, frame.signed
    )
    both = replace(cap, size=cap.size * (1 + room**cap.power) ** (1 / cap.power))
    return frame.quotients((yield from totals_under(allowance, held, both)), weight)


def _lifted(allowance: Allowance, frame: _Frame, cap: Cap, size: float) -> tuple[_Frame, Cap]:
    """A column's mean is squared, and so is its noise, which must therefore stay well below 1."""
    rows = allowance.units * max(size / 4, 1) / frame.subject.groups
    lift = 2 * math.sqrt(sum_error(allowance, 1, "l2") * cap.size / rows)
    if not frame.subject.formula.usual or lift <= 1:
        return frame, cap
    before, after = (
        each.part(False).one_row or (0, 0) for each in (frame, replace(frame, lift=lift))
    )
    growth = max(after[cap.power - 1] / before[cap.power - 1], 1)
    return (
        (replace(frame, lift=lift), replace(cap, size=cap.size * growth))
        if growth < MOST_GROWTH
        else (frame, cap)
    )


def _figures(found: Quotients, subject: Subject) -> Figures:
    return Figures(*found.figures(subject.formula.limits(subject.bounds[0])))


def _finished(figures: Figures, subject: Subject) -> Figures:
    if not subject.formula.root:
        return figures
    values, errors, ends = rooted(figures.values, figures.errors, figures.intervals)
    return replace(figures, values=values, errors=errors, intervals=ends)


def _influences(frame: _Frame, found: Quotients) -> Summary:
    """What each unit adds to the error of each group's value."""
    return frame.summary(found.influence(), outputs=1)


def _exact(allowance: Allowance, subject: Subject) -> Asking[Figures]:
    """With the sandwich error, for which the units are the independent draws."""
    frame = _unscaled(allowance, subject)
    if subject.formula.usual:
        frame = yield from _centred(allowance, frame)
    means, _ = yield from exact_moments(allowance, frame.summary(frame.mix()))
    found = frame.quotients(Sums(means * allowance.units, 0 * means, 0, allowance.units), 1)
    shares, _ = yield from exact_moments(allowance, (*subject.cells, Amounts("users")))
    freedoms = np.rint(allowance.units * shares) - 1
    squares = yield from summed_squares(
        allowance, _influences(frame, found), subject.groups, Design()
    )
    variances = squares * (1 + 1 / np.maximum(freedoms, 1))
    with np.errstate(all="ignore"):
        values = found.value(found.totals)
    limits = subject.formula.limits(None)
    values = np.where(np.isfinite(values), values, np.nan).clip(*limits)
    reaches = np.array([[student_95(int(each))] for each in freedoms])
    figures = Figures.exact(values, np.sqrt(variances), reaches)
    samplings = list(map(Sampling, map(Spread, variances.tolist(), freedoms.tolist())))
    figures = replace(figures, intervals=figures.intervals.clip(*limits), samplings=samplings)
    return _finished(figures, subject)


def _centred(allowance: Allowance, frame: _Frame) -> Asking[_Frame]:
    """Squares of a column that lies far from 0 would lose its spread."""
    count = len(frame.centre)
    factors = {"left": (*range(1, count + 1), 0), "right": (0,) * (count + 1), "pooled": True}
    for _ in range(2):  # the second pass leaves nothing of a constant column
        means, _ = yield from exact_moments(allowance, frame.summary(np.eye(count + 1), **factors))
        frame = replace(frame, centre=(frame.centre + means[:-1] / (means[-1] or 1)).tolist())
    return replace(frame, anchor=0 * frame.anchor)
