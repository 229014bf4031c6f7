"""The sparse mean under any private model: select if that pays, estimate, and list."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.core.request import Request
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.clip import clip_rounds, find_range
from dpcli.estimators.primitives.local_sums import column_allowances
from dpcli.estimators.primitives.selection import bonferroni_threshold
from dpcli.estimators.primitives.sums import Shape, noisy_sum, sum_error
from dpcli.estimators.scalar.mean import can_adapt
from dpcli.estimators.sparse.keys import fits_at_once, key_means, local_key_variance, shortlist_keys
from dpcli.estimators.sparse.listing import list_entries
from dpcli.estimators.sparse.nominate import ask_holders, ask_users
from dpcli.estimators.sparse.screen import ROUNDS
from dpcli.estimators.sparse.space import Found, Measured, Shortlist, Space, coordinates
from dpcli.estimators.sparse.vote import check_cover, sparse_vote
from dpcli.estimators.vector.mean import vector_mean, vector_rounds
from dpcli.privacy.steps.basic import Columns, Filled, Norm, Power, Rescale, Shrink
from dpcli.privacy.steps.sparse import Subset
from dpcli.privacy.steps.step import Summary

ANY_RANGE = Bounds(-1.0, 1.0)
# Selecting costs half, so it cannot pay unless it leaves out more than about half. Where no
# sparsity is declared, plans are made for this many entries.
FEWEST_PER_ENTRY, USUAL_SPARSITY = 2, 4
# Users are many once n·tanh²(α/2) is this many times d·ln(ed).
MANY_USERS = 60
# In a long table, local users mark keys only if they have this many rows, and if estimates of all
# keys would add up to more noise than this share of the reach, and each have this much variance.
FEWEST_ROWS_TO_MARK, LOUD_TOTAL, LOUD_KEY = 8, 0.5, 0.3
# Keys that are estimated one by one each take a column of a dense array.
MOST_DENSE_KEYS = 64
# Where units reach this share of the bounds, a ball around them does not pay for its search.
FILLED = 0.2
# Of a holder's budget, for telling entries from sampling error.
SPREAD_SHARE = 0.03
# A range that was found is generous: all but a few units keep to this share of it.
USED_RANGE = 0.2


def sparse_rounds(
    allowance: Allowance, request: Request, sparsity: int | None, method: str
) -> Rounds:
    own = _rounds_in_range(allowance, Space.of(request, ANY_RANGE), sparsity, method)
    return own.plus(clip_rounds(allowance)) if None in request.bounds else own


def _rounds_in_range(
    allowance: Allowance, space: Space, sparsity: int | None, method: str
) -> Rounds:
    chosen = method not in ("auto", "direct")
    if method == "vote":
        return ONE_ROUND
    if space.long and not allowance.model.is_local:
        selects = int(chosen or not fits_at_once(allowance, space))
        return vector_rounds(allowance, 1, True, method if chosen else "direct").plus(selects)
    measuring = vector_rounds(allowance, 1, True, method)
    if method == "direct" or (method == "auto" and _are_few(space, sparsity)):
        return measuring
    return measuring.plus(Rounds(int(chosen), ROUNDS))


def sparse_table_mean(
    allowance: Allowance, request: Request, sparsity: int | None, method: str
) -> Asking[tuple[Found, Space]]:
    space, steps = Space.of(request, ANY_RANGE), []
    if method == "vote" and sparsity:
        check_cover(allowance, space, sparsity)
    if None in request.bounds:
        later = _rounds_in_range(allowance, space, sparsity, method)
        search = allowance.sharing(clip_rounds(allowance), later)
        clip, rest = yield from find_range(search, _size(request, space))
        reach = clip.bounds.hi
        steps.append(allowance.less(rest).stage(f"found the range ±{reach:g}"))
        allowance, space = rest.until(allowance), Space.of(request, Bounds(-reach, reach))
        if space.long:
            # Then every question is about the same vectors, whichever keys it leaves out.
            space = replace(space, vector=(Shrink(reach),))
    if method == "vote" and sparsity:
        found = yield from sparse_vote(allowance, space, sparsity)
    else:
        found = yield from sparse_mean(allowance, space, sparsity, method)
    fits = {
        at: replace(fit, searched=request.bounds[0 if space.long else at] is None)
        for at, fit in found.fits.items()
        if space.loose
    }
    return replace(found, fits=fits or found.fits, steps=(*steps, *found.steps)), space


def _size(request: Request, space: Space) -> Summary:
    """One range serves all that have no bounds. It is found from this size of each unit."""
    if space.long:
        return (Norm("l1"),)
    bounded = tuple(at for at, each in enumerate(request.bounds) if each is not None)
    return (Subset(bounded, drop=True), Filled(), Norm("max"))


def sparse_mean(
    allowance: Allowance, space: Space, sparsity: int | None, method: str
) -> Asking[Found]:
    """`method` is that of the means. `direct` also skips the selection."""
    every = method == "direct" or (method == "auto" and estimates_all(allowance, space, sparsity))
    if every and (space.long or _is_quiet(allowance, space)):
        method = "direct"
    later = vector_rounds(allowance, 1, True, method)
    # A holder's selection cannot be spread over fewer rounds, and gains more than a window does.
    later = later if allowance.model.is_local else Rounds(later.least, later.least)
    first = allowance.sharing(Rounds(1, ROUNDS), later)
    shortlist = yield from _shortlist(first, space, sparsity, every)
    indices, rest = shortlist.indices, shortlist.rest.until(allowance)
    unmeasured = float(min(shortlist.missed, 1) * np.delete(space.reach, indices).max(initial=0))
    name = "adaptive" if method == "auto" else method
    if not len(indices):
        return Found(name, {}, unmeasured, (*shortlist.steps, Stage("None was worth estimating")))
    if (
        method == "auto"
        and shortlist.size > FILLED
        and not can_adapt(column_allowances(rest, len(indices))[0])
    ):
        method = "direct"
    measured, sampling = yield from _with_sampling(rest, space, indices, sparsity, method)
    fits, missed = list_entries(measured, space, sparsity, sampling)
    if every and all(fit.method == "direct" for fit in fits.values()):
        name = "direct"
    return Found(name, fits, max(missed, unmeasured), (*shortlist.steps, *measured.steps))


def estimates_all(allowance: Allowance, space: Space, sparsity: int | None) -> bool:
    """Whether to estimate every coordinate, and not select first. From public numbers alone."""
    if allowance.rounds < 2 or _are_few(space, sparsity):
        return True
    if space.long and allowance.model.is_local:
        variance, _ = local_key_variance(allowance, space, space.count)
        quiet = variance < LOUD_KEY or variance * space.count < LOUD_TOTAL**2 * allowance.units
        return quiet or (allowance.setting.rows_per_unit or 1) < FEWEST_ROWS_TO_MARK
    if space.long or space.loose:  # noise on a column grows with a found range, and marks do not
        return space.long
    if allowance.model.is_local:
        # With a declared sparsity, selecting keeps its gain however many users there are.
        needed = MANY_USERS * space.count * math.log(math.e * space.count)
        return sparsity is None and allowance.information >= needed
    return _is_quiet(allowance, space)


def _are_few(space: Space, sparsity: int | None) -> bool:
    return not space.long and space.count <= FEWEST_PER_ENTRY * (sparsity or USUAL_SPARSITY)


def _is_quiet(allowance: Allowance, space: Space) -> bool:
    """Whether a holder's sum of all coordinates adds less error than sampling the rows does."""
    if allowance.model.is_local or space.loose:
        return False
    rows = allowance.setting.rows_per_unit or 1
    return sum_error(allowance, space.count) ** 2 <= allowance.units / rows


