"""Convert a Parquet image dataset, as the Hugging Face Hub has them, into shards.

usage: python from_parquet.py 'shards/train-%06d.tar' data/train-*.parquet

An image column is a struct of "bytes" and "path". The first becomes the field "jpg", "png" or
"webp", by its content. "label" becomes "cls", and the other columns go into "json". Only a few rows
are in memory at a time.
"""

import base64
import json
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet

import shardfeed

ROWS_AT_ONCE = 32
ENDINGS = {b"\xff\xd8": "jpg", b"\x89P": "png", b"RI": "webp"}


def as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def sample_of(row: dict[str, Any]) -> dict[str, Any]:
    sample: dict[str, Any] = {}
    for column, value in list(row.items()):
        if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
            if value["bytes"] is None:
                raise SystemExit(f"the image {value['path']} is not embedded in the Parquet file")
            prefix = f"{column}." if sample else ""
            sample[prefix + ENDINGS.get(value["bytes"][:2], "bin")] = value["bytes"]
            row[column] = value["path"]
    if isinstance(row.get("label"), int):
        sample["cls"] = row.pop("label")
    return sample | {"json": json.dumps(row, default=as_text).encode()}


def samples(paths: list[str]) -> Iterator[dict[str, Any]]:
    for path in paths:
        # Otherwise pyarrow reads a whole row group at once, however large it is.
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for rows in file.iter_batches(ROWS_AT_ONCE, use_threads=False):
                yield from map(sample_of, rows.to_pylist())


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    print(*shardfeed.write(samples(sys.argv[2:]), sys.argv[1]), sep="\n")
