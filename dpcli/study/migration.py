"""Messages of earlier releases, as today's that mean the same."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

# The steps that were folded into others, or renamed.
RETIRED_STEPS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "Absolute": lambda _: {"type": "Power", "exponent": 1},
    "Squared": lambda _: {"type": "Power", "exponent": 2},
    "Size": lambda step: {"type": "Norm", "order": "l1" if step.get("total") else "max"},
    "Divide": lambda step: {"type": "Rescale", "centre": [0], "scale": step.get("scales")},
    "Shells": lambda step: step | {"type": "NormBins"},
}


def current_round(fields: dict[str, Any]) -> dict[str, Any]:
    """A round that is not well formed stays as it is, for the decoder to refuse."""
    with suppress(KeyError, TypeError):
        queries = [
            query | {"summary": list(map(_current_step, query["summary"]))}
            for query in fields["queries"]
        ]
        return fields | {"queries": queries}
    return fields


def _current_step(step: dict[str, Any]) -> dict[str, Any]:
    return RETIRED_STEPS.get(step["type"], dict)(step)
