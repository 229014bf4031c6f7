"""A party: checks a round, pays for it in its own ledger, and answers. It trusts nothing."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError, FileError, UsageError, did_you_mean
from dpcli.core.protection import Protection, Unit
from dpcli.core.request import ReadOptions
from dpcli.privacy.ledger import NOTHING, FilePath, Ledger, Spend, amounts, open_ledger
from dpcli.study.files import checksum
from dpcli.study.folder import Folder
from dpcli.study.messages import Answers, Reply, Round, Study
from dpcli.study.party_data import FileOwner, ids_in, offered_columns, read_party_data
from dpcli.study.responder import Answerer, Responder, Statement
from dpcli.tables import Source, open_table

NEW_ID = (
    "This id is new to a ledger that has answered under others, so it gets a cap of its own. The "
    "same data must always answer under the same id."
)
UNSETTLED = (
    "The collector chose to protect {}, and answering binds this ledger to that. To choose "
    "yourself, start a ledger with --protects."
)


@dataclass(frozen=True)
class Offer:
    """What an owner is about to answer. No noise has been drawn."""

    study: Study
    round: Round
    digest: str
    fields: dict[str, Any]  # of the round, as they were written
    protection: Protection
    asked: dict[str, list[int]]  # the owner's parties that are asked, and their queries
    answerer: Answerer
    warnings: Sequence[str] = ()
    is_stranger: bool = False  # the file holds none of the study's parties

    def cost(self, numbers: Collection[int]) -> Budget:
        """Of these queries, from their mechanisms alone. Columns and sizes are public."""
        queries = self.round.queries
        return sum((queries[number].mechanism.budget for number in numbers if queries), NOTHING)


@dataclass(frozen=True)
class Outcome:
    answered: int = 0
    repeated: int = 0  # of those, the parties that only repeated stored answers
    refused: int = 0
    refusal: str | None = None  # why the first of those was refused
    cost: Budget = NOTHING  # the most that any party paid
    report: str | None = None


def prepare(
    folder: Folder, source: Source, options: ReadOptions, owner: FileOwner, ledger: FilePath
) -> Offer | None:
    """Check the open round and read the owner's file. None if no round is open."""
    study, number = folder.study(), folder.latest_round()
    protection = _protection(study, owner)
    with open_ledger(ledger) as accounts:
        accounts.protection.joined(protection)
        warnings = (
            [UNSETTLED.format(study.unit.words)] if _is_collectors_choice(accounts, study) else []
        )
        others = {} if owner.party_column else accounts.spent_by_party()
    if owner.party is not None and owner.party not in study.parties:
        hint = did_you_mean(owner.party, study.parties) or " Ask the collector for your id."
        raise UsageError(f"--party '{owner.party}' is not in this study.{hint}")
    if not number or folder.is_closed(number):
        return None
    message, digest, fields = folder.round(study, number)
    asked = message.asked(study)
    if owner.party is not None:
        asked = {owner.party: asked[owner.party]} if owner.party in asked else {}
    offer = Offer(study, message, digest, fields, protection, {}, Statement({}))
    if asked:
        offer = _with_data(offer, asked, source, options, owner)
        warnings += [NEW_ID] if others and owner.party not in others else []
    return replace(offer, warnings=[*offer.warnings, *warnings])


def _is_collectors_choice(accounts: Ledger, study: Study) -> bool:
    """Whether the study settles on less than all of a party's rows, where its owner has not."""
    return accounts.protection.unit is None and study.unit != Unit.USER


def _protection(study: Study, owner: FileOwner) -> Protection:
    if study.unit == Unit.USER:
        return Protection(Unit.USER, owner.party_column)
    return Protection(study.unit, study.user_column, owner.party_column)


def _with_data(
    offer: Offer,
    asked: dict[str, list[int]],
    source: Source,
    options: ReadOptions,
    owner: FileOwner,
) -> Offer:
    study, message = offer.study, offer.round
    answerer: Answerer
    with open_table(source, options) as table:
        if message.reading is None:
            column = owner.party_column and table.find(owner.party_column, "--party-col")
            ids = ids_in(table, column) if column else list(asked)
            answerer, warnings = (
                Statement(dict.fromkeys(ids, offered_columns(table, owner, study))),
                [],
            )
        else:
            held = read_party_data(table, owner, study, message.reading, asked)
            ids, warnings = [*held.parties, *held.blank], list(held.warnings)
            if message.asks == "sizes":
                answerer = Statement(dict(zip(ids, held.sizes[:, None].tolist(), strict=True)))
            else:
                answerer = Responder(study, message, held, asked)
    if is_stranger := set(ids).isdisjoint(study.parties):
        warnings.append("No id in --party-col is among the study's parties. Check the column.")
    ours = {party: asked[party] for party in ids if party in asked}
    return replace(offer, asked=ours, answerer=answerer, warnings=warnings, is_stranger=is_stranger)


