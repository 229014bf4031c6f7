"""`--out`: a folder that is ready to be published."""

import os
from pathlib import Path

from dpcli.core.errors import FileError, reason
from dpcli.core.files import write_whole
from dpcli.core.text import csv_text, json_text
from dpcli.render.methods_page import methods_page
from dpcli.run.report.folder import METHODS, RECORD
from dpcli.run.report.record import Publication
from dpcli.statistics import csv_of


def write_folder(out: str | os.PathLike[str] | None, publication: Publication) -> None:
    if out is None or publication.dry_run:
        return
    files = {
        RECORD: json_text(publication.to_dict()),
        METHODS: methods_page(publication),
        **{f"{each.name}.csv": csv_text(*csv_of(each)) for each in publication.releases},
    }
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            write_whole(Path(out, name), content.encode())
    except OSError as error:
        raise FileError(
            f"Cannot finish writing in '{os.fspath(out)}': {reason(error)}.\n"
            "Keep the figures that you got, since another run spends the budget again."
        ) from None
