"""A study that is driven through the real commands, with repeatable randomness."""

import json
from hashlib import sha256

import numpy as np
import pytest

FIRST = "round-001.json"


def seal(message):
    """As its collector would have written it."""
    fields = {key: each for key, each in message.items() if key not in ("format", "checksum")}
    return message | {"checksum": sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()}


class Trial:
    def __init__(self, cli, root, name="study"):
        self.cli, self.root = cli, root
        self.folder, self.ledger = root / name, root / "ledger.db"

    def another(self, name):
        """A second study that the same parties answer with the same ledger."""
        return Trial(self.cli, self.root, name)

    def try_open(self, options, parties, cap="--alpha 1"):
        listed = self.root / "parties.txt"
        listed.write_text("\n".join(map(str, parties)), encoding="utf-8")
        opened = self.cli("study open", self.folder, options, "--parties", listed, "--format json")
        if opened.status == 0 and not self.ledger.exists():
            assert self.cli("ledger init", self.ledger, self._terms(cap), cap).status == 0
        return opened

    def _terms(self, cap):
        """The sites agree to what the study protects, unless the test says what they agree to."""
        study = self.read("study.json")
        if study["model"] == "user-ldp" or "--protects" in cap:
            return []
        user = study["user_column"]
        unit = ["--protects", "user-at-site", "--user-col", user] if user else ["--protects", "row"]
        return [*unit, "--neighbours", study["neighbours"]]

    def open(self, options, parties, cap="--alpha 1"):
        return self.try_open(options, parties, cap).json

    def answer(self, table, who="--party-col id"):
        return self.cli(
            "study answer", self.folder, table, who, "--ledger", self.ledger, "--format json"
        )

    def next(self, *options):
        return self.cli("study next", self.folder, "--format json", *options)

    def status(self):
        return self.cli("study status", self.folder, "--format json").json

    def spent(self):
        return self.cli("ledger show", self.ledger, "--format json").json["spent_alpha"]

    def step(self, table, who="--party-col id"):
        assert (answered := self.answer(table, who)).status == 0, answered.err
        return self.next().json

    def finish(self, table, who="--party-col id"):
        for _ in range(100):
            if "schema" in (record := self.step(table, who)):
                return record
        raise AssertionError("the study does not end")

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def write(self, name, message):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(message))

    def symbols(self):
        return max(each["mechanism"]["symbols"] for each in self.read(FIRST)["queries"])

    def ask_plainly(self, alpha, symbols=2):
        """Make the first round one question to every user: its level in the column's bounds."""
        message, users = self.read(FIRST), len(self.read("study.json")["parties"])
        ((lo, hi),) = message["reading"]["bounds"]
        steps = [
            {"type": "Columns", "indices": [0]},
            {"type": "Rescale", "centre": [(lo + hi) / 2], "scale": [(hi - lo) / 2]},
            {"type": "Level", "symbols": symbols, "seed": 7},
        ]
        budget = {"alpha": str(alpha), "delta": "0"}
        mechanism = {"type": "RandomisedResponse", "budget": budget, "symbols": symbols}
        query = {"parties": list(range(users)), "summary": steps, "mechanism": mechanism}
        reading = message["reading"] | {"row_counts": False}
        self.write(FIRST, seal(message | {"reading": reading, "queries": [query]}))

    def reports(self):
        return sorted((self.folder / "reports").iterdir())

    def snapshot(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in files}


@pytest.fixture
def trial(cli, tmp_path):
    return Trial(cli, tmp_path)


@pytest.fixture
def users(write_table):
    """Forty users, u00 to u39, with three rows each."""
    ids = [f"u{user:02}" for user in range(40)]
    values = np.random.default_rng(0).uniform(2, 8, 120).round(6)
    return ids, write_table({"id": ids * 3, "x": values})


@pytest.fixture
def sites(write_table):
    """Three sites of 200, 300 and 400 rows, in which each user has two rows."""
    names = np.repeat(["east", "north", "west"], [200, 300, 400])
    values = np.random.default_rng(0).uniform(2, 8, 900).round(6)
    columns = {"site": names, "id": np.arange(900) // 2, "x": values}
    return ["east", "north", "west"], write_table(columns, "sites.csv")
