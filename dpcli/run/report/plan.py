"""A plan: the options of a whole report, and a statistic for each of its entries."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from dpcli.core.budget import SMALLEST_ALPHA, Budget
from dpcli.core.errors import DpcliError, FileError, UsageError, check_choice, did_you_mean
from dpcli.core.numbers import between, check_quotable, from_text
from dpcli.core.options import OUTPUT, as_given, flag, of_type, option, text
from dpcli.core.public_random import child_seed
from dpcli.core.request import ReadOptions
from dpcli.core.selection import is_declared
from dpcli.run.lists import with_lists_read
from dpcli.run.report.labels import Tables, read_labels
from dpcli.run.shares import Share, divide_by
from dpcli.statistics import STATISTICS
from dpcli.statistics.common import Common
from dpcli.statistics.query import QueryOptions
from dpcli.statistics.statistic import RunOptions, Statistic

PlanSource = str | os.PathLike[str] | Mapping[str, Any]
# Settles options by the defaults of a study, and refuses what one cannot do.
Terms = Callable[[RunOptions], Common]
ENTRIES = "statistic"
WEIGHT = between("1e-6", "1e6", "2")
# A longer file is a table that was named in the plan's place.
MOST_BYTES = 2**24
NO_TRIAL = "opening spends nothing. Try the plan with dpcli report --dry-run"
FLAG_AND_EXAMPLE = re.compile(r"(--[a-z-]+)(?: '?([^\s']*?[0-9=][^\s']*?)'?(?=[.,]?(?:\s|$)))?")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(RunOptions):
    """Publish many statistics from one read, under one budget.

    PLAN is TOML. A statistic takes its command's flags as keys, with _ for -.
    Keys above the first hold for all, and the flags below override those.

      [[statistic]]
      name = "summer delay"
      command = "mean"
      value_col = "delay"
      bounds = "-60:180"
      where = ["month>=6", "month<=8"]
      weight = 2  # its part of the budget; default 1

    Example: dpcli report plan.toml data.csv --user-col id --alpha 1 --out figures
    """

    name = "report"

    out: str | os.PathLike[str] | None = option(
        "DIR",
        OUTPUT,
        "Also write NAME.csv for each, report.html, report.json and methods.md.",
        check=of_type(str | os.PathLike, "a path"),
        not_in_study="there is no release yet. Give it to study next",
    )
    dry_run: bool | None = option(
        "",
        OUTPUT,
        "Check the plan, show how the budget is divided, and spend nothing.",
        check=of_type(bool, "true or false"),
        not_in_study=NO_TRIAL,
    )

    public_data: Any = option(
        "FILE",
        OUTPUT,
        "With --dry-run: forecast the errors on this stand-in table. Repeatable.",
        repeatable=True,
        all_at_once=True,
        check=as_given,
        not_in_study=NO_TRIAL,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.public_data is not None and not self.dry_run:
            raise UsageError(
                "--public-data is a stand-in for a forecast. Add --dry-run.\n"
                "To steer a statistic's search with it, give that statistic the key public_data."
            )

    @property
    def selects(self) -> bool:
        return True


# An entry may set these for itself. The report's other options are one for all.
PER_ENTRY = {"bounds", "where", "derive", "rows_per_user"}
WHOLE_REPORT = {*ReportOptions.declared(), "epsilon"} - PER_ENTRY - {"public_data"}
COMMANDS: dict[str, Any] = {**STATISTICS, "sql": QueryOptions}


@dataclass(frozen=True)
class Entry:
    name: str
    statistic: Statistic[Any] | QueryOptions
    weight: Fraction
    query: str = ""

    @property
    def may_pool(self) -> bool:
        return not self.query and is_declared(self.statistic.groupings)

    def named(self) -> AbstractContextManager[None]:
        return _named(f"'{self.name}'", _keys_of(type(self.statistic)))

    def common(self, whole: Common) -> Common:
        """With the whole report's budget, which is divided later."""
        shares_bounds = self.statistic.bounds is None
        own = self.statistic.common()
        return replace(
            own,
            bounds=whole.bounds if shares_bounds else own.bounds,
            neighbours=whole.neighbours,
            hides_sizes=whole.hides_sizes,
            one_site_each=whole.one_site_each,
            shares_bounds=shares_bounds,
        )

    def share_of(self, whole: Common, budget: Budget | None) -> Common:
        # With one seed for all, a seeded report would show the same noise in every entry.
        seed = None if whole.seed is None else child_seed(whole.seed, f"entry {self.name}")
        return replace(self.common(whole), budget=budget, seed=seed)


