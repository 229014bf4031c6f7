"""The bounds at T = ∞ against a plain search over r."""

from math import comb, exp, lgamma, log, pi, sqrt

import pytest

import dpcli

RADII = [exp(-step / 1000) for step in range(-3000, 30_000)]


def best_lower(information, log_cover):
    return max(
        r * r / 2 * (1 - (12 * information + log(2)) / log_cover(2 * r))
        for r in RADII
        if log_cover(2 * r) > 0
    )


def log_box_volume_ratio(d, r):
    return d * log(2 / r) - (d / 2 * log(pi) - lgamma(d / 2 + 1))


@pytest.mark.parametrize("d", [2, 30])
def test_ball(d):
    lower = best_lower(2, lambda r: d * log(1 / r))
    assert dpcli.rate("cover", users=8, alpha=0.5, dim=d).lower == pytest.approx(lower, 1e-4, 0)
    upper = min(r * r + 4 * exp(min(0, d * log(1 + 2 / r) - 50)) for r in RADII)
    assert dpcli.rate("cover", users=1000, alpha=1, dim=d).upper == pytest.approx(upper, 1e-3, 0)


@pytest.mark.parametrize("d", [1, 6, 2500])
def test_box_lower(d):
    lower = best_lower(2, lambda r: log_box_volume_ratio(d, r))
    found = dpcli.rate("cover", users=8, alpha=0.5, dim=d, ball="box")
    assert found.lower == pytest.approx(lower, 1e-4, 0)


@pytest.mark.parametrize(
    ("options", "d", "s"),
    [({}, 1, 1), ({"ball": "box"}, 6, 6), ({"sparsity": 3}, 50, 3), ({"sparsity": 1}, 10**6, 1)],
)
def test_upper_takes_the_best_grid(options, d, s):
    upper = min(s / m**2 + 4 * s * comb(d, s) * m**s * exp(-25) for m in range(1, 10_000))
    found = dpcli.rate("cover", users=500, alpha=1, dim=d, **options)
    assert found.upper == pytest.approx(upper, 1e-9, 0)


def test_sparse_lower_counts_the_supports():
    d, s = 200, 2

    def log_cover(r):
        inner = 1 - sqrt(2) * r
        return log(comb(d, s) * inner**s) + log_box_volume_ratio(s, r) if inner > 0 else 0

    found = dpcli.rate("cover", users=2, alpha=1, dim=d, sparsity=s)
    assert found.lower == pytest.approx(best_lower(2, log_cover), 1e-4, 0)


def test_with_few_users_sparse_risk_is_a_share_of_guessing():
    assert 4 < dpcli.rate("cover", users=1, alpha=0.5, dim=10**6, sparsity=100).lower < 100


@pytest.mark.parametrize("options", [{}, {"ball": "box"}, {"sparsity": 3}])
def test_bounds_are_in_order_and_fall_with_users(options):
    found = [
        dpcli.rate("cover", users=10**power, alpha=1, dim=9, **options).to_dict()
        for power in range(8)
    ]
    lower, upper = ([record[key] for record in found] for key in ("log10_lower", "log10_upper"))
    assert all(low < high for low, high in zip(lower, upper, strict=True))
    assert lower == sorted(lower, reverse=True)
    assert upper == sorted(upper, reverse=True)
