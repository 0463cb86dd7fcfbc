"""The keys, names and values of rows, and how they are collated."""

import datetime
import decimal
import json
import sys
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import shardfeed
from shardfeed import Dataset, Error, Loader, Mix
from shardfeed._codecs import values
from tests.python.test_collation import assert_same

pytestmark = pytest.mark.release_only
in_both_formats = pytest.mark.parametrize("kind", ["jsonl", "parquet"])


def saved(folder, kind, rows, stem="rows"):
    path = folder / f"{stem}.{kind}"
    if kind == "parquet":
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
        pq.write_table(table, path, row_group_size=7)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def first_batch(source, size=100, **settings):
    with Loader(source, size, shuffle=False, **settings) as loader:
        return next(iter(loader))


def fields_of(sample):
    return {name: value for name, value in sample.items() if name not in ("__key__", "__pad__")}


def samples_of(batch):
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def each_way(source):
    """The fields of the first batch: as a dict of lists, sample by sample, and from a worker."""
    yield [fields_of(sample) for sample in samples_of(first_batch(source))]
    for num_workers in (0, 1):
        batch = first_batch(source, decode="pil", collate_fn=list, num_workers=num_workers)
        yield [fields_of(sample) for sample in batch]


def test_parquets_values_are_pyarrows(tmp_path):
    moment = datetime.datetime(1969, 7, 20, 20, 17, 40, 123000)
    columns = {
        "flag": pa.array([True]),
        "small": pa.array([-128], pa.int8()),
        "large": pa.array([2**64 - 1], pa.uint64()),
        "single": pa.array([0.1], pa.float32()),
        "txt": pa.array(["\ufeffnaïve \0 🙂"]),
        "json": pa.array(['{"a": 1}']),
        "id": pa.array([b"\xff\0" * 10_000]),
        "day": pa.array([moment.date()]),
        "time": pa.array([moment.time()], pa.time32("ms")),
        "span": pa.array([datetime.timedelta(-3, 5, 7)]),
        "naive": pa.array([moment], pa.timestamp("ms")),
        "utc": pa.array([moment], pa.timestamp("us", "UTC")),
        "zoned": pa.array([moment], pa.timestamp("us", "Asia/Kolkata")),
        "offset": pa.array([moment], pa.timestamp("us", "-03:30")),
        "fine": pa.array([-(10**18) + 1], pa.timestamp("ns", "UTC")),
        "brief": pa.array([-1001], pa.duration("ns")),
        "money": pa.array([decimal.Decimal("-12345678901234567890123456789012345.670")]),
        "uuid": pa.array([uuid.UUID(int=7 << 100).bytes], pa.uuid()),
        "gaps": pa.array([[1, None]]),
        "nested": pa.array([{"tags": ["a"], "at": {"on": [moment.date()]}}]),
        "map": pa.array([[("k", ["v"]), ("l", None)]], pa.map_(pa.string(), pa.list_(pa.string()))),
    }
    table = pa.table({n: pa.concat_arrays([c, pa.nulls(1, c.type)]) for n, c in columns.items()})
    expected = pq.read_table(path := saved(tmp_path, "parquet", table)).to_pylist()
    for got in each_way(path):
        assert_same(got, expected)
        assert [str(value) for value in got[0].values()] == list(map(str, expected[0].values()))
    assert_same(fields_of(Dataset(path)[0]), expected[0])


def test_dates_beyond_pythons_range_are_numpys(tmp_path):
    day, moment = pa.array([2**31 - 1], pa.date32()), pa.array([2**62], pa.timestamp("us"))
    batch = first_batch(saved(tmp_path, "parquet", pa.table({"day": day, "moment": moment})))
    assert batch["day"] == [np.datetime64(2**31 - 1, "D")]
    assert batch["moment"] == [np.datetime64(2**62, "us")]


def test_a_value_that_python_cannot_make_is_named(tmp_path):
    (path := tmp_path / "long.jsonl").write_text('{"fine": 1, "n": %s}\n' % ("7" * 5000))
    with pytest.raises(Error, match=r"long.jsonl, sample '0/long/0': the field 'n' .*digits"):
        first_batch(path)
    assert first_batch(Dataset(path, fields="fine"))["fine"] == [1]


def test_lists_of_numbers_are_arrays_where_numpy_is_installed(tmp_path, monkeypatch, request):
    types = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()  # noqa: SIM905
    arrays = {name: np.array([0, 1, -3]).astype(name) for name in types}
    table = pa.table({n: pa.ListArray.from_arrays([0, 3], a) for n, a in arrays.items()})
    for got in each_way(path := saved(tmp_path, "parquet", table)):
        assert_same(got, [arrays])
        assert all(array.flags.writeable for array in got[0].values())

    values._library.cache_clear()
    request.addfinalizer(values._library.cache_clear)
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert fields_of(Dataset(path)[0]) == {name: array.tolist() for name, array in arrays.items()}


