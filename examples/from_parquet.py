"""Convert a Parquet image dataset, as the Hugging Face Hub has them, into shards.

usage: python from_parquet.py 'shards/train-%06d.tar' data/train-*.parquet

An image column is a struct of "bytes" and "path". The first becomes the field "jpg", "png" or the
like, by its content or else its path. Further ones, audio too, have their column's name in front,
as in "mask.png", and those of a list their number as well. "label" becomes "cls", and the other
columns go into "json". Its memory does not grow with the files.
"""

import base64
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet

import shardfeed

ROWS_AT_ONCE = 32
SIGNATURES = {
    "jpg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "webp": rb"RIFF....WEBP",
    "gif": rb"GIF8",
}


def is_file(kind: pyarrow.DataType) -> bool:
    return pyarrow.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}


def file_columns(schema: pyarrow.Schema) -> list[str]:
    """By the schema, so that a row without an image does not take its mask for one."""
    return [f.name for f in schema if is_file(getattr(f.type, "value_type", f.type))]


def field_of(file: dict[str, Any], prefix: str) -> dict[str, bytes]:
    data = file["bytes"]
    if data is None:
        raise SystemExit(f"{file['path']} is not embedded in the Parquet file")
    known = (name for name, start in SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return {prefix + next(known, Path(file["path"] or "").suffix[1:] or "bin"): data}


def as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def sample_of(row: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    sample: dict[str, Any] = {}
    for column in columns:
        if isinstance(value := row[column], list):
            for number, file in enumerate(value):
                sample |= field_of(file, f"{column}.{number}.") if file else {}
            row[column] = [file and file["path"] for file in value]
        elif value:
            sample |= field_of(value, "" if column == columns[0] else f"{column}.")
            row[column] = value["path"]
    if isinstance(row.get("label"), int):
        sample["cls"] = row.pop("label")
    return sample | {"json": json.dumps(row, default=as_text).encode()}


def samples(paths: list[str]) -> Iterator[dict[str, Any]]:
    for path in paths:
        # Otherwise pyarrow reads a whole row group at once, however large it is.
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            columns = file_columns(file.schema_arrow)
            for rows in file.iter_batches(ROWS_AT_ONCE, use_threads=False):
                yield from (sample_of(row, columns) for row in rows.to_pylist())


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    print(*shardfeed.write(samples(sys.argv[2:]), sys.argv[1]), sep="\n")
