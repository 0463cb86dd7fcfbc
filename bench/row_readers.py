"""One process that reads rows into Python objects. Prints as JSON how many, and how long it took.

usage: python -m bench.row_readers shardfeed|datasets|pyarrow BATCH_SIZE < PLACES_JSON

A reader imports what it needs, which is not timed, and returns a generator of its batches. Each
batch is a dict of lists.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

Batches = Iterator[dict[str, Any]]


def shardfeed(places: list[str], batch_size: int) -> Batches:
    import shardfeed

    def batches() -> Batches:
        with shardfeed.Loader(places, batch_size) as loader:
            yield from loader

    return batches()


def as_columns(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: [row[name] for row in rows] for name in rows[0]}


def datasets(places: list[str], batch_size: int) -> Batches:
    os.environ["HF_HUB_OFFLINE"] = "1"  # or it reports each load to the Hub
    import datasets
    import torch

    def batches() -> Batches:
        builder = "parquet" if places[0].endswith(".parquet") else "json"
        stream = datasets.load_dataset(builder, data_files=places, split="train", streaming=True)
        stream = stream.decode(False) if stream.features else stream
        # With more input shards to a buffer, so few files would leave the second worker idle.
        stream = stream.shuffle(seed=0, buffer_size=1000, max_buffer_input_shards=1)
        yield from torch.utils.data.DataLoader(
            stream, batch_size, num_workers=2, collate_fn=as_columns
        )

    return batches()


def pyarrow(places: list[str], batch_size: int) -> Batches:
    from pyarrow.parquet import ParquetFile

    return (
        rows.to_pydict() for path in places for rows in ParquetFile(path).iter_batches(batch_size)
    )


if __name__ == "__main__":
    read = {"shardfeed": shardfeed, "datasets": datasets, "pyarrow": pyarrow}[sys.argv[1]]
    batches = read(json.load(sys.stdin), int(sys.argv[2]))
    began = time.monotonic()
    rows = sum(len(batch["text" if "text" in batch else "image"]) for batch in batches)
    print(json.dumps({"rows": rows, "seconds": time.monotonic() - began}))
