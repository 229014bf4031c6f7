"""From each entry's draft to its release, and from those to the publication."""

from collections.abc import Sequence
from dataclasses import replace

from dpcli.core.budget import Concentrated
from dpcli.core.notes import Stage
from dpcli.core.queries import Setting
from dpcli.core.release import Caution, Release
from dpcli.core.spans import PartySet
from dpcli.privacy.calibration import concentrated_budget
from dpcli.run.report.plan import Entry
from dpcli.run.report.record import BASIC, CONCENTRATED, SEPARATE_UNITS, Part, Publication
from dpcli.run.shares import Share
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, make_release
from dpcli.statistics.promise import SEEDED, promise_notes


def entry_release(
    common: Common, share: Share, setting: Setting, draft: Draft, asked: PartySet | None
) -> Release:
    draft = entry_draft(common, share, draft, asked)
    return make_release(replace(common, budget=share.promised), setting, draft)


def entry_draft(common: Common, share: Share, draft: Draft, asked: PartySet | None) -> Draft:
    stages = list(draft.stages)
    if asked is not None:
        noun = "users" if common.by_user else "rows"
        stages.insert(0, Stage("were drawn for this statistic", len(asked), noun))
    elif (rho := _rho(share)) is not None:
        shared = f"Its α and δ are shared with other statistics, and its part is ρ = {rho:.3g}"
        stages.insert(0, Stage(f"{shared}. Each α below stands for ρ = α²/2"))
    return replace(draft, stages=stages, minimax=None)


def _rho(share: Share) -> float | None:
    pooled = isinstance(share.budget, Concentrated)
    return float(concentrated_budget(share.budget)) if pooled else None


def publication_of(
    whole: Common, entries: Sequence[Entry], shares: Sequence[Share], releases: Sequence[Release]
) -> Publication:
    """Without releases it is that of a dry run."""
    budget, division = whole.budget, list(map(_part, entries, shares))
    composition = CONCENTRATED if any(each.rho for each in division) else BASIC
    if whole.model.is_local:
        composition = SEPARATE_UNITS
    most_units = max((each.users or 0 for each in releases), default=0)
    notes = [*[SEEDED] * (whole.seed is not None), *promise_notes(whole, most_units, False)]
    named = zip(releases, entries, strict=False)
    return Publication(
        model=whole.model.value,
        alpha=float(budget.alpha) if budget else None,
        delta=float(budget.delta) if budget and budget.delta else 0,
        private=budget is not None and whole.seed is None,
        protects=whole.protects,
        user_col=whole.user_col if whole.by_user else None,
        neighbours=whole.neighbours.value if budget else None,
        public=list(dict.fromkeys(fact for each in releases for fact in each.public)),
        composition=composition if budget else None,
        dry_run=not releases,
        division=division,
        releases=[replace(release, name=entry.name) for release, entry in named],
        warnings=[Caution(each.code, each.text) for each in notes if each.is_warning],
    )


def _part(entry: Entry, share: Share) -> Part:
    promised = share.promised
    return Part(
        name=entry.name,
        command=entry.statistic.name,
        weight=float(entry.weight),
        share=float(share.fraction),
        alpha=float(promised.alpha) if promised else None,
        delta=float(promised.delta) if promised and promised.delta else 0,
        rho=_rho(share),
    )
