"""The targets of `audit`, `simulate` and the plans of `rate`."""

import time
from itertools import permutations

import numpy as np
import polars as pl

import dpcli
from benchmarks.harness import Row, releases, rmse
from dpcli.core.budget import parse_budget
from dpcli.evidence.audit import Verdict, all_cases, audit
from dpcli.evidence.experiment import parse_experiment
from dpcli.evidence.populations import ROW_SPREAD
from dpcli.evidence.simulate import simulate

# Model, what is given, the error, and the spread if the plan is for `adaptive`. Bounds are 0:100.
PLANS = [
    ("user-ldp", {"alpha": 1}, 1, None),
    ("user-ldp", {"users": 1000}, 0.5, None),
    ("user-cdp", {"alpha": 0.5}, 0.2, None),
    ("federated", {"users": 20, "rows_per_user": 100}, 0.3, None),
    ("user-ldp", {"users": 3000}, 0.2, 1),
    ("user-cdp", {"alpha": 1}, 0.02, 0.3),
]
# Model, n and T of the studies whose expected error is set beside `simulate`, at α = 1.
FORECASTS = [
    ("user-ldp", 2000, 100),
    ("item-ldp", 200, 20),
    ("user-cdp", 2000, 100),
    ("item-cdp", 200, 20),
    ("federated", 20, 200),
]
CORRELATIONS = (0, 0.1, 0.5)


def rows(repeats: int):
    yield from _audit_rows()
    yield from _simulation_rows(repeats)
    for plan in PLANS:
        yield _plan_row(*plan, repeats)
    for forecast in FORECASTS:
        yield _forecast_row(*forecast, repeats)


def _audit_rows():
    budget, start = parse_budget(1, 1e-6), time.process_time()
    audits = audit(budget, all_cases(budget), 100_000, seed=0).audits
    seconds = time.process_time() - start
    yield Row("`audit`, default run", "≤ 60 s", f"{seconds:.0f} s of CPU", seconds <= 60)
    bounds = {each.name: each.lower_bound for each in audits}
    for name in ("randomised response", "discrete Laplace"):
        yield Row(f"`audit`, α = 1: {name}", "> 0.8", f"{bounds[name]:.2f}", bounds[name] > 0.8)
    case, sound = f"`audit`, α = 1: highest of {len(audits)}", not any(e.violated for e in audits)
    yield Row(case, "≤ 1", f"{max(bounds.values()):.2f}", sound)
    conclusive = sum(each.verdict == Verdict.OK for each in audits)
    yield Row(
        "`audit`, α = 1: cases that see half the noise", "≥ 65", str(conclusive), conclusive >= 65
    )


def _simulated(repeats, method="auto", model=None, **sizes):
    return simulate(parse_experiment("mean", method, model, sizes), repeats, seed=0).results


def _simulation_rows(repeats):
    results = _simulated(repeats // 4 + 1, users="5000", rows_per_user="10,100,1000,10000")
    local = [(each.rows_per_user, each.mse) for each in results if each.model == "user-ldp"]
    slope = np.polyfit(*np.log(local).T, 1)[0]
    case = "`simulate`, n = 5,000, α = 1, T = 10 to 10,000"
    yield Row(f"{case}: slope, `user-ldp`", "-1 ± 0.25", f"{slope:.2f}", abs(slope + 1) <= 0.25)

    pairs = [(a, b) for a, b in permutations(results, 2) if a.rate >= 99.9 * b.rate]
    ordered = sum(a.mse > b.mse for a, b in pairs)
    case += ": pairs whose rates differ 100-fold"
    yield Row(case, "all in order", f"{ordered} of {len(pairs)}", ordered == len(pairs))

    sizes = {"users": "600", "rows_per_user": "1e2,1e8,1e14"}
    few, many, most = (each.mse for each in _simulated(repeats, "vote", "user-ldp", **sizes))
    yield Row(
        "`simulate`, `vote`, n = 600, α = 1: mse at T = 1e2, 1e8, 1e14",
        "falls, then stops",
        f"{few:.1e}, {many:.1e}, {most:.1e}",
        few > 100 * many and most > many / 3,
    )


def _plan_row(model, given, error, spread, repeats):
    report = dpcli.rate(error=error, bounds=(0, 100), model=model, spread=spread, **given)
    users, each, alpha = (report.sizes[name] for name in ("users", "rows_per_user", "alpha"))
    values = np.random.default_rng(0).normal(40, spread or 15, users * each).clip(0, 100)
    table = pl.DataFrame({"id": np.arange(len(values)) // each, "x": values})
    holder = "site_col" if model == "federated" else "user_col"
    options = {"alpha": alpha, "model": model, holder: "id", "bounds": "0:100"}
    # Laplace errors have long tails, and a search for a window misses rarely.
    runs = repeats * (2 if model == "user-ldp" and spread is None else 5)
    found = releases("mean", table, runs, method=report.plan.method, **options)
    ratio = rmse([release.estimates[0].estimate - values.mean() for release in found]) / error
    case = f"plan for `{report.plan.method}`, `{model}`, n = {users:,}, α = {alpha:g}"
    return Row(f"{case}: RMSE ÷ `--error`", "1 ± 0.25", f"{ratio:.2f}", abs(ratio - 1) <= 0.25)


def _forecast_row(model, users, rows, repeats):
    """For `direct` and `adaptive`, the forecast over what is measured at each correlation."""
    study = {"users": str(users), "rows_per_user": str(rows), "alpha": "1", "model": model}
    expected, total = [], []
    for correlation in CORRELATIONS:
        options = study | {"correlation": correlation, "method": "direct,adaptive"}
        report = dpcli.rate(bounds="-1:1", row_spread=ROW_SPREAD, **options)
        pairs = list(zip(report.cases, _simulated(repeats, **options), strict=True))
        expected.append([case.expected_error / result.privacy_error for case, result in pairs])
        total.append([case.plan.total_error / result.mse**0.5 for case, result in pairs])
    direct, adaptive = (", ".join(f"{x:.2f}" for x in each) for each in np.transpose(expected))
    return Row(
        f"`expected_error` ÷ `simulate`, `{model}`, n = {users:,}, T = {rows}, ρ = 0, 0.1, 0.5",
        "1 ± 0.3",
        f"`direct` {direct}; `adaptive` {adaptive}; "
        f"`total_error` {np.min(total):.2f} to {np.max(total):.2f}",
        np.abs(np.array([expected, total]) - 1).max() <= 0.3,
    )
