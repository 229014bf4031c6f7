"""Reading the files of keys that options name. A statistic itself opens no file."""

import os
from collections.abc import Mapping
from typing import Any

from dpcli.core.numbers import check_quotable
from dpcli.core.options import Options, flag


def read_list(path: str | os.PathLike[str], flag: str) -> list[str]:
    from dpcli.tables import read_lines

    return read_lines(path, flag)


def with_lists_read(options: type[Options], given: Mapping[str, Any]) -> dict[str, Any]:
    read = dict(given)
    for name, (each, _) in options.declared().items():
        if each.read_lists and given.get(name) is not None:
            check_quotable(flag(name), given[name])
            read[name] = each.read_lists(flag(name), given[name], read_list)
    return read
