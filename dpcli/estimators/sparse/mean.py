"""The sparse mean under any private model: choose a regime, estimate, and list what stands out."""

import math
from dataclasses import replace

import numpy as np

from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.request import Request
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.core.spans import in_just_one
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.levels import level_variance
from dpcli.estimators.primitives.range_search import UNIT_RANGE, Range, can_search, search_rounds
from dpcli.estimators.primitives.vector_averages import noise_of
from dpcli.estimators.sparse.keys import fits_at_once, key_means, local_key_variance, shortlist_keys
from dpcli.estimators.sparse.listing import list_entries, sampling_limits
from dpcli.estimators.sparse.nominate import nominate
from dpcli.estimators.sparse.ranges import share_held, shared_range, zeros_noise
from dpcli.estimators.sparse.screen import screen
from dpcli.estimators.sparse.space import Found, Measured, Shortlist, Space, coordinates
from dpcli.estimators.sparse.vote import check_cover, sparse_vote
from dpcli.estimators.vector.mean import vector_mean, vector_rounds
from dpcli.privacy.steps.basic import Columns

# The published half of the users selects.
SELECTING_SHARE = 0.5
# Selecting costs half, so it cannot pay unless it leaves out more than about half.
FEWEST_PER_ENTRY = 2
# Where no sparsity is declared, plans are made for this many entries.
USUAL_SPARSITY = 4
# Users are many once n·tanh²(α/2) is this many times d·ln(ed).
MANY_USERS = 60
# In a long table with fewer rows a user, marks tell no more than one drawn key does.
FEWEST_ROWS_TO_MARK = 8
# Below this variance of one answer about a key, drawing a key beats marking too.
QUIET_KEYS = 0.3
# Of a trusted budget, for measuring the spread of the units.
SPREAD_SHARE = 0.08
# Keys that are estimated one by one each take a column of a dense array.
MOST_DENSE_KEYS = 64
# A coordinate that is 0 for most units gets its mean from a minority, whom a window would cut off.
# So a window needs this share of the values not to be 0, and more where the noise is small.
USUALLY_HELD, USUALLY_HELD_IF_TRUSTED = 0.55, 0.75
# The usual ones measure the zeros, and then ask for marks or make choices.
SELECTING_ROUNDS = 5


def sparse_rounds(
    allowance: Allowance, request: Request, sparsity: int | None, method: str
) -> Rounds:
    own = _rounds_in_range(allowance, Space.of(request, UNIT_RANGE), sparsity, method)
    searches = None in request.bounds and (can_search(allowance) or not allowance.model.is_local)
    return own.plus(search_rounds(allowance) if searches else 0)


def _rounds_in_range(
    allowance: Allowance, space: Space, sparsity: int | None, method: str
) -> Rounds:
    if method == "vote":
        return ONE_ROUND
    selecting = _selecting_rounds(allowance, space, sparsity, method)
    return selecting.plus(_measuring_rounds(allowance, space, method))


def _selecting_rounds(
    allowance: Allowance, space: Space, sparsity: int | None, method: str
) -> Rounds:
    chosen = method not in ("auto", "direct")
    if space.long and not allowance.model.is_local:
        needed = int(chosen or not fits_at_once(allowance, space))
        return Rounds(needed, needed)
    if method == "direct" or (method == "auto" and _are_few(space, sparsity)):
        return Rounds(0, 0)
    return Rounds(int(chosen), SELECTING_ROUNDS)


def _measuring_rounds(allowance: Allowance, space: Space, method: str) -> Rounds:
    """With a look at how many values are 0 before, and at the units' spread after."""
    local = allowance.model.is_local
    method = "direct" if method == "auto" and space.long and not local else method
    own = vector_rounds(allowance, 1, True, method)
    looks = (method == "auto" and own.usual > 1) + bool(not local and space.signed.any())
    return own.plus(Rounds(0, looks))


def sparse_table_mean(
    allowance: Allowance, request: Request, sparsity: int | None, method: str
) -> Asking[tuple[Found, Space, Range | None]]:
    """The entries, their space, and the range that was searched for, if one was."""
    searched: Range | None = None
    space = Space.of(request, UNIT_RANGE)
    if method == "vote" and sparsity:
        check_cover(allowance, space, sparsity)
    if None in request.bounds:
        later = _rounds_in_range(allowance, space, sparsity, method)
        search = allowance.sharing(search_rounds(allowance), later)
        searched, rest = yield from shared_range(search, request.bounds, space.long)
        allowance = rest.until(allowance)
        space = replace(Space.of(request, searched.bounds), loose=True)
    if method == "vote" and sparsity:
        found = yield from sparse_vote(allowance, space, sparsity)
    else:
        found = yield from sparse_mean(allowance, space, sparsity, method)
    if searched is None:
        return found, space, None
    fits = {
        index: replace(fit, searched=space.long or not request.bounds[index])
        for index, fit in found.fits.items()
    }
    return replace(found, fits=fits, steps=(searched.stage, *found.steps)), space, searched


