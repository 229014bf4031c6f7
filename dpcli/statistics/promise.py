"""What a release says of its own protection, where that is less than a reader would suppose."""

from collections.abc import Iterator

from dpcli.core.budget import Budget
from dpcli.core.notes import Note, warning
from dpcli.statistics.common import Common

# Beyond this, an observer's odds about one unit may change over 22,000 times.
WEAKEST_ALPHA = 10
# A δ of this is too large for a table of any ordinary size, known or not.
WEAKEST_DELTA = 0.01

SEEDED = warning(
    "seeded", "not private, because --seed makes the noise predictable. Use it for tests only."
)
NOT_PRIVATE = warning("not-private", "not private: no noise was added.")
SAMPLED = Note("sampling", "The interval is for sampling error.")
SEVERAL_SITES = Note("several-sites", "A user found at several sites spends α at each.")


def promise_notes(common: Common, units: int | None, sampled: bool) -> list[Note]:
    """`units` is the number protected, exact or noisy, where one is known."""
    if common.budget is None:
        return [NOT_PRIVATE, *[SAMPLED] * sampled]
    notes = list(weak_budget(common.budget, units))
    if common.by_user:
        return [*notes, SEVERAL_SITES] if common.site_col and not common.one_site_each else notes
    return [*notes, _rows_only(common)]


def weak_budget(budget: Budget, units: int | None) -> Iterator[Note]:
    if budget.alpha > WEAKEST_ALPHA:
        yield warning(
            "weak-alpha",
            f"α = {float(budget.alpha):g} promises next to nothing: an observer's odds about one "
            "person may change e^α times. Publish with an --alpha near 1.",
        )
    if budget.delta >= WEAKEST_DELTA or budget.delta * (units or 0) >= 1:
        yield warning(
            "weak-delta",
            f"δ = {float(budget.delta):g} is too large for this table. From 1/n up, the promise "
            "would allow printing some of n people's data in full. Use a --delta far below 1/n.",
        )


def _rows_only(common: Common) -> Note:
    text = "single rows are protected: a person with T rows spends Tα"
    if common.rows_per_user and common.budget:
        text += f", which is {common.rows_per_user * float(common.budget.alpha):g} here"
    return Note("rows-only", f"Only {text}.")
