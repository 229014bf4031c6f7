"""Accuracy of `mean --target`, `regress` and `curve`."""

import numpy as np
import polars as pl

import dpcli
from benchmarks import real_tables
from benchmarks.harness import Row, releases, rmse
from benchmarks.weighted_fits import coverage, hard_table

SLOPES = np.array([0.3, -0.2, 0.1, 0, 0.15])
PRIVATE = {"model": "federated", "site_col": "site", "alpha": 1}
LINEAR = {**PRIVATE, "delta": 1e-6, "bounds": "-1:1", "value_col": "y"}
WAGES = ("age=14:50", "grade=0:18", "ttl_exp=0:30", "tenure=0:30", "south=0:1", "ln_wage=0:6")
HEALTH = ("age=20:70", "hhninc=0:35", "educ=7:18", "female=0:1", "self=0:1", "docvis=0:125")
# A table of R, its users, and the columns with their bounds. The last is the response.
REAL_FITS = {
    "wages of 4,700 women": ("sampleSelection", "nlswork", "idcode", WAGES),
    "doctor visits of 6,100 people": ("COUNT", "rwm5yr", "id", HEALTH),
}
HARD_SHAPES = (
    *({"far": far} for far in (1e-4, 0.01, 0.3)),
    {"far": 0.03, "place": (None, 100)},
    {"far": 0.05, "place": (100, None), "both_ends": True},
    *({"shape": shape} for shape in ("ties", "alike", "blanks")),
)


