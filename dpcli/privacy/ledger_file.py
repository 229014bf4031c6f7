"""The ledger's SQLite file: its format, and how it is created and opened without harm."""

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from dpcli.core.errors import FileError
from dpcli.core.files import write_whole

# Only a ledger with periods has the newer format, so an older dpcli refuses those and no others.
FORMAT, WITH_PERIODS = 2, 3
APPLICATION_ID = int.from_bytes(b"dpcl")
# How long to queue behind other processes that charge the same ledger.
PATIENCE_SECONDS = 120
TRY_SECONDS = 0.2

# Amounts are exact fractions as text. A run without a question is charged to the whole table;
# one with a question is charged to the parties that have an answer to it.
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE cap (
    alpha TEXT NOT NULL, delta TEXT NOT NULL, unit TEXT, user_column TEXT, site_column TEXT,
    neighbours TEXT
);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, command TEXT NOT NULL, options TEXT NOT NULL,
    alpha TEXT NOT NULL, delta TEXT NOT NULL, release TEXT, study TEXT, question TEXT UNIQUE
);
CREATE TABLE answers (
    run INTEGER NOT NULL REFERENCES runs, party TEXT NOT NULL, answer TEXT NOT NULL,
    whole_file INTEGER NOT NULL, PRIMARY KEY (run, party)
) WITHOUT ROWID;
"""
ADD_PERIODS = f"""
PRAGMA user_version = {WITH_PERIODS};
CREATE TABLE period_cap (unit TEXT NOT NULL, alpha TEXT NOT NULL);
ALTER TABLE runs ADD COLUMN in_period TEXT;
ALTER TABLE answers ADD COLUMN in_period TEXT;
"""
# The cap on each period, and the last one charged: names such as 2013-W05 sort as time does.
PERIOD = """
SELECT unit, alpha, (
    SELECT max(in_period) FROM (SELECT in_period FROM runs UNION ALL SELECT in_period FROM answers)
) FROM period_cap
"""
# Format 1 knew only `replace`, and kept the parties' column but not which answers had used it.
FROM_FORMAT_1 = (
    "ALTER TABLE cap ADD COLUMN neighbours TEXT DEFAULT 'replace'",
    "ALTER TABLE answers ADD COLUMN whole_file INTEGER NOT NULL DEFAULT 0",
    "UPDATE answers SET whole_file = "
    "(SELECT CASE unit WHEN 'user' THEN user_column ELSE site_column END IS NULL FROM cap)",
    "PRAGMA user_version = 2",
)


class _Patient(sqlite3.Connection):
    """Waits for a lock in short tries, since SQLite's own waiting is deaf to Ctrl-C."""

    def execute(self, statement: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return super().execute(statement, parameters)
            except sqlite3.OperationalError as error:
                if _cause(error) != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                    raise


def create(path: Path, cap: Mapping[str, str | None], period: tuple[str, str] | None) -> None:
    """Write a new ledger: whole or not at all, and never over another file."""
    try:
        # Through a file, since some builds of SQLite cannot give the bytes of one in memory.
        with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
            _draft(draft := Path(folder, "ledger"), cap, period)
            write_whole(path, draft.read_bytes(), mode=0o600)
    except FileExistsError:
        raise FileError(
            f"'{path}' exists, and a ledger is never overwritten. Choose another name."
        ) from None
    except (OSError, sqlite3.Error):
        raise FileError(
            f"Cannot write '{path}'. Name a file in a folder that exists and has room."
        ) from None


def _draft(path: Path, cap: Mapping[str, str | None], period: tuple[str, str] | None) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA synchronous = OFF;" + SCHEMA)
        database.execute(
            "INSERT INTO cap VALUES "
            "(:alpha, :delta, :unit, :user_column, :site_column, :neighbours)",
            cap,
        )
        if period:
            database.executescript(ADD_PERIODS)
            database.execute("INSERT INTO period_cap VALUES (?, ?)", period)


@contextmanager
def transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    """One transaction, committed if the block ends well. A writer has the file to itself."""
    if not os.path.isfile(path):
        raise FileError(
            f"There is no ledger '{path}'. Check the name, or start one with dpcli ledger init."
        )
    try:
        with closing(_connect(path)) as database:
            _check_format(database, path)
            # EXTRA: a commit that is lost in a power cut would give back a budget already used.
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA fullfsync = ON")  # macOS's plain fsync stops at the cache
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise damaged(path)
            with _migrated(database, write) as current:
                yield current
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise _explained(error, path) from None


def _connect(path: Path) -> sqlite3.Connection:
    # SQLite takes no host in an address: a Windows share is file:////server/share.
    address = re.sub("^file://(?!/)", "file:////", path.absolute().as_uri())
    # Readers need `rw` too, to roll back what a killed process left. It never creates a file.
    return sqlite3.connect(
        f"{address}?mode=rw", timeout=TRY_SECONDS, isolation_level=None, factory=_Patient, uri=True
    )


@contextmanager
def _migrated(database: sqlite3.Connection, write: bool) -> Iterator[sqlite3.Connection]:
    """An older ledger changes only together with a write. A reader gets a copy in memory."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        if format_of(database) == 1:
            if not write:
                database.backup(copy)
                database = copy
            for statement in FROM_FORMAT_1:
                database.execute(statement)
        yield database


def format_of(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def damaged(path: Path) -> FileError:
    return FileError(f"'{path}' is damaged, or is not a ledger. Restore it from a backup.")


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    (application,) = database.execute("PRAGMA application_id").fetchone()
    version = format_of(database)
    if application != APPLICATION_ID or version < 1:
        raise damaged(path)
    if version > WITH_PERIODS:
        raise FileError(f"'{path}' is a ledger of the newer format {version}. Upgrade dpcli.")


def _cause(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _explained(error: sqlite3.Error, path: Path) -> FileError:
    cause = _cause(error)
    if cause == sqlite3.SQLITE_BUSY:
        return FileError(f"Another process holds the ledger '{path}'. Try again when it has ended.")
    unusable = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)
    if cause in (*unusable, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return FileError(f"Cannot use the ledger '{path}'. Check its permissions and the disk.")
    return damaged(path)
