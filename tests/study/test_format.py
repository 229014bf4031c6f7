"""The page on messages, and files of the first format, which must never be written again."""

import hashlib
import json
import math
import random
import re
import shutil
import sqlite3
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import fields

from dpcli.core.request import Layout
from dpcli.privacy.mechanisms import AnyMechanism
from dpcli.study import messages

KEPT = Path(__file__).parent / "first_format"
PAGE = Path(__file__).parents[2] / "docs" / "study-messages.md"
# From the three sums in the kept reports, each in 2^30 steps, over 400 rows with bounds 0:10.
KEPT_MEAN = 5 + 5 * (-26684632470 - 27824812612 - 26304069795) / 2**30 / 400


@pytest.fixture
def kept(trial):
    shutil.copytree(KEPT, trial.root, dirs_exist_ok=True)
    return trial


def test_the_kept_ledger_opens_and_goes_on_counting(kept):
    record = kept.cli("ledger show", kept.ledger, "--format json").json
    assert (record["alpha"], record["delta"], record["spent_alpha"]) == (3, 1e-6, 1.1)
    assert (
        kept.cli("ledger show", kept.ledger, "--run 1 --format plain").out == "3.3451513456413524\n"
    )
    run = ("mean", kept.root / "table.csv", "--model item-cdp --value-col x --bounds 0:10")
    assert kept.cli(*run, "--ledger", kept.ledger, "--alpha 1.91").status == 3
    assert kept.cli(*run, "--ledger", kept.ledger, "--alpha 1.9").status == 0


def test_the_kept_ledger_still_remembers_its_answers(kept):
    study = kept.another("direct")
    sent = study.read(study.reports()[-1])["answers"]
    study.reports()[-1].unlink()
    assert study.answer(kept.root / "table.csv", "--party-col site").json["repeated"] == 3
    assert study.read(study.reports()[-1])["answers"] == sent


@pytest.mark.parametrize("name", ["finished", "direct"])
def test_the_kept_direct_study_gives_its_release(kept, name):
    study = kept.another(name)
    assert study.status()["done"] == (name == "finished")
    assert study.next().json["estimates"][0]["estimate"] == pytest.approx(KEPT_MEAN, abs=1e-3)
    assert "4.0" in kept.cli("study next", study.folder).out


@pytest.mark.slow
def test_the_kept_adaptive_study_goes_on_to_its_release(kept):
    study = kept.another("adaptive")
    before = study.snapshot()
    assert (study.status()["round"], study.status()["waiting"]) == (2, 0)
    assert study.next().json["round"] == 3
    assert study.snapshot().items() > before.items()
    assert study.read("closed-002.json")["set_aside"] == []
    study.ledger = kept.root / "users.db"
    kept.cli("ledger init", study.ledger, "--alpha 1")
    release = study.finish(kept.root / "table.csv")
    assert "restarted" in [each["code"] for each in release["warnings"]]


def under(heading):
    return PAGE.read_text(encoding="utf-8").partition(f"## {heading}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize(
    ("heading", "kinds"),
    [("Mechanisms", get_args(AnyMechanism)), ("Reading", get_args(Layout))],
)
def test_the_page_has_every_type_with_its_fields(heading, kinds):
    documented = dict(re.findall(r"(?m)^- `(\w+)\(([\w, ]*)\)`", under(heading)))
    assert documented == {
        kind.__name__: ", ".join(each.name for each in fields(kind) if each.name != "budget")
        for kind in kinds
    }


@pytest.mark.parametrize(
    ("heading", "kind"),
    [
        ("The study", messages.Study),
        ("A round", messages.SharedRound),
        ("Reading", messages.Reading),
        ("A report", messages.Reply),
    ],
)
def test_the_page_has_every_field_of_a_message(heading, kind):
    assert set(re.findall(r'[`"](\w+)[`"]', under(heading))) >= {f.name for f in fields(kind)}


def uniform(seed, position):
    z = (seed + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return (((z ^ z >> 31) >> 32) + 0.5) / 2**32


def foreign_answer(query, position, x, chance):
    """A client that follows the page and shares no code with dpcli."""
    for step in query["summary"]:
        if step["type"] == "Rescale":
            x = (x - step["centre"][0]) / step["scale"][0]
        elif step["type"] == "Level":
            x = math.floor((step["symbols"] - 1) * (x + 1) / 2 + uniform(step["seed"], position))
        else:
            assert step == {"type": "Columns", "indices": [0]}
    symbols = query["mechanism"]["symbols"]
    odds = math.exp(Fraction(query["mechanism"]["budget"]["alpha"]))
    return x if chance.random() < (odds - 1) / (odds - 1 + symbols) else chance.randrange(symbols)


@pytest.mark.usefixtures("repeatable")
def test_a_client_written_from_the_page_is_understood(trial):
    options = "mean --value-col x --bounds 0:10 --alpha 3 --method direct"
    trial.open(options, range(3000))
    trial.ask_plainly(3, 4)
    study, content = trial.read("study.json"), (trial.folder / "round-001.json").read_bytes()
    answers, chance = {}, random.Random(0)
    for query in json.loads(content)["queries"]:
        for position in query["parties"]:
            answer = [foreign_answer(query, position, 2.7, chance)]
            answers.setdefault(study["parties"][position], []).append(answer)
    digest = hashlib.sha256(content.replace(b"\n", b"")).hexdigest()
    report = {"format": 1, "study": study["id"], "round": 1, "digest": digest, "answers": answers}
    trial.write("reports/from-elsewhere.json", report)
    (found,) = trial.next().json["estimates"]
    assert abs(found["estimate"] - 2.7) < 3 * found["std_error"] < 0.2


def test_a_ledger_of_the_first_format_is_replace_and_changes_only_with_a_write(cli, kept):
    before = kept.ledger.read_bytes()
    shown = cli("ledger show", kept.ledger, "--format json").json
    assert (shown["neighbours"], kept.ledger.read_bytes()) == ("replace", before)
    assert kept.another("direct").answer(kept.root / "table.csv", "--party-col site").status == 0
    with closing(sqlite3.connect(kept.ledger)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (shown["format"],)
    assert cli("ledger show", kept.ledger, "--format json").json == shown
