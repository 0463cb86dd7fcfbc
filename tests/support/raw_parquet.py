"""Builds Parquet files byte by byte, for layouts and faults that no writer at hand produces.

A Thrift struct is a dict whose keys are the fields' numbers in parquet.thrift.
"""

import struct

import pyarrow as pa

BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED = range(8)
REQUIRED, OPTIONAL, REPEATED = range(3)
PLAIN, RLE, BIT_PACKED, DELTA_BINARY_PACKED = 0, 3, 4, 5
DELTA_BYTE_ARRAY, RLE_DICTIONARY, BYTE_STREAM_SPLIT, ALP = 7, 8, 9, 10
UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4, ZSTD, LZ4_RAW = range(8)
UTF8 = 0


class I64(int):
    """Other integers are written as i32."""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def zigzag(number):
    return varint(2 * number if number >= 0 else -2 * number - 1)


def thrift_type(value):
    return (
        2 - value
        if isinstance(value, bool)
        else {int: 5, I64: 6, str: 8, list: 9, dict: 12}[type(value)]
    )


def thrift(value):
    if isinstance(value, int):
        return b"" if isinstance(value, bool) else zigzag(value)
    if isinstance(value, str):
        return varint(len(value.encode())) + value.encode()
    if isinstance(value, list):
        head = bytes([0xF0 | thrift_type(value[0])]) + varint(len(value))
        return head + b"".join(map(thrift, value))
    fields = [(number, item) for number, item in value.items() if item is not None]
    return b"".join(bytes([thrift_type(v)]) + zigzag(n) + thrift(v) for n, v in fields) + b"\0"


def runs(*pairs):
    """The RLE encoding of (count, number) pairs, for widths of 1 to 8 bits."""
    return b"".join(varint(2 * count) + bytes([number]) for count, number in pairs)


def with_length(data):
    return struct.pack("<I", len(data)) + data


def levels(*pairs):
    return with_length(runs(*pairs))


def int32s(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def page(kind, inner, body, compress=bytes, size=None, extra=None):
    stored = compress(body)
    header = {1: kind, 2: len(body) if size is None else size, 3: len(stored), **inner}
    return thrift(header | (extra or {})) + stored


def data_page(count, body, encoding=PLAIN, level_encoding=RLE, **options):
    inner = {1: count, 2: encoding, 3: level_encoding, 4: level_encoding}
    return page(0, {5: inner}, body, **options)


def dictionary_page(count, body, **options):
    return page(2, {7: {1: count, 2: PLAIN}}, body, **options)


def column(name, pages, values, kind=INT32, repetition=REQUIRED, codec=UNCOMPRESSED, logical=None):
    """A top-level leaf with `values` values and nulls. If it is REPEATED, it is a list."""
    data = b"".join(pages)
    size = I64(len(data))
    meta = {1: kind, 2: [PLAIN], 3: [name], 4: codec, 5: I64(values), 6: size, 7: size}
    return {1: kind, 3: repetition, 4: name, 6: logical}, meta, data


def file_bytes(rows, *columns):
    """A file of one row group."""
    out, chunks = b"PAR1", []
    for _, meta, data in columns:
        chunks.append({2: I64(len(out)), 3: meta | {9: I64(len(out))}})
        out += data
    schema = [{4: "schema", 5: len(columns)}, *(element for element, _, _ in columns)]
    group = {1: chunks, 2: I64(len(out) - 4), 3: I64(rows)}
    footer = thrift({1: 1, 2: schema, 3: I64(rows), 4: [group]})
    return out + footer + struct.pack("<I", len(footer)) + b"PAR1"
