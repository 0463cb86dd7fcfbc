"""The command on Parquet and JSON Lines."""

import base64
import datetime
import gzip
import json
import re
import shutil
import subprocess
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfeed import Dataset, Loader
from tests.support.parquet_files import ParquetFiles
from tests.support.parquet_layouts import write_groups
from tests.support.processes import COMMAND, run
from tests.support.shards import flat, keys_of


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return ParquetFiles(tmp_path_factory.mktemp("parquet"), [200, 0, 90])


def lines_of(*arguments, **options):
    return [json.loads(line, **options) for line in run(*arguments).splitlines()]


def write_lines(path, rows):
    data = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def faults_of(*arguments):
    result = subprocess.run([COMMAND, "verify", "--json", *arguments], capture_output=True)
    assert result.returncode == 1, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr.decode()


def test_ls_and_cat_give_a_loaders_rows(files):
    flags = ["--seed", 5, "--filters", '[["score", ">=", 3]]', *files.paths]
    with Loader(Dataset(files.paths, filters=[("score", ">=", 3)]), 1, seed=5) as loader:
        batches = list(loader)
    rows = [files.rows[batch["n"][0]] for batch in batches]
    assert len(rows) == 203
    assert run("ls", *flags).decode().split() == flat(keys_of(batches))
    assert lines_of("cat", *flags) == [
        row | {"blob": base64.b64encode(row["blob"]).decode()} for row in rows
    ]
    assert lines_of("cat", "--fields", "n,tag", *flags) == [
        {"n": row["n"], "tag": row["tag"]} for row in rows
    ]
    assert run("cat", "--field", "blob", *flags) == b"".join(row["blob"] for row in rows)
    assert run("cat", "--field", "tag", *flags).decode().splitlines() == [r["tag"] for r in rows]
    assert lines_of("cat", "--field", "n", *flags) == [row["n"] for row in rows]
    sizes = [line["fields"] for line in lines_of("ls", "--json", "--fields", "blob", *flags)]
    assert sizes == [{"blob": len(row["blob"])} for row in rows]


def test_cat_writes_every_type(tmp_path):
    moment = datetime.datetime(1969, 12, 31, 23, 59, 59, 250000)
    identifier = uuid.UUID(int=2**127 + 255)
    wide = Decimal("-" + "9" * 60 + ".0000000001")
    cases = {
        "unsigned": (2**64 - 1, pa.uint64(), 2**64 - 1),
        "whole": (3.0, pa.float64(), Decimal("3.0")),
        "third": (1 / 3, pa.float64(), Decimal(repr(1 / 3))),
        "infinite": (-float("inf"), pa.float32(), -float("inf")),
        'a "name"\n': ('"\\\n\0\x1b\x7f\x9bé😀', pa.string(), '"\\\n\0\x1b\x7f\x9bé😀'),
        "array": ([1, -2], pa.list_(pa.int8()), [1, -2]),
        "nested": (
            [{"a": None}, None],
            pa.list_(pa.struct({"a": pa.bool_()})),
            [{"a": None}, None],
        ),
        "map": ([(1, True), (1, None)], pa.map_(pa.int32(), pa.bool_()), [[1, True], [1, None]]),
        "media": ({"bytes": b"ab", "path": "x"}, None, "YWI="),
        "date": (datetime.date(1, 2, 3), pa.date32(), "0001-02-03"),
        "far": (2**31 - 1, pa.date32(), "+5881580-07-11"),
        "time": (datetime.time(1, 2, 3, 4), pa.time64("ns"), "01:02:03.000004000"),
        "naive": (moment, pa.timestamp("ms"), "1969-12-31T23:59:59.250"),
        "zoned": (0, pa.timestamp("us", "Asia/Tokyo"), "1970-01-01T00:00:00Z"),
        "duration": (-1500, pa.duration("ms"), Decimal("-1.5")),
        "small": (Decimal("0.005"), pa.decimal128(9, 3), Decimal("0.005")),
        "wide": (wide, pa.decimal256(70, 10), wide),
        "uuid": (identifier.bytes, pa.uuid(), str(identifier)),
    }
    table = pa.table({name: pa.array([value], kind) for name, (value, kind, _) in cases.items()})
    pq.write_table(table, tmp_path / "a.parquet")
    text = run("cat", tmp_path / "a.parquet").decode()
    assert not re.search("[\0-\x1f\x7f-\x9f]", text[:-1])
    row = json.loads(text, parse_float=Decimal)
    assert row == {name: written for name, (_, _, written) in cases.items()}
    assert isinstance(row["whole"], Decimal)


