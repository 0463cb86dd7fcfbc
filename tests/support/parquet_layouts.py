"""Parquet files whose layouts matter to the order: of exact sizes, or of uneven groups."""

import random
import struct

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.raw_parquet import FIXED, I64, PLAIN, REQUIRED, UNCOMPRESSED, data_page, thrift

VALUE_BYTES, HEADER_BYTES = 1024, 64


def exact_page(rows):
    """A page whose header is padded with a field that readers do not know."""
    body = bytes(rows * VALUE_BYTES)
    short = len(data_page(rows, body, extra={20: ""})) - len(body)
    return data_page(rows, body, extra={20: " " * (HEADER_BYTES - short)})


def write_exact(path, size, groups, page_rows=None):
    """A file of the golden vectors. With `page_rows` it has offset indexes."""
    out, described = bytearray(b"PAR1"), []
    for rows in groups:
        start, locations = len(out), []
        for first in range(0, rows, page_rows or rows or 1):
            page = exact_page(page_rows or rows)
            locations.append({1: I64(len(out)), 2: len(page), 3: I64(first)})
            out += page
        stored = I64(len(out) - start)
        meta = {1: FIXED, 2: [PLAIN], 3: ["x"], 4: UNCOMPRESSED, 5: I64(rows), 6: stored, 7: stored}
        chunk = {2: I64(start), 3: meta | {9: I64(start)}}
        if page_rows:
            chunk |= {4: I64(len(out)), 5: 20 * len(locations)}
            index = thrift({1: locations}).ljust(chunk[5], b"\0")
            assert len(index) == chunk[5]
            out += index
        described.append({1: [chunk], 2: stored, 3: I64(rows)})
    schema = [{4: "schema", 5: 1}, {1: FIXED, 2: VALUE_BYTES, 3: REQUIRED, 4: "x"}]
    footer = thrift({1: 1, 2: schema, 3: I64(sum(groups)), 4: described})
    tail = footer + struct.pack("<I", len(footer)) + b"PAR1"
    path.write_bytes(out + bytes(size - len(out) - len(tail)) + tail)
    return path


def write_groups(path, groups, seed=0, **options):
    """A group for each (rows, mean size of a value). Column "n" counts the file's rows."""
    rng, done = random.Random(seed), 0
    schema = pa.schema({"n": pa.int64(), "data": pa.binary(), "size": pa.int32()})
    with pq.ParquetWriter(path, schema, **options) as writer:
        for rows, size in groups:
            data = [rng.randbytes(rng.randint(size // 2, size * 3 // 2)) for _ in range(rows)]
            columns = {"n": range(done, done + rows), "data": data, "size": [size] * rows}
            writer.write_table(pa.table(columns, schema))
            done += rows
    return path


def write_random_files(folder, rng):
    """Files of uneven groups, some of them empty. At least one has rows."""
    folder.mkdir(exist_ok=True)
    size = rng.choice([4, 100, 3000])
    files = [
        [(rng.choice([0, 1, 7, 40]), size * rng.choice([1, 1, 5])) for _ in range(count)]
        for count in rng.choices([0, 1, 3, 20], k=rng.randint(0, 4))
    ]
    files.insert(rng.randint(0, len(files)), [(25, size)] * rng.choice([1, 30]))
    return [
        write_groups(folder / f"{i}.parquet", groups, i, write_page_index=rng.random() < 0.5)
        for i, groups in enumerate(files)
    ]
