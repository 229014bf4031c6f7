"""Writes every sample table again: `pip install ".[benchmarks]" && python sample_data/make.py`."""

import gzip
from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parent


def main() -> None:
    for maker in sorted(FOLDER.glob("make_*.py")):
        for name, table in import_module(maker.stem).tables().items():
            data = table.write_csv().encode()
            (FOLDER / name).write_bytes(gzip.compress(data, mtime=0) if ".gz" in name else data)
            print(f"{name}: {len(table):,} rows")


if __name__ == "__main__":
    main()
