"""Fixtures that put bytes in a file and read them back."""

import pytest

from dpcli.core.request import AsMeans, ReadOptions, Request
from dpcli.tables import open_table, text_part


@pytest.fixture
def save(tmp_path):
    """Write text (as UTF-8) or bytes exactly as given, and return the path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def means(save):
    """Each user's mean of column x, by id."""

    def read(content, **options):
        source = save(content) if isinstance(content, str | bytes) else content
        with open_table(source, ReadOptions(**options)) as table:
            user, value = table.find("user", "--user-col"), table.find("x", "--value-col")
            units = table.summarise(Request((value,), (None,), AsMeans(), user, by_user=True))
        return dict(zip(units.user_ids, units.data[:, 0].tolist(), strict=True))

    return read


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Cut files every few lines, so that a small table crosses many block ends."""
    monkeypatch.setattr(text_part, "HEAD_BYTES", 64)
    monkeypatch.setattr(text_part, "BLOCK_BYTES", 64)
    monkeypatch.setattr(text_part, "BLOCK_BYTES_PER_COLUMN", 1)
