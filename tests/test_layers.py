"""The rules of the layers that import-linter cannot hold. Its own are in pyproject.toml."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "dpcli"
MODULES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


def layer(path):
    return path.relative_to(PACKAGE).parts[0]


def test_only_the_command_line_prints():
    printing = {
        layer(path)
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if getattr(node, "id", None) == "print" or getattr(node, "attr", "") in ("stdout", "stderr")
    }
    assert printing == {"cli"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["--help", "mean --help", "report --help", "rate -n 1000 -T 50 --alpha 0.5"]
)
def test_help_and_rates_load_neither_numpy_nor_polars(line):
    command = [sys.executable, "-X", "importtime", "-m", "dpcli", *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "polars"}
