"""Generated tables for `mean --target`, `regress` and `curve`. No row describes a real person."""

from datetime import date, timedelta

import numpy as np
import polars as pl

SITES = ["ash", "beech", "cedar", "elm", "fir", "hazel", "larch", "oak"]
# The last three hospitals treat differently: stays are longer there, and the dose does nothing.
UNLIKE = 3


def tables() -> dict[str, pl.DataFrame]:
    return {
        "hospitals.csv": _hospitals(np.random.default_rng(41)),
        "markers.csv.gz": _markers(np.random.default_rng(42)),
        "checkups.csv.gz": _checkups(np.random.default_rng(43)),
    }


def _hospitals(random) -> pl.DataFrame:
    """A row for each stay. At the first five sites, stay = 4 + 0.08·age − 0.06·dose + noise."""
    sizes = [1200, 4200, 3600, 5000, 3000, 4000, 2600, 3400]
    site = np.repeat(np.arange(len(SITES)), sizes)
    unlike = site >= len(SITES) - UNLIKE
    age = random.normal(60, 14, len(site)).clip(18, 100).round()
    dose = random.uniform(0, 50, len(site)).round()
    stay = 4 + 0.08 * age + np.where(unlike, 1.5, -0.06 * dose) + random.normal(0, 1, len(site))
    return pl.DataFrame(
        {
            "site": np.array(SITES)[site],
            "age": age.astype(int),
            "dose": dose.astype(int),
            "stay": stay.clip(0).round(1),
        }
    )


def _markers(random) -> pl.DataFrame:
    """40 markers of -1, 0 or 1 at four sites. response = 0.3·(m07 − m19 + m33) + noise."""
    markers = random.integers(-1, 2, (40, 20_000))
    response = 0.3 * (markers[6] - markers[18] + markers[32]) + random.normal(0, 0.1, 20_000)
    columns = {f"m{index + 1:02}": column for index, column in enumerate(markers)}
    site = np.repeat(SITES[:4], 5000)
    return pl.DataFrame({"site": site, **columns, "response": response.round(2)})


def _checkups(random) -> pl.DataFrame:
    """Vitamin D through 2024, highest in late summer. Checkups thin out towards the year's end."""
    patients = 12_000
    patient = np.repeat(np.arange(patients), random.integers(2, 7, patients))
    day = (366 * random.beta(1, 1.7, len(patient))).astype(int)
    season = 60 - 15 * np.cos(2 * np.pi * (day - 45) / 366)
    level = season + random.normal(0, 9, patients)[patient] + random.normal(0, 5, len(patient))
    frame = pl.DataFrame(
        {
            "site": np.array(SITES)[patient % 4],
            "id": patient + 1,
            "date": [date(2024, 1, 1) + timedelta(int(each)) for each in day],
            "vitamin_d": level.round().astype(int),
        }
    )
    return frame.sort("id", "date", maintain_order=True)
