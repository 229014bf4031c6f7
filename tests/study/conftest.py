"""A study that is driven through the real commands, with repeatable randomness."""

import json

import numpy as np
import pytest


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
        if not self.ledger.exists():
            assert self.cli("ledger init", self.ledger, cap).status == 0
        return self.cli("study open", self.folder, options, "--parties", listed, "--format json")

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

    def finish(self, table, who="--party-col id"):
        for _ in range(100):
            assert (answered := self.answer(table, who)).status == 0, answered.err
            if "schema" in (record := self.next().json):
                return record
        raise AssertionError("the study does not end")

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def write(self, name, message):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(message))

    def symbols(self, name="round-001.json"):
        return self.read(name)["queries"][0]["mechanism"]["symbols"]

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
