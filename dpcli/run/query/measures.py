"""Each aggregate of a query as one of our statistics, on a table of the query's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from dpcli.core.bounds import ASK_FOR_BOUNDS, Bounds
from dpcli.core.budget import SMALLEST_ALPHA
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import Note
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Result, together
from dpcli.core.release import Release
from dpcli.core.request import ReadOptions
from dpcli.core.selection import Condition, Grouping
from dpcli.estimators.primitives.clip import NoRangeError
from dpcli.estimators.primitives.groups import choose_groups
from dpcli.expressions.record import Expression, Type, call, constant, is_known
from dpcli.expressions.relations import Measure
from dpcli.expressions.relations import field as new_field
from dpcli.privacy.meter import Meter
from dpcli.run import engine
from dpcli.run.query.known import Known
from dpcli.run.shares import Share, divide_by, share_out
from dpcli.statistics import STATISTICS
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, make_release
from dpcli.statistics.grouped import chosen_note
from dpcli.statistics.header import with_real_names
from dpcli.statistics.job import Job
from dpcli.tables import Table, open_table
from dpcli.tables.query_rows import GROUP, SITE, USER, Key, QueryRows, operand_names

KEYS = "the keys"
# Choosing the keys weighs this much beside all measures together.
KEYS_WEIGHT = Fraction(1, 2)
MOST_MEASURES = 100


@dataclass(frozen=True)
class Wanted:
    name: str  # as it was written
    field: Expression
    measure: Measure
    bounds: Sequence[Bounds | None]  # for each operand
    counts_users: bool = False

    def clipped(self) -> Measure:
        """For a run without privacy, which has no statistic to clip for it."""
        pairs = zip(self.measure.operands, self.bounds, strict=True)
        return self.measure._replace(operands=tuple(_clipped(*each) for each in pairs))

    def options(self) -> tuple[str, dict[str, Any]]:
        function, names = self.measure.function, operand_names(self.name, self.measure)
        if function in ("count", "distinct"):
            every = function == "count" and self.measure.operands == (constant(True),)
            where = [] if every else [Condition(self.name, ">", ("0",))]
            return "count", {"where": where, "of": "users" if self.counts_users else "rows"}
        bounds = {name: each for name, each in zip(names, self.bounds, strict=True) if each}
        own: dict[str, Any] = {"of": "rows"} if function == "mean" else {}
        own |= {"quantile": self.measure.share} if function == "quantile" else {}
        return function, {"value_col": names, "bounds": bounds or None, **own}


def _clipped(value: Expression, bounds: Bounds | None) -> Expression:
    return (
        Expression("clip", (value, *map(constant, bounds)), type=Type.NUMBER) if bounds else value
    )


def wanted_of(known: Known) -> tuple[list[Wanted], dict[Expression, Expression]]:
    """What is to be measured, and the aggregates that follow from that.

    A mean whose sum is asked for too is that over a count, so no total is measured twice.
    """
    found, follows = known.found, {}
    fields, names = {each: at for at, each in found.measures.items()}, dict(found.names)
    for at, measure in found.measures.items():
        if measure.function == "mean" and (total := fields.get(measure._replace(function="sum"))):
            count = Measure(
                "count", (Expression("and", (is_known(*measure.operands),), type=Type.TRUTH),)
            )
            size = fields.setdefault(count, new_field(f"{at.value} rows", Type.NUMBER))
            names.setdefault(size, f"the rows of {names[at]}")
            follows[fields.pop(measure)] = call("/", total, size)
    if len(fields) > MOST_MEASURES:
        raise UsageError(f"SELECT: it has over {MOST_MEASURES} aggregates. Ask for fewer.")
    wanted = [_wanted(known, names[at], at, each) for each, at in fields.items()]
    return wanted, follows


def _wanted(known: Known, name: str, field: Expression, measure: Measure) -> Wanted:
    if measure.function in ("count", "distinct"):
        is_user = measure.function == "distinct" and known.catalogue.is_user(measure.operands[0])
        return Wanted(name, field, measure, [None] * len(measure.operands), is_user)
    aliases = [
        alias for alias, value in known.found.outputs if value in (field, call("sqrt", field))
    ]
    return Wanted(
        name, field, measure, [known.bounds_of(each, aliases) for each in measure.operands]
    )


def check_model(model: Model, wanted: Sequence[Wanted]) -> None:
    for each in wanted:
        if model not in STATISTICS[each.options()[0]].models:
            raise UsageError(f"SELECT: {each.name} has no --model {model}. Use user-cdp.")


def shares_of(common: Common, wanted: Sequence[Wanted], chooses_keys: bool) -> dict[str, Share]:
    weights = {each.name: Fraction(1) for each in wanted}
    if chooses_keys and common.budget:
        weights = {KEYS: KEYS_WEIGHT * len(wanted)} | weights
    shares = divide_by(common, [*weights.values()], [name != KEYS for name in weights])
    if any(each.budget and each.budget.alpha < SMALLEST_ALPHA for each in shares):
        raise UsageError("--alpha leaves an aggregate less than 1e-6. Raise it.")
    return dict(zip(weights, shares, strict=True))


@dataclass(frozen=True)
class Measured:
    groups: Sequence[Key]
    releases: Mapping[str, Release] = field(default_factory=dict)  # each with a figure a group
    notes: Sequence[Note] = ()


def measured(
    rows: QueryRows,
    groups: Sequence[Key] | None,
    wanted: Sequence[Wanted],
    shares: Mapping[str, Share],
    whole: Common,
    meter: Meter,
) -> Asking[Measured]:
    """It pauses before each round of noise, as `engine.answered` does."""
    meters, notes = dict.fromkeys(shares, meter), list[Note]()
    if not whole.model.is_local:
        parts = meter.divide([each.budget for each in shares.values() if each.budget])
        meters = dict(zip(shares, parts, strict=True))
    if groups is None:
        groups, notes = yield from _chosen(rows, shares[KEYS], whole, meters[KEYS])
    if not groups:
        return Measured(groups, notes=notes)
    by = [Grouping(GROUP, tuple(map(str, range(len(groups)))))]
    with _opened(rows.table(groups), whole) as table:
        tasks = [
            _task(each.name, *each.options(), by, shares[each.name], whole, table)
            for each in wanted
        ]
        summarised = table.read([job.request for job, _ in tasks])
        units = [summarised(job.request) for job, _ in tasks]
    asked: Sequence[Any] = [None] * len(wanted)
    if whole.model.is_local:
        setting = engine.setting_of(tasks[0][1], units[0])
        asked = share_out(setting.everyone(), [*shares.values()], child_seed(setting.seed, "parts"))
        if not all(map(len, asked)):
            raise UsageError("There are fewer users than aggregates. Use --model user-cdp.")
    courses = zip(tasks, units, wanted, asked, strict=True)
    found = yield from together(
        [
            _asking_for_bounds(each, engine.answered(*task, own, meters[each.name], some))
            for task, own, each, some in courses
        ]
    )
    releases = {
        each.name: make_release(common, *one)
        for each, (_, common), one in zip(wanted, tasks, found, strict=True)
    }
    return Measured(groups, releases, notes)


def _asking_for_bounds(wanted: Wanted, course: Asking[Result]) -> Asking[Result]:
    remedy = "Give --bounds C=LO:HI for each of its columns, or for its alias."
    try:
        return (yield from course)
    except NoRangeError:
        raise NoRangeError(remedy, wanted.name) from None
    except UsageError as error:
        raise UsageError(str(error).replace(ASK_FOR_BOUNDS, remedy)) from None


def _chosen(
    rows: QueryRows, share: Share, whole: Common, meter: Meter
) -> Asking[tuple[list[Key], list[Note]]]:
    """Once for all columns. The groups go by numbers, which are never shown."""
    met, chosen = rows.met_groups(), list[Any]()
    # Derived keys have no limit on their number, which a condition could turn into a refusal.
    options, by = {"derive": f'key="{GROUP}" + 0', "of": "rows"}, [Grouping("key", None)]

    def estimate(allowance: Any) -> Asking[Draft]:
        chosen[:] = yield from choose_groups(allowance, by)
        return Draft(method="", estimand="", minimax=None, stages=(), notes=())

    with _opened(rows.table(met), whole) as table:
        job, common = _task(KEYS, "count", options, by, share, whole, table)
        summed = table.summarise(job.request)
    yield from engine.answered(
        replace(job, estimate=estimate, plans_by_size=False), common, summed, meter
    )
    groups, needed = chosen
    note = chosen_note(whole, needed, bool(groups), "List the keys with IN or --by.")
    return [met.row(int(place)) for (place,) in groups], [note]


def _opened(frame: Any, whole: Common) -> Any:
    return open_table(frame, ReadOptions(missing=[""]), refuse_totals=False)


def _task(
    name: str,
    command: str,
    options: Mapping[str, Any],
    by: Sequence[Grouping],
    share: Share,
    whole: Common,
    table: Table,
) -> tuple[Job, Common]:
    assert whole.budget
    ids: dict[str, Any] = {
        "by": by,
        "user_col": USER if whole.by_user else None,
        "site_col": SITE if whole.site_col else None,
    }
    statistic = STATISTICS[command](
        **options,
        **ids,
        model=whole.model.value,
        alpha=whole.budget.alpha,
        rows_per_user=whole.rows_per_user if whole.by_user else None,
    )
    # With one seed for all, a seeded query would show the same noise in every column.
    seed = None if whole.seed is None else child_seed(whole.seed, f"measure {name}")
    common = replace(
        statistic.common(),
        budget=share.budget,
        seed=seed,
        neighbours=whole.neighbours,
        hides_sizes=whole.hides_sizes,
        filtered=whole.filtered,
    )
    table.user_column, table.lenient = common.user_col, True
    common = with_real_names(common, table)
    return replace(statistic.job(common, table), has_rate=False), common
