"""Fixtures that put bytes in a file and read them back."""

import pytest

from dpcli.core.request import AsMeans, ReadOptions, Request
from dpcli.tables import open_table
from dpcli.tables.text_part import BLOCK_BYTES


@pytest.fixture
def means(save):
    """Each user's mean of column x, by id."""

    def read(content, block_bytes=BLOCK_BYTES, **options):
        source = save(content) if isinstance(content, str | bytes) else content
        with open_table(source, ReadOptions(**options), block_bytes) as table:
            user, value = table.find("user", "--user-col"), table.find("x", "--value-col")
            units = table.summarise(Request((value,), (None,), AsMeans(), user, by_user=True))
        return dict(zip(units.user_ids, units.data[:, 0].tolist(), strict=True))

    return read
