"""The generated tables of the manual's survey and experiment."""

import numpy as np
import polars as pl


def tables() -> dict[str, pl.DataFrame]:
    return {"survey.csv.gz": _survey(), "experiment.csv.gz": _experiment()}


def _survey() -> pl.DataFrame:
    """One answer from each of 12,000 people, of whom 20%, 30% or 40% say yes, by age."""
    random = np.random.default_rng(1)
    people = 12_000
    band = random.integers(0, 3, people)
    says_yes = random.random(people) < np.array([0.4, 0.3, 0.2])[band]
    return pl.DataFrame(
        {
            "id": np.arange(people),
            "age": np.array(["18-34", "35-59", "60+"])[band],
            "smoked": np.where(says_yes, "yes", "no"),
        }
    )


def _experiment() -> pl.DataFrame:
    """1 to 6 visits by each of 12,000 users. Arm B adds a minute to a visit, and arm C nothing."""
    random = np.random.default_rng(1)
    users = 12_000
    arm = random.integers(0, 3, users)
    usual = random.gamma(9, 12 / 9, users) + (arm == 1)
    user = np.repeat(np.arange(users), random.integers(1, 7, users))
    minutes = usual[user] * random.gamma(8, 1 / 8, len(user))
    return pl.DataFrame(
        {"id": user, "arm": np.array(["A", "B", "C"])[arm[user]], "minutes": minutes.round(1)}
    )
