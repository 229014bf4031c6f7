"""Pins the installed dpcli as a release: `python tests/released/pin.py NAME`.

NAME.json lists what its commands and functions offer. NAME.tar.xz holds a ledger, and studies that
were left at three points. The tests beside this file hold every later release to both, so a pin is
written once and never again.
"""

import contextlib
import inspect
import io
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from dpcli.cli.main import run

HERE = Path(__file__).parent
LOCAL, SITES = "--user-col id --alpha 4", "--model federated --site-col site --alpha 4"
X, KEYS = "--value-col x --bounds 0:10", "--key-col page --keys keys.txt"
WIDE = " ".join(f"--value-col w{index}" for index in range(10))
FEATURES = WIDE.replace("--value-col", "--feature-col")
STUDIES = {
    "mean-local": f"mean {X} {LOCAL}",
    "mean-local-no-bounds": f"mean --value-col x {LOCAL}",
    "mean-local-two-stage": f"mean {X} --method two-stage --rows-per-user 900 {LOCAL}",
    "mean-local-ball": f"mean {WIDE} --ball l2 --radius 2 --method adaptive {LOCAL}",
    "mean-sites": f"mean {X} --method adaptive {SITES}",
    "mean-sites-blanks": f"mean --value-col gaps --bounds 0:10 --method direct {SITES}",
    "mean-sites-users": f"mean --value-col gaps --user-col id {SITES}",
    "mean-sites-target": f"mean {X} --target east {SITES}",
    "mean-sites-vector": f"mean {WIDE} --bounds -9:9 --method adaptive --delta 1e-6 {SITES}",
    "sparse-mean-local": f"sparse-mean {WIDE} --bounds -2:2 --sparsity 1 {LOCAL}",
    "sparse-mean-local-keys": f"sparse-mean {KEYS} {LOCAL}",
    "sparse-mean-sites": f"sparse-mean {WIDE} --sparsity 1 --method adaptive {SITES}",
    "sparse-mean-sites-keys": f"sparse-mean {KEYS} --user-col id {SITES}",
    "density-local": f"density {X} --quantile 0.5 --points 5 {LOCAL}",
    "density-sites": f"density --value-col gaps --points 5 {SITES}",
    "curve-sites": f"curve --time-col day {X} --points 5 --user-col id {SITES}",
    "regress-sites": f"regress --value-col x --feature-col day --bounds 0:10 {SITES}",
    "regress-sites-target": f"regress --value-col x --feature-col day --target west {SITES}",
    "regress-sites-sparse": f"regress --value-col x {FEATURES} --sparsity 1 --bounds -9:9 {SITES}",
    "mean-local-direct": f"mean {X} --method direct {LOCAL}",
    "mean-local-columns": f"mean --value-col x --value-col day --bounds 0:10 {LOCAL}",
    "mean-local-where": f"mean {X} --where day<8 {LOCAL}",
    "mean-local-groups": f"mean {X} --by site=east,west {LOCAL}",
    "mean-sites-groups": f"mean {X} --by page=6,7 --user-col id {SITES}",
    "mean-sites-hidden": f"mean {X} --neighbours add-remove --user-col id {SITES}",
    "mean-sites-population": f"mean {X} --population {SITES}",
    "count-local": f"count --by site=east,west --of users {LOCAL}",
    "count-sites": f"count --by page=6,7 --user-col id {SITES}",
    "sum-local": f"sum {X} {LOCAL}",
    "sum-sites": f"sum {X} --by page=6,7 --user-col id {SITES}",
    "histogram-sites": f"histogram --value-col day --bins 0,2,5,10 {SITES}",
    "quantile-local": f"quantile {X} {LOCAL}",
    "quantile-sites": f"quantile {X} --quantile 0.25 --quantile 0.5 {SITES}",
}
FILE = "table.csv --user-col id --alpha 1"
CENTRAL = f"{FILE} --model user-cdp"
# The ledger holds these, and each of them has its fields pinned.
RUNS = (
    f"mean {CENTRAL} {X}",
    f"mean {CENTRAL} --value-col x",
    f"sparse-mean {CENTRAL} {WIDE} --bounds -2:2",
    f"density {CENTRAL} {X} --quantile 0.5 --points 5",
    f"curve {CENTRAL} --time-col day {X} --points 5",
    f"regress {CENTRAL} --value-col x --feature-col day --bounds 0:10",
)
OTHERS = (
    f"mean table.csv {X} --target east {SITES}",
    f"regress table.csv --value-col x --feature-col day --target east {SITES}",
    f"count {FILE} --by page=6,7",
    f"sum {FILE} {X}",
    f"quantile {FILE} {X}",
    f"histogram {FILE} {X}",
    f"mean {CENTRAL} {X} --by page=6,7 --baseline 6",
    "rate -n 1000 -T 50 --alpha 0.5",
    "rate sparse-regress -n 10 -T 500 -d 50 -s 2 --alpha 1",
    "rate cover -n 1000 -d 4 --alpha 1",
    "rate --error 1 --bounds 0:100 --model user-ldp --alpha 1",
    "simulate -n 200 -T 10 --repeats 2 --model user-ldp --seed 1",
    "audit --only meter --trials 100 --seed 1",
    "inspect table.csv --user-col id --bounds x=0:10",
    "ledger show runs.db",
    "study status mean-sites/last/study",
)
COMMANDS = (
    *("mean", "sparse-mean", "density", "curve", "regress", "rate", "simulate", "audit", "inspect"),
    *("count", "sum", "quantile", "histogram", "report"),
    *("ledger init", "ledger show", "study answer", "study next", "study status"),
    *(f"study open d {name}" for name in ("mean", "sparse-mean", "density", "curve", "regress")),
)


