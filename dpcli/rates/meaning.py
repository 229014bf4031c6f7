"""What a budget promises, in plain words."""

import math

from dpcli.core.models import Model

# Above this, e^α is more telling as a power than as digits.
LARGEST_SPELLED_OUT = 13


def meaning_of_alpha(alpha: float, delta: float = 0, model: Model | None = None) -> str:
    """One sentence on the most that a release can change an observer's odds."""
    if model in (Model.USER_LDP, Model.USER_CDP):
        unit = "one user's data"
    elif model is None:
        unit = "one user's data (one row, under the item and federated models)"
    else:
        unit = "one row"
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
