"""Read tables as people save them, and summarise them per protected unit."""

from dpcli.tables.ids import spelled_ids
from dpcli.tables.lines import read_lines
from dpcli.tables.opening import Source
from dpcli.tables.table import Table, open_table

__all__ = ["Source", "Table", "open_table", "read_lines", "spelled_ids"]