def call(line):
    out = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()) as err:
        assert run(line.split()) == 0, f"{line}: {err.getvalue()}"
    return out.getvalue()


def fields(value, path=""):
    """The path of every field in a JSON value, such as estimates.name."""
    if isinstance(value, list):
        return {name for item in value for name in fields(item, path)}
    if not isinstance(value, dict):
        return set()
    inner = (fields(item, f"{path}{key}.") for key, item in value.items())
    return {path + key for key in value}.union(*inner)


def flags(command):
    words = call(f"{command} --help").replace(",", " ").split("╭", 1)[1].split()
    return {word.rstrip(".") for word in words if word.lstrip("-")[:1].isalpha() and word[0] == "-"}


def keywords(function):
    """Each parameter's name, with its place if it may be given by place."""
    parameters = enumerate(inspect.signature(function).parameters.values())
    return {each.name: None if each.kind == each.KEYWORD_ONLY else at for at, each in parameters}


def write_inputs():
    random, users = np.random.default_rng(0), np.arange(500).repeat(3)
    day = random.uniform(0, 10, len(users))
    wide = random.normal(0, 0.1, (len(users), 10)) + np.eye(10)[3]
    x = 4 + 0.1 * day + random.normal(0, 0.1, len(users))
    pl.DataFrame(
        {
            "id": [f"u{user:03}" for user in users],
            "site": np.array(["east", "north", "west"])[users % 3],
            "day": day,
            "x": x,
            "gaps": pl.Series(np.where(users % 5 == 0, np.nan, x)).fill_nan(None),
            "page": np.where(random.random(len(users)) < 0.6, 7, random.integers(20, size=1500)),
            **{f"w{index}": column for index, column in enumerate(wide.T)},
        }
    ).write_csv("table.csv", float_precision=2)
    Path("keys.txt").write_text("".join(f"{key}\n" for key in range(20)))
    Path("id.txt").write_text("".join(f"u{user:03}\n" for user in range(500)))
    Path("site.txt").write_text("east\nnorth\nwest\n")


def start_ledger(folder):
    """For parties that agree to what the study in this folder protects."""
    study = json.loads((folder / "study/study.json").read_text())
    unit = f"user-at-site --user-col {study['user_column']}" if study["user_column"] else "row"
    terms = f"--protects {'user' if study['model'] == 'user-ldp' else unit}"
    call(
        f"ledger init {folder}/ledger.db --alpha 4 --delta 1e-6 {terms} "
        f"--neighbours {study['neighbours']}"
    )


def write_study(name, options):
    """NAME/STOP holds the folder and the parties' ledger; NAME/release.json, what came of them."""
    column, stops = "site" if "--site-col" in options else "id", []

    def stop():
        stops.append(shutil.copytree("live", f"stops/{len(stops)}"))

    Path("live").mkdir()
    record = json.loads(call(f"study open live/study {options} --parties {column}.txt {JSON}"))
    start_ledger(Path("live"))
    while "schema" not in record:
        stop()
        call(f"study answer live/study table.csv --party-col {column} --ledger live/ledger.db")
        stop()
        record = json.loads(call(f"study next live/study {JSON}"))
    rounds = len(stops) // 2
    # Round 1 closed; a middle round answered, its report lost; the last round answered.
    chosen = {"first": min(2, 2 * rounds - 2), "middle": rounds // 2 * 2 + 1, "last": -1}
    for label, index in chosen.items():
        shutil.copytree(stops[index], f"{name}/{label}")
    max(Path(name, "middle/study/reports").iterdir()).unlink()
    Path(name, "release.json").write_text(json.dumps({"party_col": column, "release": record}))
    shutil.rmtree("live")
    shutil.rmtree("stops")


def write_ledger():
    call("ledger init runs.db --alpha 10")
    formats = ("csv", "plain", "json")
    for line in RUNS:
        call(f"{line} --ledger runs.db")
    shown = [
        {each: call(f"ledger show runs.db --run {number + 1} --format {each}") for each in formats}
        for number in range(len(RUNS))
    ]
    Path("runs.json").write_text(json.dumps(shown))


def offered():
    import dpcli

    functions = [name for name in dpcli.__all__ if name.islower()]
    return {
        "outputs": {
            line: {
                "json": sorted(fields(json.loads(call(f"{line} {JSON}")))),
                "csv": call(f"{line} --format csv").splitlines()[0],
            }
            for line in (*RUNS, *OTHERS)
        },
        "flags": {command: sorted(flags(command)) for command in COMMANDS},
        "names": sorted(dpcli.__all__),
        "functions": {name: keywords(getattr(dpcli, name)) for name in functions},
    }


JSON = "--format json"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        for name, options in STUDIES.items():
            write_study(name, options)
        write_ledger()
        with open(HERE / f"{sys.argv[1]}.json", "x", encoding="utf-8") as file:
            json.dump(offered(), file, indent=1)
        with tarfile.open(HERE / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path)
