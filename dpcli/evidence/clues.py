"""What an observer takes from a printed release, and which clue it then goes by."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.evidence.case import Clues

NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")


def printed_clues(value: Any, path: str = "") -> Iterator[tuple[str, float]]:
    """Every field as numbers. A text is a clue by standing there, and so is each number in it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from printed_clues(item, f"{path}.{key}".removeprefix("."))
    elif isinstance(value, list):
        yield f"the length of {path}", len(value)
        for place, item in enumerate(value):
            yield from _item_clues(item, path, place)
    elif isinstance(value, int | float) and math.isfinite(value):
        yield path, value
    else:
        yield from _text_clues(str(value), path)


def _item_clues(item: Any, path: str, place: int) -> Iterator[tuple[str, float]]:
    yield from printed_clues(item, f"{path}[{place}]")
    # A note that comes and goes with the noise moves those after it.
    if isinstance(item, str):
        yield from _text_clues(item, path)


def _text_clues(text: str, path: str) -> Iterator[tuple[str, float]]:
    wording = f"{path} '{NUMBER.sub('#', text)}'"
    yield wording, 1
    for place, number in enumerate(NUMBER.findall(text), 1):
        yield f"number {place} in {wording}", float(number.replace(",", ""))


@dataclass(frozen=True)
class Lead:
    """One clue, turned so that a high score speaks for the second input."""

    name: str
    sign: float = 1

    def scores(self, runs: Sequence[Clues]) -> Floats:
        return self.sign * np.hstack([clues.get(self.name, 0.0) for clues in runs])


def best_lead(runs: Sequence[Clues], coins: Ints) -> Lead:
    """The clue whose means under the two inputs lie farthest apart, for its spread.

    An exact one has no spread, so it wins if it differs at all.
    """
    names = list(dict.fromkeys(name for clues in runs for name in clues))
    if len(names) == 1 or coins.min() == coins.max():
        return Lead(names[0])
    # (trials, clues). Less the first trial, a constant is 0 and its means have no rounding error.
    table = np.array([[clues.get(name, 0.0) for name in names] for clues in runs], float)
    table -= table[0].copy()
    first, second = table[coins == 0], table[coins == 1]
    with np.errstate(all="ignore"):
        gaps = (second.mean(axis=0) - first.mean(axis=0)) / (first.std(axis=0) + second.std(axis=0))
    best = np.argmax(np.abs(np.nan_to_num(gaps)))
    return Lead(names[best], -1 if gaps[best] < 0 else 1)