def sparse_mean(
    allowance: Allowance, space: Space, sparsity: int | None, method: str
) -> Asking[Found]:
    """`method` is that of the means. `direct` also skips the selection."""
    every = method == "direct" or (method == "auto" and estimates_all(allowance, space, sparsity))
    # Rows are so many that a window would take long to find, and then gain next to nothing.
    ample = allowance.setting.rows_per_unit == 1 and _is_quiet(allowance, space)
    if every and (space.long or ample):
        method = "direct"
    later = _measuring_rounds(allowance, space, method)
    # A trusted selection cannot be spread over fewer rounds, and gains more than a window does.
    later = later if allowance.model.is_local else Rounds(later.least, later.least)
    first = allowance.sharing(Rounds(1, SELECTING_ROUNDS), later)
    shortlist = yield from _shortlist(first, space, sparsity, every)
    unmeasured = min(shortlist.missed, 1) * np.delete(space.reach, shortlist.indices).max(initial=0)
    if not len(shortlist.indices):
        name = "adaptive" if method == "auto" else method
        return Found(
            name, {}, float(unmeasured), (*shortlist.steps, Stage("None was worth estimating"))
        )
    rest, for_spread = shortlist.rest.until(allowance), None
    if not allowance.model.is_local and space.signed.any():
        for_spread, rest = rest.take(SPREAD_SHARE)
        rest = rest.before(rest.rounds > later.least)
    measured = yield from _measure(rest, space, shortlist.indices, method)
    sampling = yield from sampling_limits(for_spread, measured, space, allowance.units)
    listing = list_entries(measured, space, sparsity, sampling, selected=not every)

    steps = (*shortlist.steps, *measured.steps)
    if for_spread is not None:
        steps += (for_spread.stage("was set aside to tell entries from sampling error"),)
    if method == "auto":
        plain = every and all(fit.method == "direct" for fit in listing.fits.values())
        method = "direct" if plain else "adaptive"
    return Found(method, listing.fits, max(listing.missed, float(unmeasured)), steps)


def estimates_all(allowance: Allowance, space: Space, sparsity: int | None) -> bool:
    """Whether to estimate every coordinate, and not select first. From public numbers alone."""
    rows, local = allowance.setting.rows_per_unit or 1, allowance.model.is_local
    if allowance.rounds < 2 or _are_few(space, sparsity):
        return True
    if space.long:
        return not local or rows < FEWEST_ROWS_TO_MARK or local_key_variance(allowance) < QUIET_KEYS
    if space.loose:  # noise on every coordinate grows with the range, and marks do not
        return False
    if local:
        # With a declared sparsity, selecting keeps its gain however many users there are.
        needed = MANY_USERS * space.count * math.log(math.e * space.count)
        return sparsity is None and allowance.information >= needed
    return _is_quiet(allowance, space)


def _are_few(space: Space, sparsity: int | None) -> bool:
    return not space.long and space.count <= FEWEST_PER_ENTRY * (sparsity or USUAL_SPARSITY)


def _is_quiet(allowance: Allowance, space: Space) -> bool:
    """Whether a trusted sum of all coordinates adds less error than sampling the rows does."""
    rows = max(allowance.units, 1) * (allowance.setting.rows_per_unit or 1)
    return not allowance.model.is_local and noise_of(allowance, space.count, "box") <= 1 / rows


def _shortlist(
    allowance: Allowance, space: Space, sparsity: int | None, every: bool
) -> Asking[Shortlist]:
    if every and (not space.long or fits_at_once(allowance, space)):
        return Shortlist(space.everything, 0, allowance, ())
    local = allowance.model.is_local
    if space.long and local:
        return (yield from _screen_half(allowance, space, sparsity, noise=1))
    if space.long:
        most = None if every else sparsity or MOST_DENSE_KEYS
        return (yield from shortlist_keys(allowance, space, most))
    select = _screen_half if local else nominate
    if allowance.rounds < 3:  # the zeros are then taken to be as noisy as they can be
        return (yield from select(allowance, space, sparsity, 1))
    noise, rest, step = yield from zeros_noise(allowance, space)
    found = yield from select(rest, space, sparsity, noise)
    return replace(found, steps=(step, *found.steps))


def _screen_half(
    allowance: Allowance, space: Space, sparsity: int | None, noise: float
) -> Asking[Shortlist]:
    selecting, others = allowance.take(SELECTING_SHARE)
    found = yield from screen(selecting, space, sparsity, noise)
    parties = in_just_one(others.parties, found.rest.parties)
    return replace(found, rest=replace(others, parties=parties))


def _measure(allowance: Allowance, space: Space, indices: Ints, method: str) -> Asking[Measured]:
    if space.long and (method == "direct" or len(indices) > MOST_DENSE_KEYS):
        return (yield from key_means(allowance, space, indices))
    if method != "auto":
        return (yield from _by_column(allowance, space, indices, method))
    held, rest, steps = 0.0, allowance, []
    if allowance.rounds > 2:  # with fewer, no window could follow
        held, rest, step = yield from share_held(allowance, indices)
        steps = [step]
    if held >= (USUALLY_HELD if rest.model.is_local else USUALLY_HELD_IF_TRUSTED):
        found = yield from _by_column(rest, space, indices, "auto")
    elif space.long and local_key_variance(rest) < len(indices) * level_variance(rest.budget) / 4:
        found = yield from key_means(rest, space, indices)
    else:
        found = yield from _by_column(rest, space, indices, "direct")
    return replace(found, steps=(*steps, *found.steps))


def _by_column(allowance: Allowance, space: Space, indices: Ints, method: str) -> Asking[Measured]:
    bounds = [space.bounds(index) for index in indices]
    if allowance.units < len(indices) and allowance.model.is_local:
        method = "direct"  # some columns get nobody, so there is no one to find their windows
    fits = yield from vector_mean(allowance, (Columns(tuple(indices.tolist())),), bounds, method)
    which = "all " * (len(indices) == space.count > 1) + coordinates(len(indices))
    return Measured.of_fits(indices, fits, allowance.stage(f"estimated {which}"))
