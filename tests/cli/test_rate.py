"""`dpcli rate`, through the command line."""

import csv
import math
import re
import subprocess
import sys

import pytest

import dpcli

STUDY = "-n 1000 -T 50 --alpha 0.5"
MODELS = ["none", "item-ldp", "user-ldp", "item-cdp", "user-cdp", "federated"]
RATES = [2e-5, 8e-5, 8e-5, 2e-5, 2e-5, 2e-5]
PROBLEMS = {
    "mean": "-d 8 --ball box --delta 1e-6",
    "sparse-mean": "-d 1024 -s 4",
    "density": "--smoothness 1.5",
    "curve": "-m 5",
    "transfer-mean": "--shift 0.1",
    "regress": "-d 5",
    "sparse-regress": "-d 100 -s 3 --shift 0.01",
    "cover": "-d 100 -s 3",
}


def prose(outcome):
    assert outcome.status == 0, outcome.err
    return " ".join(outcome.out.split())


def test_json_has_a_row_for_each_model_and_is_what_python_returns(cli):
    record = cli("rate", STUDY, "--format json").json
    assert [(row["model"], row["rate"]) for row in record["rates"]] == list(
        zip(MODELS, RATES, strict=True)
    )
    boundaries = [row["log10_boundary"] for row in record["rates"]]
    assert boundaries == [None, None, pytest.approx(250 / math.log(10)), None, None, None]
    assert record == dpcli.rate(users=1000, rows_per_user=50, epsilon=0.5).to_dict()


def test_table_shows_rate_regime_and_boundary(cli):
    text = prose(cli("rate", STUDY))
    assert "user-ldp max(1/(nTα²), e^(−nα²)) 8.00e-5 0.00894 small T" in text
    assert "T = e^(nα²) = 3.75e108" in text


def test_table_shows_a_rate_below_every_float(cli):
    # e^(−10,000) = 1.1355e-4343
    assert "1.14e-4343" in prose(cli("rate -n 1e4 -T inf --alpha 1"))


def test_plain_and_csv(cli):
    lines = cli("rate", STUDY, "--format plain").out.splitlines()
    assert lines == [f"{model}\t{rate}" for model, rate in zip(MODELS, RATES, strict=True)]
    assert cli("rate -n 1e3 -T 5e1 --epsilon .5 --model user-ldp --format plain").out == "8e-05\n"
    rows = csv.DictReader(cli("rate", STUDY, "--format csv").out.splitlines())
    assert [float(row["rate"]) for row in rows] == RATES


def test_notes_stay_out_of_plain_output(cli):
    outcome = cli("rate -n 1000 -T 50 --alpha 4 --model item-ldp --format plain")
    assert outcome.out == "2e-05\n"
    assert "proved for α ≤ 1" in outcome.err


def test_cover_in_every_format(cli):
    command = "rate cover -n 200 --alpha 1 -d 20 --format"
    record = cli(command, "json").json
    lower, upper = record["lower"], record["upper"]
    assert 0 < lower < upper == 1
    assert cli(command, "plain").out == f"lower\t{lower}\nupper\t{upper}\n"
    rows = csv.DictReader(cli(command, "csv").out.splitlines())
    assert {row["bound"]: float(row["value"]) for row in rows} == {"lower": lower, "upper": upper}
    assert f"{lower:.2e}" in prose(cli(command, "table"))


def test_a_rate_that_lacks_a_number_is_a_formula(cli):
    assert "federated max(1/(nT), 1/(nT²α²))" in prose(cli("rate"))
    assert "max(d²/(nTα²), e^(−nα²/d))" in prose(cli("rate --ball box"))
    assert "give --dim, --sparsity." in prose(cli("rate sparse-mean", STUDY))
    assert cli("rate --model item-ldp --format plain").out == "1/(nTα²)\n"
    rows = cli("rate -n 1000 -T 50 --format json").json["rates"]
    assert [row["rate"] for row in rows] == [2e-5] + [None] * 5
    (row,) = cli("rate -n 40 --alpha 0.5 --model user-ldp --format json").json["rates"]
    assert (row["rate"], row["regime"]) == (None, None)
    assert row["log10_boundary"] == pytest.approx(10 / math.log(10))


