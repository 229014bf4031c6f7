"""What the commands have in common."""

import re
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest

import dpcli
from tests.released.pin import COMMANDS as PINNED_COMMANDS

ONE_METHOD = ["density", "curve --time-col t", "regress --feature-col t"]
FLAGS = "--model item-cdp --alpha 1 --bounds 0:1 --seed 1"


@pytest.fixture
def columns():
    random = np.random.default_rng(0)
    return {"site": np.arange(60) % 2, "t": random.random(60), "y": random.random(60)}


@pytest.mark.parametrize("command", ONE_METHOD)
def test_a_command_with_one_method_takes_only_auto(cli, write_table, columns, command):
    words = (command, write_table(columns), FLAGS, "--value-col y --format json")
    assert cli(*words, "--method auto").json == cli(*words).json
    refused = cli(*words, "--method vote")
    assert refused.status == 2
    assert "Choose from auto." in refused.err


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "plain"])
def test_quantiles_are_not_lost_in_the_bare_formats(cli, write_table, columns, format):
    words = ("density", write_table(columns), FLAGS, "--value-col y --format")
    (median,) = cli(*words, "json --quantile 0.5").json["quantiles"]
    outcome = cli(*words, format, "--quantile 0.5")
    assert f"Quantile 0.5: {median['value']}\n" in outcome.err
    assert outcome.out == cli(*words, format).out


def test_sites_without_a_model_are_federated(cli, write_table, columns):
    flags = "--site-col site --target 0 --alpha 1 --value-col y --bounds 0:1 --format json"
    release = cli("mean", write_table(columns), flags).json
    assert (release["model"], release["protects"]) == ("federated", "one row")


def test_the_rate_of_guessing_is_said_once(cli, write_table):
    flags = "--model item-ldp --alpha 0.01 --bounds 0:1 --explain"
    out = cli("mean", write_table({"x": [1, 0]}), flags).out
    assert "rate 1 (guessing)" in " ".join(out.split())


@pytest.mark.slow
def test_a_long_name_is_wrapped_in_a_figure(cli, write_table, columns, tmp_path):
    path = write_table({"t" * 150: columns["t"], "y" * 150: columns["y"]})
    figure = tmp_path / "curve.svg"
    assert cli("curve", path, FLAGS, "--time-col", "t" * 150, "--plot", figure).status == 0
    texts = [each.text for each in ElementTree.parse(figure).findall(".//{*}text")]
    assert max(map(len, texts)) <= 80
    assert "".join(texts).count("t" * 150) == 2  # the title and the axis


@pytest.mark.slow
@pytest.mark.parametrize("sizes", ["-T 10", "-T inf", "-T 10 --model none"])
def test_one_simulated_size_is_drawn_without_a_warning(cli, tmp_path, sizes):
    words = "simulate -n 50 --method direct --repeats 2 --seed 1"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert cli(words, sizes, "--plot", tmp_path / "error.svg").status == 0


@pytest.mark.parametrize("command", ["", "ledger", "study", *PINNED_COMMANDS])
def test_help_speaks_of_no_python_types(cli, command):
    outcome = cli(command, "--help")
    assert (outcome.status, "Usage: dpcli" in outcome.out) == (0, True)
    assert not re.search(r"<[a-z]|[{}]", outcome.out)
    assert max(map(len, outcome.out.splitlines())) <= 80


@pytest.mark.parametrize(
    "wrong",
    [
        *({"value_col": each} for each in ([], 3, [3], {"y": 1})),
        *({"alpha": each} for each in (True, [1], "one", 1j)),
        *({"seed": each} for each in ("1", 1.5, True)),
        *({name: 3} for name in ("user_col", "model", "method", "separator", "ledger", "progress")),
        *({"bounds": each} for each in (5, {3: (0, 1)}, (0, None))),
        {"rows_per_user": "ten"},
        {"missing": [None]},
        {"target": ["a"]},
    ],
    ids=str,
)
def test_from_python_a_wrong_type_is_a_usage_error(write_table, columns, wrong):
    right = {"model": "item-cdp", "alpha": 1, "bounds": (0, 1), "value_col": "y"}
    with pytest.raises(dpcli.UsageError, match=next(iter(wrong)).replace("_", "-")):
        dpcli.mean(write_table(columns), **right | wrong)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="colour"):
        dpcli.mean("table.csv", colour="red")
