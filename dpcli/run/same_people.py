"""Refusing `--public-data` that lists the people of the private table, however it was saved.

No value is compared. A check on values would answer a guess at one cell with its exit status, for
no budget. So only the protected users' ids are compared, or the numbers of rows where rows are the
units. No filter, bound or value can sway that, and a copy with rounded values is caught too.

Who is in the table is protected as well, and a fixed limit on the difference would answer a guess
at one id. So the limit is drawn afresh, between two shares of the public table's m units. A copy is
always refused, and one private unit moves the chance of a refusal by at most 20/m.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from dpcli.core.errors import UsageError
from dpcli.core.public_data import FEWEST_UNITS
from dpcli.core.request import AsCells, Request
from dpcli.privacy.entropy import Entropy

if TYPE_CHECKING:
    from dpcli.tables import Table

# The ids of users, or the places of rows.
Listing = Collection[object]

LEAST_LIMIT, MOST_LIMIT = 0.05, 0.1
LIMIT_STEPS = 2**53


def listings(table: "Table", user_column: str | None) -> list[Listing]:
    """The units of the table, and of each of its files."""
    from dpcli.tables import Table

    by_user, options = user_column is not None, replace(table.options, progress=None)
    request = Request(
        (), (), AsCells(), user_column, by_user=by_user, keep_blanks=True, may_be_empty=True
    )
    rosters = (Table([part], options).summarise(request).roster for part in table.parts)
    files: list[Listing] = [
        set(each.user_ids) if by_user else range(each.sizes.sum()) for each in rosters if each
    ]
    if len(files) == 1:
        return files
    whole = set().union(*files) if by_user else range(sum(map(len, files)))
    # Comparing with a tiny file would tell whether one person has a file.
    return [whole, *(each for each in files if len(each) >= FEWEST_UNITS)]


def check_other_people(public: list[Listing], private: list[Listing], seed: int) -> None:
    """`seed` is the private table's secret one, so that all entries of a report share one limit."""
    draw = Entropy(seed).below(LIMIT_STEPS, 1)[0] / LIMIT_STEPS
    limit = LEAST_LIMIT + draw * (MOST_LIMIT - LEAST_LIMIT)
    if not any(_is_within(limit * len(one), one, other) for one in public for other in private):
        return
    sign, remedy = (
        ("about as many rows", "give only half of its rows")
        if isinstance(public[0], range)
        else ("nearly the same ids", "give them ids of their own, such as p1, p2")
    )
    raise UsageError(
        f"--public-data has {sign}, so it may be the private table itself, or one of its files.\n"
        f"Drop it. If it does hold other people, who need no protection, {remedy}."
    )


def _is_within(limit: float, public: Listing, private: Listing) -> bool:
    """Whether at most `limit` units are in one listing and not in the other."""
    if abs(len(public) - len(private)) > limit:
        return False
    return len(public) + len(private) - 2 * sum(unit in private for unit in public) <= limit