def _shortlist(
    allowance: Allowance, space: Space, sparsity: int | None, every: bool
) -> Asking[Shortlist]:
    if every and (not space.long or fits_at_once(allowance, space)):
        return Shortlist(space.everything, 0, allowance)
    if allowance.model.is_local:
        return (yield from ask_users(allowance, space, sparsity))
    if space.long:
        most = None if every else sparsity or MOST_DENSE_KEYS
        return (yield from shortlist_keys(allowance, space, most))
    return (yield from ask_holders(allowance, space, sparsity))


def _with_sampling(
    allowance: Allowance, space: Space, indices: Ints, sparsity: int | None, method: str
) -> Asking[tuple[Measured, Floats]]:
    """A true mean of 0 is not exactly 0 over the units at hand. With limits on how far."""
    units, count = max(allowance.listed, 1), len(indices)
    used = USED_RANGE if space.loose else 1.0
    widest = space.signed[indices] * used * space.reach[indices] / math.sqrt(units)
    if allowance.model.is_local:
        measured = yield from _measure(allowance, space, indices, sparsity, method)
        # Those who answered are a fresh sample, whose error already holds most of this one.
        return measured, bonferroni_threshold(count) * np.minimum(widest, measured.errors / 2)
    limits = bonferroni_threshold(space.count) * widest
    shape: Shape = "l1" if space.long else "box"
    for_squares, rest = allowance.take(SPREAD_SHARE)
    if not widest.any() or sum_error(for_squares, count, shape) > units / 2:
        return (yield from _measure(allowance, space, indices, sparsity, method)), limits
    narrower = (Rescale((0.0,), (used,)),) * (used < 1)
    asking: list[Asking[Any]] = [
        _measure(rest, space, indices, sparsity, method),
        noisy_sum(for_squares, (*space.scaled(indices), *narrower, Power(2)), count, shape),
    ]
    measured, squares = yield from together(asking)
    most = (np.maximum(squares.values, 0) + squares.reach * squares.errors) / squares.count
    step = for_squares.stage("told entries from sampling error")
    return replace(measured, steps=(*measured.steps, step)), limits * np.sqrt(np.minimum(most, 1))


def _measure(
    allowance: Allowance, space: Space, indices: Ints, sparsity: int | None, method: str
) -> Asking[Measured]:
    if space.long and (method == "direct" or len(indices) > MOST_DENSE_KEYS):
        return (yield from key_means(allowance, space, indices, sparsity is not None))
    if allowance.units < len(indices) and allowance.model.is_local:
        method = "direct"  # some columns get nobody, so there is no one to find their windows
    vector = (*space.vector, Columns(tuple(indices.tolist())))
    fits = yield from vector_mean(allowance, vector, [space.bounds(at) for at in indices], method)
    means = [fit.average for fit in fits]
    values, errors = np.array([(each.value, each.error) for each in means]).T
    step = allowance.stage(f"estimated {coordinates(len(fits))}")
    details = fits[0].steps if fits[0].method != "direct" or len(fits[0].steps) > 1 else ()
    reach = max(each.reach for each in means)
    return Measured(indices, values, errors, reach, fits.__getitem__, (step, *details))