def test_a_lines_values_are_those_of_json_loads(tmp_path):
    row = {"a": [1, 2.5, None, {"b": [True, []]}], "big": -(2**70), "top": 2**64 - 1, "": {}}
    row |= {"txt": "é" * 20_000, "json": "[1]", "cls": "7", "nul\0": 1, "nul": 2}
    for got in each_way(saved(tmp_path, "jsonl", [row, row])):
        assert_same(got, [row, row])


@in_both_formats
def test_names_count_as_written(tmp_path, kind):
    names = ["Text", "text", "a;b", "a", "b", "x/y", ".dot ", "名\\前"]
    row = {name: number for number, name in enumerate(names)}
    path = saved(tmp_path, kind, [row])
    for missing in ("raise", "skip"):
        dataset = Dataset(path, fields=names, on_missing_field=missing)
        assert fields_of(samples_of(first_batch(dataset))[0]) == row
    dataset = Dataset(path, fields={"first": "TEXT;b;a", "id": "__id__"})
    assert fields_of(dataset[0]) == {"first": row["b"], "id": 0}
    with pytest.raises(Error, match=r"rows\.\w+.* no .*'TEXT'.*Text, text, a;b"):
        first_batch(Dataset(path, fields=["text", "TEXT"]))


def test_files_may_differ_in_their_columns(tmp_path):
    paths = [saved(tmp_path, "parquet", [{name: 1, "n": 2}], name) for name in "ab"]
    assert fields_of(first_batch(paths)) == {"a": [1, None], "n": [2, 2], "b": [None, 1]}
    assert first_batch(Dataset(paths, fields="a;b"))["a;b"] == [1, 1]
    dataset = Dataset(paths, fields=["b", "n"], on_missing_field="skip")
    assert first_batch(dataset)["__key__"] == ["1/b/0"]
    assert len(dataset) == 2 and dataset[1]["b"] == 1
    with pytest.raises(Error, match=r"a.parquet: has no column 'b', only a, n; on_missing_field"):
        first_batch(Dataset(paths, fields="b"), on_error="skip")


def test_a_null_is_present_and_rows_may_differ(tmp_path):
    path = saved(tmp_path, "jsonl", [{"a": None, "b": 1}, {}, {"A": 2}, {"b": 3, "a": 4}])
    expected = {"a": [None, None, None, 4], "b": [1, None, None, 3], "A": [None, None, 2, None]}
    assert fields_of(first_batch(path)) == fields_of(first_batch(path, decode=True)) == expected
    assert first_batch(Dataset(path, fields="a", on_missing_field="skip"))["a"] == [None, 4]
    with pytest.raises(Error, match=r"sample '0/rows/20': has no field 'a'; on_missing_field"):
        first_batch(Dataset(path, fields="a"))


@in_both_formats
def test_keys_and_ids_say_where_a_row_lies(tmp_path, kind):
    paths = [
        saved(tmp_path, kind, [{"n": n} for n in range(first, first + 20)], stem)
        for first, stem in [(10, "b.x"), (30, "a")]
    ]
    step = len('{"n": 10}\n') if kind == "jsonl" else 1
    keys = [f"{shard}/{row * step}" for shard in ("0/b", "1/a") for row in range(20)]
    with Loader(Dataset(paths, fields=["n", "__id__"]), 40) as loader:
        batch = next(iter(loader))
    assert batch["n"] == [10 + id for id in batch["__id__"]] != sorted(batch["n"])
    assert batch["__key__"] == [keys[id] for id in batch["__id__"]]
    assert Dataset(paths)[-1] == {"__key__": keys[-1], "n": 49}
    assert fields_of(first_batch(Dataset(paths, fields="__id__"))) == {"__id__": list(range(40))}


def test_a_key_holds_nothing_of_a_pipes_command(tmp_path):
    path = saved(tmp_path, "jsonl", [{"n": 10}, {"n": 11}])
    assert first_batch(f"pipe:cat {path}")["__key__"] == ["0/pipe/0", "0/pipe/10"]


@in_both_formats
def test_columns_with_reserved_names_can_be_read(tmp_path, kind):
    path = saved(tmp_path, kind, [{"__key__": "k", "__pad__": 1, "__url__": "u"}])
    expected = {"__stored_key__": "k", "__stored_pad__": 1, "__url__": "u"}
    assert list(each_way(path)) == [[expected]] * 3
    fields = {"key": "__stored_key__", "url": "__stored_url__", "file": "__url__"}
    sample = Dataset(path, fields=fields, on_missing_field="skip")[0]
    assert sample == {"__key__": "0/rows/0", "key": "k", "url": "u", "file": str(path)}


