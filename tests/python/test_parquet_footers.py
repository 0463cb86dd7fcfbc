"""Footers as old or odd writers make them, damaged ones, and those past a limit."""

import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfeed import Dataset, Loader
from tests.support import raw_parquet as raw
from tests.support.orders import error_of, steps_of
from tests.support.parquet_layouts import write_exact
from tests.support.raw_parquet import I64, OPTIONAL, REPEATED, REQUIRED
from tests.support.shards import flat

MAP, MAP_KEY_VALUE, LIST = 1, 2, 3
N_PAGE = raw.data_page(2, raw.int32s(7, 8))


def leaf(name, repetition=REQUIRED):
    return {1: raw.INT32, 3: repetition, 4: name}


def group(name, repetition, children, converted=None):
    return {3: repetition, 4: name, 5: children, 6: converted}


def write_footer(path, footer, data=b""):
    path.write_bytes(b"PAR1" + data + footer + struct.pack("<I", len(footer)) + b"PAR1")
    return path


def write(path, elements, pages=(N_PAGE,), values=2, meta=None, chunk=None, rows=2):
    """A file with the plain column "n", and then one of these elements with a page a leaf."""
    data, chunks = b"", []
    for page in [N_PAGE, *pages]:
        at, size = I64(4 + len(data)), I64(len(page))
        own = {1: raw.INT32, 2: [raw.PLAIN], 3: ["x"], 4: 0, 5: I64(2), 6: size, 7: size, 9: at}
        if chunks:
            own |= {5: I64(values)} | (meta or {})
        chunks.append({2: at, 3: own} | ((chunk or {}) if chunks else {}))
        data += page
    schema = [{4: "schema", 5: 2}, leaf("n"), *elements]
    groups = [{1: chunks, 2: I64(len(data)), 3: I64(rows)}]
    return write_footer(path, raw.thrift({1: 1, 2: schema, 3: I64(0), 4: groups}), data)


def values_of(source, field):
    with Loader(source, 100, shuffle=False) as loader:
        return [plain(value) for batch in loader for value in batch[field]]


def plain(value):
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def list_page(depth=1):
    """The rows [1, 2] and [3], in so many lists of one item."""
    repetitions = raw.levels((1, 0), (1, 1), (1, 0))
    return raw.data_page(3, repetitions + raw.levels((3, depth)) + raw.int32s(1, 2, 3))


def as_items(make):
    return [[make(1), make(2)], [make(3)]]


X = group("x", REQUIRED, 1, LIST)
OLD_FORMS = {
    "a repeated leaf": ([leaf("x", REPEATED)], as_items(int)),
    "a repeated group": ([group("x", REPEATED, 1), leaf("a")], as_items(lambda n: {"a": n})),
    "two levels": ([X, leaf("item", REPEATED)], as_items(int)),
    "three levels": ([X, group("bag", REPEATED, 1), leaf("a")], as_items(int)),
    "array": ([X, group("array", REPEATED, 1), leaf("a")], as_items(lambda n: {"a": n})),
    "tuple": ([X, group("x_tuple", REPEATED, 1), leaf("a")], as_items(lambda n: {"a": n})),
    "two members": (
        [X, group("item", REPEATED, 2), leaf("a"), leaf("b")],
        as_items(lambda n: {"a": n, "b": n}),
    ),
    "two levels twice": (
        [X, group("array", REPEATED, 1, LIST), leaf("array", REPEATED)],
        as_items(lambda n: [n]),
    ),
    "a map marked as its entries": (
        [group("x", REQUIRED, 1, MAP_KEY_VALUE), group("map", REPEATED, 2), leaf("k"), leaf("v")],
        as_items(lambda n: (n, n)),
    ),
    "a map without values": (
        [group("x", REQUIRED, 1, MAP), group("key_value", REPEATED, 1), leaf("key")],
        as_items(int),
    ),
}


def test_old_forms_of_lists_and_maps_are_read_as_pyarrow_reads_them(tmp_path):
    paths = []
    for i, (name, (elements, expected)) in enumerate(OLD_FORMS.items()):
        page = list_page(sum(element[3] == REPEATED for element in elements))
        pages = [page] * sum(1 in element for element in elements)
        paths.append(write(tmp_path / f"{i}.parquet", elements, pages, values=3))
        assert pq.ParquetFile(paths[-1]).read_row_group(0)["x"].to_pylist() == expected, name
    assert values_of(paths, "x") == flat(expected for _, expected in OLD_FORMS.values())


def test_a_dictionarys_offset_may_be_zero(tmp_path):
    pages = raw.dictionary_page(2, raw.int32s(5, 6)) + raw.data_page(
        2, b"\1" + raw.runs((1, 1), (1, 0)), raw.RLE_DICTIONARY
    )
    paths = [
        write(tmp_path / f"{i}.parquet", [leaf("x")], [own], meta={11: I64(0)})
        for i, own in enumerate([N_PAGE, pages])
    ]
    assert values_of(paths, "x") == [7, 8, 6, 5]


