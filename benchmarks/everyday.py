"""Counts, sums, means and quantiles, beside the stored results of OpenDP and PipelineDP."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import MISSED, TARGET
from benchmarks.questions import QUESTIONS, measure

RESULTS = Path(__file__).parent / "peers" / "results.json"
PEERS = {"opendp": "OpenDP", "pipeline_dp": "PipelineDP"}
CAPS = ("documented", "tuned")
HEADER = (
    *("question", TARGET, "dpcli", "its interval covers"),
    *(f"{peer}, {caps} caps" for peer in PEERS.values() for caps in CAPS),
)


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    stored = json.loads(RESULTS.read_text(encoding="utf-8"))
    results = {(each["question"], each["peer"]): each for each in stored}
    for question in QUESTIONS:
        theirs = (results[question.name, peer][caps]["figure"] for peer in PEERS for caps in CAPS)
        target = f"{'≤' if question.declared else '≥'} {_figure(question.target)}"
        found = measure(question, repeats)
        ours = (_figure(found.figure), f"{found.coverage:.0%}")
        yield (question.name, target + MISSED * (not found.met), *ours, *map(_figure, theirs))


def _figure(value: float) -> str:
    value = float(f"{value:.3g}")
    return f"{value / 1e6:g} million" if value >= 1e6 else f"{value:,g}"
