"""Seeded random schemas and data, and a comparison of rows with pyarrow's."""

import datetime
import decimal
import math
import struct

import pyarrow as pa

from shardfeed import Dataset, Loader

MEDIA = pa.struct({"bytes": pa.binary(), "path": pa.string()})
INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
# DuckDB and Polars take these from Arrow too.
COMMON_TYPES = [
    *INTEGERS,
    *(pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.binary(), pa.date32()),
    *(pa.decimal128(7, 2), pa.decimal128(17, 0), pa.decimal128(38, 20), pa.time64("us")),
    *(pa.timestamp("ms"), pa.timestamp("us", "UTC"), pa.timestamp("ns"), MEDIA),
]
ALL_TYPES = [
    *COMMON_TYPES,
    *(pa.float16(), pa.large_string(), pa.binary(5), pa.decimal256(60, 9), pa.null()),
    *(pa.time32("ms"), pa.timestamp("us", "Asia/Tokyo"), pa.duration("s"), pa.duration("ns")),
]
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
WORDS = ["", "a", "shard", "shardfeed", "naïve", "数据", "🙂", "\0", " " * 70]


def random_type(rng, leaves, depth=3, maps=True):
    def field(name):
        kind = random_type(rng, leaves, depth - 1, maps)
        return pa.field(name, kind, nullable=kind == pa.null() or rng.random() < 0.7)

    shape = rng.choice(["leaf", "leaf", "list", "list", "struct", "map"]) if depth else "leaf"
    if shape == "list":
        return pa.list_(field("item"))
    if shape == "struct":
        return pa.struct([field(f"m{i}") for i in range(rng.randint(1, 3))])
    if shape == "map" and maps:
        return pa.map_(rng.choice([pa.string(), pa.int32()]), field("value"))
    return rng.choice(leaves)


def random_integer(rng, bits, signed):
    low = -(2 ** (bits - 1)) if signed else 0
    return rng.choice([low, low + 2**bits - 1, low + rng.getrandbits(bits), rng.randrange(5)])


def random_leaf(rng, kind):
    types = pa.types
    if types.is_integer(kind):
        return random_integer(rng, kind.bit_width, types.is_signed_integer(kind))
    if types.is_floating(kind):
        code = {16: "e", 32: "f", 64: "d"}[kind.bit_width]
        (any_bits,) = struct.unpack(code, rng.randbytes(kind.bit_width // 8))
        return rng.choice([any_bits, any_bits, 1.5, -math.inf, math.nan])
    if types.is_decimal(kind):
        limit = 10 ** rng.randint(0, kind.precision)
        return decimal.Decimal(f"{rng.randrange(1 - limit, limit)}E-{kind.scale}")
    if types.is_time(kind):
        return rng.randrange(86400 * PER_SECOND[kind.unit])
    if types.is_timestamp(kind) or types.is_duration(kind):
        return rng.randint(-(10**9) * PER_SECOND[kind.unit], 4 * 10**9 * PER_SECOND[kind.unit])
    if types.is_date(kind):
        return datetime.date.fromordinal(rng.randint(1, 3_000_000))
    if types.is_string(kind) or types.is_large_string(kind):
        return "".join(rng.choices(WORDS, k=rng.randrange(4)))
    if types.is_boolean(kind):
        return rng.random() < 0.3
    if kind == pa.null():
        return None
    return rng.randbytes(rng.choice([0, 1, 8, 300]) if kind == pa.binary() else kind.byte_width)


def random_value(rng, field, nulls):
    kind = field.type
    if field.nullable and rng.random() < nulls:
        return None
    if pa.types.is_struct(kind):
        return {member.name: random_value(rng, member, nulls) for member in kind}
    if pa.types.is_map(kind):
        keys = dict.fromkeys(random_leaf(rng, kind.key_type) for _ in range(rng.randrange(4)))
        return [(key, random_value(rng, kind.item_field, nulls)) for key in keys]
    if pa.types.is_list(kind):
        count = rng.choice([0, 1, 2, 3 if pa.types.is_nested(kind.value_type) else 20])
        return [random_value(rng, kind.value_field, nulls) for _ in range(count)]
    return random_leaf(rng, kind)


def random_table(rng, rows, *, leaves=ALL_TYPES, nested=8, maps=True):
    """A column of each leaf type, and some nested ones. Each has its own share of nulls."""
    kinds = [*leaves, *(random_type(rng, leaves, maps=maps) for _ in range(nested))]
    fields, arrays = [], []
    for i, kind in enumerate(kinds):
        field = pa.field(f"c{i}", kind, nullable=kind == pa.null() or rng.random() < 0.8)
        nulls = rng.choice([0, 0, 0.1, 0.1, 0.5, 1])
        values = [random_value(rng, field, nulls) for _ in range(rows)]
        fields.append(field)
        arrays.append(pa.array(values, kind))
    return pa.table(arrays, pa.schema(fields))


def rows_of(path, *, on_error="raise", **options):
    """The fields of a file's rows, in storage order."""
    data = Dataset(path, **options)
    with Loader(data, 64, shuffle=False, collate_fn=list, on_error=on_error) as loader:
        samples = [sample for batch in loader for sample in batch if not sample["__pad__"]]
    return [{k: v for k, v in sample.items() if not k.startswith("__")} for sample in samples]


def comparable(value):
    """A form in which == also tells types, zones and the signs of zeros apart, and NaN equals NaN.

    A list of numbers may be an array, and the Hub's media struct may be its bytes."""
    if isinstance(value, dict):
        if set(value) == {"bytes", "path"} and value["bytes"] is not None:
            return value["bytes"]
        return {name: comparable(member) for name, member in value.items()}
    if getattr(value, "ndim", 0):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, datetime.datetime):
        return ("timestamp", value.isoformat())
    if isinstance(value, datetime.timedelta):
        return ("duration", value)
    if isinstance(value, bool | float | decimal.Decimal):
        return (type(value), str(value))
    return value


def assert_same_rows(actual, expected):
    assert len(actual) == len(expected)
    for number, (row, wanted) in enumerate(zip(actual, expected, strict=True)):
        assert row.keys() == wanted.keys()
        for name, value in wanted.items():
            assert comparable(row[name]) == comparable(value), f"row {number}, column {name}"
