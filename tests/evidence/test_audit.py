"""`dpcli audit`: sound code passes, and each planted fault is caught by the audit itself."""

import json
import sys
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from dpcli.core.budget import parse_budget
from dpcli.core.errors import UsageError
from dpcli.core.models import METHODS
from dpcli.core.protection import Neighbours
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.evidence import audit as auditing
from dpcli.evidence.file_cases import CALLS, USUAL_CHANGES, file_cases
from dpcli.evidence.half_noise import with_half_noise
from dpcli.evidence.stand_in import NumericHeader
from dpcli.evidence.subjects import subjects
from dpcli.privacy import calibration, clipping, samplers
from dpcli.privacy.mechanisms import AnyMechanism, noisy_sum, randomised_response, select_keys
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.meter import Meter
from dpcli.run import engine
from dpcli.statistics import STATISTICS, draft
from dpcli.statistics.statistic import RunOptions
from dpcli.tables.table import Table

BUDGET = parse_budget(1, 1e-6)
MECHANISMS = get_args(AnyMechanism)
CASES = len(auditing.all_cases(BUDGET))
DEFAULT_TRIALS = 100_000
# Each source of noise, with half of it.
HALVED = {
    "discrete_laplace": lambda rng, scale, size: samplers.discrete_laplace(rng, scale // 2, size),
    "discrete_gaussian": lambda rng, scale, size: samplers.discrete_gaussian(rng, scale // 2, size),
    "permute_and_flip": lambda rng, gaps, scale: samplers.permute_and_flip(rng, gaps, scale // 2),
    "truthful_parts": lambda *of: (calibration.truthful_parts(*of) + calibration.ODDS_PARTS) // 2,
}


@pytest.fixture
def audit(cli, monkeypatch):
    """The exit status, and the result of the audit with exactly this name.

    It gets the risk that it has among all the others, so its result is that of the whole command.
    """
    monkeypatch.setattr(auditing, "FALSE_ALARM", auditing.FALSE_ALARM / CASES)

    def call(name, trials=10_000, more=""):
        outcome = cli(f"audit --seed 1 --format json --trials {trials} {more} --only", [name])
        (row,) = json.loads(outcome.out)["audits"]
        return outcome.status, row

    return call


@pytest.fixture
def caught(audit):
    def call(name, trials=10_000):
        status, row = audit(name, trials)
        return (status, row["verdict"]) == (4, "FAIL") and row["lower_bound"] > row["claimed"]

    return call


def halve(monkeypatch, kind):
    """Halve the noise of this mechanism alone, in the samplers that its `finish` calls."""
    real = kind.finish
    modules = [sys.modules[each.__module__] for each in (kind, Mechanism)]

    def finish(*given):
        with monkeypatch.context() as patch:
            for module in modules:
                for name in HALVED.keys() & vars(module):
                    patch.setattr(module, name, HALVED[name])
            return real(*given)

    monkeypatch.setattr(kind, "finish", finish)


@pytest.mark.slow
def test_every_audit_passes_and_takes_the_path_that_it_names(cli):
    audits = cli("audit --trials 100 --seed 1 --format json").json["audits"]
    assert len({each["name"] for each in audits}) == CASES
    for each in audits:
        assert each["lower_bound"] <= each["claimed"] == 1, each
        assert each["note"] is None, each
        assert each["verdict"] == "inconclusive" or each["lower_bound"] > 0, each


@pytest.mark.slow
@pytest.mark.parametrize("name", ["randomised response", "discrete Laplace"])
@pytest.mark.parametrize("alpha", [0.5, 1, 3])
def test_the_bound_comes_close_to_the_claim(audit, name, alpha):
    status, row = audit(name, 40_000, f"--alpha {alpha}")
    assert (status, row["verdict"]) == (0, "ok")
    assert 0.8 * alpha < row["lower_bound"] <= alpha == row["claimed"] < row["half_noise_bound"]


def test_every_mechanism_has_an_audit_of_a_unit_that_is_not_there():
    assert set(MECHANISMS) == set(Mechanism.__subclasses__())
    for kind in MECHANISMS:
        assert any(each.first is None for each in kind.worst_cases(BUDGET)), kind


def test_every_form_of_a_sum_has_an_audit():
    sums = [each.mechanism for each in NoisySum.worst_cases(BUDGET)]
    assert {each.shape for each in sums} == set(get_args(clipping.Shape))
    counted = {(each.neighbours, each.budget.delta > 0) for each in sums if each.counted}
    assert counted == {(each, gaussian) for each in Neighbours for gaussian in (False, True)}


def test_every_estimating_command_and_method_has_an_audit():
    assert {each.command for each in CALLS} == STATISTICS.keys()
    assert {each.own.get("method", "auto") for each in subjects()} == set(METHODS)


@pytest.mark.parametrize("command", STATISTICS)
def test_every_statistic_is_audited_from_files_under_each_trusted_model(command):
    names = [case.name for case in file_cases(BUDGET)]
    own = {tuple(name.split(", ")[-2:]) for name in names if name.split()[1].rstrip(",") == command}
    trusted = [model for model in STATISTICS[command].models if model.is_trusted]
    assert own >= {(model, change) for model in trusted for change in USUAL_CHANGES}


@pytest.mark.slow
@pytest.mark.parametrize("kind", MECHANISMS)
def test_half_the_noise_of_any_one_mechanism_gives_status_4(caught, monkeypatch, kind):
    halve(monkeypatch, kind)
    assert any(caught(each.name, DEFAULT_TRIALS) for each in kind.worst_cases(BUDGET))


@pytest.mark.slow
def test_half_the_noise_in_the_choice_of_keys_gives_status_4(caught, monkeypatch):
    monkeypatch.setattr(select_keys, "discrete_gaussian", HALVED["discrete_gaussian"])
    assert caught("key selection, large δ", DEFAULT_TRIALS)


def test_a_key_of_one_holder_that_is_released_gives_status_4(caught, monkeypatch):
    monkeypatch.setattr(select_keys.SelectKeys, "threshold", lambda _, scale: 2 * scale)
    assert caught("key selection, one holder")


@pytest.mark.slow
def test_half_the_noise_is_caught_in_every_form_of_a_sum(caught, monkeypatch):
    halve(monkeypatch, NoisySum)
    names = [each.name for each in NoisySum.worst_cases(BUDGET)]
    # At a usual δ its loss shows only in events too rare to count.
    names.remove("discrete Gaussian")
    assert [name for name in names if not caught(name, DEFAULT_TRIALS)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (NoisySum, "mean direct, user-cdp"),
        (NoisySum, "mean two-stage, federated"),
        (randomised_response.RandomisedResponse, "mean adaptive, user-ldp"),
        pytest.param(NoisySum, "file: mean direct, user-cdp, removed", marks=pytest.mark.slow),
    ],
)
def test_half_the_noise_is_caught_in_a_whole_run(caught, monkeypatch, kind, name):
    halve(monkeypatch, kind)
    assert caught(name, DEFAULT_TRIALS)


@pytest.mark.parametrize("delta", [0, 1e-6, 0.01])
def test_power_is_judged_with_about_half_of_the_noise_and_never_less(delta):
    sound = NoisySum(parse_budget(1, delta))
    assert 0.5 <= with_half_noise(sound).scale / sound.scale < 0.53


@pytest.mark.slow
def test_an_audit_that_would_pass_with_half_the_noise_is_inconclusive(audit):
    status, row = audit("discrete Gaussian", DEFAULT_TRIALS)
    assert (status, row["verdict"]) == (0, "inconclusive")
    assert 0 < row["lower_bound"] < row["half_noise_bound"] < 1 < row["ceiling"]


def plant_in_reader(monkeypatch, fault):
    real = Table.summarise
    monkeypatch.setattr(Table, "summarise", lambda *given: fault(real(*given)))


@pytest.mark.slow
@pytest.mark.parametrize("change", ["blank", "removed"])
def test_printing_the_number_of_units_with_a_value_is_caught(audit, monkeypatch, change):
    def run_job(job, common, units, relay):
        return replace(engine.run_job(job, common, units, relay=relay), users=len(units.row_counts))

    monkeypatch.setattr("dpcli.evidence.file_cases.run_job", run_job)
    status, row = audit(f"file: mean, user-cdp, {change}", DEFAULT_TRIALS)
    assert (status, row["note"]) == (4, "the observer told the inputs apart by users")


def test_an_exact_number_among_noisy_ones_in_a_note_is_caught(audit, monkeypatch):
    usable = {}
    real = draft._size_notes

    def size_notes(common, setting, drafted):
        text = f"About {setting.party_sizes[0]} have a value, or exactly {usable['now']:,}."
        return [*real(common, setting, drafted), draft.Note("usable", text)]

    def sizes(common, units):
        usable["now"] = 1000 + len(units.row_counts)
        return np.array([len(units.row_counts)])

    monkeypatch.setattr("dpcli.run.engine._usable_sizes", sizes)
    monkeypatch.setattr(draft, "_size_notes", size_notes)
    status, row = audit("file: mean, user-cdp, blank", DEFAULT_TRIALS)
    assert status == 4
    assert "number 2 in notes" in row["note"]


@pytest.mark.slow
def test_a_reader_that_leaves_blanks_off_the_roster_is_caught(caught, monkeypatch):
    def usable_only(units):
        return replace(units, roster=replace(units.roster, sizes=np.array([len(units.row_counts)])))

    plant_in_reader(monkeypatch, usable_only)
    assert caught("file: mean, user-cdp, blank", DEFAULT_TRIALS)


@pytest.mark.parametrize("case", ["user-ldp, changed", "user-ldp, blank", "user-cdp, removed"])
def test_a_refusal_that_looks_at_the_values_is_caught(audit, monkeypatch, case):
    """A table that is too small to search is taken if it lies in [-1, 1]."""

    def check_the_range(units):
        if (np.abs(units.data) > 1).any():
            raise UsageError("Column 'x' lies outside [-1, 1].")
        return units

    def run_job(job, common, units, relay):
        bounded = STATISTICS["mean"](user_col="id", alpha=1, bounds="-1:1", value_col="x")
        job = bounded.plan(replace(common, bounds=bounded.common().bounds), NumericHeader(["x"]))
        return engine.run_job(job, common, units, relay=relay)

    name = f"file: mean too small to search, {case}"
    assert audit(name, DEFAULT_TRIALS)[0] == 0
    plant_in_reader(monkeypatch, check_the_range)
    monkeypatch.setattr("dpcli.evidence.file_cases.run_job", run_job)
    status, row = audit(name, DEFAULT_TRIALS)
    assert (status, row["note"]) == (4, "the observer told the inputs apart by the exit status")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["regress", "curve"])
def test_a_default_model_that_protects_only_rows_is_caught(caught, monkeypatch, command):
    name, real = f"file: {command} one user's many rows, default model, removed", RunOptions.common
    assert not caught(name, DEFAULT_TRIALS)

    def common(options, *given):
        return real(replace(options, model=options.model or "federated"), *given)

    monkeypatch.setattr(RunOptions, "common", common)
    assert caught(name, DEFAULT_TRIALS)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["mean", "density", "sparse-mean"])
