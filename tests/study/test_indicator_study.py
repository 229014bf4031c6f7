"""A regression on indicators, as a study."""

import pytest

from tests.cli.test_regress_features import SITES, TERMS, terms, wards


@pytest.mark.slow
@pytest.mark.usefixtures("repeatable")
def test_sites_make_the_indicators_from_keys_that_were_read_once(trial, write_table, tmp_path):
    keys = tmp_path / "keys.txt"
    keys.write_text("A\nB\nC\n")
    options = f"regress {SITES} --feature-col x --feature-col ward=@{keys} --bounds 0:8 --alpha 20"
    trial.open(options, [0, 1], "--alpha 20")
    keys.unlink()
    release = trial.finish(write_table(wards(4000)), "--party-col site")
    assert terms(release) == pytest.approx(TERMS, abs=0.2)