def test_cat_gives_back_json_lines(tmp_path):
    rows = [{"a,b": i, "Big": 2**70 + i, "x": [0.1, {"y": None}], "z": 1e300} for i in range(50)]
    path = write_lines(tmp_path / "data.gz", [*rows, {}])
    assert lines_of("cat", path, "--shuffle", "false") == [*rows, {}]
    flags = [path, "--format", "jsonl", "--shuffle", "false", "--fields", r"a\,b"]
    assert lines_of("cat", *flags, "--require", "a,b") == [{"a,b": i} for i in range(50)]
    assert "has no field 'a,b'" in run("cat", *flags, status=1)
    assert run("cat", *flags, "--rank", 60, "--world-size", 64, "--tail", "exact") == b""


def test_wrong_flags_for_rows_are_named(files, small):
    assert "'nn'" in run("ls", "--fields", "nn", *files.paths, status=1)
    assert "these shards are tars" in run("ls", "--fields", "bin", *small.paths, status=2)
    assert "format" in run("ls", "--format", "csv", *files.paths, status=2)
    assert "filters" in run("ls", "--filters", "score > 3", *files.paths, status=2)


def test_info_reads_footers(files, tmp_path):
    (info,) = lines_of("info", "--json", *files.paths)
    assert (info["format"], info["samples"], info["estimated"]) == ("parquet", 290, False)
    types = {name: field["type"] for name, field in info["fields"].items()}
    assert types == {"n": "int64", "blob": "binary", "score": "int32", "tag": "string"}
    assert info["fields"]["blob"]["mean_bytes"] == pytest.approx(
        files.column_bytes("blob") / 290, abs=1
    )

    row = {"image": {"bytes": b"", "path": ""}, "boxes": [{"area": [1.0], "name": "a"}]}
    for i in range(70):
        pq.write_table(pa.Table.from_pylist([row] * 10), tmp_path / f"{i}.parquet")
    text = run("info", tmp_path).decode()
    assert "samples  about 700 " in text and "groups   of 10 rows" in text
    assert "  media\n" in text and "  list<struct<area: list<float64>, name: string>>\n" in text


def test_info_reads_lines(tmp_path):
    rows = [{"Text": "x" * i} | ({"extra": 1} if i % 4 == 0 else {}) for i in range(99)] + [{}]
    (info,) = lines_of(
        "info", "--json", *(write_lines(tmp_path / f"{i}.jsonl", rows) for i in "ab")
    )
    assert (info["format"], info["samples"], info["estimated"]) == ("jsonl", 200, False)
    assert info["fields"]["extra"]["share_of_samples"] == 0.25
    assert (info["fields"]["Text"]["min_bytes"], info["fields"]["Text"]["max_bytes"]) == (0, 98)


