"""The end of a study from its readouts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dpcli.core.notes import Stage
from dpcli.core.release import Release
from dpcli.core.request import AsCells
from dpcli.statistics.draft import Draft
from dpcli.statistics.target import TransferRelease
from dpcli.study.conversation import everyone, setting_of
from dpcli.study.design import statistic_of, terms_of
from dpcli.study.messages import History, Kind, Round, Study
from dpcli.study.notes import READ_OUT, UNREAD, Ending, Turnout
from dpcli.study.readout import fits, groups, means, shape
from dpcli.study.readout.asked import Asked, Finished
from dpcli.study.readout.formulas import formula_figures
from dpcli.study.readout.totals import Answered, Totals, from_same_sites, totals_of

# For each command, the kinds of measure that give its figures.
FINISHES: dict[str, dict[Kind, Callable[[Asked, Totals], Finished | None]]] = {
    "mean": {"means": means.means, "residuals": groups.group_means},
    "sparse-mean": {"means": means.means},
    "count": {"amounts": groups.amounts},
    "sum": {"amounts": groups.amounts},
    "histogram": {"amounts": groups.amounts},
    "quantile": {"ranks": groups.quantiles},
    **{name: {"terms": formula_figures} for name in ("sd", "variance", "ratio", "correlation")},
    "density": {"shape": shape.shape},
    "regress": {"moments": fits.fitted},
    "curve": {"moments": fits.fitted},
}


class ReadOut(NamedTuple):
    ending: Ending
    share: float  # of the budget, that went on the queries that were read
    is_whole: bool  # no figure is missing


def read_out(study: Study, history: History) -> ReadOut | None:
    """None if the answers so far give no figure."""
    finishes, last = FINISHES.get(study.command, {}), history[-1].message
    answered = _answered(study, history, [*finishes, "units"])
    used = [each for each in answered if each.measure.kind in finishes]
    if not used or last.reading is None:
        return None
    statistic = statistic_of(study)
    common, kind = terms_of(study), used[-1].measure.kind
    found = finishes[kind](
        Asked(common, study.options, last.reading, statistic), totals_of(study, answered, kind)
    )
    if found is None or (found.estimates and not any(found.estimates)):
        return None
    target = study.options.get("target")
    limits = [*found.limits, _blanks(study, last, len(answered) > len(used))]
    draft = Draft(
        method="readout",
        estimand=found.estimand + (f", at site {target}" if target is not None else ""),
        limits=", ".join(filter(None, limits)) or None,
        estimates=list(filter(None, found.estimates)),
        minimax=None,
        stages=[Stage(f"The figures were read from the answers to {len(used):,} of the queries")],
        notes=[] if all(found.estimates) and not _beyond_cells(study) else [UNREAD],
        record=found.record if target is None else _at_target(study),
    )
    setting = setting_of(study, common, last.sizes)
    ending = Ending(common, setting, draft, _turnout(study, history), [READ_OUT])
    return ReadOut(ending, _share(study, used), all(found.estimates))


def _beyond_cells(study: Study) -> bool:
    """A readout has a table's cells alone."""
    return any(map(study.options.get, ("margins", "percent", "test")))


def _answered(study: Study, history: History, kinds: Sequence[Kind]) -> list[Answered]:
    answered = []
    for each in history:
        message = each.message
        # Units that were counted under another reading are not those of the figures.
        alike = message.reading == history[-1].message.reading
        reports, sizes = message.reports(study, each.answers), tuple(filter(None, message.sizes))
        answered += [
            Answered(measure, message.queries[at], reports[at], sizes, message.round)
            for measure in each.measures
            if measure.kind in kinds and reports[at := measure.query].answered
            if alike or measure.kind != "units"
        ]
    if study.model == "user-ldp" or not answered:
        return answered
    # Totals fit together only if they are of the same sites.
    roster = history[-1].message.roster(study)
    if "target" not in study.options:
        return from_same_sites(answered, answered[-1].report.parties)
    return from_same_sites(answered, np.flatnonzero(np.array(roster) == study.options["target"]))


def _blanks(study: Study, last: Round, counted: bool) -> str | None:
    has_blanks = last.reading is not None and not isinstance(last.reading.layout, AsCells)
    if study.model == "user-ldp" and has_blanks and not counted:
        return "with any blank user in the middle"
    return None


def _at_target(study: Study) -> Callable[..., Release]:
    return partial(TransferRelease, target=str(study.options["target"]), sources_used=[], sources=0)


def _turnout(study: Study, history: History) -> Turnout:
    turnout = Turnout(study, history[-1].message.sizes)
    for each in history:
        if each.message.queries:
            turnout.count(each.message.asked(study), each.answers)
    return turnout


def _share(study: Study, used: Sequence[Answered]) -> float:
    local, askable = study.model == "user-ldp", len(everyone(study))
    return sum(
        float(each.query.mechanism.budget.alpha / study.budget.alpha)
        * (each.report.answered / askable if local else 1)
        for each in used
    )