@pytest.mark.slow
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(
    "study",
    ["", "-n 30 --alpha 0.5", "-n 1e15 -T inf --alpha 3", "-n 1,1e8 -T inf --alpha 0.01,3"],
)
def test_every_table_fits_and_every_record_is_finite(cli, problem, study):
    options = PROBLEMS[problem] if study else ""
    table = cli("rate", problem, study, options)
    assert table.status == 0
    assert max(map(len, table.out.splitlines())) <= 80
    assert not re.search("…|None|nan|NaN|\x1b", table.out)
    record = cli("rate", problem, study, options, "--format json")
    assert record.json["problem"] == problem
    assert not re.search("NaN|Infinity", record.out)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--alpha 1 --model user-ldp", "odds about one user's data by at most a factor of 2.72."),
        ("--alpha 0.05 --model item-cdp", "odds about one row by at most 5.13%."),
        ("density --alpha 1e6", "(one row under item-ldp) by at most a factor of e^1e+06."),
        ("curve --alpha 7", "one subject's curve by at most a factor of 1,097."),
        ("--alpha 1 -d 2 --delta 0.001", "2.72, but for a slack of δ = 0.001"),
    ],
)
def test_what_alpha_means(cli, options, words):
    assert words in prose(cli("rate", options))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("maen", "Did you mean 'mean'?"),
        ("--model user", "--model cannot be"),
        ("--format xml", "--format cannot be"),
        ("--ball cube", "--ball cannot be"),
        *[(f"-n {typed}", "--users must be") for typed in ("0", "-3", "2.5", "inf", "nan", "x")],
        *[(f"-T {typed}", "--rows-per-user must be") for typed in ("0", "nan", "1e999", "-inf")],
        *[(f"--alpha {typed}", "--alpha must be") for typed in ("0", "-1", "inf", "nan")],
        ("--correlation 1.5", "--correlation must be"),
        ("cover --correlation 0.1", "--correlation has no effect"),
        ("-T 1,,2", "--rows-per-user must be"),
        ("-n 10,20 --alpha 1 --plot figure.png", "one -n"),
        ("--delta 1", "--delta must be"),
        ("density --smoothness 0", "--smoothness must be"),
        ("regress --shift -1", "--shift must be"),
        ("sparse-mean -d 3 -s 4", "cannot exceed --dim"),
        ("-s 4", "--sparsity has no effect"),
        ("--shift 0", "--shift has no effect"),
        ("density -d 1", "--dim has no effect"),
        ("density -m 3", "--points-per-curve has no effect"),
        ("regress --smoothness 2", "--smoothness has no effect"),
        ("sparse-mean --ball l2", "--ball has no effect"),
        ("curve --delta 0.1", "--delta has no effect"),
        ("cover -T 50", "Leave out --rows-per-user"),
        ("cover -s 2 --ball box", "Keep one"),
        ("density --model user-cdp", "choose from none, item-ldp, user-ldp"),
        ("cover --model none", "choose from user-ldp"),
        ("-n 10 --plot figure.png", "Give --alpha"),
        ("cover -n 10 --alpha 1 --plot figure.png", "Leave out --plot"),
        ("-n 10 --alpha 1 --plot figure.pdf", "PNG or SVG"),
    ],
)
def test_usage_errors(cli, options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("rate", options)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err
    assert len(outcome.err.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "texts"),
    [
        # The falling term meets the floor at e^(nα²)/(nα²), and for a sparse mean at s·e^(nα²/s).
        ("-n 40 -T 50 --alpha 0.5", [*MODELS, "user-ldp: T ≈ 2,200 (published order: 22,000)"]),
        ("-n 40 -T 5,50 --alpha 0.1", ["T = 5, 50", "T = 100 (our result)", "T = 2.5 (our"]),
        ("-n 400 --alpha 1 --correlation 0.01", ["T ≈ 1/ρ = 100 (our result)"]),
        ("sparse-mean -n 4000 --alpha 0.5 -d 2000 -s 4", ["lower bound", "T ≈ 1.50e109 "]),
        ("-n 1e300 -T inf --alpha 1", ["off the chart"]),
        ("regress -n 20 --alpha 1 --shift 0.1", ["federated", "target only", "with sources"]),
    ],
)
def test_plot_names_each_line_and_the_transition(cli, tmp_path, options, texts):
    path = tmp_path / "rates.svg"
    assert cli("rate", options, "--format json --plot", path).json["rates"]
    drawn = path.read_text(encoding="utf-8")
    assert [text for text in texts if text not in drawn] == []


def test_lists_give_every_combination_in_every_format(cli):
    line = "rate -n 10,1000 -T 2,inf --alpha 0.5 --model item-ldp --format"
    record = cli(line, "json").json
    assert (record["users"], record["rows_per_user"]) == ([10, 1000], [2, "inf"])
    wanted = [(10, 2, 0.2), (10, "inf", 0), (1000, 2, 0.002), (1000, "inf", 0)]
    assert [(row["users"], row["rows_per_user"], row["rate"]) for row in record["rates"]] == wanted
    assert cli(line, "plain").out.splitlines()[2] == "1000\t2\t0.002"
    assert cli(line, "csv").out.splitlines()[3].startswith("1000,2,0.5,item-ldp,")
    lists = {"users": [10, 1000], "rows_per_user": (2, math.inf)}
    assert dpcli.rate(**lists, alpha=0.5, model="item-ldp").to_dict() == record


def test_the_table_says_from_where_privacy_is_free_and_whose_result_that_is(cli):
    text = prose(cli("rate -n 4,20 -T 10 --alpha 0.1"))
    assert "federated if T ≥ 1/α² from T = 100 These" in text
    assert "user-cdp if n ≥ 1/α² from n = 100" in text
    assert "from T = 25 at n = 4 or T = 5 at n = 20 or n = 10 " in text
    assert "our result, not the papers'" in text


@pytest.mark.slow
def test_rate_loads_no_heavy_library():
    script = (
        "import sys; from dpcli.cli.main import run;"
        f"status = run({['rate', *STUDY.split()]});"
        "sys.exit(status or bool({'numpy', 'polars', 'matplotlib'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr
