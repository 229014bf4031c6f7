"""What a party is told before it answers. Every word follows from the checked query.

Names and keys that the collector chose appear only inside quotes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import wrap

from dpcli.core.periods import written
from dpcli.core.protection import Neighbours, Unit
from dpcli.core.request import AsBins, AsCells, AsKeys, AsMeans, AsRows
from dpcli.core.selection import Condition, Grouping
from dpcli.core.wording import listed, plain_number, quoted
from dpcli.privacy.steps.basic import Columns
from dpcli.rates.meaning import meaning_of_alpha
from dpcli.render.console import WIDTH
from dpcli.render.study_words import LISTED, count_parties, short_budget
from dpcli.study.messages import Question, Reading, Study
from dpcli.study.party import Offer

COMPARISONS = {
    "=": "is",
    "!=": "is none of",
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
}
# A dry run cuts no list of columns or queries short, so that nothing can hide at the end of one.
EVERYTHING = 2**62


def statements(offer: Offer, dry_run: bool) -> list[str]:
    """What is about to be sent."""
    return list(_statements(offer, EVERYTHING if dry_run else LISTED)) if offer.asked else []


def announcement(offer: Offer, said: Sequence[str]) -> Iterator[str]:
    """The statements under their heading, and any warnings."""
    if said:
        parties = list(offer.asked)
        who = count_parties(len(parties)) if len(parties) > 1 else quoted(parties[0])
        yield f"Study {offer.study.id[:8]}, round {offer.round.round}, for {who}:"
    for line in said:
        yield "  " + "\n    ".join(wrap(line, WIDTH - 4, break_on_hyphens=False))
    for warning in offer.warnings:
        yield f"Warning: {warning}"


def _statements(offer: Offer, most: int) -> Iterator[str]:
    asked = Counter(number for numbers in offer.asked.values() for number in numbers)
    for part, numbers in offer.round.parts():
        if part.name:
            yield f"Statistic {quoted(part.name)} reads: {_read(part.reading, EVERYTHING)}."
        else:
            yield f"Reads: {_read(part.reading, most)}."
        ours = {number: asked[number] for number in numbers if number in asked}
        yield from _sent(offer, part.reading, ours, most)
        if part.name and not ours:
            yield "Sends nothing for it in this round."
    if offer.round.asks != "answers":
        yield _stated(offer, most)
    ids = "the party's id" if len(offer.asked) == 1 else "each party's id"
    yield f"Nothing else leaves this machine but {ids}, which shows that it took part."
    yield _protected(offer.study)


def _read(reading: Reading, most: int) -> str:
    shown = _date if getattr(reading.layout, "dated", False) else plain_number
    columns = [
        quoted(name) + (f" (kept between {shown(ends.lo)} and {shown(ends.hi)})" if ends else "")
        for name, ends in zip(reading.columns, reading.bounds, strict=True)
    ]
    keyed = [(_with_unit(each), each.keys or ()) for each in reading.by]
    if isinstance(reading.layout, AsKeys):
        keyed.append((reading.layout.column, reading.layout.keys))
    parts = [_all_or_cut(columns, most) or "rows"]
    parts += [f"by {quoted(column)}: {_names(keys)}" for column, keys in keyed]
    parts += [f"only rows where {_condition(each, most)}" for each in reading.where]
    # No expression is cut short, so that nothing can hide at its end.
    parts += [f"{each.name!r} is worked out as {each.sql!r}" for each in reading.derived]
    parts += [f"times are taken in {reading.time_zone}"] if reading.time_zone else []
    return "; ".join(parts)


def _date(time: float) -> str:
    try:
        return written(time)
    except OverflowError:  # a collector may send any bounds
        return plain_number(time)


def _with_unit(grouping: Grouping) -> str:
    unit = f":{grouping.period}" if grouping.period else ""
    return grouping.column.removesuffix(unit) + unit


def _condition(condition: Condition, most: int) -> str:
    if condition.operator == "sql":
        return repr(str(condition))
    values = _all_or_cut(list(map(quoted, condition.values)), most)
    among = " one of" * (condition.operator == "=" and len(condition.values) > 1)
    return f"{quoted(condition.column)} {COMPARISONS[condition.operator]}{among} {values}"


def _stated(offer: Offer, most: int) -> str:
    (stated,) = offer.answerer.answer(0, list(offer.asked)[:1]).values()
    if offer.round.asks == "columns":
        names = _all_or_cut(list(map(quoted, stated)), most)
        return f"Sends, without noise, the column names: {names or 'none'}."
    size = f": {stated[0]:,}" if len(offer.asked) == 1 else " of each party"
    return f"Sends, without noise, the number of {_unit(offer.study)}s{size}."


def _sent(offer: Offer, reading: Reading, asked: dict[int, int], most: int) -> Iterator[str]:
    """`asked` has the number of parties for each query. Those that read the same are told once."""
    alike: dict[tuple[str, str, int], int] = Counter()
    for number, parties in asked.items():
        query = offer.round.queries[number]
        sentence = _sentence(query, reading, offer.study)
        alike[short_budget(query.mechanism.budget), sentence, parties] += 1
    for (cost, sentence, parties), times in list(alike.items())[:most]:
        often = f"{times:,} times, each " * (times > 1)
        who = f"for {count_parties(parties)} " * (len(offer.asked) > 1)
        yield f"Sends, {often}{who}at {cost}: {sentence}"
    if rest := sum(list(alike.values())[most:]):
        yield f"Sends answers to {rest:,} more queries, which --dry-run lists."


def _sentence(query: Question, reading: Reading, study: Study) -> str:
    steps, columns = list(query.summary), reading.columns
    if steps and isinstance(first := steps[0], Columns) and _holds_means(reading):
        columns, steps = tuple(columns[index] for index in first.indices), steps[1:]
    actions = [_start(reading, columns, study.unit), *(step.consent() for step in steps)]
    return (
        f"for each {_unit(study)}, this machine {', then '.join(actions)}, and it sends only "
        f"{query.mechanism.consent()}."
    )


def _holds_means(reading: Reading) -> bool:
    """Whether a unit's numbers are its columns' own, so that a position stands for a name."""
    return reading.layout == AsMeans() and not reading.row_counts


def _start(reading: Reading, columns: Sequence[str], unit: Unit) -> str:
    """What a unit holds before the first step."""
    if reading.row_counts:
        return "takes the logarithm of its number of usable rows"
    values = f"values of {_names(columns)}" if columns else "rows"
    match reading.layout:
        case AsMeans(radius):
            shrunk = ", with long rows scaled down" * (radius is not None)
            amount = "value" if unit == Unit.ROW else "average"
            return f"takes its {amount} of {_names(columns)}{shrunk}"
        case AsKeys(column):
            amount = f"average of {_names(columns)}" if columns else "share of rows"
            return f"takes its {amount} at each key of {quoted(column)}"
        case AsBins(count):
            return f"takes the share of its {values} in each of {count:,} ranges"
        case AsRows():
            return f"takes its {values}"
        case AsCells(edges):
            groups = f"groups by {len(edges) + 1:,} ranges" if edges else "groups"
            return (
                f"sorts its {values} into {groups}"
                if edges or reading.by
                else f"takes its {values} as one group"
            )


def _protected(study: Study) -> str:
    by = "" if study.user_column is None else f", by column {quoted(study.user_column)}"
    secret = f"what that {_unit(study)}'s data is"
    if study.neighbours == Neighbours.ADD_REMOVE:
        secret = f"whether that {_unit(study)} is in the file"
    meaning = meaning_of_alpha(float(study.budget.alpha), float(study.budget.delta), secret)
    return f"Protects: {study.unit.words}{by} ({study.neighbours}). For the whole study, {meaning}"


def _unit(study: Study) -> str:
    return "row" if study.unit == Unit.ROW else "user"


def _names(names: Sequence[str]) -> str:
    return listed(list(map(quoted, names)), LISTED) or "no column"


def _all_or_cut(items: Sequence[str], most: int) -> str:
    return listed(items, most) + ", which --dry-run lists" * (len(items) > most)
