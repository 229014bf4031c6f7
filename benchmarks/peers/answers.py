"""A question of benchmarks/questions.py, put to OpenDP or PipelineDP with given caps.

Runs in the peers' own environment. Each function returns one that makes a release, as a mapping
from key to estimate. The rows have the columns `user`, `key` and `value`, and no blanks.

Caps are a mapping that may hold:
    groups    the most groups that a user adds to
    rows      the most rows that a user adds to one group
    all_rows  the most rows that a user adds to all groups, in place of those two
    amount    the most that a user adds to a sum, in place of `rows`
    noise     "laplace" (the default), "gaussian", or "weighted" for weighted Gaussian selection
"""

from functools import cache

import polars as pl

# OpenDP needs a public bound on the length of a table.
MOST_ROWS = 10**6


def opendp(rows, question, caps):
    import opendp.prelude as dp

    dp.enable_features("contrib")
    keys, grouped = question["keys"], question["by"] is not None
    margins, owns = [dp.polars.Margin(max_length=MOST_ROWS)], [dp.polars.Bound(per_group=1)]
    if keys:
        margins.append(dp.polars.Margin(by=["key"], max_groups=len(keys)))
    if "groups" in caps:
        owns.append(dp.polars.Bound(by=["key"], num_groups=caps["groups"]))
    context = dp.Context.compositor(
        data=rows.lazy(),
        privacy_unit=dp.unit_of(contributions=owns, identifier="user"),
        privacy_loss=_opendp_loss(question, caps),
        split_evenly_over=1,
        margins=margins,
    )
    query = _truncated(context.query(), question, caps)
    statistics, estimate = _opendp_statistics(question, caps)
    query = query.group_by("key").agg(*statistics) if grouped else query.select(*statistics)
    measurement = (query.with_keys(pl.LazyFrame({"key": keys})) if keys else query).resolve()

    def release():
        kept = _in_few_groups(rows, caps["groups"]) if "groups" in caps else rows
        found = measurement(kept.lazy()).collect().with_columns(estimate=estimate)
        return dict(zip(found["key"] if grouped else [""], found["estimate"], strict=True))

    return release


def _in_few_groups(rows, most):
    """A sample of each user's groups. OpenDP 0.16's `truncate_num_groups` fails on one key."""
    pairs = rows.select("user", "key").unique().sample(fraction=1, shuffle=True)
    return rows.join(pairs.group_by("user").head(most), on=["user", "key"], how="semi")


def _opendp_loss(question, caps):
    import opendp.prelude as dp

    alpha, delta = float(question["alpha"]), question["delta"]
    gaussian, chooses = caps.get("noise") == "gaussian", not question["declared"]
    if gaussian and chooses:
        return dp.loss_of(rho=_rho(alpha, delta / 2), delta=delta / 2)
    if gaussian:
        return dp.loss_of(rho=_rho(alpha, delta))
    return dp.loss_of(epsilon=alpha, delta=delta if chooses else None)


@cache
def _rho(alpha, delta):
    """The zero-concentrated budget that OpenDP converts to this α and δ."""
    import opendp.prelude as dp

    def gaussian(scale):
        return dp.m.make_gaussian(dp.atom_domain(T=int), dp.absolute_distance(T=int), scale)

    def is_enough(scale):
        return dp.c.make_zCDP_to_approxDP(gaussian(scale)).map(1).epsilon(delta) <= alpha

    return gaussian(dp.binary_search(is_enough, bounds=(0.1, 100.0))).map(1)


def _truncated(query, question, caps):
    if "amount" in caps:
        return query.group_by("user").agg(pl.col("value").sum())
    if "all_rows" in caps or question["by"] is None:
        return query.truncate_per_group(caps.get("all_rows") or caps["rows"])
    return query.truncate_per_group(caps["rows"], by=["key"])


def _opendp_statistics(question, caps):
    """What OpenDP releases, and the estimate that follows from it."""
    import opendp.prelude as dp

    if question["command"] == "count":
        return [dp.len(signed=True)], pl.col("len")
    value, (lo, hi) = pl.col("value"), question["bounds"]
    values = value.cast(pl.Int64).fill_null(0)
    if question["command"] == "sum":
        return [values.dp.sum((0, caps["amount"]) if "amount" in caps else (lo, hi))], value
    if question["command"] == "quantile":
        return [values.dp.quantile(question["q"], list(range(lo, hi + 1)))], value
    # `dp.mean` is this ratio, but cannot be joined with declared keys. The sum's noise follows
    # the larger bound, so an expert centres the values first.
    centre = (lo + hi) // 2
    total = (values - centre).dp.sum((lo - centre, hi - centre))
    mean = centre + value / pl.col("len").clip(1)
    return [total, dp.len(signed=True)], mean.clip(lo, hi)


def pipeline_dp(rows, question, caps):
    import pipeline_dp as dp

    if "amount" in caps:  # The library would add these up itself, only more slowly.
        rows = rows.group_by("user", "key").agg(pl.sum("value"))
    extractors = dp.DataExtractors(
        privacy_id_extractor=lambda row: row[0],
        partition_extractor=lambda row: row[1],
        value_extractor=lambda row: row[2],
    )
    keys = (question["keys"] or [""]) if question["declared"] else None
    # Selection gives no counts, so half of the budget is left for them, as in dpcli.
    share = 0.5 if caps.get("noise") == "weighted" else 1

    def release():
        listed = _sampled(rows, caps).select("user", "key", "value").rows()
        accountant = dp.NaiveBudgetAccountant(share * question["alpha"], share * question["delta"])
        engine = dp.DPEngine(accountant, dp.LocalBackend())
        if caps.get("noise") == "weighted":
            strategy = dp.PartitionSelectionStrategy.WEIGHTED_GAUSSIAN_THRESHOLDING
            wanted = dp.SelectPartitionsParams(
                caps["groups"], partition_selection_strategy=strategy
            )
            chosen = engine.select_partitions(listed, wanted, extractors)
            accountant.compute_budgets()
            return dict.fromkeys(chosen)
        result = engine.aggregate(listed, _pipeline_params(question, caps), extractors, keys)
        accountant.compute_budgets()
        return {key: metrics[0] for key, metrics in result}

    return release


def _sampled(rows, caps):
    """Rows drawn as PipelineDP would draw them, only faster. It still applies its caps."""
    place = pl.int_range(pl.len()).shuffle()
    if "all_rows" in caps:
        return rows.filter(place.over("user") < caps["all_rows"])
    return rows.filter(place.over("user", "key") < caps.get("rows", 1))


def _pipeline_params(question, caps):
    import pipeline_dp as dp

    metric = {
        "count": dp.Metrics.PRIVACY_ID_COUNT if question["of"] == "users" else dp.Metrics.COUNT,
        "sum": dp.Metrics.SUM,
        "mean": dp.Metrics.MEAN,
        "quantile": dp.Metrics.PERCENTILE(100 * (question["q"] or 0)),
    }[question["command"]]
    limits = {
        "max_partitions_contributed": caps.get("groups", 1),
        "max_contributions_per_partition": caps.get("rows", 1),
    }
    if "all_rows" in caps:
        limits = {"max_contributions": caps["all_rows"]}
    if "amount" in caps:
        limits |= {"min_sum_per_partition": 0, "max_sum_per_partition": caps["amount"]}
    elif question["bounds"]:
        limits |= dict(zip(("min_value", "max_value"), question["bounds"], strict=True))
    return dp.AggregateParams(
        metrics=[metric],
        noise_kind=dp.NoiseKind(caps.get("noise", "laplace")),
        post_aggregation_thresholding=not question["declared"],
        **limits,
    )
