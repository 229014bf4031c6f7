"""`dpcli audit`: sound code passes, and each planted fault is caught by the audit itself."""

import csv
import io
from dataclasses import replace
from itertools import chain
from typing import get_args

import numpy as np
import pytest

from dpcli.core.budget import parse_budget
from dpcli.core.models import METHODS
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.evidence.audit import all_cases
from dpcli.evidence.mechanism_cases import mechanism_cases
from dpcli.evidence.subjects import subjects
from dpcli.privacy import calibration, clipping
from dpcli.privacy.mechanisms import mechanism, noisy_sum, randomised_response
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.meter import Meter
from dpcli.statistics import STATISTICS

BUDGET = parse_budget(1, 1e-6)


@pytest.fixture
def audit(cli):
    """The exit status, and the result of the audit with exactly this name."""

    def call(name, trials=10_000, more=""):
        outcome = cli(f"audit --seed 1 --format csv --trials {trials} {more} --only", [name])
        (row,) = csv.DictReader(io.StringIO(outcome.out))
        return outcome.status, row

    return call


@pytest.fixture
def caught(audit):
    def call(name, trials=10_000):
        status, row = audit(name, trials)
        return status == 4 and float(row["lower_bound"]) > float(row["claimed"])

    return call


@pytest.mark.slow
def test_every_audit_passes_and_takes_the_path_that_it_names(cli):
    audits = cli("audit --trials 100 --seed 1 --format json").json["audits"]
    assert len({each["name"] for each in audits}) == len(all_cases(BUDGET))
    for each in audits:
        assert each["lower_bound"] <= each["claimed"] == 1 < each["ceiling"], each
        assert each["note"] is None, each


@pytest.mark.parametrize("name", ["randomised response", "discrete Laplace"])
@pytest.mark.parametrize("alpha", [0.5, 1, 3])
def test_the_bound_comes_close_to_the_claim(audit, name, alpha):
    status, row = audit(name, 40_000, f"--alpha {alpha}")
    assert status == 0
    assert 0.8 * alpha < float(row["lower_bound"]) <= alpha == float(row["claimed"])


def test_every_mechanism_has_an_audit():
    heard = [case.play(np.zeros(case.parties, int), 0) for case in mechanism_cases(BUDGET)]
    used = {query.mechanism for query, _ in chain.from_iterable(chain.from_iterable(heard))}
    assert set(map(type, used)) == set(Mechanism.__subclasses__())
    sums = [each for each in used if isinstance(each, NoisySum)]
    assert {each.shape for each in sums} == set(get_args(clipping.Shape))
    assert {each.budget.delta > 0 for each in sums} == {False, True}


def test_every_estimating_command_and_method_has_an_audit():
    assert {each.command for each in subjects()} == STATISTICS.keys()
    assert {each.own.get("method", "auto") for each in subjects()} == set(METHODS)


