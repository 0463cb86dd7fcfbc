"""The values of Parquet files from real writers, with pyarrow as the oracle."""

import datetime
import random

import datasets
import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfeed import Dataset, Loader
from tests.support.arrow_tables import COMMON_TYPES, MEDIA, assert_same_rows, random_table, rows_of

CODECS = ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]
ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


def check(path):
    assert_same_rows(rows_of(path), pq.ParquetFile(path).read().to_pylist())


def write_with_encodings(table, path, turn, **options):
    """Three turns give each leaf each encoding of its type."""
    pq.write_table(table[:0], path, **options)
    chosen = {}
    for i, leaf in enumerate(pq.ParquetFile(path).schema):
        choices = ENCODINGS[leaf.physical_type]
        chosen[leaf.path] = choices[(turn + i) % len(choices)]
    pq.write_table(table, path, use_dictionary=False, column_encoding=chosen, **options)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_from_pyarrow(path, seed):
    rng = random.Random(seed)
    uuids = pa.array([rng.randbytes(16) for _ in range(150)], pa.uuid())
    table = random_table(rng, 150).append_column("uuid", uuids)
    options = {
        "compression": CODECS[seed // 2 % 6],
        "data_page_version": ["1.0", "2.0"][seed % 2],
        "data_page_size": rng.choice([1, 500, 1 << 20]),
        "write_batch_size": rng.choice([3, 50, 1024]),
        "row_group_size": rng.choice([70, 1000]),
        "write_page_index": rng.random() < 0.3,
        "write_page_checksum": rng.random() < 0.5,
        "store_decimal_as_integer": rng.random() < 0.5,
        "use_compliant_nested_type": rng.random() < 0.5,
        "store_schema": rng.random() < 0.8,
    }
    if seed % 4 < 2:
        write_with_encodings(table, path, seed // 4, **options)
    else:
        # A full dictionary makes the writer go on in PLAIN.
        pq.write_table(table, path, dictionary_pagesize_limit=rng.choice([99, 1 << 20]), **options)
    check(path)


@pytest.mark.parametrize(("seed", "version", "codec"), [(0, "v1", "snappy"), (1, "v2", "zstd")])
def test_random_tables_from_duckdb(path, seed, version, codec):
    table = random_table(random.Random(seed), 200, leaves=COMMON_TYPES)
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("rows", table)
        # Without this limit, so few values would all go into dictionaries.
        options = f"parquet_version {version}, compression {codec}, dictionary_size_limit 20"
        database.execute(f"copy rows to ? (format parquet, {options})", [str(path)])
    # DuckDB's v2 gives the deltas of extreme int32 values 33 bits, which pyarrow cannot read.
    assert_same_rows(rows_of(path), (pq.read_table(path) if version == "v1" else table).to_pylist())


@pytest.mark.parametrize(("seed", "codec"), [(0, "zstd"), (1, "lz4")])
def test_random_tables_from_polars(path, seed, codec):
    table = random_table(random.Random(seed), 200, leaves=COMMON_TYPES, maps=False)
    polars.from_arrow(table).write_parquet(path, compression=codec, data_page_size=1000)
    check(path)


@pytest.mark.parametrize("seed", range(2))
def test_random_tables_from_datasets(path, seed):
    table = random_table(random.Random(seed), 150, leaves=COMMON_TYPES, maps=False)
    datasets.Dataset(table).to_parquet(path)
    check(path)


def test_pieces_of_a_split_group_start_inside_the_other_columns_pages(path):
    rng = random.Random(0)
    table = random_table(rng, 200, leaves=[pa.string(), pa.int64(), pa.bool_()], nested=5)
    table = table.append_column("large", [[rng.randbytes(100_000) for _ in range(200)]])
    options = {
        "data_page_size": 300,
        "write_batch_size": 7,
        "use_dictionary": table.column_names[:-1],
    }
    pq.write_table(table, path, write_page_index=True, **options)
    with Loader(
        Dataset(path, fields=[*table.column_names, "__id__"]), 200, collate_fn=list
    ) as loader:
        (samples,) = loader
    samples.sort(key=lambda sample: sample["__id__"])
    actual = [{name: sample[name] for name in table.column_names} for sample in samples]
    assert_same_rows(actual, pq.read_table(path).to_pylist())


def test_media_are_their_bytes_wherever_they_lie(path):
    stored, linked = {"bytes": b"abc", "path": "a.png"}, {"bytes": None, "path": "b.png"}
    path_first = pa.struct([MEDIA.field("path"), MEDIA.field("bytes")])
    columns = {
        "one": pa.array([stored, None, linked], path_first),
        "many": pa.array([[stored, linked, None, stored], [], None], pa.list_(MEDIA)),
    }
    pq.write_table(pa.table(columns), path)
    assert rows_of(path) == [
        {"one": b"abc", "many": [b"abc", linked, None, b"abc"]},
        {"one": None, "many": []},
        {"one": linked, "many": None},
    ]
    assert rows_of(path, fields=["one"], filters=[("one.path", "==", "a.png")]) == [{"one": b"abc"}]


@pytest.mark.parametrize("turn", range(4))
def test_long_lists_of_numbers_are_arrays_of_their_own_type(path, turn):
    rng = np.random.default_rng(turn)
    columns = {
        kind: [rng.integers(0, 60_000, size).astype(kind) for size in [5000, 0, 1, 2048, 9000]]
        for kind in ["uint8", "int16", "int32", "uint64", "float16", "float32"]
    }
    if turn < 3:
        write_with_encodings(pa.table(columns), path, turn, data_page_size=4096)
    else:
        pq.write_table(pa.table(columns), path)
    for i, row in enumerate(rows_of(path)):
        for kind, arrays in columns.items():
            np.testing.assert_array_equal(row[kind], arrays[i], strict=True)
    assert i == 4


def test_int96_times_beyond_the_range_of_nanoseconds_stay_right(path):
    years = [1, 1600, 1969, 2024, 9999]
    times = [datetime.datetime(year, 12, 30, 23, 59, 58, 123456) for year in years]
    pq.write_table(pa.table({"when": times}), path, use_deprecated_int96_timestamps=True)
    assert [row["when"] for row in rows_of(path)] == times
