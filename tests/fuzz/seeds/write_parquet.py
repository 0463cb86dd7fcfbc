"""Writes the small Parquet files beside it, from which tests/fuzz/parquet.c starts."""

import decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROWS = range(20)
MEDIA = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def column(kind, value):
    return pa.array([None if i % 7 == 3 else value(i) for i in ROWS], kind)


COLUMNS = {
    "n": column(pa.int64(), lambda i: i * i - 9),
    "flag": column(pa.bool_(), lambda i: i % 3 == 0),
    "text": column(pa.string(), lambda i: "é" * (i % 5)),
    "half": column(pa.float16(), lambda i: i / 4),
    "price": column(pa.decimal128(9, 2), decimal.Decimal),
    "when": column(pa.timestamp("ns"), lambda i: i * 10**16),
    "ids": column(pa.list_(pa.int16()), lambda i: list(range(i % 9))),
    "words": column(pa.list_(pa.list_(pa.string())), lambda i: [["ab", None, "abc"], []] * (i % 3)),
    "scores": column(pa.map_(pa.string(), pa.float32()), lambda i: [("a", i), ("b", None)]),
    "images": column(pa.list_(MEDIA), lambda i: [{"bytes": b"x" * i}, None, {"path": "a.png"}]),
}
V2 = {"data_page_version": "2.0"}
DELTAS = {
    "n": "DELTA_BINARY_PACKED",
    "text": "DELTA_LENGTH_BYTE_ARRAY",
    "price": "DELTA_BYTE_ARRAY",
    "half": "BYTE_STREAM_SPLIT",
    "words.list.element.list.element": "DELTA_BYTE_ARRAY",
}
FILES = {
    "dictionary": ("n text ids images", {}),
    "plain": ("n flag when words scores", {"use_dictionary": False}),
    "deltas": (
        "n flag text half price words",
        {"use_dictionary": False, "column_encoding": DELTAS} | V2,
    ),
    "snappy": ("n text", {"compression": "snappy", "row_group_size": 12}),
    "gzip": ("n", {"compression": "gzip", "write_page_checksum": True}),
    "brotli": ("n", {"compression": "brotli"}),
    "zstd": ("ids", {"compression": "zstd", "write_page_index": True} | V2),
    "lz4": ("text", {"compression": "lz4"}),
}
SMALL = {
    "compression": "none",
    "data_page_size": 1,
    "write_batch_size": 16,
    "write_statistics": False,
    "store_schema": False,
    "use_deprecated_int96_timestamps": True,
}

if __name__ == "__main__":
    for name, (columns, options) in FILES.items():
        table = pa.table({key: COLUMNS[key] for key in columns.split()})
        pq.write_table(table, Path(__file__).with_name(f"{name}.parquet"), **SMALL | options)
