"""From the answers to one query, the sums of the numbers that went into its mechanism."""

import math
from typing import NamedTuple

import numpy as np

from dpcli.core.public_random import uniforms, words
from dpcli.core.units import Floats, Ints
from dpcli.privacy.mechanisms.noisy_count import NoisyCount
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Level, Parity, Rescale
from dpcli.privacy.steps.groups import Sides
from dpcli.privacy.steps.regression import NormBins
from dpcli.privacy.steps.sparse import CODE_BOOKS, Pick, Sketch
from dpcli.privacy.steps.vectors import ProjectionSigns, directions
from dpcli.study.messages import Measure, Question

# A bin of `NormBins` holds units if its slack stands this many standard errors above 0.
OCCUPIED = 5
# A few users may all have answered truly by luck, so their spread counts this many who did not.
IMAGINED_ANSWERS = 2
NUMBERS_AT_ONCE = 2**20


class Sums(NamedTuple):
    values: Floats
    variances: Floats
    # For each number, the units that have it and their standard error, if the query counted them.
    units: Floats | None = None


def site_sums(query: Question, answers: Ints) -> Sums:
    """Over the sites that gave these answers."""
    mechanism, sites = query.mechanism, len(answers)
    if isinstance(mechanism, NoisyCount):
        return Sums(
            mechanism.read(answers).sum(keepdims=True), np.array([sites * mechanism.variance])
        )
    assert isinstance(mechanism, NoisySum)
    (values,), counts = mechanism.read(answers.sum(axis=0, dtype=float, keepdims=True))
    variance = sites * mechanism.variance
    match query.summary:
        case (*_, NormBins() as bins):
            values, variance = _over_bins(bins, values, variance)
        case (*_, Sides(), Rescale(_, (cap,))):
            (upper, lower), variances = np.split(cap * values, 2), 2 * cap**2 * variance
            errors = np.full(len(upper), math.sqrt(variances))
            return Sums(upper - lower, errors**2, np.column_stack([upper + lower, errors]))
    units = None
    if mechanism.counted:
        count = counts.item(), math.sqrt(sites * mechanism.count_variance)
        units = np.tile(count, (len(values), 1))
    return Sums(values, np.full(len(values), variance), units)


def _over_bins(bins: NormBins, values: Floats, variance: float) -> tuple[Floats, float]:
    """Up to one bin past the last that holds units. Those beyond would bring noise alone."""
    blocks = values.reshape(len(bins.radii), -1)
    occupied = np.flatnonzero(blocks[:, -1] > OCCUPIED * math.sqrt(variance))
    radii = np.array(bins.radii[: occupied[-1] + 2] if len(occupied) else bins.radii)
    return radii @ blocks[: len(radii), :-1], variance * float(radii @ radii)


def user_sums(query: Question, parties: Ints, answers: Ints, measure: Measure, users: int) -> Sums:
    """Over all `users`, of whom these parties are a random sample. A blank one adds 0."""
    mechanism, symbols, heard = query.mechanism, answers[:, 0], len(parties)
    assert isinstance(mechanism, RandomisedResponse)
    truthful, width = mechanism.truthful, len(measure.places)
    by_chance = (1 - truthful) / mechanism.symbols
    match query.summary:
        case _ if measure.kind == "units":
            blank = ((symbols[:, None] == mechanism.if_blank) - by_chance) / truthful
            total, squares = _moments(1 - blank)
        case (*_, Level(levels, seed)):
            centred = (symbols - (levels - 1) / 2) * (symbols < levels) / truthful
            numbers = (centred + 0.5 - uniforms(seed, parties)) * 2 / (levels - 1)
            total, squares = _moments(numbers[:, None] + starts_lowest(query))
        case (*_, ProjectionSigns() as signs):
            blocks = np.array_split(np.arange(heard), 1 + heard * width // NUMBERS_AT_ONCE)
            vectors = (_along_signs(signs, parties[at], symbols[at], width) for at in blocks)
            total, squares = np.sum([_moments(each / truthful) for each in vectors], axis=0)
        case (*_, Pick()):
            named = np.bincount(symbols, minlength=width)[:width]
            total = (named - heard * by_chance) / truthful
            # As if the counts were independent, which is too large a spread even for a difference.
            squares = np.maximum(named, heard * by_chance) / truthful**2 + total**2 / heard
        case (*_, Parity(seed)):
            rows = 1 << width.bit_length()
            drawn = (words(seed, parties) % rows).astype(np.int64)
            sent = np.bincount(drawn, 1 - 2 * symbols, rows)
            total = _hadamard(sent / truthful)[:width]
            squares = heard / truthful**2 + total**2 / heard
        case (*_, Sketch() as sketch, _):
            total, squares = _unsketched(sketch, parties, symbols, width, truthful)
    spread = (squares - total**2 / heard + IMAGINED_ANSWERS / truthful**2) / heard
    return Sums(users * total / heard, users**2 * spread / heard)


def starts_lowest(query: Question) -> bool:
    """Whether a blank user takes the lowest level, so that numbers are measured from there."""
    match query.summary, query.mechanism:
        case (*_, Level()), RandomisedResponse(if_blank=0):
            return True
    return False


def _moments(numbers: Floats) -> Floats:
    return np.array([numbers.sum(axis=0), (numbers**2).sum(axis=0)])


def _along_signs(step: ProjectionSigns, parties: Ints, symbols: Ints, width: int) -> Floats:
    """Each user's directions, signed by a true answer, are its own vector on average."""
    projection = math.exp(math.lgamma(width / 2) - math.lgamma((width + 1) / 2)) / math.pi**0.5
    signed = np.zeros((len(parties), width))
    for bit in range(step.count):
        signs = 2 * (symbols >> bit & 1) - 1
        signed += directions(step.seed, bit, parties, width) * signs[:, None]
    return signed / (step.count * projection)


def _unsketched(step: Sketch, parties: Ints, symbols: Ints, width: int, truthful: float) -> Floats:
    """For each coordinate, the moments of the signs that were sent in its bucket."""
    books, rows = step.lots(parties, width)
    table: Floats = np.zeros((step.size(width) // step.buckets, CODE_BOOKS, step.buckets))
    np.add.at(table, (rows, books, symbols // 2), (1 - 2 * (symbols % 2)) / truthful)
    squares = np.zeros(table.shape[1:])
    np.add.at(squares, (books, symbols // 2), truthful**-2)
    table = _hadamard(table)
    row, bucket = np.divmod(step.codes(width), step.buckets)
    book = np.arange(CODE_BOOKS)[:, None]
    return np.array([table[row, book, bucket].sum(axis=0), squares[book, bucket].sum(axis=0)])


def _hadamard(table: Floats) -> Floats:
    """The transform along the rows, in place. It undoes every party's public signs at once."""
    for bit in range(len(table).bit_length() - 1):
        low, high = table.reshape(-1, 2, table[0].size << bit).transpose(1, 0, 2)
        low[:], high[:] = low + high, low - high
    return table
