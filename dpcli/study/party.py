"""A party: checks a round, pays for it in its own ledger, and answers. It trusts nothing."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from dpcli.core.budget import NOTHING, Budget
from dpcli.core.errors import (
    BudgetError,
    DpcliError,
    EmptyError,
    FileError,
    UsageError,
    did_you_mean,
)
from dpcli.core.protection import Neighbours, Protection, Unit
from dpcli.core.request import ReadOptions
from dpcli.privacy.ledger import FilePath, Ledger, Spend, amounts, open_ledger
from dpcli.study.files import checksum
from dpcli.study.folder import Folder
from dpcli.study.messages import Answers, Reading, Reply, Round, Study
from dpcli.study.party_data import (
    FileOwner,
    PartyData,
    check_readable,
    ids_in,
    offered_columns,
    read_party_data,
)
from dpcli.study.responder import Answerer, Responder, Statement
from dpcli.tables import Source, open_table, spelled_ids
from dpcli.tables.table import Table

NEW_ID = (
    "This ledger has answered this study under another id, and each id pays for itself. Never "
    "answer twice with the same data."
)
STRANGER = "No id in --party-col is among the study's parties. Check the column."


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
    whole_file: bool = False  # one party answers with all of the file
    columns: Collection[str] = ()  # of the file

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
        _check_agreed(accounts.protection, study)
        paid = {} if owner.party_column else accounts.spent_by_party(study.id)
    if owner.party is not None and owner.party not in study.parties:
        owner = replace(owner, party=spelled_ids([owner.party])[0])
    if owner.party is not None and owner.party not in study.parties:
        hint = did_you_mean(owner.party, study.parties) or " Ask the collector for your id."
        raise UsageError(f"--party '{owner.party}' is not in this study.{hint}")
    if not number or folder.is_closed(number):
        return None
    message, digest, fields, _ = folder.round(study, number)
    asked = message.asked(study)
    if owner.party is not None:
        asked = {owner.party: asked[owner.party]} if owner.party in asked else {}
    offer = Offer(
        study,
        message,
        digest,
        fields,
        protection,
        {},
        Statement({}),
        whole_file=not owner.party_column,
    )
    if not asked:
        return offer
    offer = _with_data(offer, asked, source, options, owner)
    if any(spent.alpha for party, spent in paid.items() if party != owner.party):
        return replace(offer, warnings=[*offer.warnings, NEW_ID])
    return offer


def _check_agreed(settled: Protection, study: Study) -> None:
    """A site's owner settles the unit, and whether the number of units may be known.

    A collector who chose the id column could count the distinct values of any column. Every study
    under `replace` needs the second agreement, since answering one would settle it for the next.
    """
    if study.model == "user-ldp":
        return
    if settled.unit is None:
        raise BudgetError(
            "The ledger does not say what it protects, and a collector may not choose that.\n"
            "Start a new one with dpcli ledger init and --protects user-at-site --user-col C, or "
            "--protects row if each person has one row."
        )
    if study.neighbours == Neighbours.REPLACE and settled.neighbours is None:
        raise BudgetError(
            "This study may ask for the site's exact size, to which the ledger has not agreed.\n"
            "Ask for a study without --neighbours replace, or agree by starting a new ledger with "
            "that flag."
        )


def _protection(study: Study, owner: FileOwner) -> Protection:
    if study.unit == Unit.USER:
        return Protection(Unit.USER, owner.party_column, None, study.neighbours)
    return Protection(study.unit, study.user_column, owner.party_column, study.neighbours)


def _with_data(
    offer: Offer,
    asked: dict[str, list[int]],
    source: Source,
    options: ReadOptions,
    owner: FileOwner,
) -> Offer:
    study, parts = offer.study, offer.round.parts()
    local, ours = study.model == "user-ldp", _readings_for(offer.round, asked)
    try:
        # A local user's row is its own whatever its label, and a total is nobody's party.
        with open_table(source, options, refuse_totals=not local) as table:
            offer = _as_named_in(table, offer)
            if parts:
                check_readable(table, owner, study, [part for part, _ in parts])
                return _holding(offer, asked, read_party_data(table, owner, study, ours))
            column = owner.party_column and table.find(owner.party_column, "--party-col")
            ids = ids_in(table, column) if column else list(asked)
            names = offered_columns(table, owner, study)
    except EmptyError as error:
        if not local or owner.party is None:
            raise
        if parts:
            blank = {each: PartyData.blank_user(owner.party, each, error) for each in ours}
            return _holding(offer, asked, blank)
        ids, names = [owner.party], []
    return _answering(offer, asked, ids, Statement(dict.fromkeys(ids, names)))


def _readings_for(message: Round, asked: dict[str, list[int]]) -> list[Reading]:
    """Those that these parties' answers need."""
    wanted = {number for numbers in asked.values() for number in numbers}
    parts = [part for part, numbers in message.parts() if not wanted.isdisjoint(numbers)]
    return [message.reading] if message.reading else [part.reading for part in parts]


