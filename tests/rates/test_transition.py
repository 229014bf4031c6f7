"""Dependent rows, and the sizes from which privacy is free."""

import math

import pytest

import dpcli

STUDY = {"users": 200, "alpha": 0.5}
PROBLEMS = {
    "mean": {"dim": 3},
    "sparse-mean": {"dim": 50, "sparsity": 2},
    "density": {},
    "curve": {"points_per_curve": 3},
    "transfer-mean": {"shift": 0.01},
    "regress": {"dim": 4, "shift": 0.01},
    "sparse-regress": {"dim": 50, "sparsity": 2},
}


def rates(problem="mean", **sizes):
    return {row.model: row.rate for row in dpcli.rate(problem, **sizes).rates}


def free(problem="mean", model="federated", **sizes):
    found = dpcli.rate(problem, model=model, **sizes).to_dict()["rates"][0]["free_from"]
    return found and (found["users"], found["rows_per_user"])


def test_correlation_counts_in_sampling_and_in_user_level_noise_only():
    n, rows, alpha, worth = 20_000, 11, 0.005, 11 / 2
    assert rates(users=n, rows_per_user=rows, alpha=alpha, correlation=0.1) == pytest.approx(
        {
            "none": 1 / (n * worth),
            "item-ldp": 1 / (n * rows * alpha**2),
            "user-ldp": max(1 / (n * worth * alpha**2), math.exp(-0.5)),
            "item-cdp": 1 / (n * worth),
            "user-cdp": 1 / (n**2 * worth * alpha**2),
            "federated": 1 / (n * rows**2 * alpha**2),
        }
    )


@pytest.mark.parametrize("problem", PROBLEMS)
def test_endless_dependent_rows_are_worth_one_over_the_correlation(problem):
    sizes = STUDY | PROBLEMS[problem]
    found = rates(problem, rows_per_user="inf", correlation=0.02, **sizes)
    few = rates(problem, rows_per_user=50, **sizes)
    exact = rates(problem, rows_per_user=50, **sizes | {"alpha": 1e9})
    for model, rate in found.items():
        wanted = few[model] if model.startswith("user") else exact.get("none", exact[model])
        assert rate == pytest.approx(wanted), model


def test_more_rows_stop_helping_at_one_over_the_correlation():
    (row,) = dpcli.rate(**STUDY, correlation=0.01, model="user-ldp").rates
    assert (row.boundary_formula, row.log10_boundary) == ("1/ρ", pytest.approx(2))


def test_the_crossings_of_a_mean():
    assert free(alpha=0.1) == (None, 100)
    assert free(alpha=0.1, model="user-cdp", rows_per_user="inf") == (100, None)
    assert free(alpha=0.1, model="item-cdp", users=4, rows_per_user=5) == (20, 25)
    assert free(alpha=0.1, dim=3) == (None, 300)
    assert free(alpha=0.1, dim=3, ball="box") == (None, 900)
    assert free(alpha=0.1, dim=3, delta=1e-6) == (None, 100)
    assert free(alpha=3) == (None, 1)
    assert free(alpha=0.1, model="user-ldp") is None
    assert free() == free(alpha=1e-200) == (None, None)


def test_dependent_rows_make_privacy_free_sooner():
    # T(1 + (T − 1)/2) = 100
    assert free(alpha=0.1, correlation=0.5, users=7)[1] == pytest.approx((801**0.5 - 1) / 2)


@pytest.mark.parametrize(
    ("problem", "sizes", "factor"),
    [
        ("curve", {"points_per_curve": 3}, 1),
        ("curve", {"smoothness": 0.6, "correlation": 0.1}, 1),
        # These rates are sums, so noise that equals the sampling error doubles them.
        ("transfer-mean", {}, 2),
        ("transfer-mean", {"shift": 0.02}, 2),
        ("transfer-mean", {"shift": 0.2}, 2),
        ("regress", {"dim": 4, "shift": 0.01}, 2),
        ("sparse-regress", {"dim": 50, "sparsity": 2}, 2),
    ],
)
def test_privacy_costs_before_the_crossing_and_never_after(problem, sizes, factor):
    sizes = sizes | {"users": 200}
    _, rows = free(problem, alpha=0.05, **sizes)

    def cost(times):
        each = (rates(problem, rows_per_user=rows * times, alpha=a, **sizes) for a in (0.05, 1e9))
        private, exact = (found["federated"] for found in each)
        return private / exact

    assert cost(0.99) > factor
    assert max(map(cost, (1.01, 1.5, 3, 10, 1000))) <= factor
