"""Fixtures that run the real command line and write tables for it."""

import csv
import gc
import json
import os
import random
import secrets
from dataclasses import dataclass

import numpy as np
import pytest

from dpcli.cli.main import run


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def pytest_collection_finish():
    """As in the command: collecting seldom, and never what the imports made, saves much time."""
    gc.set_threshold(50_000)
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption(
        "--refresh", action="store_true", help="Write the manual's outputs and reference again."
    )


@pytest.fixture(autouse=True)
def _no_ledger_from_the_environment(monkeypatch):
    monkeypatch.delenv("DPCLI_LEDGER", raising=False)


@pytest.fixture
def cli(capsys):
    """Run dpcli in this process. Text is split at spaces; a path or a list is taken as it is."""

    def call(*parts):
        words = []
        for part in parts:
            if isinstance(part, str):
                words += part.split()
            else:
                words += map(str, part if isinstance(part, list) else [part])
        status = run(words)
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture
def save(tmp_path):
    """Write text (as UTF-8) or bytes exactly as given, and return the path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def write_table(tmp_path):
    """Write a mapping from column name to cells as a clean CSV file, and return its path."""

    def write(columns, name="table.csv"):
        path = tmp_path / name
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(zip(*columns.values(), strict=True))
        return path

    return write


@pytest.fixture
def repeatable(monkeypatch):
    """No flag seeds a study, so a test of its accuracy seeds the system's generator."""
    monkeypatch.setattr(os, "urandom", np.random.default_rng(0).bytes)
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)