def test_of_two_columns_with_one_name_the_last_counts(tmp_path):
    table = pa.table([[b"a" * 20_000], [b"b" * 20_000]], ["x", "x"])
    path = saved(tmp_path, "parquet", table)
    for source in (path, Dataset(path, fields="x")):
        assert list(each_way(source)) == [table.to_pylist()] * 3


def test_one_batch_may_have_all_formats(tmp_path, tidy):
    rows = [{"cls": n} for n in range(50)]
    urls = [tidy.at(), saved(tmp_path, "jsonl", rows), saved(tmp_path, "parquet", rows)]
    mix = Mix([Dataset(url, fields=["cls", "__source__"]) for url in urls], [1, 1, 1])
    raw, decoded = (
        next(iter(Loader(mix, 30, epoch_size=30, decode=decode))) for decode in (None, True)
    )
    kinds = {(s["__source__"], type(s["cls"]), s["__key__"][:2]) for s in samples_of(raw)}
    assert kinds == {(0, bytes, "00"), (1, int, "0/"), (2, int, "0/")}
    assert decoded["cls"].tolist() == [int(value) for value in raw["cls"]]


@in_both_formats
@pytest.mark.parametrize("num_workers", [0, 1])
def test_the_default_collation(tmp_path, kind, num_workers):
    rows = [
        {"int": n, "float": n / 2, "text": str(n), "gap": n or None, "words": ["w"] * n}
        | {"even": [n, n], "uneven": [n] * n, "box": {"x": n, "ids": [n] * n}}
        for n in range(3)
    ]
    batch = first_batch(saved(tmp_path, kind, rows), decode=True, num_workers=num_workers)
    even, uneven = [[n, n] for n in range(3)], [[n] * n for n in range(3)]
    if kind == "parquet":
        even, uneven = torch.tensor(even), [torch.tensor(ids, dtype=torch.int64) for ids in uneven]
    expected = {
        "int": torch.arange(3),
        "float": torch.arange(3, dtype=torch.float64) / 2,
        "text": ["0", "1", "2"],
        "gap": [None, 1, 2],
        "words": [[], ["w"], ["w", "w"]],
        "even": even,
        "uneven": uneven,
        "box": {"x": torch.arange(3), "ids": uneven},
    }
    assert_same(fields_of(batch), expected)


@in_both_formats
def test_a_dropped_rows_slot_takes_a_whole_other_row(tmp_path, kind):
    path = saved(tmp_path, kind, [{"n": n, "same": {"text": str(n) * 500}} for n in range(120)])

    def epoch(world_size, num_workers):
        settings = {"world_size": world_size, "num_workers": num_workers, "collate_fn": list}
        settings["transform"] = lambda sample: sample if sample["n"] % 3 == 0 else None
        loaders = [Loader(path, 8 // world_size, rank=r, **settings) for r in range(world_size)]
        steps = zip(*loaders, strict=True)
        return [sorted((s for batch in step for s in batch), key=repr) for step in steps]

    steps = epoch(1, 0)
    samples = [sample for step in steps for sample in step]
    assert sorted(s["n"] for s in samples if not s["__pad__"]) == list(range(0, 120, 3))
    assert all(s["same"] == {"text": str(s["n"]) * 500} for s in samples)
    assert epoch(2, 1) == steps


def test_rows_can_be_written_as_shards(tmp_path):
    meta = {"on": datetime.date(2020, 1, 2), "cost": decimal.Decimal("1.50"), "ids": [1, 2]}
    path = saved(tmp_path, "parquet", [{"Text": "é", "n": 3, "meta": meta, "vector": [0.5]}])
    fields = {"txt": "Text", "cls": "n", "json": "meta", "npy": "vector"}
    shards = shardfeed.write(Dataset(path, fields=fields), tmp_path / "out-%d.tar")
    expected = {"__key__": "0/rows/0", "__pad__": False, "txt": "é", "cls": 3}
    expected |= {
        "json": {"on": "2020-01-02", "cost": "1.50", "ids": [1, 2]},
        "npy": np.array([0.5]),
    }
    assert_same(first_batch(shards, decode=True, collate_fn=list), [expected])


@pytest.mark.filterwarnings("ignore")
def test_the_trainer_takes_columns_as_arguments(tmp_path):
    from tests.python.test_frameworks import Model, Trainer, transformers

    rows = [{"labels": n, "unused": "x"} for n in range(20)]
    dataset = Dataset(saved(tmp_path, "parquet", rows), fields="labels")
    arguments = transformers.TrainingArguments(
        tmp_path, num_train_epochs=1, save_strategy="no", report_to=[], use_cpu=True
    )
    trainer = Trainer(Model(), arguments, train_dataset=Loader(dataset, 5, decode=True))
    trainer.train()
    expected = [[f"{n:06d}" for n in batch["labels"]] for batch in Loader(dataset, 5)]
    assert trainer.model.seen[True] == expected
