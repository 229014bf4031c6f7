"""Sizes past which input is refused. Each is far above what real tables hold."""

MAX_LINE_BYTES = 16 * 2**20
MAX_COLUMNS = 65_536
MAX_ITEMS = 2_000_000  # lines of a list of keys or parties

MOST_NAMED = 5  # files, sheets or columns in one message
LINE_LIMIT = f"{MAX_LINE_BYTES // 2**20} MiB"
