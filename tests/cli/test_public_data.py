"""`--public-data` steers the search, and private answers overrule it."""

import numpy as np
import polars as pl
import pytest

import dpcli
from benchmarks.harness import rmse

RANDOM = np.random.default_rng(0)
PRIVATE, PUBLIC = RANDOM.normal(40, 2, 1000), RANDOM.normal(40, 2, 30)


def frame(values):
    return pl.DataFrame({"id": np.arange(len(values)), "x": values})


def run(public, seed=0, **options):
    options = {"user_col": "id", "alpha": 1, "bounds": (0, 100), "seed": seed, **options}
    options = {"model": "user-ldp", "neighbours": "replace", **options}
    return dpcli.mean(frame(PRIVATE), public_data=public, **options)


def codes(release):
    return {each.code for each in release.warnings} - {"seeded"}


@pytest.mark.slow
def test_thirty_public_users_cut_the_error_of_one_round():
    errors = [
        rmse([run(public, s, rounds=1).estimates[0].estimate - PRIVATE.mean() for s in range(20)])
        for public in (None, frame(PUBLIC))
    ]
    assert errors[0] > 2.5 * errors[1]


@pytest.mark.parametrize("model", ["user-ldp", "user-cdp", "item-ldp"])
def test_it_stands_in_for_bounds_and_is_named_as_public(model):
    release = run(frame(PUBLIC), bounds=None, model=model, alpha=0.6)
    assert release.estimates[0].estimate == pytest.approx(PRIVATE.mean(), abs=1.5)
    assert "range" not in release.public
    assert "public-mismatch" not in codes(release)
    assert any("30 people in --public-data were treated as public" in n for n in release.notes)


@pytest.mark.parametrize("rounds", [None, 1])
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
def test_private_answers_overrule_public_data_that_misleads(model, rounds):
    release = run(frame(PUBLIC / 10 + 80), model=model, rounds=rounds)
    assert codes(release) == {"public-mismatch"}
    lo, hi = release.estimates[0].interval
    assert lo <= PRIVATE.mean() <= hi
    assert rounds == 1 or abs(release.estimates[0].estimate - PRIVATE.mean()) < 4


def middle(command, public, users=1000, **options):
    """The release, and its figure for the middle of the column."""
    options = {"user_col": "id", "model": "user-ldp", "alpha": 1, "seed": 0, **options}
    options |= {"density": {"quantile": 0.5}, "quantile": {"of": "users"}}.get(
        command, {"of": "rows"}
    )
    release = getattr(dpcli, command)(frame(PRIVATE[:users]), public_data=public, **options)
    if command == "density":
        return release, release.quantiles[0].value, release.quantiles[0].interval
    return release, release.estimates[0].estimate, release.estimates[0].interval


@pytest.mark.parametrize(("command", "rounds"), [("density", 1), ("quantile", 1), ("mean", 3)])
def test_few_users_and_rounds_are_enough_for_other_statistics(command, rounds):
    release, value, (lo, hi) = middle(command, frame(PUBLIC), users=300, rounds=rounds)
    assert value == pytest.approx(40, abs=3)
    assert lo <= np.median(PRIVATE[:300]) <= hi
    assert "range" not in release.public
    assert "public-mismatch" not in codes(release)
    assert any("treated as public" in note for note in release.notes)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["density", "quantile", "mean"])
@pytest.mark.parametrize("bounds", [None, (0, 100)])
def test_other_statistics_overrule_it_too(command, bounds):
    release, value, _ = middle(
        command, frame(PUBLIC + 20), model="user-cdp", alpha=2, bounds=bounds
    )
    assert "public-mismatch" in codes(release)
    assert value == pytest.approx(40, abs=2)


def test_a_density_of_one_round_warns_of_what_it_cannot_mend():
    release, *_ = middle("density", frame(PUBLIC + 20), rounds=1)
    assert "public-mismatch" in codes(release)


def test_a_density_in_a_public_range_still_spans_its_bounds():
    release, *_ = middle("density", frame(PUBLIC), bounds=(0, 1000))
    x, heights = np.array([(point.x, point.density) for point in release.points]).T
    assert (x[0], x[-1]) == release.bounds == (0, 1000)
    assert heights.sum() * x[1] == pytest.approx(1, abs=0.1)
    assert "counted between" in release.limits
    assert not heights[x > 60].any()


def test_rows_beyond_a_bound_are_no_mismatch_for_a_density():
    release, *_ = middle("density", frame(PUBLIC), model="user-cdp", bounds=(40, 1000))
    assert "public-mismatch" not in codes(release)


@pytest.mark.parametrize(
    ("public", "options", "message"),
    [
        (frame(PUBLIC).rename({"x": "y"}), {}, "no column 'x'"),
        (frame(np.ones(30)), {}, "that differ"),
        (frame(PUBLIC), {"method": "direct"}, "does not go with --method direct"),
        (frame(PUBLIC), {"model": "none", "alpha": None, "neighbours": None}, "Drop --public-data"),
    ],
)
def test_public_data_that_cannot_steer_is_refused(public, options, message):
    with pytest.raises(dpcli.UsageError, match=message):
        run(public, **options)


def test_a_ledger_keeps_no_public_row(cli, tmp_path):
    cli("ledger init", tmp_path / "ledger.db", "--alpha 1")
    run(frame(PUBLIC), seed=None, ledger=tmp_path / "ledger.db")
    shown = cli("ledger show", tmp_path / "ledger.db", "--format json")
    assert shown.json["spent_alpha"] == 1
    assert str(PUBLIC[0])[:8] not in shown.out
