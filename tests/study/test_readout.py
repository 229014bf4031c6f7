"""A study that is begun today ends from its readout, once no estimator will ask as it did."""

import re

import numpy as np
import polars as pl
import pytest

from dpcli.study import replay

pytestmark = [pytest.mark.usefixtures("repeatable"), pytest.mark.slow]

USERS, SITES, ALPHA = 1500, 3, 4
LOCAL = "--model user-ldp --user-col id"
FEDERATED = "--model federated --site-col site --user-col id"
TWO = "--value-col x --value-col gaps"
FEW, MANY = (" ".join(f"--value-col w{at}" for at in range(each)) for each in (6, 50))
PRIVATE_FLAGS = r"--(model|alpha|method|rounds|site-col|baseline) \S+"
GROUPS = "--by g=a,b"
KEYS = f"--by key={','.join(map(str, range(40)))}"
STUDIES = {
    "blanks": f"mean --value-col gaps --bounds 0:10 --method direct {LOCAL}",
    "few levels": f"mean --value-col gaps --bounds 0:10 --method direct {LOCAL} --alpha 1",
    "far minority": f"mean --value-col far --bounds -50:100 {LOCAL} --alpha 2",
    "no bounds": f"mean --value-col gaps {LOCAL}",
    "window": f"mean --value-col far --bounds 0:100 --method adaptive {LOCAL}",
    "columns": f"mean {TWO} --bounds 0:10 {LOCAL}",
    "ball": f"mean {FEW} --ball l2 --radius 3 {LOCAL}",
    "turned": f"mean {FEW} --ball l2 --radius 3 --method two-stage --rows-per-user 50 {LOCAL}",
    "groups": f"mean {TWO} --bounds 0:20 {GROUPS} {LOCAL}",
    "groups of rows": f"mean --value-col x --of rows {GROUPS} {LOCAL}",
    "compared": f"mean --value-col x --bounds 0:10 {GROUPS} --baseline a {LOCAL}",
    "count in groups": f"count --of users {GROUPS} {LOCAL}",
    "count in many": f"count --of users {KEYS} {LOCAL} --alpha 1",
    "sum": f"sum --value-col gaps --bounds 0:10 {LOCAL}",
    "histogram": f"histogram --value-col x --bins 0,4,10 {LOCAL}",
    "per user": f"ratio --value-col x --per-user --bounds 0:10 {LOCAL}",
    "sites, sd": f"sd {TWO} --bounds 0:10 {GROUPS} {FEDERATED}",
    "sites, correlation": f"correlation --value-col x --value-col far {FEDERATED}",
    "sites": f"mean --value-col far --bounds -1e4:1e4 {FEDERATED} --rounds 5",
    "sites, columns": f"mean {TWO} {FEDERATED}",
    "sites, many": f"mean {MANY} --value-col gaps --bounds -10:10 --method direct {FEDERATED}",
    "sites, ball": f"mean {FEW} --ball l2 --radius 30 --method adaptive {FEDERATED}",
    "sites, groups": f"mean {TWO} {GROUPS} {FEDERATED}",
    "sites, regress": f"regress --value-col gaps --feature-col x --bounds 0:10 {FEDERATED}",
    "sites, count": f"count {GROUPS} {FEDERATED}",
    "sites, sums": f"sum {TWO} --bounds 0:1000 {GROUPS} {FEDERATED}",
    "sites, histogram": f"histogram --value-col x --bins 0,4,10 {FEDERATED}",
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Two rows a user. A third of the users lack `gaps` and `far`, where a few lie far out."""
    random, users = np.random.default_rng(0), np.arange(USERS).repeat(2)
    x = 3 + 2 * (users % 4 == 0) + random.normal(0, 0.1, len(users))
    wide = random.normal(np.linspace(-0.3, 0.5, 50), 0.03, (len(users), 50))
    columns = {
        "id": users,
        "site": users % SITES,
        "g": np.where(users % 4 == 0, "b", "a"),
        "key": np.where(users % 2, 33, users % 40),
        "x": x,
        "gaps": np.where(users % 3 == 0, np.nan, x / 2 + 6),
        "far": np.where(users % 50 == 0, 90, np.where(users % 3 == 0, np.nan, x)),
        **{f"w{index}": column for index, column in enumerate(wide.T)},
    }
    path = tmp_path_factory.mktemp("readout") / "table.parquet"
    pl.DataFrame(columns).fill_nan(None).write_parquet(path)
    return path


def exact(cli, table, options, release):
    """Without privacy, and between the limits that the release names."""
    command, words = re.sub(PRIVATE_FLAGS, "", options).split(" ", 1)
    if command == "mean" and "--ball" not in words:
        limits = {each["name"]: each["window"] or each["bounds"] for each in release["estimates"]}
        words += "".join(f" --bounds {name}={lo}:{hi}" for name, (lo, hi) in limits.items())
    return cli(command, table, words, "--model none --format json").json["estimates"]


def width(estimate):
    return estimate["interval"][1] - estimate["interval"][0]


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_ends_from_its_readout_within_its_error(cli, trial, table, monkeypatch, name):
    options = STUDIES[name] + ("" if "--alpha" in STUDIES[name] else f" --alpha {ALPHA}")
    column, parties = ("site", SITES) if "--site-col" in options else ("id", USERS)
    trial.open(options, range(parties), f"--alpha {ALPHA}")
    usual = trial.finish(table, f"--party-col {column}")
    (trial.folder / "release.json").unlink()
    monkeypatch.setattr(replay, "_resumed", lambda *_: None)
    release = trial.next().json
    assert release["method"] == "readout"
    # The readout cannot tell that a cap or a ball holds everybody, and so names it anyway.
    assert release["limits"] == usual["limits"] or not usual["limits"]
    truths = exact(cli, table, options, release)
    for found, own, truth in zip(release["estimates"], usual["estimates"], truths, strict=True):
        assert abs(found["estimate"] - truth["estimate"]) <= 4 * found["std_error"]
        assert width(found) <= 4 * width(own) or own["interval"][0] == 0
