"""What a release of means says about itself."""

from collections.abc import Sequence

from dpcli.api.describe import SWAMPED
from dpcli.api.options import Common
from dpcli.estimators.fit import Fit


def estimand(common: Common) -> str:
    if not common.by_user:
        return "mean of the rows"
    return "mean of the users' means" + (", a user at each site" if common.site_col else "")


def fit_notes(common: Common, fits: Sequence[Fit]) -> list[str]:
    units = "users" if common.by_user else "rows"
    notes = [SWAMPED] if any(fit.swamped for fit in fits) else []
    if any(fit.window for fit in fits):
        notes.append(
            f"{units.capitalize()} outside the window count as its edge. If rare extreme {units} "
            "matter, quote the worst case or use --method direct."
        )
    return notes
