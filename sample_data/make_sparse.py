"""Tables for `sparse-mean`: a wide one, and a long one with its list of keys."""

import numpy as np
import polars as pl

LEANINGS = {"q07": 0.7, "q19": -0.6, "q26": 0.5}
PAGES = 2000
SITES = np.array(["east", "north", "south", "west"])


def tables() -> dict[str, pl.DataFrame]:
    random = np.random.default_rng(3)
    pages = [f"/page/{number}" for number in range(PAGES)]
    return {
        "votes.csv.gz": _votes(random),
        "visits.csv.gz": _visits(random, pages),
        # A list of keys has no header, so its first key stands in the place of one.
        "pages.txt": pl.DataFrame({pages[0]: pages[1:]}),
    }


def _votes(random: np.random.Generator, users: int = 3000, rows: int = 20) -> pl.DataFrame:
    """Votes of ±1 on 32 questions. People lean one way on three, and toss a coin on the rest."""
    ids = np.repeat(np.arange(users), rows)
    columns = {"id": ids, "site": SITES[ids % len(SITES)]}
    for name in (f"q{number:02}" for number in range(1, 33)):
        in_favour = random.random(len(ids)) < (1 + LEANINGS.get(name, 0)) / 2
        columns[name] = np.where(in_favour, 1, -1)
    return pl.DataFrame(columns)


def _visits(random: np.random.Generator, pages: list[str], users: int = 4000) -> pl.DataFrame:
    """Visits to pages whose popularity follows Zipf's law, with the seconds spent on each."""
    ids = np.repeat(np.arange(users), 5 + random.poisson(15, users))
    weights = random.permutation(np.arange(1.0, PAGES + 1) ** -1.4)
    return pl.DataFrame(
        {
            "id": ids,
            "site": SITES[ids % len(SITES)],
            "page": random.choice(pages, len(ids), p=weights / weights.sum()),
            "seconds": np.ceil(random.gamma(2, 10, len(ids))).astype(int),
        }
    )
