"""Two CSV files that differ in one unit, and in as many exact facts as that can change.

`id` and `site` say whose a row is, `g` is a group with the keys a, b and c, and `t`, `y` and `x`
are numbers in [-1, 1]. Only `x` is ever blank.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np

from dpcli.privacy.mechanisms.mechanism import FAR
from dpcli.statistics.common import Common

HEADER = "id,site,g,t,y,x\n"
KEYS = "abc"
# Users have one or the other, in equal numbers, so that one user's rows move the median.
FEW_ROWS, MANY_ROWS = 2, 4


class Change(StrEnum):
    """What the first file has in the place of a unit that lies far above the bounds."""

    VALUE = "changed"
    BLANK = "blank"
    ABSENT = "removed"
    ROWS = "more rows"


@dataclass(frozen=True)
class Crowd:
    """The users who stay, and the place of the changing unit among them."""

    users: int = 600  # with the changing one. Half of them are blank, so that a release says so
    sites: int = 2
    # Of `x`. Far from the changing unit, whose coming or going then moves a mean the most.
    centre: float = -0.9
    # Of the changing unit's last row; its others are in group a. Nobody else has this one.
    key: str = "rare"
    rows: int | None = None  # of the changing user, whatever the run takes its unit to be


def neighbouring_files(crowd: Crowd, change: Change, common: Common) -> tuple[str, str]:
    rows = crowd.rows or (FEW_ROWS if common.by_user else 1)
    keys = ["a"] * (rows - 1) + [crowd.key]
    high = "".join(_row(0, 0, key, FAR, FAR, FAR) for key in keys)
    first = {
        Change.VALUE: _row(0, 0, "b", -FAR, FAR, -FAR) * len(keys),
        Change.BLANK: "".join(_row(0, 0, key, FAR, FAR, "") for key in keys),
        Change.ABSENT: "",
        Change.ROWS: high * MANY_ROWS,
    }[change]
    # Which sites there are is public, so a user who is a site keeps a row.
    rest = HEADER + _row(0, 0, "a", 0, 0, 0) * common.users_are_sites + _others(crowd)
    return rest + first, rest + high


@cache
def _others(crowd: Crowd) -> str:
    return "".join(_other_rows(crowd))


def _other_rows(crowd: Crowd) -> Iterator[str]:
    random = np.random.default_rng(0)
    for user in range(1, crowd.users):
        blank, site = user // 2 % 2, user // 4 % crowd.sites
        for row in range(MANY_ROWS if user % 2 else FEW_ROWS):
            t, y, spread = random.uniform(-1, 1, 3).round(3).tolist()
            x = round(crowd.centre + spread / 20, 3)
            yield _row(user, site, KEYS[(user + row) % len(KEYS)], t, y, "" if blank else x)


def _row(user: int, site: int, key: str, t: float, y: float, x: float | str) -> str:
    return f"user{user},site{site},{key},{t},{y},{x}\n"
