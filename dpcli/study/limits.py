"""What a study and a round must keep to. Every check looks at the messages alone, never at data."""

import operator
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from dpcli.core.bounds import LARGEST_BOUND, parse_bounds
from dpcli.core.budget import LARGEST_ALPHA, Budget
from dpcli.core.errors import UsageError
from dpcli.core.mechanisms import NoisySum, RandomisedResponse, SelectLargest, SelectQuantile
from dpcli.core.request import AsBins, AsKeys, AsMeans, AsRows
from dpcli.core.steps import Step
from dpcli.study.codec import EXACT_IN_A_FLOAT, MalformedError, hints_of
from dpcli.study.messages import PrivateMechanism, Question, Reading, Round, Study

MOST_QUERIES = 2**16
MOST_STEPS = 16
# Columns, keys, bins, symbols, cells, the items of any list in a step, and a unit's numbers.
WIDEST = 2**22
# The whole numbers in steps that have another limit: those that only number cells, and those
# that stand for passes over the data or for columns beside every row.
LARGEST = {
    "GridCell.count": EXACT_IN_A_FLOAT,
    "JointCell.count": EXACT_IN_A_FLOAT,
    "Cosines.terms": 2**10,
    "Marks.power": 64,
    "ProjectionSigns.count": 64,
    "SparseCell.sparsity": 64,
    "Splines.terms": 256,
}
# A site's sum must fit in 64 bits.
LARGEST_SITE = 2**32
# The numbers that all parties together draw noise for in one round.
MOST_DRAWS = 2**28
# A run's least α, divided among a million queries.
SMALLEST_COST = Fraction(1, 10**12)


def check_study(study: Study) -> None:
    _require(re.fullmatch("[0-9a-f]{32}", study.id), "its id must be 32 hexadecimal digits")
    _require(study.parties and _ascending(study.parties), "it must list parties once, in order")
    _check_budget(study.budget)
    if study.model == "user-ldp":
        _require(study.user_column is None, "under user-ldp the user is the party")
        _require(not study.budget.delta, "user-ldp has no δ")


def check_round(study: Study, message: Round, number: int) -> None:
    _require(message.study == study.id, "it belongs to another study")
    _require(message.round == number, "it holds another round than its name says")
    local, answers = study.model == "user-ldp", message.asks == "answers"
    _require(not (local and message.asks == "sizes"), "a user's row count is never sent")
    _require((message.reading is None) == (message.asks == "columns"), "its reading does not fit")
    _require(len(message.queries) <= MOST_QUERIES * answers, "it has too many queries")
    sizes = len(study.parties) if answers and not local else 0
    _require(len(message.sizes) == sizes, "its sizes do not fit the parties")
    _require(all(0 <= size <= LARGEST_SITE for size in message.sizes), "a size is out of range")
    if message.reading is not None:
        _check_reading(message.reading)
    roster = len(message.roster(study))
    for query in message.queries:
        _check_query(query, roster, local)
    draws = sum(len(query.parties) * _draws(query.mechanism) for query in message.queries)
    _require(draws <= MOST_DRAWS, "it asks for too many numbers")


def _check_reading(reading: Reading) -> None:
    count, layout = len(reading.columns), reading.layout
    _require(len(reading.bounds) == count, "each column needs bounds or null")
    try:
        for bounds in set(reading.bounds):
            parse_bounds(bounds)
    except UsageError:
        raise MalformedError("some bounds are not a usable range") from None
    match layout:
        case AsMeans(radius):
            fits = count >= 1 and (radius is None or 1 / LARGEST_BOUND <= radius <= LARGEST_BOUND)
        case AsKeys(_, keys):
            fits = count <= 1 and 1 <= len(set(keys)) == len(keys) <= WIDEST
        case AsBins(bins):
            fits = count == 1 and reading.bounds[0] is not None and 1 <= bins <= WIDEST
        case AsRows(time_column):
            fits = count >= 1 and time_column in (None, *reading.columns)
    _require(fits and count <= WIDEST, "its layout does not fit its columns, or is too large")


def _check_query(query: Question, roster: int, local: bool) -> None:
    inside = not query.parties or (query.parties[0] >= 0 and query.parties[-1] < roster)
    _require(inside and _ascending(query.parties), "a query must list known parties once, in order")
    _require(len(query.summary) <= MOST_STEPS, "a query has too many steps")
    for step in query.summary:
        _check_step(step)
    # The form of its output depends on how many units have rows, which a later step could show.
    _require(
        all(type(step).__name__ != "Knots" for step in query.summary[:-1]), "Knots must be last"
    )
    mechanism = query.mechanism
    _check_budget(mechanism.budget)
    takes_delta = isinstance(mechanism, NoisySum) and not local
    _require(takes_delta or not mechanism.budget.delta, "a query has a δ that it has no use for")
    match mechanism:
        case RandomisedResponse():
            _require(local, "randomised response is for single users, not sites")
            fits = 2 <= mechanism.symbols <= WIDEST
        case NoisySum():
            fits = 1 <= mechanism.width <= WIDEST
        case SelectQuantile():
            fits = 1 <= mechanism.cells <= WIDEST and 0 <= mechanism.share <= 1
        case SelectLargest():
            fits = 1 <= mechanism.count <= mechanism.width <= WIDEST
    _require(fits, "a mechanism's size is out of range")


def _check_budget(budget: Budget) -> None:
    sound = SMALLEST_COST <= budget.alpha <= LARGEST_ALPHA and budget.delta < 1
    _require(sound, "each α must lie from 1e-12 to 1e6, and each δ below 1")


def _draws(mechanism: PrivateMechanism) -> int:
    match mechanism:
        case RandomisedResponse():
            return 1
        case NoisySum():
            return mechanism.width
        case SelectQuantile():
            return mechanism.cells
        case SelectLargest():
            return mechanism.width * mechanism.count


def _check_step(step: Step) -> None:
    """How much memory the steps take together shows when they are rehearsed."""
    kind: type = type(step)
    for name, hint in hints_of(kind).items():
        value, field = getattr(step, name), f"{kind.__name__}.{name}"
        items = value if isinstance(value, tuple) else (value,)
        _require(len(items) <= WIDEST, f"{field} is too long")
        if hint in (int, tuple[int, ...]):
            most = EXACT_IN_A_FLOAT if name == "seed" else LARGEST.get(field, WIDEST)
            _require(all(0 <= item <= most for item in items), f"{field} is out of range")
        # In a list that is out of order, numpy's search for one unit starts where another's ended.
        if name in ("edges", "radii"):
            _require(list(items) == sorted(items), f"{field} must ascend")
        # A rank beyond a unit's own rows would fall among another unit's.
        if name == "shares":
            _require(all(0 <= item <= 1 for item in items), f"{field} is out of range")


def _ascending(items: Sequence[Any]) -> bool:
    return all(map(operator.lt, items, items[1:]))


def _require(holds: object, flaw: str) -> None:
    if not holds:
        raise MalformedError(flaw)
