"""The import rules that keep raw data away from everything but `privacy`."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "dpcli"
MODULES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


def layer(path):
    return path.relative_to(PACKAGE).parts[0]


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would slip past these rules"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(name):
    return {
        layer(path)
        for path, tree in MODULES.items()
        if any(f"{imported}.".startswith(f"{name}.") for imported in imports(tree))
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("polars", {"tables"}),
        # `core` takes only the reader of a list of keys, which is public.
        (
            "dpcli.tables",
            {
                "tables",
                "publication",
                "statistics",
                "engine.py",
                "public_table.py",
                "study",
                "cli",
                "core",
            },
        ),
        ("dpcli.tables.open_table", {"tables", "engine.py", "public_table.py", "study", "cli"}),
        *(
            (f"dpcli.privacy.{name}", {"privacy", "engine.py", "study", "evidence"})
            for name in ("entropy", "samplers", "parties")
        ),
        ("dpcli.privacy.meter", {"privacy", "engine.py", "publication", "study", "evidence"}),
        ("dpcli.estimators", {"estimators", "statistics", "engine.py", "study", "evidence"}),
        ("typer", {"cli"}),
        ("rich", {"cli"}),
    ],
)
def test_only_these_layers_import(name, allowed):
    assert importers(name)
    assert importers(name) <= allowed


def test_one_method_takes_only_the_entry_of_another():
    methods = {path.stem for path in (PACKAGE / "estimators").iterdir()} - {"primitives"}
    crossings = {
        (path.relative_to(PACKAGE).parts[1], *name.split(".")[2:4])
        for path, tree in MODULES.items()
        for name in imports(tree)
        if layer(path) == "estimators" and name.startswith("dpcli.estimators.")
    }
    assert {each for each in crossings if each[1] in methods and each[0] != each[1]} == {
        ("vector", "scalar", "mean"),
        ("sparse", "vector", "mean"),
        ("grouped", "scalar", "mean"),
    }


@pytest.mark.slow
def test_no_module_is_found_by_building_its_name():
    assert not importers("importlib.import_module") | importers("pkgutil")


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