def rows(repeats):
    yield from _transfer_mean(2 * repeats)
    yield from _dense(max(repeats // 5, 2))
    yield from _sparse(max(repeats // 5, 2))
    yield from _curve(max(repeats // 5, 2))
    yield from _real_fits(max(repeats // 2, 2))
    yield from _hard_shapes(max(repeats // 2, 2))
    yield from _schools(repeats)
    yield from _hdl(max(repeats // 8, 2))


def site_names(sites, units):
    return pl.Series([f"s{site:02}" for site in range(sites)]).gather(
        np.arange(sites).repeat(units)
    )


def linear_table(random, slopes, units, correlation=0.0):
    """A site for each row of `slopes`. A feature copies the one before it with this chance."""
    features = random.uniform(-1, 1, (slopes.shape[1], len(slopes) * units))
    for index in range(1, len(features) if correlation else 0):
        copied = random.random(features.shape[1]) < correlation
        features[index] = np.where(copied, features[index - 1], features[index])
    response = (features * slopes.repeat(units, axis=0).T).sum(axis=0)
    columns = {f"x{index}": column for index, column in enumerate(features)}
    noise = random.normal(0, 0.1, len(response))
    return pl.DataFrame({"site": site_names(len(slopes), units), **columns, "y": response + noise})


def true_curve(times):
    return 0.5 * np.sin(2 * np.pi * times) * (1 - times / 2)


def curve_table(random, sites=10, subjects=1000, points=8):
    ids = np.arange(sites * subjects).repeat(points)
    times = random.random(len(ids))
    noise = random.normal(0, 0.15, sites * subjects)[ids] + random.normal(0, 0.1, len(ids))
    site = site_names(sites, subjects * points)
    return pl.DataFrame({"site": site, "id": ids, "t": times, "y": true_curve(times) + noise})


def on_fresh_tables(command, make_table, tables, **options):
    """One run on each of many tables, so that sampling error counts too."""
    for seed in range(tables):
        yield command(make_table(np.random.default_rng(seed)), seed=seed, **options)


def _transfer_mean(tables):
    # Sampling 200 coins, and Laplace noise of scale 1/200.
    alone = np.sqrt(0.4 * 0.6 / 200 + 2 / 200**2)
    for others, text, most in (
        ([0.4] * 9 + [0.8] * 10, "ten of 20 sites alike", 0.6),
        ([0.8] * 19, "no site like the target", 1.15),
        ([0.45] * 19, "all others off by 1.4 standard errors", None),
    ):

        def coins(random, others=others):
            heads = random.random(4000) < np.repeat([0.4, *others], 200)
            return pl.DataFrame({"site": site_names(20, 200), "x": heads.astype(int)})

        runs = on_fresh_tables(dpcli.mean, coins, tables, **PRIVATE, bounds="0:1", target="s00")
        found = [release.estimates[0] for release in runs]
        ratio = rmse([each.estimate - 0.4 for each in found]) / alone
        covered = np.mean([each.interval[0] <= 0.4 <= each.interval[1] for each in found])
        yield Row(
            f"`mean --target`, 200 coins a site, {text}",
            f"RMSE ≤ {most} × the target alone" if most else "",
            f"{ratio:.2f} ×; covers in {covered:.0%}",
            most and bool(ratio <= most),
        )


def _dense(tables):
    slopes = np.array([SLOPES] * 10 + [-SLOPES] * 10)
    runs = on_fresh_tables(
        dpcli.regress,
        lambda random: linear_table(random, slopes, 4000),
        tables,
        **LINEAR,
        target="s00",
    )
    error = rmse([[each.estimate for each in run.estimates[1:]] - SLOPES for run in runs])
    case = "`regress --target`, 20 sites × 4,000 rows, slopes reversed in ten"
    yield Row(case, "ℓ₂ RMSE ≤ 0.035", f"{error:.4f}", error <= 0.035)


def _sparse(tables):
    for text, correlation, support in (
        ("independent features", 0, [7, 42, 88]),
        # The middle one is then uncorrelated with the response.
        ("neighbours correlated at 0.5, the three adjacent", 0.5, [41, 42, 43]),
    ):
        slopes = np.zeros(100)
        slopes[support] = 0.3, -0.3, 0.3
        table = linear_table(np.random.default_rng(1), np.array([slopes] * 10), 3000, correlation)
        found = np.zeros((tables, 100))
        for row, run in zip(
            found, releases("regress", table, tables, **LINEAR, sparsity=3), strict=True
        ):
            for each in run.estimates[1:]:
                row[int(each.name[1:])] = each.estimate
        exact, error = np.mean(((found != 0) == (slopes != 0)).all(axis=1)), rmse(found - slopes)
        yield Row(
            f"`regress --sparsity 3`, 10 sites × 3,000 rows, d = 100, {text}",
            "exact support in 90%" + ("" if correlation else ", ℓ₂ RMSE ≤ 0.04"),
            f"{exact:.0%}, ℓ₂ RMSE {error:.4f}",
            bool(exact >= 0.9 and (correlation or error <= 0.04)),
        )


def _curve(tables):
    options = {**LINEAR, "bounds": ["t=0:1", "y=-1:1"], "user_col": "id", "time_col": "t"}
    runs = on_fresh_tables(dpcli.curve, curve_table, tables, **options)
    error = np.mean([[(p.estimate - true_curve(p.x)) ** 2 for p in run.points] for run in runs])
    case = "`curve`, 10 sites × 1,000 subjects × 8 points"
    yield Row(case, "integrated squared error ≤ 0.006", f"{error:.5f}", bool(error <= 0.006))


def _real_fits(repeats):
    for text, (package, name, user, bounds) in REAL_FITS.items():
        *features, response = (each.partition("=")[0] for each in bounds)
        table = real_tables.r_table(package, name)
        columns = {"user_col": user, "feature_col": features, "value_col": response}
        for declared in (list(bounds), None):
            exact = dpcli.regress(table, model="none", bounds=declared, **columns).estimates
            exact = [each.estimate for each in exact]
            runs = releases("regress", table, repeats, alpha=1, bounds=declared, **columns)
            found = np.array([[(e.estimate, *e.interval) for e in run.estimates] for run in runs])
            errors = np.sqrt(np.mean((found[..., 0] - exact) ** 2, axis=0))
            ratio = np.median(np.mean(found[..., 2] - found[..., 1], axis=0) / errors)
            covered = _coverage([run.estimates for run in runs], exact)
            yield Row(
                f"`regress`, `user-cdp`, δ = 0, {text}, five features, "
                f"{'with' if declared else 'no'} bounds",
                "intervals under 6 × the RMSE; they hold the plain fit in 90%",
                f"{ratio:.1f} ×; {covered:.0%}. The slope on `{features[2]}` is {exact[3]:.2g}, "
                f"with RMSE {errors[3]:.2g}",
                bool(ratio < 6 and covered >= 0.9),
            )


def _hard_shapes(repeats):
    shared = {"user_col": "id", "value_col": "y", "alpha": 2}
    tables = [hard_table(np.random.default_rng(0), 1500, **shape) for shape in HARD_SHAPES]
    covered = [coverage("regress", each, 2 * repeats, **shared, bounds="0:100") for each in tables]
    least = min(each.mean() for each in covered)
    yield Row(
        "`regress`, `user-cdp`, α = 2, δ = 0, 1,500 users: far minorities, ties, all alike, blanks",
        "holds the fit that the title names in 93% on each",
        f"{least:.1%} at the least, {np.mean(covered):.1%} in all",
        bool(least >= 0.93),
    )
    peak = hard_table(np.random.default_rng(0), 3000, shape="peak")
    options = {"time_col": "x", "terms": 10, "points": 21, "bounds": ["x=30:50", "y=0:100"]}
    covered = coverage("curve", peak, 2 * repeats, **shared, **options)
    yield Row(
        "`curve`, `user-cdp`, α = 2, δ = 0, 3,000 users, a sharp peak",
        "holds the curve that the title names in 93%",
        f"{covered[:, 10].mean():.0%} at the peak, {covered.mean():.0%} in all",
        bool(min(covered[:, 10].mean(), covered.mean()) >= 0.93),
    )


def _schools(repeats):
    table = real_tables.schools()
    columns = {"value_col": "mAch", "feature_col": "ses"}
    exact = [each.estimate for each in dpcli.regress(table, model="none", **columns).estimates]
    gap = np.abs(exact - np.polyfit(table["ses"], table["mAch"], 1)[::-1]).max()
    case = "`regress`, schools, `mAch` on `ses`"
    yield Row(f"{case}, `none`", "least squares", f"differs by {gap:.0e}", bool(gap < 1e-9))
    for model, roles in (("federated", {"site_col": "school"}), ("item-cdp", {})):
        options = {"model": model, "alpha": 1, "bounds": ["mAch=-5:25", "ses=-4:4"], **roles}
        runs = releases("regress", table, 2 * repeats, **options, **columns, delta=1e-6)
        covered = _coverage([run.estimates for run in runs], exact)
        error = rmse([run.estimates[1].estimate - exact[1] for run in runs])
        measured = f"{covered:.0%}; the slope's RMSE is {error:.2g}"
        yield Row(f"{case}, `{model}`", "covers in about 95%", measured, covered >= 0.92)


def _hdl(repeats):
    table = real_tables.hdl().with_columns(site=pl.col("id") % 10)
    shared = {"user_col": "id", "time_col": "days", "value_col": "hdl"}
    shared["bounds"] = ["hdl=0:150", "days=-7700:7200"]
    exact = [point.estimate for point in dpcli.curve(table, model="none", **shared).points]
    for text, options in (
        ("`user-cdp`", {"model": "user-cdp", "alpha": 1}),
        ("`federated`, dealt to 10 sites", PRIVATE),
    ):
        runs = releases("curve", table, repeats, **shared, **options, delta=1e-6)
        covered = _coverage([run.points for run in runs], exact)
        errors = np.mean([[point.std_error for point in run.points] for run in runs], axis=0)
        yield Row(
            f"`curve`, HDL by day, {text}",
            "covers in about 95%; the band widens where times are scarce",
            f"{covered:.0%}; std error {errors[50]:.2g} in the middle, "
            f"{errors[0]:.2g} and {errors[-1]:.2g} at the ends",
            bool(covered >= 0.92 and min(errors[0], errors[-1]) > 2 * errors[50]),
        )


def _coverage(runs, exact):
    intervals = np.array([[each.interval for each in run] for run in runs])
    return float(np.mean((intervals[..., 0] <= exact) & (exact <= intervals[..., 1])))
