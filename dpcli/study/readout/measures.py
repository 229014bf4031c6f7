"""What a round's queries measure, told from their steps alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dpcli.core.request import AsBins, AsKeys, AsMeans
from dpcli.core.units import Floats, Ints
from dpcli.privacy.mechanisms.noisy_count import NoisyCount
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.randomised_response import NO_SYMBOL, RandomisedResponse
from dpcli.privacy.rules import made_up
from dpcli.privacy.steps.basic import Columns, Holding, Level, Parity, Present, Rescale, Shrink
from dpcli.privacy.steps.density import Bins, Cosines, Knots, Smear
from dpcli.privacy.steps.groups import (
    Amounts,
    Clipped,
    Halves,
    Residuals,
    Sides,
    Terms,
    WithNegatives,
    WithValue,
)
from dpcli.privacy.steps.ranks import Ranks
from dpcli.privacy.steps.regression import NormBins, Products, Scores, Standardise, WithSquares
from dpcli.privacy.steps.sparse import Draw, Pick, Sketch, WithRest
from dpcli.privacy.steps.step import Summary, summarise
from dpcli.privacy.steps.vectors import ProjectionSigns, Rotate
from dpcli.study.messages import Kind, Measure, Question, Reading, Round

# These leave each number a multiple of one that came before, or add numbers of no use here.
RESHAPING = (Columns, Holding, Rescale, Shrink, WithSquares, WithNegatives, WithRest)
UNUSED = -1


def measures_of(message: Round) -> tuple[Measure, ...]:
    """Queries that only search, as for a range, measure nothing."""
    return tuple(
        measure
        for part, numbers in message.parts()
        if not part.reading.row_counts
        for number in numbers
        for measure in _measure(number, message.queries[number], part.reading)
    )


def _measure(number: int, query: Question, reading: Reading) -> Iterator[Measure]:
    if _counts_units(query):
        yield Measure(number, "units", (), (0,), (0.0,), (1.0,), (1.0,), False)
    if found := _summed(query):
        # A blank that nothing leaves out would count as some number.
        has_blanks = isinstance(reading.layout, AsMeans) and reading.layout.own_blanks
        if not has_blanks or any(isinstance(step, Holding | Sides) for step in query.summary):
            yield from _linear(number, *found, reading)


def _counts_units(query: Question) -> bool:
    match query.summary, query.mechanism:
        case (_, NoisyCount()) | ((*_, Present()), RandomisedResponse(symbols=2, if_blank=0)):
            return True
        case (*_, Level(levels)), RandomisedResponse(symbols=symbols, if_blank=blank):
            return blank == levels == symbols - 1
    return False


def _summed(query: Question) -> tuple[Summary, bool] | None:
    """The steps whose numbers `decode` can add up, and whether those shrink together."""
    match query.summary, query.mechanism:
        case (*steps, NormBins()), NoisySum():
            return tuple(steps), True
        case (*steps, Sides(-1, 1, False), Rescale((0,), (cap,))), NoisySum(width=width) as sent:
            return tuple(steps), cap < (width / 2) ** {"box": 0, "l2": 0.5, "l1": 1}[sent.shape]
        case steps, NoisySum(shape=shape):
            # Squares come with a ball that holds all that their own clip lets through.
            return steps, shape != "box" and WithSquares() not in steps
        case (*steps, Level(levels)), RandomisedResponse(if_blank=blank):
            return (tuple(steps), False) if blank in (NO_SYMBOL, 0, levels) else None
        case (*steps, Pick()), RandomisedResponse(symbols=symbols, if_blank=blank):
            return (tuple(steps), True) if blank == symbols - 1 else None
        case (
            (*steps, ProjectionSigns()) | (*steps, Sketch(), Draw()) | (*steps, Pick(), Parity()),
            RandomisedResponse(if_blank=blank),
        ) if blank == NO_SYMBOL:
            return tuple(steps), True
    return None


def _linear(number: int, steps: Summary, in_ball: bool, reading: Reading) -> Iterator[Measure]:
    cut = max((at + 1 for at, step in enumerate(steps) if type(step) not in RESHAPING), default=0)
    # That step leaves out blank rows, which every figure does.
    source: Any = tuple(step for step in steps[:cut] if not isinstance(step, WithValue))
    if kind := _kind(source, reading):
        places, *figures = _undone(steps[cut:], _width(source, reading))
        offsets, scales, reaches = (tuple(each.tolist()) for each in figures)
        in_ball = (in_ball and len(places) > 1) or any(type(step) is Shrink for step in steps)
        yield Measure(
            number, kind, source, tuple(places.tolist()), offsets, scales, reaches, in_ball
        )


def _kind(source: Summary, reading: Reading) -> Kind | None:
    match source, reading.layout:
        case (), AsMeans() | AsKeys():
            return "means"
        case (*steps, Rotate()), AsMeans() if {*map(type, steps)} <= {Columns, Rescale}:
            return "means"
        case (Amounts(),), _:
            return "amounts"
        case (Residuals(scale=scale),) | (Clipped(), Residuals(scale=scale)), _ if scale:
            return "residuals"
        case (Halves(),), _:
            return "residuals"
        case (Terms(pooled=False) as step,), _ if len(step.mix) == step.outputs**2 > 1:
            return "terms" if step.outputs == len(step.left) else None
        case (Ranks(),), _:
            return "ranks"
        case ((Cosines() | Knots() | Smear(),), AsBins()) | (
            (Bins(), Cosines() | Knots() | Smear()),
            _,
        ):
            return "shape"
        case (Standardise(), *_, Products() | Scores()), _:
            return "moments"
    return None


def _width(source: Summary, reading: Reading) -> int:
    units = made_up(reading.layout, len(reading.columns), reading.by)
    numbers: Any = summarise(source, units, np.zeros(2, np.int64))
    return int(numbers.shape[1])


def _undone(steps: Summary, width: int) -> tuple[Ints, Floats, Floats, Floats]:
    """For each number after these steps: the one it came from, its offset, scale and reach."""
    places, offsets, scales = np.arange(width), np.zeros(width), np.ones(width)
    reaches = np.full(width, np.inf)
    for step in steps:
        chosen = np.arange(len(places))
        match step:
            case Columns(indices):
                chosen = np.array(indices)
            case Rescale(centre, scale):
                offsets, scales = offsets + scales * np.array(centre), scales * np.array(scale)
            case WithSquares():
                chosen, reaches = np.append(chosen, [UNUSED] * len(chosen)), np.abs(scales)
            case WithNegatives() | WithRest():
                chosen = np.append(chosen, UNUSED)
        places = np.where(chosen == UNUSED, UNUSED, places[chosen])
        offsets, scales, reaches = offsets[chosen], scales[chosen], reaches[chosen]
    return places, offsets, scales, np.minimum(reaches, np.abs(scales))