def answer(
    folder: Folder,
    offer: Offer,
    ledger: FilePath,
    announce: Callable[[Offer], None],
    dry_run: bool = False,
) -> Outcome:
    """Charge and store the answers in one transaction, and only then write the report.

    `announce` is called once the ledger has agreed, and before any noise is drawn.
    """
    with open_ledger(ledger, write=not dry_run) as accounts:
        accounts.protection.joined(offer.protection)
        questions = _questions(offer)
        known = {
            number: accounts.recall(questions[number], parties)
            for number, parties in _by_query(offer.asked).items()
        }
        new = {
            party: [number for number in numbers if party not in known[number]]
            for party, numbers in offer.asked.items()
        }
        refusals = _refusals(accounts, offer, new)
        new = {party: numbers for party, numbers in new.items() if party not in refusals}
        outcome = _outcome(offer, new, refusals)
        announce(_as_sent(offer, new, known))
        if dry_run or offer.is_stranger:
            return outcome
        # Also for a party that is not asked yet, so that later rounds cannot change the unit.
        accounts.protect(Protection(offer.study.unit, offer.study.user_column))
        for number, parties in _by_query(new).items():
            fresh = offer.answerer.answer(number, parties)
            accounts.keep_answers(_spend(offer, number), offer.study.id, questions[number], fresh)
            known[number] |= fresh
    answers: Answers = {
        party: [known[number][party] for number in offer.asked[party]] for party in sorted(new)
    }
    # An empty report is sent too: it tells the collector that the round has reached the parties.
    try:
        path = folder.send(Reply(offer.study.id, offer.round.round, offer.digest, answers))
    except FileError as error:
        raise FileError(f"{error}\nThe ledger has the answers; trying again is free.") from None
    return replace(outcome, report=str(path))


def _as_sent(offer: Offer, parties: Collection[str], known: dict[int, Answers]) -> Offer:
    """Stored columns and sizes are repeated, even if the file has changed since."""
    answerer = offer.answerer
    if isinstance(answerer, Statement):
        answerer = Statement({**answerer.facts, **known.get(0, {})})
    return replace(offer, asked={party: offer.asked[party] for party in parties}, answerer=answerer)


def _by_query(asked: dict[str, list[int]]) -> dict[int, list[str]]:
    parties: dict[int, list[str]] = {}
    for party, numbers in asked.items():
        for number in numbers:
            parties.setdefault(number, []).append(party)
    return dict(sorted(parties.items()))


def _questions(offer: Offer) -> dict[int, str]:
    """A name for each query, which changes with anything that would change its answer's law.

    Ledgers keep these names, so they are made from the round as it was written.
    """
    study, message = offer.study, offer.round
    reading = offer.fields.get("reading")
    setting = checksum([study.id, study.unit, study.user_column, message.asks, reading])
    queries = [[each["summary"], each["mechanism"]] for each in offer.fields.get("queries", ())]
    return {
        number: checksum([setting, message.round, number, queries[number] if queries else None])
        for number in _by_query(offer.asked)
    }


def _spend(offer: Offer, number: int) -> Spend:
    study, message = offer.study, offer.round
    options = {
        "model": study.model,
        "round": message.round,
        "asks": message.asks,
        "columns": () if message.reading is None else message.reading.columns,
    }
    return Spend(f"study {study.command}", options, offer.cost([number]), offer.protection)


def _refusals(accounts: Ledger, offer: Offer, new: dict[str, list[int]]) -> dict[str, str]:
    """A study may take no more than it declared, and all of that must fit under the cap."""
    declared, left = offer.study.budget, accounts.cap - accounts.spent_by_all()
    spent, spent_here = accounts.spent_by_party(), accounts.spent_by_party(offer.study.id)

    @cache
    def refusal(own: Budget | None, here: Budget | None, numbers: tuple[int, ...]) -> str | None:
        own, here, cost = own or NOTHING, here or NOTHING, offer.cost(numbers)
        if not declared.covers(here + cost):
            return (
                f"is asked for {amounts(here + cost)} in all, but the study declared "
                f"{amounts(declared, cost)}. It has {amounts(left - own, cost)} left.\n"
                "Nothing was sent for it. Take this up with the collector."
            )
        # Stopping half way through a study would spend budget for nothing.
        if not (left - own).covers(declared - here):
            return (
                f"has {amounts(left - own, declared)} left in the ledger, and the study needs "
                f"{amounts(declared - here)}.\nNothing was sent for it. Ask for a cheaper study."
            )
        return None

    reasons = {
        party: refusal(spent.get(party), spent_here.get(party), tuple(numbers))
        for party, numbers in new.items()
        if numbers
    }
    return {party: f"Party '{party}' {reason}" for party, reason in reasons.items() if reason}


def _outcome(offer: Offer, new: dict[str, list[int]], refusals: dict[str, str]) -> Outcome:
    first = next(iter(refusals.values()), None)
    if first is not None and not new:
        raise BudgetError(first)
    costs = [NOTHING, *map(offer.cost, {tuple(numbers) for numbers in new.values()})]
    most = Budget(max(each.alpha for each in costs), max(each.delta for each in costs))
    repeated = sum(not numbers for numbers in new.values())
    return Outcome(len(new), repeated, len(refusals), first, most)
