"""Tables for means of several columns, for the vote and for `density`."""

import numpy as np
import polars as pl

SITES = np.array(["east", "north", "south", "west"])
MOODS = {"calm": 0.35, "energy": -0.1, "focus": 0.2, "hunger": -0.4, "social": 0.05}


def tables() -> dict[str, pl.DataFrame]:
    random = np.random.default_rng(5)
    return {
        "moods.csv.gz": _moods(random),
        "commutes.csv.gz": _commutes(random),
        "meters.csv": _meters(random),
    }


def _people(users: int, rows: int) -> dict[str, np.ndarray]:
    ids = np.repeat(np.arange(users), rows)
    return {"id": ids, "site": SITES[ids % len(SITES)]}


def _moods(random: np.random.Generator, users: int = 4000, rows: int = 20) -> pl.DataFrame:
    """Five daily ratings from -1 to 1. Each person has a temperament of their own."""
    columns = _people(users, rows)
    for name, mean in MOODS.items():
        own = random.normal(mean, 0.06, users).repeat(rows)
        columns[name] = random.normal(own, 0.3).clip(-1, 1).round(1) + 0.0
    return pl.DataFrame(columns)


def _commutes(random: np.random.Generator, users: int = 4000, rows: int = 40) -> pl.DataFrame:
    """The hour at which trips start: a morning peak, and a broader one in the evening."""
    columns = _people(users, rows)
    morning = random.random(users * rows) < 0.45
    hours = random.normal(np.where(morning, 8.0, 17.5), np.where(morning, 1.3, 2.0))
    habit = random.normal(0, 0.3, users).repeat(rows)
    return pl.DataFrame({**columns, "hour": (hours + habit).clip(0, 24).round(2)})


def _meters(random: np.random.Generator, users: int = 2000) -> pl.DataFrame:
    """Each meter's own average of a million readings of one mains frequency."""
    return pl.DataFrame({**_people(users, 1), "hertz": random.normal(49.987, 2e-4, users).round(5)})
