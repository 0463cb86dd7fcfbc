"""Parquet pages that are unusual, damaged, unsupported or past a limit."""

import gzip
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfeed import Error
from tests.support import processes
from tests.support import raw_parquet as raw
from tests.support.arrow_tables import rows_of
from tests.support.raw_parquet import column, data_page, dictionary_page, int32s, levels, runs

MIB = 1 << 20
THREE = int32s(1, 2, 3)
GOOD = column("good", [data_page(3, THREE)], 3)


def write(folder, rows, *columns):
    path = folder / "a.parquet"
    path.write_bytes(raw.file_bytes(rows, *columns))
    return path


def lz4(data):
    return pa.compress(data, "lz4_raw", asbytes=True)


def hadoop_lz4(data):
    blocks = [(len(part), lz4(part)) for part in (data[:5], data[5:])]
    return b"".join(struct.pack(">II", size, len(block)) + block for size, block in blocks)


def two_gzip_members(data):
    return gzip.compress(data[:5]) + gzip.compress(data[5:])


def v2_page(count, definitions, values, is_compressed):
    inner = {1: count, 2: 0, 3: count, 4: raw.PLAIN, 5: len(definitions), 6: 0, 7: is_compressed}
    return raw.page(3, {8: inner}, definitions + values)


def indexes(*pairs):
    return b"\x08" + runs(*pairs)


def words_page(starts_row, *words):
    repetitions = [(1, int(i > 0 or not starts_row)) for i in range(len(words))]
    values = b"".join(map(raw.with_length, words))
    body = levels(*repetitions) + levels((len(words), 1)) + values
    return data_page(len(words), body, compress=raw.zstd)


