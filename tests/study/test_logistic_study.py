"""A logistic regression, as a study."""

import pytest

from dpcli.study import replay
from tests.cli.test_logistic import FLAGS, events, known


@pytest.mark.slow
@pytest.mark.usefixtures("repeatable")
def test_sites_fit_it_and_its_readout_is_never_a_linear_fit(trial, write_table, monkeypatch):
    table = events()
    options = f"regress {FLAGS} --site-col site --bounds -5:5 --population --alpha 20"
    trial.open(options, range(3), "--alpha 20")
    found = trial.finish(write_table(table), "--party-col site")["estimates"]
    assert [each["estimate"] for each in found] == pytest.approx(known(table).params, abs=0.1)
    assert found[1]["p_value"] < 1e-6
    (trial.folder / "release.json").unlink()
    monkeypatch.setattr(replay, "_resumed", lambda *_: None)
    assert "cannot finish" in trial.next().err