def test_files_may_differ_in_their_columns_and_types(tmp_path):
    tables = [{"a": [1], "b": ["x"]}, {"b": [2.5], "c": [0], "a": [2]}, {"a": [3]}]
    paths = [tmp_path / f"{i}.parquet" for i in range(3)]
    for path, columns in zip(paths, tables, strict=True):
        pq.write_table(pa.table(columns), path)
    assert values_of(Dataset(paths, fields=["a"]), "a") == [1, 2, 3]
    assert values_of(Dataset(paths, fields=["b"], on_missing_field="skip"), "b") == ["x", 2.5]


REFUSED = {
    "LZO": {"meta": {4: raw.LZO}},
    "unknown codec": {"meta": {4: 99}},
    "encrypted": {"chunk": {3: None, 8: {1: {}}}},
    "another file": {"chunk": {1: "part-0.parquet"}},
    "VARIANT": {"elements": [group("x", OPTIONAL, 1) | {10: {16: {}}}, leaf("metadata")]},
    "without members": {"elements": [group("x", OPTIONAL, 0)], "pages": []},
    "schema is not valid": {"elements": [X, leaf("item")]},
    "limit of 60 levels": {"elements": [group("x", REQUIRED, 1)] * 20_000 + [leaf("x")]},
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_column_is_refused_by_name_and_only_if_it_is_read(tmp_path, words):
    path = write(tmp_path / "a.parquet", **{"elements": [leaf("x")]} | REFUSED[words])
    assert values_of(Dataset(path, fields=["n"]), "n") == [7, 8]
    for source in (path, Dataset(path, fields=["n"], filters=[("x", ">", 0)])):
        error = error_of(source, on_error="skip")
        assert "a.parquet" in error and "column 'x'" in error and words in error


def test_footers_past_a_limit_are_refused_even_if_damage_is_skipped(tmp_path):
    def structs(number, count):
        return b"\x09" + raw.zigzag(number) + b"\xfc" + raw.varint(count) + bytes(count)

    schema = raw.thrift({2: [{4: "schema", 5: 1}, leaf("n")]})[:-1]
    with open(tmp_path / "large.parquet", "wb") as file:
        file.write(b"PAR1")
        file.seek(2**29)
        file.write(struct.pack("<I", 2**28 + 1) + b"PAR1")
    (tmp_path / "secret.parquet").write_bytes(b"PARE" + bytes(50) + struct.pack("<I", 9) + b"PARE")
    for path, words in [
        (tmp_path / "large.parquet", "the limit is 268435456"),
        (tmp_path / "secret.parquet", "encrypted"),
        (write_footer(tmp_path / "wide.parquet", structs(2, 100_001)), "the limit is 100000"),
        (write_footer(tmp_path / "long.parquet", schema + structs(4, 10**6 + 1)), "is 1000000"),
        (write(tmp_path / "rows.parquet", [leaf("x")], rows=2**31), "2147483647 for a group"),
    ]:
        error = error_of(path, on_error="skip")
        assert path.name in error and words in error


def test_a_damaged_footer_is_named_or_loses_its_file(tmp_path):
    good = write(tmp_path / "good.parquet", [leaf("x")])
    (tmp_path / "cut.parquet").write_bytes(good.read_bytes()[:-1])
    (tmp_path / "short.parquet").write_bytes(b"PAR1")
    (tmp_path / "size.parquet").write_bytes(good.read_bytes()[:-8] + b"\xff\xff\xff\xffPAR1")
    damaged = {
        tmp_path / "cut.parquet": "truncated",
        tmp_path / "short.parquet": "truncated",
        tmp_path / "size.parquet": "it claims 4294967295 bytes",
        write_footer(tmp_path / "deep.parquet", b"\x1c" * 100_000): "not valid Thrift",
        write_footer(tmp_path / "empty.parquet", b"\0"): "lacks a schema",
        write(tmp_path / "tree.parquet", [group("x", REQUIRED, 2), leaf("a")]): "not a tree",
        write(tmp_path / "chunks.parquet", [leaf("x")], []): "does not suit the schema",
        write(tmp_path / "outside.parquet", [leaf("x")], meta={9: I64(2**62)}): "outside",
        write(tmp_path / "values.parquet", [leaf("x")], values=1): "number of values",
    }
    for path, words in damaged.items():
        error = error_of(Dataset([good, path], fields=["n"]))
        assert path.name in error and words in error
    steps = steps_of(Dataset([*damaged, good], fields=["n"]), 8, on_error="skip")
    assert sorted(key for key, _ in flat(steps)) == ["9/good/0", "9/good/1"]


def test_a_damaged_offset_index_is_named_or_loses_no_row(tmp_path):
    path = write_exact(tmp_path / "a.parquet", 18_000_000, [17_000], 500)
    index_at = 4 + pq.read_metadata(path).row_group(0).column(0).total_compressed_size
    with open(path, "r+b") as file:
        file.seek(index_at + 100)
        file.write(b"\xff" * 8)
    assert f"offset indexes of row group 0, at offset {index_at}" in error_of(path)
    keys = [key for key, _ in flat(steps_of(path, 1000, on_error="skip"))]
    assert sorted(keys) == sorted(f"0/a/{row}" for row in range(17_000))