@dataclass(frozen=True)
class Plan:
    options: ReportOptions
    entries: Sequence[Entry]
    written: Sequence[Mapping[str, Any]]  # each entry's keys, for the ledger
    title: str  # of the page
    labels: Tables

    @property
    def queries(self) -> list[Entry]:
        return [each for each in self.entries if each.query]

    def shares(self, whole: Common, may_pool: bool = True) -> list[Share]:
        pool = [may_pool and each.may_pool for each in self.entries]
        shares = divide_by(whole, [each.weight for each in self.entries], pool)
        for entry, share in zip(self.entries, shares, strict=True):
            if share.budget and share.budget.alpha < SMALLEST_ALPHA:
                with entry.named():
                    raise UsageError(
                        "its weight leaves it an α below 1e-6. Raise weight or --alpha."
                    )
        return shares


def read_plan(
    source: PlanSource,
    overrides: Mapping[str, Any],
    in_study: Terms | None = None,
) -> Plan:
    """Check all that can be checked without the table."""
    top = dict(source if isinstance(source, Mapping) else _read_toml(source))
    check_quotable("The plan", top)
    tables = _entry_tables(top.pop(ENTRIES, None))
    title, labels = text("The plan's title", top.pop("title", "Report")), top.pop("labels", {})
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if overrides.keys() & {"alpha", "epsilon"}:
        top = _without(top, {"alpha", "epsilon"})
    shared = _without(top, WHOLE_REPORT | PER_ENTRY)
    with _named("", top.keys() - overrides.keys()):
        options = ReportOptions(**_without(top, shared) | overrides)
    whole = in_study(options) if in_study else options.common()
    entries = [
        _entry(number, table, shared, options, whole, in_study)
        for number, table in enumerate(tables, 1)
    ]
    _check_shared(shared, entries)
    _check_distinct([each.name for each in entries])
    labels = read_labels(labels, [e.statistic for e in entries], [e.query for e in entries])
    return Plan(options, entries, [shared | dict(table) for table in tables], title, labels)


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    import tomllib

    name = os.fspath(of_type(str | os.PathLike, "a path or a mapping")("The plan", path))
    order = "The plan comes first: dpcli report plan.toml data.csv."
    try:
        with open(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise FileError(f"{name} is too long for a plan. {order}")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError:
        raise FileError(f"Cannot read the plan '{name}'. {order}") from None
    except UnicodeDecodeError:
        raise FileError(f"{name} is not UTF-8 text. Save it as that.\n{order}") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at (line [0-9]+)", str(error))
        raise FileError(
            f"{name}, {line[1] if line else 'at its end'}: this is not TOML. "
            f'Write key = "text", each key once.\n{order}'
        ) from None
    except ValueError:  # Python refuses to read it, and does not say where
        raise UsageError(f"{name} has a number of thousands of digits. Shorten it.") from None


def _entry_tables(tables: Any) -> Sequence[Mapping[str, Any]]:
    if tables and isinstance(tables, list | tuple) and all(isinstance(t, Mapping) for t in tables):
        return tables
    raise UsageError(
        f"The plan lists no statistic. Start each with the line [[{ENTRIES}]], "
        "and give it a name and a command."
    )


def _entry(
    number: int,
    table: Mapping[str, Any],
    shared: Mapping[str, Any],
    options: ReportOptions,
    whole: Common,
    in_study: Terms | None,
) -> Entry:
    given = {**shared, **table}
    with _named(str(number)):
        name = _required(table, "name", "flights")
    with _named(f"'{name}'"):
        command = _required({"command": "sql" * ("query" in table)} | given, "command", "count")
        kind = COMMANDS[check_choice("command", command.replace("_", "-"), COMMANDS)]
        _check_keys(table, kind)
    own = {key: value for key, value in given.items() if key in kind.declared()}
    with _named(f"'{name}'", {*_keys_of(kind), "weight"}):
        weight = Fraction(repr(WEIGHT.check("--weight", given.get("weight", 1))))
        statistic = kind(**_inherited(options, whole, kind) | with_lists_read(kind, own))
        where = (*(options.where or ()), *(statistic.where or ()))
        derive = (*(options.derive or ()), *(statistic.derive or ()))
        query = _query(given, whole) if kind is QueryOptions else ""
        entry = Entry(name, replace(statistic, where=where, derive=derive), weight, query)
        if in_study:
            in_study(entry.statistic)
        entry.common(whole)
    return entry


def _query(given: Mapping[str, Any], whole: Common) -> str:
    if whole.budget and not whole.model.is_central:
        raise UsageError(
            f"a query in a report needs a central model, not {whole.model}.\n"
            'Use dpcli sql, or in a study a command, such as command = "count".'
        )
    return _required(given, "query", "SELECT COUNT(*) FROM visits")


def _inherited(options: ReportOptions, whole: Common, kind: type[RunOptions]) -> dict[str, Any]:
    names = ("rows_per_user", "alpha", "epsilon", "delta", "seed")
    reading = ReadOptions.declared() if kind is QueryOptions else ()  # it opens its own tables
    shared = {name: getattr(options, name) for name in (*names, "time_zone", *reading)}
    return shared | {
        "model": whole.model.value,
        "user_col": whole.user_col,
        "site_col": whole.site_col,
    }


def _required(table: Mapping[str, Any], key: str, example: str) -> str:
    if not (given := text(key, table.get(key, "")).strip()):
        raise UsageError(f'it has no {key}. Add one, such as {key} = "{example}".')
    return given


def _keys_of(kind: type[RunOptions]) -> set[str]:
    return {*kind.declared(), *["query"] * (kind is QueryOptions)} - WHOLE_REPORT


def _check_keys(table: Mapping[str, Any], kind: type[RunOptions]) -> None:
    known = sorted({"name", "command", "weight", *_keys_of(kind)})
    for key in _without(table, known):
        if key in WHOLE_REPORT:
            weigh = ", and divide it with weight" * (key in ("alpha", "epsilon", "delta"))
            raise UsageError(
                f"{key} holds for the whole report. Put it above the first [[{ENTRIES}]]{weigh}."
            )
        raise UsageError(
            f"{kind.name} has no key '{key}'.{did_you_mean(str(key), known)}\n"
            f"Its keys are {', '.join(known)}."
        )


def _check_shared(shared: Mapping[str, Any], entries: Sequence[Entry]) -> None:
    known = {"command", "weight"}.union(*(_keys_of(type(each.statistic)) for each in entries))
    for key in _without(shared, known):
        hint = did_you_mean(str(key), {*known, *WHOLE_REPORT, "title", "labels"}) or " Drop it."
        raise UsageError(f"No statistic takes the key '{key}', at the top of the plan.{hint}")


def _check_distinct(names: Sequence[str]) -> None:
    for name in (name for place, name in enumerate(names) if name in names[:place]):
        raise UsageError(f"Statistic '{name}': another has the same name. Rename one.")


def _without(table: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}


@contextmanager
def _named(entry: str, keys: Collection[str] = ()) -> Iterator[None]:
    """A refusal says which entry it is about, and spells these flags as the plan's keys."""
    try:
        yield
    except DpcliError as error:
        message = _with_keys(str(error), keys)
        place = f"Statistic {entry}: " if entry else "In the plan: " * (message != str(error))
        error.args = (place + message,)
        raise


def _with_keys(message: str, keys: Collection[str]) -> str:
    """With these keys in place of their flags, and an example of one written as TOML."""
    spelled = {flag(key): key for key in keys}

    def as_key(found: re.Match[str]) -> str:
        key, example = spelled.get(found[1]), found[2]
        if key is None or example is None:
            return key or found[0]
        return f'{key} = "{example}"' if from_text(example) is example else f"{key} = {example}"

    return FLAG_AND_EXAMPLE.sub(as_key, message)
