"""What `mean --target`, `regress` and `curve` say alike about sites and ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dpcli.api.describe import ASSUMED_RANGE, SEARCHED_RANGE
from dpcli.api.options import Common
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError, did_you_mean
from dpcli.core.models import Model
from dpcli.core.queries import Setting
from dpcli.core.release import WARNING, Release
from dpcli.core.units import Ints
from dpcli.core.wording import listed
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.spans import Span, can_search

# The most site names in one sentence.
MOST_NAMED = 30
BORROWED = (
    "The error bar includes the target's sampling error, and allows for the borrowed sites being "
    "somewhat off. The worst case holds however far off they are."
)
ALONE = "The error bar includes the target's sampling error."


@dataclass(frozen=True, kw_only=True)
class TransferRelease(Release):
    target: str
    sources_used: list[str]


def check_target(common: Common) -> None:
    if common.model != Model.FEDERATED:
        raise UsageError(
            f"--target picks a site, and --model {common.model} has none.\n"
            "Use --model federated with --site-col, or drop --target."
        )


def find_target(setting: Setting, target: str) -> int:
    """The target's position among the sites, whose names are public."""
    names, typed = list(setting.site_names), str(target).strip()
    if typed in names:
        return names.index(typed)
    hint = did_you_mean(typed, names) or f" The sites are {listed(names, 8)}."
    raise UsageError(f"--target: there is no site '{typed}'.{hint}")


def with_sources(release: Release, setting: Setting, site: int, sources: Ints) -> TransferRelease:
    target, others = setting.site_names[site], len(setting.site_names) - 1
    names = [setting.site_names[index] for index in sources.tolist()]
    step = "No other site agreed with the target, so nothing was borrowed"
    if names:
        step = f"Borrowed from {len(names):,} of {others:,} sites: {listed(names, MOST_NAMED)}"
    release = replace(
        release,
        estimand=f"{release.estimand} at site {target}",
        steps=[*release.steps, step],
        notes=[*release.notes, BORROWED if names else ALONE],
    )
    return TransferRelease(**vars(release), target=target, sources_used=names)


def range_notes(
    allowance: Allowance,
    columns: Sequence[str],
    declared: Sequence[Bounds | None],
    spans: Sequence[Span],
) -> list[str]:
    """What was done about the columns without bounds, in a private run."""
    if None not in declared or allowance.model == Model.NONE:
        return []
    if not can_search(allowance, declared):
        return [ASSUMED_RANGE]
    lost = [name for name, span in zip(columns, spans, strict=True) if span.lost]
    warning = (
        f"{WARNING}the search for a range saw too little of {listed(lost, MOST_NAMED)}, so values "
        "that matter may have been clipped. Give --bounds."
    )
    return [warning] if lost else [SEARCHED_RANGE]


def looking_steps(whole: Allowance, rest: Allowance) -> list[str]:
    """What it cost to look at the columns, if anything."""
    return [] if rest is whole else [f"α = {whole.alpha - rest.alpha:.3g} found where the data lie"]


def range_steps(
    columns: Sequence[str], declared: Sequence[Bounds | None], spans: Sequence[Span]
) -> list[str]:
    """The range that each column without bounds was given."""
    return [
        f"{name} was given the range {span.bounds.lo:.6g} to {span.bounds.hi:.6g}"
        for name, bounds, span in zip(columns, declared, spans, strict=True)
        if bounds is None
    ][:MOST_NAMED]
