"""`--target`: an estimate for one site, which borrows from the sites that agree with it."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

from dpcli.core.errors import UsageError, did_you_mean
from dpcli.core.models import Model
from dpcli.core.notes import Note, Stage
from dpcli.core.options import METHOD, of_type, option
from dpcli.core.queries import Setting
from dpcli.core.release import Release
from dpcli.core.units import Ints
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft

# The most site names in one sentence.
MOST_NAMED = 30
ALLOWED = (
    "The interval allows for their being somewhat off, and the worst case under --explain holds "
    "however far off they are."
)


@dataclass(frozen=True, kw_only=True)
class TransferRelease(Release):
    target: str
    sources_used: list[str]  # empty where users stand in as sites, since their ids are private
    sources: int | None = None  # how many were borrowed from


def target_option() -> Any:
    help = "Estimate for this site, borrowing from others."
    return option("SITE", METHOD, help, check=of_type(str | Integral, "a site's name"))


def check_target(common: Common) -> None:
    if common.model != Model.FEDERATED:
        raise UsageError(
            f"--target picks a site, and --model {common.model} has none.\n"
            "Use --model federated with --site-col, or drop --target."
        )


def find_target(common: Common, setting: Setting, target: str) -> int:
    """The target's position among the sites."""
    names, typed = list(setting.site_names), str(target).strip()
    if typed in names:
        return names.index(typed)
    if common.users_are_sites:
        raise UsageError(f"--target: there is no user '{typed}'. Give an id from --user-col.")
    hint = did_you_mean(typed, names) or f" The sites are {listed(names, 8)}."
    raise UsageError(f"--target: there is no site '{typed}'.{hint}")


def with_sources(draft: Draft, common: Common, setting: Setting, site: int, sources: Ints) -> Draft:
    target, others = setting.site_names[site], len(setting.site_names) - 1
    names = [setting.site_names[index] for index in sources.tolist()]
    action = "No other site agreed with the target, so nothing was borrowed"
    if names and common.users_are_sites:
        action, names = f"Borrowed from {len(names):,} of the other users", []
    elif names:
        action = f"Borrowed from {len(names):,} of {others:,} sites: {listed(names, MOST_NAMED)}"
    return replace(
        draft,
        estimand=f"{draft.estimand} at site {target}",
        stages=[*draft.stages, Stage(action)],
        afterword=[
            Note("borrowed", f"{action}. {ALLOWED}")
            if len(sources)
            else Note("alone", f"{action}.")
        ],
        sampled_with_noise=True,
        record=partial(TransferRelease, target=target, sources_used=names, sources=len(sources)),
    )
