"""Writes results.json: `python -m benchmarks.peers.measure [WORD...] [--repeats N]`."""

import argparse
import json
import subprocess
from dataclasses import asdict
from itertools import product
from pathlib import Path

from benchmarks.comparison import FOLDER, PYTHON, install_peers
from benchmarks.everyday import PEERS, RESULTS
from benchmarks.processes import CACHE
from benchmarks.questions import ALPHA, QUESTIONS, USER, Question, table

TABLE = CACHE / "questions.parquet"


def described(question: Question) -> dict:
    """All that a peer needs, as it cannot import dpcli's benchmarks."""
    known = {"alpha": ALPHA, "user": USER, "keys": question.keys, "truth": question.truth()}
    return asdict(question) | known


def ask(python: Path, peer: str, question: Question, repeats: int) -> dict:
    words = [python, FOLDER / "tune.py", peer, TABLE, repeats]
    asked = json.dumps(described(question))
    printed = subprocess.check_output(list(map(str, words)), input=asked, text=True)
    return {"question": question.name, "peer": peer, **json.loads(printed)}


def store(result: dict) -> None:
    """In place of an earlier one. One line each, so that a change reads well."""
    stored = json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else []
    results = {(each["question"], each["peer"]): each for each in (*stored, result)}
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in results.values())
    RESULTS.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the questions that have one")
    parser.add_argument("--repeats", type=int, default=10, help="runs; thrice that without groups")
    parser.add_argument("--python", type=Path, help="of an environment that has the peers")
    arguments = parser.parse_args()
    if arguments.python is None:
        install_peers()
    CACHE.mkdir(exist_ok=True)
    table().write_parquet(TABLE)
    for question, peer in product(QUESTIONS, PEERS):
        if any(word in question.name for word in arguments.words or [""]):
            store(result := ask(arguments.python or PYTHON, peer, question, arguments.repeats))
            print(result, flush=True)


if __name__ == "__main__":
    main()
