"""What the study commands say."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dpcli.core.budget import Budget
from dpcli.core.text import printable
from dpcli.core.wording import budget_words, listed

if TYPE_CHECKING:
    from dpcli.study.party import Outcome

# Longer lists are cut; the JSON and the folder hold them whole.
LISTED = 8
LISTED_SET_ASIDE = 50


def status_facts(record: dict[str, Any]) -> list[tuple[str, str]]:
    budget = budget_words(record["alpha"], record["delta"])
    rows = [
        (
            "Study",
            f"{record['command']}, {count_parties(record['parties'])}, id {record['study'][:8]}",
        ),
        ("Holds", listed(record["statistics"], LISTED)),
        (
            "Protects",
            f"{record['protects']}, at {budget} ({record['model']}, {record['neighbours']})",
        ),
        ("Round", _progress(record)),
        ("Waiting", listed(record["awaited"], LISTED)),
    ]
    lines = set_aside_lines(record["set_aside"])
    rows += [("" if index else "Set aside", line) for index, line in enumerate(lines)]
    return rows


def _progress(record: dict[str, Any]) -> str:
    if record["done"]:
        return f"{record['round']}, the last. dpcli study next prints the release."
    most = record["rounds_at_most"]
    place = f"{record['round']} of at most {most}" if most else record["round"]
    if not record["asked"]:
        return f"{place} is closed. Run dpcli study next."
    answered = record["asked"] - record["waiting"]
    return f"{place}: {answered:,} of {record['asked']:,} asked have answered"


def set_aside_lines(entries: Iterable[Mapping[str, Any]]) -> list[str]:
    """One line for each file and reason."""
    parties: dict[tuple[str, str], list[str]] = {}
    for each in entries:
        names = parties.setdefault((each["file"], each["reason"]), [])
        names += [each["party"]] if each["party"] else []
    lines = [
        printable(f"{file}{f' ({listed(names, LISTED)})' if names else ''}: {reason}")
        for (file, reason), names in parties.items()
    ]
    more = len(lines) - LISTED_SET_ASIDE
    rest = f"and {more:,} more, which study status --format json lists"
    return lines[:LISTED_SET_ASIDE] + [rest] * (more > 0)


def outcome_facts(outcome: "Outcome", is_open: bool, dry_run: bool) -> list[tuple[str, str]]:
    if not outcome.answered:
        why = "not asked in this round" if is_open else "no round is open"
        return [("Answered", f"0 parties: {why}")]
    if dry_run:
        cost = f"{count_parties(outcome.answered)} would pay up to {short_budget(outcome.cost)}"
        return [("Dry run", f"nothing was sent; {cost}")]
    again = f", {outcome.repeated:,} from the ledger at no cost" if outcome.repeated else ""
    return [
        ("Answered", count_parties(outcome.answered) + again),
        ("Spent", short_budget(outcome.cost) + " at most, each" * (outcome.answered > 1)),
        ("Report", outcome.report or ""),
    ]


def short_budget(budget: Budget) -> str:
    return budget_words(float(f"{float(budget.alpha):.6g}"), float(f"{float(budget.delta):.6g}"))


def count_parties(parties: int) -> str:
    return f"{parties:,} {'party' if parties == 1 else 'parties'}"
