"""How filters compare values, with pyarrow as the oracle, and what their text may be."""

import itertools
import json
import math
import re
import uuid
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.scored import ids_of, write_shard
from tests.support.shards import flat

EAST = timezone(timedelta(hours=5, minutes=30))
NOON = datetime(2024, 2, 29, 12)
FLOATS = [-math.inf, -1.5, 0.0, 0.3, 3.0, math.inf, math.nan]
MOMENTS = [datetime(1969, 12, 31, 23, 59, 59, 999000), datetime(2024, 2, 29), NOON]
ZONED = [moment.replace(tzinfo=timezone.utc) for moment in MOMENTS]
LONG = Decimal("1" * 60 + ".25")

# A column's type, its values, and the literals that they are compared with.
CASES = [
    (pa.int8(), [-128, 0, 3, 127], [3, 2.5, 1000, Decimal("3.0")]),
    (pa.int64(), [-(2**63), 2**53, 2**53 + 1, 2**63 - 1], [2**53 + 1, -(2**63)]),
    (pa.uint32(), [0, 3, 2**32 - 1], [-1, 2**31, 2**32 - 1]),
    (pa.float64(), FLOATS, [0.3, 3, math.nan, -math.inf, Decimal("-1.5")]),
    (pa.float32(), FLOATS, [0.3, float(np.float32(0.3)), 3, math.nan]),
    (pa.bool_(), [False, True], [True, False]),
    (pa.string(), ["", "a", "a\0", "b", "é", "😀"], ["a", "a\0", "é", b"b"]),
    (pa.binary(), [b"", b"a", b"\x80", b"\xff\0"], [b"\x80", b"", "a"]),
    (
        pa.decimal128(9, 2),
        list(map(Decimal, ["-1.25", "0", "0.3", "3"])),
        [Decimal("-1.25"), 3, 0.3],
    ),
    (pa.decimal256(70, 2), [LONG.copy_negate(), Decimal(1), LONG], [LONG, Decimal("1.001")]),
    (pa.date32(), [date(1969, 12, 31), NOON.date()], [NOON.date(), NOON, MOMENTS[1]]),
    (pa.timestamp("ms"), MOMENTS, [MOMENTS[0], NOON + timedelta(microseconds=1), NOON.date()]),
    (pa.timestamp("ns", "UTC"), ZONED, [ZONED[0], ZONED[2].astimezone(EAST)]),
    (pa.time64("us"), [time(0), time(12, 0, 0, 500)], [time(12, 0, 0, 500), time(12)]),
    (pa.duration("ms"), [timedelta(seconds=s) for s in (-1.5, 0, 90)], [timedelta(seconds=-1.5)]),
]


def kept_by(path, condition):
    """Row 0 is always kept, so that the filter keeps something."""
    prefix = "json." if path.suffix == ".tar" else ""
    filters = [[(prefix + condition[0], *condition[1:])], [(prefix + "n", "==", 0)]]
    with Loader(Dataset(path, fields=["n"], filters=filters), 100, shuffle=False) as loader:
        return flat(ids_of(iter(loader)))[1:]


def write_column(path, column):
    column = pa.concat_arrays([pa.nulls(2, column.type), column])
    table = pa.table({"n": range(len(column)), "v": column})
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        write_shard(path, table.to_pylist())
    return table.drop_null()


def compare_with_pyarrow(path, kind, values, literals):
    table = write_column(path, pa.array(values, kind))
    conditions = list(itertools.product(["==", "!=", "<", "<=", ">", ">="], literals[:1]))
    conditions += itertools.product(["==", "<"], literals[1:])
    conditions += [("in", [literal]) for literal in literals] + [("not in", values[1:])]
    compared = 0
    for condition in [("v", *rest) for rest in conditions]:
        try:
            expected = table.filter(pq.filters_to_expression([condition]))["n"].to_pylist()
        except pa.ArrowException:
            continue  # pyarrow cannot convert some lists to the column's type
        assert kept_by(path, condition) == expected, condition
        compared += 1
    assert compared >= len(conditions) - 3


@pytest.mark.parametrize(("kind", "values", "literals"), CASES, ids=[str(c[0]) for c in CASES])
def test_a_column_compares_as_in_pyarrow(tmp_path, kind, values, literals):
    compare_with_pyarrow(tmp_path / "s.parquet", kind, values, literals)


