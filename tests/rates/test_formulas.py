"""Each rate against the published formula, written out again in plain floats."""

import json
import math
from math import exp, inf, log

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpcli
from dpcli.core.models import Model
from dpcli.rates import Rate, Sizes, minimax_rate
from dpcli.rates.options import PROBLEMS

# Between them these put every term of every formula in force.
STUDIES = [
    (n, T, a) for n in (3, 40, 1000, 50_000) for T in (1, 7, 300, 1e9) for a in (0.02, 0.5, 1)
]


def close(expected):
    return pytest.approx(expected, rel=1e-11, abs=1e-300)


def rates(problem, n, T, a, **options):
    report = dpcli.rate(problem, users=n, rows_per_user=T, alpha=a, **options)
    return {row.model: row.rate for row in report.rates}


def row(problem, model, n, T, a, **options):
    report = dpcli.rate(problem, model=model, users=n, rows_per_user=T, alpha=a, **options)
    return report.to_dict()["rates"][0]


def capped(guess, expected):
    return close({model: min(guess, rate) for model, rate in expected.items()})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "d", "local", "central", "guess"),
    [
        ({}, 1, 1, 1, 1),
        ({"dim": 5}, 5, 5, 25, 1),
        ({"dim": 5, "delta": 1e-6}, 5, 5, 5, 1),
        ({"dim": 5, "ball": "box"}, 5, 25, 125, 5),
        ({"dim": 5, "ball": "box", "delta": 1e-6}, 5, 25, 25, 5),
    ],
)
def test_mean(options, d, local, central, guess):
    for n, T, a in STUDIES:
        expected = {
            "none": d / (n * T),
            "item-ldp": local / (n * T * a**2),
            "user-ldp": max(local / (n * T * a**2), exp(-n * a**2 / d)),
            "item-cdp": max(d / (n * T), central / (n**2 * T**2 * a**2)),
            "user-cdp": max(d / (n * T), central / (n**2 * T * a**2)),
            "federated": max(d / (n * T), central / (n * T**2 * a**2)),
        }
        assert rates("mean", n, T, a, **options) == capped(guess, expected)
        boundary = row("mean", "user-ldp", n, T, a, **options)["log10_boundary"]
        assert boundary == close(n * a**2 / d / log(10))


@pytest.mark.parametrize(("d", "s"), [(1000, 4), (6, 3), (250, 40)])
def test_sparse_mean(d, s):
    for n, T, a in STUDIES:
        info, sizes = n * a**2, {"dim": d, "sparsity": s}
        expected = {
            "none": s * max(1, log(d / s)) / (n * T),
            "item-ldp": s * d / (T * info),
            "user-ldp": min(max(s / T, exp(-info / s)), max(s * d / (T * info), exp(-info / d))),
        }
        assert rates("sparse-mean", n, T, a, **sizes) == capped(s, expected)
        found = row("sparse-mean", "user-ldp", n, T, a, **sizes)
        assert found["log10_boundary"] == close(info / (s if d >= info else d) / log(10))
        growth = math.expm1(math.log1p(d / info) / T)
        assert found["lower_bound"] == close(max(s * min(1 / T, growth), exp(-info / s)))


@pytest.mark.parametrize("b", [0.5, 1, 3])
def test_density(b):
    for n, T, a in STUDIES:
        local = (n * T * a**2) ** (-2 * b / (2 * b + 2))
        expected = {
            "none": (n * T) ** (-2 * b / (2 * b + 1)),
            "item-ldp": local,
            "user-ldp": max(local, (n * a**2) ** (-2 * b)),
        }
        assert rates("density", n, T, a, smoothness=b) == capped(1, expected)
        boundary = row("density", "user-ldp", n, T, a, smoothness=b)["log10_boundary"]
        assert boundary == close(math.log10((n * a**2) ** (2 * b + 1)))


@pytest.mark.slow
@pytest.mark.parametrize(("m", "g"), [(1, 1), (5, 2), (10_000, 3)])
def test_curve(m, g):
    for n, T, a in STUDIES:
        expected = max(
            1 / (n * T),
            1 / (n * T**2 * a**2),
            (n * T * m) ** (-2 * g / (2 * g + 1)),
            (n * T**2 * m * a**2) ** (-g / (g + 1)),
        )
        found = rates("curve", n, T, a, points_per_curve=m, smoothness=g)
        assert found == capped(1, {"federated": expected})