UNUSUAL = {
    "several gzip members": {
        "pages": [data_page(3, THREE, compress=two_gzip_members)],
        "codec": raw.GZIP,
    },
    "Hadoop's LZ4": {"pages": [data_page(3, THREE, compress=hadoop_lz4)], "codec": raw.LZ4},
    "bare LZ4": {"pages": [data_page(3, THREE, compress=lz4)], "codec": raw.LZ4},
    "empty and unknown pages": {
        "pages": [raw.page(1, {6: {}}, b"index"), data_page(0, b""), data_page(3, THREE)]
    },
    "a large header": {"pages": [data_page(3, THREE, extra={99: "x" * 100_000})]},
    "v2 pages that are uncompressed or have no values": {
        "pages": [
            v2_page(2, runs((2, 1)), int32s(1, 2), False),
            v2_page(1, runs((1, 0)), b"", True),
        ],
        "codec": raw.SNAPPY,
        "repetition": raw.OPTIONAL,
        "expected": [1, 2, None],
    },
    "BIT_PACKED levels, which start at the highest bit": {
        "pages": [data_page(3, b"\xc0" + int32s(1, 2), level_encoding=raw.BIT_PACKED)],
        "repetition": raw.OPTIONAL,
        "expected": [1, 2, None],
    },
    "a row in four pages": {
        "pages": [
            words_page(True, b"a", b"bb"),
            words_page(False, b"ccc"),
            words_page(False, b"", b"d" * 99),
            words_page(False, b"e"),
            words_page(True, b"f"),
            words_page(True, b"g"),
        ],
        "values": 8,
        "kind": raw.BYTE_ARRAY,
        "repetition": raw.REPEATED,
        "codec": raw.ZSTD,
        "expected": [[b"a", b"bb", b"ccc", b"", b"d" * 99, b"e"], [b"f"], [b"g"]],
    },
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_pages_are_read(tmp_path, case):
    options = {"values": 3} | UNUSUAL[case]
    expected = options.pop("expected", [1, 2, 3])
    path = write(tmp_path, 3, column("x", **options))
    assert [row["x"] for row in rows_of(path)] == expected


def deltas(first):
    """DELTA_BINARY_PACKED for three equal numbers."""
    return raw.varint(128) + bytes([4, 3]) + raw.zigzag(first) + bytes(5)


TEXT = {"kind": raw.BYTE_ARRAY, "logical": raw.UTF8}
ONE_WORD = dictionary_page(1, int32s(7))
USES_WORD = data_page(3, indexes((3, 0)), raw.RLE_DICTIONARY)
# Each has what the message must say, the pages, and the column's other options.
DAMAGED = [
    ("its header is damaged", [b"\xff" * 40], {}),
    ("its header is damaged", [data_page(3, THREE, extra={1: 7})], {}),
    ("it ends after its column chunk", [data_page(3, THREE)[:-1]], {}),
    ("it fails its CRC", [data_page(3, THREE, extra={4: 1})], {}),
    ("impossible size", [data_page(3, THREE, size=2**31 - 1)], {"codec": raw.SNAPPY}),
    ("fewer rows than its row group", [data_page(2, THREE[:8])], {}),
    ("its PLAIN values", [data_page(3, THREE[:-1])], {}),
    ("its PLAIN values", [data_page(3, int32s(0, 0, -1))], TEXT),
    ("not UTF-8", [data_page(3, raw.with_length(b"\xed\xa0\x80") * 3)], TEXT),
    ("its levels", [data_page(3, levels((3, 2)) + THREE)], {"repetition": raw.OPTIONAL}),
    ("its levels", [data_page(3, int32s(99) + THREE)], {"repetition": raw.OPTIONAL}),
    ("its levels", [data_page(3, levels((3, 1)) * 2 + THREE)], {"repetition": raw.REPEATED}),
    ("its RLE_DICTIONARY values", [USES_WORD], {}),
    (
        "its RLE_DICTIONARY values",
        [ONE_WORD, data_page(3, indexes((3, 1)), raw.RLE_DICTIONARY)],
        {},
    ),
    ("exactly one dictionary", [ONE_WORD, ONE_WORD, USES_WORD], {}),
    ("too small for its 2147483647 values", [dictionary_page(2**31 - 1, THREE), USES_WORD], TEXT),
    ("its DELTA_BINARY_PACKED values", [data_page(3, deltas(1)[:-2], raw.DELTA_BINARY_PACKED)], {}),
    (
        "its DELTA_BYTE_ARRAY values",
        [data_page(3, deltas(1) + deltas(0), raw.DELTA_BYTE_ARRAY)],
        TEXT,
    ),
    ("its BYTE_STREAM_SPLIT values", [data_page(3, THREE + b"x", raw.BYTE_STREAM_SPLIT)], {}),
    ("does not suit its type", [data_page(3, THREE, raw.DELTA_BYTE_ARRAY)], {}),
    *(
        (f"damaged {name} data", [data_page(3, THREE)], {"codec": getattr(raw, name.upper())})
        for name in ["Snappy", "gzip", "Brotli", "LZ4", "zstd"]
    ),
]


def test_a_damaged_page_is_named_and_can_be_skipped_or_left_unselected(tmp_path):
    (tmp_path / "sound.parquet").write_bytes(
        raw.file_bytes(3, column("x", [data_page(3, THREE)], 3))
    )
    for i, (message, pages, options) in enumerate(DAMAGED):
        path = tmp_path / f"{i}.parquet"
        path.write_bytes(raw.file_bytes(3, GOOD, column("x", pages, 3, **options)))
        with pytest.raises(Error, match=rf'{i}\.parquet.*column "x".*{message}'):
            rows_of(path)
        assert rows_of(path, fields=["good"]) == [{"good": n} for n in (1, 2, 3)]
        both = [path, tmp_path / "sound.parquet"]
        assert rows_of(both, on_error="skip") == [{"x": n} for n in (1, 2, 3)], message


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_crc_finds_a_changed_value_and_gives_its_page(tmp_path, version):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    table = pa.table({"n": [1, 2], "text": ["abc", "needle"]})
    pq.write_table(table, path, write_page_checksum=True, data_page_version=version, **options)
    offset = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    path.write_bytes(path.read_bytes().replace(b"needle", b"noodle"))
    with pytest.raises(Error, match=f'column "text", page at offset {offset}: it fails its CRC'):
        rows_of(path)


def test_a_page_header_has_a_limit(tmp_path):
    page = data_page(3, THREE, extra={99: "x" * 16 * MIB})
    with pytest.raises(Error, match="its header is damaged, or above the limit of 16 MiB"):
        rows_of(write(tmp_path, 3, column("x", [page], 3)))


def repeats(count, size, all_levels=b""):
    """The pages of `count` copies of one value of `size` bytes."""
    body = all_levels + indexes((count, 0))
    return [
        dictionary_page(1, raw.with_length(bytes(size)), compress=raw.zstd),
        data_page(count, body, raw.RLE_DICTIONARY, compress=raw.zstd),
    ]


def one_row_of(count, size):
    pages = repeats(count, size, levels((1, 0), (count - 1, 1)) + levels((count, 1)))
    return 1, column("x", pages, count, raw.BYTE_ARRAY, raw.REPEATED, raw.ZSTD)


def rows_that_repeat(count, size):
    return count, column("x", repeats(count, size), count, raw.BYTE_ARRAY, codec=raw.ZSTD)


def nulls(count):
    return count, column(
        "x", [data_page(count, levels((count, 0)))], count, repetition=raw.OPTIONAL
    )


def many_booleans(count):
    page = dictionary_page(count, bytes(count // 8 + 1), compress=raw.zstd)
    return 3, column("x", [page, USES_WORD], 3, raw.BOOLEAN, codec=raw.ZSTD)


def claims(size):
    return 3, column("x", [data_page(3, THREE, size=size)], 3, codec=raw.BROTLI)


def encoded_as(encoding):
    return 3, column("x", [data_page(3, THREE, encoding)], 3, raw.FLOAT)


REFUSED = {
    "its encoding, ALP, is not supported": lambda: encoded_as(raw.ALP),
    "its encoding, number 77, is not supported": lambda: encoded_as(77),
    "it has 1073741825 bytes, above the limit of 1 GiB": lambda: claims(2**30 + 1),
    "33554433 values, above the limit of 33554432": lambda: many_booleans(2**25 + 1),
    "a row is larger than the limit of 1 GiB": lambda: one_row_of(2000, MIB),
    "more values than the limit of 33554432": lambda: one_row_of(2**31 - 1, 1),
    "expands beyond the limit": lambda: rows_that_repeat(10**6, MIB),
    "expands beyond the limit of": lambda: nulls(2**31 - 1),
}


@pytest.mark.release_only
@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_cause_and_is_never_skipped(tmp_path, server_socket, message):
    with pytest.raises(Error, match=rf"a\.parquet.*{message}"):
        rows_of(write(tmp_path, *REFUSED[message]()), on_error="skip")
    (server,) = processes.servers_at(server_socket.parent)
    assert processes.peak_memory_bytes(server) < 1024 * MIB


def test_an_unsupported_encoding_matters_only_in_a_selected_column(tmp_path):
    path = write(tmp_path, 3, GOOD, encoded_as(raw.ALP)[1])
    assert rows_of(path, fields=["good"]) == [{"good": n} for n in (1, 2, 3)]


def test_values_may_be_much_larger_than_their_stored_bytes(tmp_path):
    assert rows_of(write(tmp_path, *rows_that_repeat(20, MIB))) == [{"x": bytes(MIB)}] * 20
