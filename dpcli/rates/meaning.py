"""What a budget promises, in plain words."""

import math
from collections.abc import Sequence

from dpcli.core.models import Model

USER_LEVEL = (Model.USER_LDP, Model.USER_CDP)
# Above this, e^α is more telling as a power than as digits.
LARGEST_SPELLED_OUT = 13


def protected_unit(problem: str, models: Sequence[Model]) -> str:
    """What these models protect, as the object of a sentence."""
    if problem == "curve":
        return "one subject's curve"
    by_row = [model for model in models if model not in (Model.NONE, *USER_LEVEL)]
    if not by_row:
        return "one user's data"
    if not set(models) & set(USER_LEVEL):
        return "one row"
    return f"one user's data (one row under {', '.join(by_row)})"


def meaning_of_alpha(alpha: float, delta: float, unit: str) -> str:
    """One sentence on the most that a release can change an observer's odds."""
    slack = f", but for a slack of δ = {delta:g} in probability" if delta else ""
    return (
        f"α = {alpha:g} means that seeing the result can change an observer's odds about {unit} "
        f"by at most {_change(alpha)}{slack}."
    )


def _change(alpha: float) -> str:
    if alpha > LARGEST_SPELLED_OUT:
        return f"a factor of e^{alpha:g}"
    if alpha < 0.1:
        return f"{100 * math.expm1(alpha):.3g}%"
    factor = math.exp(alpha)
    return f"a factor of {factor:,.0f}" if factor >= 100 else f"a factor of {factor:.3g}"