@pytest.mark.slow
@pytest.mark.parametrize("h", [0, 0.05, 3])
@pytest.mark.parametrize(
    ("problem", "options", "size", "alone", "pooled", "guess"),
    [
        ("transfer-mean", {}, 1, 1, 1, 1),
        ("regress", {"dim": 7}, 7, 49, 49, 1),
        ("sparse-regress", {"dim": 70, "sparsity": 3}, 3, 9, 210, 3),
    ],
)
def test_transfer(problem, options, size, alone, pooled, guess, h):
    for n, T, a in STUDIES:
        target = min(guess, size / T + alone / (T * a) ** 2)
        sources = min(guess, h**2 + size / (n * T) + pooled / (n * (T * a) ** 2))
        found = row(problem, "federated", n, T, a, shift=h, **options)
        assert [found["target_only"], found["with_sources"]] == close([target, sources])
        assert found["rate"] == close(min(target, sources))
        if target != sources:
            assert found["regime"] == ("target only" if target < sources else "with sources")


def test_above_one_only_local_rates_take_alpha_for_its_square():
    found = rates("mean", 20, 1, 4, dim=10, ball="box")
    assert found["item-ldp"] == found["user-ldp"] == close(100 / (20 * 4))
    assert found["federated"] == close(1000 / (20 * 16))
    user_level = row("mean", "user-ldp", 5, inf, 4)
    assert user_level["rate"] == close(exp(-20))
    assert user_level["log10_boundary"] == close(20 / log(10))
    assert user_level["term"] == "e^(−nα)"


def test_above_one_no_local_rate_falls_below_none():
    found = minimax_rate("mean", Model.USER_LDP, Sizes(1000, 50, 8))
    assert (found.formula, found.rate) == ("1/(nT)", 2e-5)
    assert "α ≤ 1" in found.notes[0]


@pytest.mark.parametrize(
    ("n", "T", "regime"),
    [(40, 100, "small T"), (40, 1e6, "large T"), (1e300, inf, "large T"), (1, 1, "guessing")],
)
def test_regime(n, T, regime):
    assert row("mean", "user-ldp", n, T, 0.5)["regime"] == regime


def test_a_rate_below_every_float_keeps_its_logarithm():
    found = row("mean", "user-ldp", 1e6, inf, 1)
    assert (found["rate"], found["log10_rate"]) == (0, close(-1e6 / log(10)))


def test_terms_that_overflow_a_float_still_give_their_ratio():
    found = rates("mean", 1e300, 1e300, 1e-100, dim=1e190, ball="box")
    assert found["item-ldp"] == close(1e-20)


def test_the_rate_beside_an_estimate_is_the_term_in_force():
    assert minimax_rate("mean", Model.USER_LDP, Sizes(4037, 53, 0.5)) == Rate(
        "1/(nTα²)", close(4 / 4037 / 53), "small T", close(4037 / 4 / log(10)), (), None, None
    )
    assert minimax_rate("mean", Model.NONE, Sizes(10, 5, None)).rate == 0.02
    assert minimax_rate("density", Model.USER_CDP, Sizes(10, 5, 1)) is None
    assert minimax_rate("sparse-mean", Model.NONE, Sizes(10, 5, None, dim=3)).rate == 0.06
    transfer = minimax_rate("transfer-mean", Model.FEDERATED, Sizes(10, 100, 1))
    assert (transfer.target_only, transfer.with_sources) == close((0.0101, 0.00101))


COUNTS = st.sampled_from([1, 2, 3, 1000, 1e9, 1e18, 1e154, 1.7e308])
POSITIVE = st.sampled_from([5e-324, 1e-160, 1e-6, 0.5, 1, 3, 1e6, 1e160, 1.7e308])
ANY_SIZES = st.fixed_dictionaries(
    {
        "users": COUNTS,
        "rows_per_user": COUNTS | st.just(inf),
        "alpha": POSITIVE,
        "dim": COUNTS,
        "sparsity": COUNTS,
        "ball": st.sampled_from(["l2", "box"]),
        "smoothness": POSITIVE,
        "points_per_curve": COUNTS,
        "shift": POSITIVE,
    }
)


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(PROBLEMS)), ANY_SIZES)
def test_every_size_gives_a_finite_rate_no_worse_than_guessing(problem, sizes):
    sizes["sparsity"] = min(sizes["sparsity"], sizes["dim"])
    if problem == "cover":
        del sizes["rows_per_user"], sizes["ball" if sizes["ball"] == "l2" else "sparsity"]
    taken = {name: size for name, size in sizes.items() if name in PROBLEMS[problem]}
    report = dpcli.rate(problem, **taken)
    json.dumps(report.to_dict(), allow_nan=False)
    guess = taken.get("sparsity", taken["dim"] if taken.get("ball") == "box" else 1)
    for rate in [row.rate for row in report.rates] or [report.lower, report.upper]:
        assert 0 <= rate <= guess
