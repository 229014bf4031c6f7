"""The columns of a study that names none."""

from collections import Counter
from collections.abc import Sequence

from dpcli.core.errors import FileError
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.local_sums import usable_share
from dpcli.privacy.steps.basic import Holding
from dpcli.study.messages import Answers

# The information for each column. These give standard errors of 0.07 and 0.12 in a share of users.
WANTED, LEAST = 50, 18
MOST_SHARE = 0.15
# A column holds numbers if the share of users who have one is this many standard errors above 0.
CLEAR = 3


def usual_columns(answers: Answers) -> list[str]:
    """The columns that more than half of those who answered have, so that no liar adds one."""
    holders = Counter(name for (names,) in answers.values() for name in dict.fromkeys(names))
    usual = [name for name, parties in holders.items() if 2 * parties > len(answers)]
    if not usual:
        raise FileError("The parties share no column to use. Open a study with --value-col.")
    return usual


def screening_share(whole: Allowance, columns: int) -> float:
    """Of the users, to find the columns without numbers. 0 if there is no choice, or too few."""
    if columns < 2 or MOST_SHARE * whole.information < LEAST * columns:
        return 0
    return min(WANTED * columns / whole.information, MOST_SHARE)


def without_numbers(asked: Allowance, names: Sequence[str]) -> Asking[list[str]]:
    """What a user's own column holds is private, so each answers about one, with noise."""
    parts = enumerate(asked.divide(len(names)))
    shares = yield from together([usable_share(part, (Holding((at,)),)) for at, part in parts])
    # Where so few have answered that a full column could look empty, it stays.
    empty = [
        name
        for name, (share, variance) in zip(names, shares, strict=True)
        if share < CLEAR * variance**0.5 < 0.5
    ]
    return empty if len(empty) < len(names) else []