def _as_named_in(table: Table, offer: Offer) -> Offer:
    """The offer with its id columns spelled as the file has them."""

    def real(name: str | None) -> str | None:
        with suppress(DpcliError):  # refused with a better message when the column is read
            return name and table.find(name, "--party-col")
        return name

    kept = offer.protection
    kept = replace(kept, user_column=real(kept.user_column), site_column=real(kept.site_column))
    return replace(offer, protection=kept, columns=table.every_name)


def _holding(offer: Offer, asked: dict[str, list[int]], data: dict[Reading, PartyData]) -> Offer:
    answerer: Answerer
    held, *_ = data.values()  # the id columns alone list the parties, so all have the same
    warnings = list(dict.fromkeys(text for each in data.values() for text in each.warnings))
    if offer.round.asks == "sizes":
        answerer = Statement(dict(zip(held.parties, held.rosters[:, None].tolist(), strict=True)))
    else:
        answerer = Responder(offer.study, offer.round, data, asked)
    return _answering(replace(offer, warnings=warnings), asked, held.parties, answerer)


def _answering(
    offer: Offer, asked: dict[str, list[int]], ids: Sequence[str], answerer: Answerer
) -> Offer:
    is_stranger = set(ids).isdisjoint(offer.study.parties)
    warnings = [*offer.warnings, *[STRANGER] * is_stranger]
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
        accounts.protection.joined(offer.protection, offer.columns)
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
        user = offer.study.user_column and offer.protection.user_column
        accounts.protect(Protection(offer.study.unit, user, None, offer.study.neighbours))
        for number, parties in _by_query(new).items():
            fresh = offer.answerer.answer(number, parties)
            accounts.keep_answers(
                _spend(offer, number), offer.study.id, questions[number], fresh, offer.whole_file
            )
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
    reading = offer.fields.get("statistics", offer.fields.get("reading"))
    # Format 1 stored a count of the usable units under "sizes". That is never sent again.
    asks = "roster" if message.asks == "sizes" else message.asks
    setting = checksum([study.id, study.unit, study.user_column, asks, reading])
    queries = [[each["summary"], each["mechanism"]] for each in offer.fields.get("queries", ())]
    return {
        number: checksum([setting, message.round, number, queries[number] if queries else None])
        for number in _by_query(offer.asked)
    }


def _spend(offer: Offer, number: int) -> Spend:
    study, message = offer.study, offer.round
    part = next((part for part, numbers in message.parts() if number in numbers), None)
    reading = part.reading if part else message.reading
    options: dict[str, Any] = {
        "model": study.model,
        "round": message.round,
        "asks": message.asks,
        "columns": () if reading is None else reading.columns,
    }
    if part and part.name:
        options["label"] = part.name
    return Spend(
        f"study {study.command}", options, offer.cost([number]), offer.protection, offer.columns
    )


def _under_any_spelling(spent: dict[str, Budget], parties: list[str]) -> dict[str, Budget]:
    """What these parties have spent. One that a study lists as 7.0 has the account of 7."""
    totals: dict[str, Budget] = {}
    for party, amount in zip(spelled_ids(list(spent)), spent.values(), strict=True):
        totals[party] = totals[party] + amount if party in totals else amount
    spelled = zip(parties, spelled_ids(parties), strict=True)
    return {party: totals[each] for party, each in spelled if each in totals}


def _refusals(accounts: Ledger, offer: Offer, new: dict[str, list[int]]) -> dict[str, str]:
    """A study may take no more than it declared, and all of that must fit under the cap."""
    price = partial(accounts.price, protection=offer.protection)
    declared, whole_file = price(offer.study.budget), offer.whole_file
    left = accounts.cap - accounts.spent_by_all() - accounts.most_spent(not whole_file)
    spent = spent_here = accounts.spent_by_party(offer.study.id)
    if whole_file:
        left -= accounts.spent_on_whole_files(besides=offer.study.id)
    else:
        spent = _under_any_spelling(accounts.spent_by_party(whole_file=False), list(new))

    @cache
    def refusal(own: Budget | None, here: Budget | None, numbers: tuple[int, ...]) -> str | None:
        own, here = own or NOTHING, here or NOTHING
        cost = sum((price(offer.cost([number])) for number in numbers), NOTHING)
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