@pytest.mark.parametrize("form", ["tar", "jsonl"])
def test_json_compares_as_in_pyarrow(tmp_path, form):
    for i, case in enumerate(CASES):
        if case[0] in (pa.int64(), pa.float64(), pa.bool_(), pa.string()):
            compare_with_pyarrow(tmp_path / f"{i}.{form}", *case)


def test_integers_that_pyarrow_refuses_to_convert_are_compared_exactly(tmp_path):
    path = tmp_path / "s.jsonl"
    values = [None, -(10**30), -1, 2**53 + 1, 2**64 - 2, 2**64 - 1, 10**30, 10**30 + 1]
    write_shard(path, [{"n": n, "v": value} for n, value in enumerate(values)])
    assert kept_by(path, ("v", ">", float(2**53))) == [3, 4, 5, 6, 7]
    assert kept_by(path, ("v", "<", 2**64 - 1)) == [1, 2, 3, 4]
    assert kept_by(path, ("v", "in", {2**64 - 1, 10**30 + 1, -(10**30), 2**53})) == [1, 5, 7]


def test_uuids_halves_and_maps(tmp_path):
    ids = [uuid.UUID(int=n) for n in (5, 2**127)]
    for i, (column, condition) in enumerate([
        (pa.array([each.bytes for each in ids], pa.uuid()), ("v", "==", ids[1])),
        (pa.array(np.array([0.2, 0.1], np.float16)), ("v", "in", [0.1, 1e9])),
        (pa.array([{"a": 2}, {"b": 2}], pa.map_(pa.string(), pa.int8())), ("v.b", "==", 2)),
    ]):  # fmt: skip
        write_column(tmp_path / f"{i}.parquet", column)
        assert kept_by(tmp_path / f"{i}.parquet", condition) == [3]


def text_of(filters):
    return re.search("filters='(.*)'", repr(Dataset("s.tar", filters=filters)))[1]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([("a", "=", 3.0), ("b", "<", 0.1)], '[[ ["b","<",1e-1], ["a","==",3], ["a","=",3] ]]'),
        ([[("a", ">", 1)], [("b", ">", 1)]], [[["b", ">", Decimal("1.0")]], [["a", ">", 1]]]),
        ([("a", "in", {3, 1, 2})], [("a", "in", np.array([1, 2, 3, 3]))]),
        ([("a", "in", range(2))], [("a", "in", pa.array([1, 0]))]),
        ([("a", "<", np.float32(0.5))], [("a", "<", pa.scalar(0.5))]),
        ([("a", "<", ZONED[2])], [("a", "<", ZONED[2].astimezone(EAST))]),
        ([("a", "<", NOON)], [("a", "<", np.datetime64(NOON, "ns"))]),
        ([("a", "<", timedelta(days=-1))], [("a", "<", np.timedelta64(-24, "h"))]),
    ],
)
def test_equal_filters_have_one_text(one, other):
    assert text_of(one) == text_of(other) == text_of(text_of(one))
    assert json.loads(text_of(one))


@pytest.mark.parametrize(
    ("filters", "words"),
    [
        (("a", ">", 1), "expected a list of conditions"),
        ([[("a", ">", 1)], []], "not empty"),
        ([("a", ">")], "a path, an operator and a value"),
        ([("a", "=>", 1)], r'\["a", "=>", 1\]: the operator must be'),
        ([("", "==", 1)], "a path must be text"),
        ([("a", "==", None)], "null fails every test"),
        ([("a", "in", "abc")], '"in" takes a list'),
        ([("a", "==", [1])], 'only "in" and "not in" take a list'),
        ([("a", "in", [1, "b"])], "both a number and text"),
        ([("a", "==", 1j)], "cannot compare with a complex"),
        (lambda sample: True, "not a function"),
        ('[["a", "==", {"date": "2023-02-29"}]]', '"date" must be a day'),
        ('[["a", "==", 18446744073709551615]]', 'write it as {"decimal"'),
        ([("a", "==", n) for n in range(1025)], "1024 conditions"),
        ([(f"a{n}", "==", 1) for n in range(64)], "63 different paths"),
        ([("a", "in", range(200_000))], "the limit is 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_filter_is_refused_at_once(filters, words):
    with pytest.raises(Error, match=f"^filters.*{words}"):
        Dataset("s.tar", filters=filters)
