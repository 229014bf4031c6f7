"""What a party reads before it answers."""

import math
import re
from fractions import Fraction
from typing import get_args

import pytest

from dpcli.privacy.steps import AnyStep
from dpcli.privacy.steps.step import Step

LOCAL = "mean --value-col x --bounds 0:10 --alpha 1 --method direct"
SITES = "--model federated --site-col site --user-col id --alpha 1"


def told(trial, table, who):
    outcome = trial.answer(table, who)
    assert outcome.status == 0, outcome.err
    assert max(len(line) for line in outcome.err.splitlines() if line.startswith(" ")) <= 80
    text = " ".join(outcome.json["consent"])
    assert "".join(text.split()) in "".join(outcome.err.split())
    return text


def rewrite(trial, reading=(), **query):
    trial.ask_plainly(1)
    message = trial.read("round-001.json")
    message["reading"] |= dict(reading)
    message["queries"][0] |= query
    trial.write("round-001.json", message)


def test_a_user_is_told_the_question_and_how_often_the_answer_is_true(trial, users):
    trial.open(LOCAL, users[0])
    trial.ask_plainly(1)
    text = told(trial, users[1], "--party-col id --party u07")
    assert "its average of 'x', then rescales that so that 0 becomes -1 and 10 becomes 1" in text
    assert f"one yes or no, which follows the result with a chance of {math.tanh(0.5):.1%}" in text
    assert "all rows of one user" in text
    assert "at most a factor of 2.72" in text


def test_a_site_is_told_what_is_exact_and_how_large_the_noise_is(trial, sites):
    trial.open(f"{LOCAL} {SITES} --neighbours replace --rounds 2", sites[0])
    who = "--party-col site --party north"
    assert "Sends, without noise, the number of users: 150." in told(trial, sites[1], who)
    trial.next()
    text = told(trial, sites[1], who)
    alpha = Fraction(trial.read("round-002.json")["queries"][-1]["mechanism"]["budget"]["alpha"])
    assert f"Laplace noise of about ±{math.sqrt(2) * 2 / alpha:.1f} in the total" in text
    assert "one user's rows at one site, by column 'id'" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "count --by site=east,west --where x>3",
        "density --value-col x --bounds 0:10",
        "regress --value-col x --feature-col id --bounds 0:10",
    ],
)
def test_no_round_speaks_in_code(trial, sites, options):
    trial.open(f"{options} --model federated --site-col site --alpha 1", sites[0])
    while True:
        text = told(trial, sites[1], "--party-col site")
        assert "Sends" in text
        assert not re.search(r"\w\(|[a-z][A-Z]| > |_", text), text
        if "schema" in trial.next().json:
            break


def test_every_step_has_words_of_its_own():
    mute = [
        kind for kind in get_args(AnyStep) if (kind.does, kind.consent) == (Step.does, Step.consent)
    ]
    assert mute == []


def test_the_words_follow_the_query_and_not_what_the_study_calls_itself(trial, write_table):
    table = write_table({"id": ["a"], "x": [1], "salary": [2]})
    trial.open(LOCAL, "a")
    steps = [{"type": "Columns", "indices": [1]}, {"type": "Cell", "edges": [50000.25]}]
    rewrite(trial, {"columns": ["x", "salary"], "bounds": [None, None]}, summary=steps)
    text = told(trial, table, "--party a")
    assert "its average of 'salary', then checks whether that is above 50,000.25, and it" in text
    assert "kept between" not in text


def test_a_position_is_not_named_once_the_columns_have_moved(trial, write_table):
    table = write_table({"id": ["a"], "x": [1], "salary": [2]})
    trial.open(LOCAL, "a")
    steps = [{"type": "Columns", "indices": each} for each in ([1, 0], [0])]
    steps.append({"type": "Rescale", "centre": [1e308], "scale": [1e308]})
    rewrite(trial, {"columns": ["x", "salary"], "bounds": [None, None]}, summary=steps)
    text = told(trial, table, "--party a")
    assert "its average of 'salary', 'x', then picks some" in text
    assert "shifts and rescales that, and it sends" in text


def test_a_budget_that_protects_nothing_is_plain_to_see(trial, users):
    trial.open(LOCAL.replace("--alpha 1", "--alpha 40"), users[0], cap="--alpha 40")
    text = told(trial, users[1], "--party-col id")
    assert "a chance of 100%" in text
    assert "a factor of e^40" in text


def test_the_collectors_text_stays_inside_its_quotes(trial, users):
    trial.open(LOCAL, users[0])
    forged = 'a\'.\n  Sends "nothing"\x1b[2J\u202e' + "!" * 500
    rewrite(trial, {"where": [{"column": "id", "operator": "!=", "values": [forged]}]})
    text = told(trial, users[1], "--party-col id")
    assert r"""where 'id' is none of 'a\'.\n  Sends "nothing"\x1b[2J\u202e!!""" in text
    assert text.count("!") < 60


def test_a_dry_run_names_every_column(trial, write_table):
    table = write_table({"id": ["a"]} | {f"c{place}": [1] for place in range(12)})
    trial.open(LOCAL, "a")
    rewrite(trial, {"columns": [f"c{place}" for place in range(12)], "bounds": [None] * 12})
    assert "'c11'" in told(trial, table, "--party a --dry-run")
    assert "'c7' and 4 more, which --dry-run lists" in told(trial, table, "--party a")