def test_a_local_run_that_asks_only_those_with_a_value_is_caught(audit, monkeypatch, command):
    def usable_only(units):
        usable = np.ones(len(units.row_counts), np.int8)
        return replace(units, roster=replace(units.roster, usable=usable))

    plant_in_reader(monkeypatch, usable_only)
    status, row = audit(f"file: {command}, user-ldp, blank", DEFAULT_TRIALS)
    assert (status, row["note"]) == (4, "the observer told the inputs apart by users")


@pytest.mark.slow
@pytest.mark.parametrize("case", ["mean, user-ldp", "mean, user-cdp", "density, user-ldp"])
def test_an_exact_median_of_the_users_rows_is_caught(audit, monkeypatch, case):
    def setting_of(common, units, real=engine.setting_of):
        return replace(real(common, units), rows_per_unit=float(np.median(units.row_counts)))

    monkeypatch.setattr(engine, "setting_of", setting_of)
    status, row = audit(f"file: {case}, more rows", DEFAULT_TRIALS)
    assert (status, row["note"]) == (4, "the observer told the inputs apart by rows_per_user")


def test_a_refusal_is_no_violation(audit):
    status, row = audit("file: mean no bounds, user-cdp, changed", more="--alpha 0.01")
    assert (status, row["verdict"]) == (0, "inconclusive")
    assert "refused the table" in row["note"]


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
    assert caught(name, 300_000)


@pytest.mark.usefixtures("overlapping_groups")
def test_an_estimator_that_only_the_meter_stops_fails_too(audit):
    status, row = audit("mean two-stage, user-ldp")
    assert (status, row["violated"]) == (4, True)
    assert "the meter refused" in row["note"]


def test_a_violation_is_named_in_the_table_and_on_standard_error(cli, monkeypatch):
    halve(monkeypatch, NoisySum)
    outcome = cli("audit --seed 1 --trials 1e4 --only ℓ₁")
    assert outcome.status == 4
    assert "FAIL" in outcome.out
    assert "Violation: discrete Laplace, ℓ₁ ball" in outcome.err


def test_the_table_says_what_an_audit_cannot_show(cli):
    text = " ".join(cli("audit --alpha 20 --trials 100 --only meter").out.split())
    assert "inconclusive: it may pass" in text
    assert "too few trials" in text
    assert "cannot prove that there is none" in text


@pytest.mark.slow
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