def test_verify_names_every_damaged_row_group(tmp_path):
    files = ParquetFiles(tmp_path, [400, 50, 50, 0])
    run("verify", *files.paths)
    for group, column in [(1, "blob"), (2, "n"), (9, "tag")]:
        files.damage(0, group, column)
    files.paths[2].write_bytes(files.paths[2].read_bytes()[:-9])
    faults, totals = faults_of(*files.paths, tmp_path / "missing.parquet")
    names = [fault["shard"].split("/")[-1] for fault in faults]
    assert names == ["p-000.parquet"] * 3 + ["p-002.parquet", "missing.parquet"]
    assert [fault["damaged"] for fault in faults] == [True] * 4 + [False]
    assert re.findall(r"column .(\w+)", " ".join(f["message"] for f in faults)) == [
        "blob",
        "n",
        "tag",
    ]
    assert "truncated" in faults[3]["message"]
    assert "3 of 5 shards" in totals and "have 50 samples" in totals
    assert len(faults_of(files.paths[0], "--fields", "n,score")[0]) == 1

    nameless = shutil.copy(files.paths[0], tmp_path / "nameless")
    assert len(faults_of(tmp_path / "missing", nameless)[0]) == 4
    assert "cannot be read from a pipe" in faults_of(f"pipe:cat {nameless}")[0][0]["message"]


def test_verify_names_every_bad_line(tmp_path):
    data = b'{"a": 1}\n{"a": \n{"a": 3}\n[4]\n{"a": 5}\n'
    paths = [tmp_path / name for name in ["a.jsonl", "b.jsonl.gz", "c.jsonl", "d.jsonl"]]
    contents = [data, gzip.compress(data)[:-8] + bytes(8), b"{}\n" * 7, b"{}\n" + b"x\n" * 10_005]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    faults, totals = faults_of(*paths)
    a, b, c, d = ([f["message"] for f in faults if f["shard"] == str(path)] for path in paths)
    assert [re.search(r"a.jsonl\b.* byte (\d+): bad line", text)[1] for text in a] == ["9", "25"]
    assert "gzip" in b[-1] and c == []
    assert len(d) == 10_001 and d[-1].endswith("5 further faults are not listed")
    assert "3 of 4 shards" in totals and "have 7 samples" in totals


@pytest.mark.parametrize("fields", ["n,blob,score,tag", "blob", "n,tag"])
def test_plan_foresees_what_bench_fetches(tmp_path, nginx, fields):
    files = ParquetFiles(tmp_path, [1500] * 3, size=(2000, 4000), group_rows=100)
    flags = ["--json", "--fields", fields, *files.at(nginx(tmp_path).url)]
    (plan,), (bench,) = lines_of("plan", *flags), lines_of("bench", *flags)
    assert bench["samples"] == 4500 == pytest.approx(plan["samples"], rel=0.01)
    wanted = files.column_bytes(*fields.split(",")) + files.footer_bytes()
    assert plan["bytes_per_node"] == pytest.approx(wanted, rel=0.02)
    assert plan["requests_per_node"] == pytest.approx(bench["requests"], rel=0.35)
    assert plan["warnings"] == []


def test_plan_counts_the_rows_of_unlike_files(tmp_path):
    paths = [write_groups(tmp_path / f"{n}.parquet", [(n, 10**6 // n)]) for n in (100, 10_000)]
    assert lines_of("plan", "--json", *paths)[0]["samples"] == pytest.approx(10_100, rel=0.2)


def test_parquet_is_neither_indexed_nor_packed(files, tmp_path):
    assert "needs no index" in run("index", *files.paths, "-o", tmp_path / "index", status=2)
    for source in (files.folder, files.paths[0]):
        error = run("pack", source, "-o", tmp_path / "out/%d.tar", status=1)
        assert "rows are samples already" in error
    command = [COMMAND, "pack", "-", "-o", tmp_path / "out/%d.tar"]
    result = subprocess.run(command, input=run("cat", *files.paths), capture_output=True)
    assert result.returncode == 1 and b"rows are samples already" in result.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []

    (tmp_path / "in").mkdir()
    shutil.copy(files.paths[1], tmp_path / "in/a.parquet")
    (tmp_path / "in/a.txt").write_text("A sample may have a field that is Parquet.")
    run("pack", tmp_path / "in", "-o", tmp_path / "out/%d.tar")
    assert list(lines_of("ls", "--json", tmp_path / "out/0.tar")[0]["fields"]) == ["parquet", "txt"]