def halve(monkeypatch, sampler):
    module = mechanism if sampler == "permute_and_flip" else noisy_sum
    real = getattr(module, sampler)

    def halved(entropy, first, second):
        if sampler == "permute_and_flip":
            return real(entropy, first, second // 2)
        return real(entropy, first // 2, second)

    monkeypatch.setattr(module, sampler, halved)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampler", "name", "trials"),
    [
        ("discrete_laplace", "discrete Laplace, box", 10_000),
        ("discrete_laplace", "mean direct, user-cdp", 30_000),
        ("discrete_laplace", "mean two-stage, federated", 100_000),
        ("discrete_gaussian", "discrete Gaussian, box, large δ", 30_000),
        ("permute_and_flip", "largest selection, signed", 50_000),
        ("permute_and_flip", "quantile selection", 100_000),
    ],
)
def test_half_the_noise_is_caught(caught, monkeypatch, sampler, name, trials):
    halve(monkeypatch, sampler)
    assert caught(name, trials)


@pytest.mark.parametrize("name", ["randomised response", "mean adaptive, user-ldp"])
def test_half_the_lies_are_caught(caught, monkeypatch, name):
    def truthful_parts(alpha, symbols):
        return (calibration.truthful_parts(alpha, symbols) + calibration.ODDS_PARTS) // 2

    monkeypatch.setattr(randomised_response, "truthful_parts", truthful_parts)
    assert caught(name)


@pytest.mark.parametrize("name", ["discrete Laplace, box", "mean direct, federated"])
def test_a_missing_clip_of_a_sum_is_caught(caught, monkeypatch, name):
    def unclipped(data, sizes, width, shape, grid):
        return np.add.reduceat(np.rint(data * grid).astype(np.int64), np.cumsum(sizes) - sizes)

    monkeypatch.setattr(noisy_sum, "clipped_sums", unclipped)
    assert caught(name)


@pytest.mark.parametrize("name", ["discrete Laplace, sparse", "sparse-mean keys, user-cdp"])
def test_a_missing_clip_to_the_ball_is_caught(caught, monkeypatch, name):
    monkeypatch.setattr(clipping, "_into_ball", lambda x, _, __, grid: (x * grid).astype(np.int64))
    assert caught(name)


def test_a_missing_clip_of_a_symbol_is_caught(caught, monkeypatch):
    monkeypatch.setattr(
        randomised_response, "symbols_of", lambda data, _: data[:, 0].astype(np.int64)
    )
    assert caught("randomised response")


@pytest.mark.parametrize("name", ["discrete Laplace, ℓ₂ ball", "mean direct, item-cdp"])
def test_a_sensitivity_that_ignores_replacement_is_caught(caught, monkeypatch, name):
    real = NoisySum._sensitivity_on
    monkeypatch.setattr(NoisySum, "_sensitivity_on", lambda *given: real(*given) // 2)
    assert caught(name, 30_000)


@pytest.fixture
def overlapping_groups(monkeypatch):
    """Users who were set aside for one step stay among those left for the next."""
    real = Allowance.take_parties

    def take_parties(self, count):
        taken, left = real(self, count)
        return taken, replace(left, parties=self.parties)

    monkeypatch.setattr(Allowance, "take_parties", take_parties)


@pytest.mark.usefixtures("overlapping_groups")
@pytest.mark.parametrize("name", ["meter, every user asked twice", "mean two-stage, user-ldp"])
def test_a_user_asked_twice_is_caught(caught, monkeypatch, name):
    monkeypatch.setattr(Meter, "charge", lambda *given: None)
    assert caught(name, 100_000)


@pytest.mark.usefixtures("overlapping_groups")
def test_an_estimator_that_only_the_meter_stops_fails_too(audit):
    status, row = audit("mean two-stage, user-ldp")
    assert (status, row["violated"]) == (4, "True")
    assert "the meter refused" in row["note"]


def test_a_violation_is_named_in_the_table_and_on_standard_error(cli, monkeypatch):
    halve(monkeypatch, "discrete_laplace")
    outcome = cli("audit --seed 1 --trials 1e4 --only ℓ₁")
    assert outcome.status == 4
    assert "FAIL" in outcome.out
    assert "Violation: discrete Laplace, ℓ₁ ball" in outcome.err


def test_the_table_says_what_an_audit_cannot_show(cli):
    text = " ".join(cli("audit --alpha 20 --trials 100 --only meter").out.split())
    assert "weak: too few trials" in text
    assert "cannot prove that there is none" in text


def test_a_method_that_falls_back_is_noted(audit):
    _, row = audit("mean adaptive, user-ldp", 100, "--alpha 0.01")
    assert "a simpler one ran" in row["note"]


def test_only_a_seed_repeats(cli):
    line = "audit --trials 1e4 --only response --format plain"
    assert cli(line, "--seed 0").out == cli(line, "--seed 0").out != cli(line).out


@pytest.mark.parametrize(
    "wrong",
    ["--alpha 0", "--delta 1", "--trials 5", "--trials nan", "--seed -1", "--only nothing"],
)
def test_wrong_options_are_refused(cli, wrong):
    outcome = cli("audit", wrong)
    assert (outcome.status, outcome.out) == (2, "")
    assert wrong.split()[0] in outcome.err
