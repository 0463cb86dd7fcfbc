"""What JSON Lines may hold, what is damage, and how a dataset's format is known."""

import gzip
import json
import math
import random

import pytest

from shardfeed import Dataset, Loader
from tests.support import reference
from tests.support.json_lines import ENDINGS, MARK, JsonLines, compress
from tests.support.orders import all_of, error_of, steps_of
from tests.support.processes import run
from tests.support.shards import flat, rows, tar_bytes

GOOD = b'{"n": 1}\n'
ROWS = b"".join(b'{"n": %d}\n' % n for n in range(100))


def write(path, data):
    path.write_bytes(data)
    return path


def numbers(source, **settings):
    return [row["n"] for row in rows(all_of(source, **{"shuffle": False, **settings}))]


def parsed_rows(path, **settings):
    with Loader(path, 64, shuffle=False, collate_fn=list, **settings) as loader:
        return [{k: v for k, v in row.items() if k[:2] != "__"} for row in flat(loader)]


def random_value(rng, depth):
    makers = [
        lambda: rng.choice([None, True, False, "", math.inf, -math.inf, math.nan, -0.0, 5e-324]),
        lambda: rng.choice([-1, 1]) * (2 ** rng.choice([0, 31, 63, 64, 200]) + rng.randint(-1, 1)),
        lambda: rng.uniform(-1, 1) * 10.0 ** rng.randint(-300, 300),
        lambda: "".join(rng.choices('ab"\\/\n\0é\u2028€😀', k=rng.randint(1, 90))),
        lambda: [random_value(rng, depth - 1) for _ in range(rng.randint(0, 4))],
        lambda: {
            f"k{rng.random()}é": random_value(rng, depth - 1) for _ in range(rng.randint(0, 4))
        },
    ]
    return rng.choice(makers if depth else makers[:4])()


def test_values_are_those_of_json_loads(tmp_path):
    rng = random.Random(0)
    lines = [
        json.dumps({"v": random_value(rng, 3)}, ensure_ascii=i % 2, separators=(" ,", "\t: "))
        for i in range(500)
    ]
    many = ",".join(f'"k{i % 37}":{i}' for i in range(99))
    lines += [
        "{}",
        '{"a": 1, "b": {"c": 1, "d": 2, "c": [3]}, "\\u0061": "last"}',
        f'{{"many": {{{many}}}}}',
        '{"a": [-0, 0e0, 1E+2, 1e-999, -1e999, 0.1000000000000000055511151231257827]}',
        '{"deep":' + "[" * 63 + "]" * 63 + "}",
    ]
    path = write(tmp_path / "a.jsonl", "\n".join(lines).encode())
    assert list(map(repr, parsed_rows(path))) == [repr(json.loads(line)) for line in lines]


def test_a_changed_line_is_kept_exactly_if_json_loads_takes_it(tmp_path):
    rng = random.Random(0)
    sound = b'{"a":[1,-2.5e3,true,null,{}],"b":{"c":"d\\n\xc3\xa9","e":[[],NaN]},"f":false,"g":10}'
    lines, expected = [GOOD], [{"n": 1}]
    for _ in range(5000):
        line = bytearray(sound)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(line))
            line[at : at + rng.randint(0, 2)] = rng.choices(b'{}[]:,"\\ 0-.e', k=rng.randint(0, 1))
        lines.append(bytes(line) + b"\n")
        row = reference.lines.row_of(lines[-1])
        expected += [] if row is None else [row]
    path = write(tmp_path / "a.jsonl", b"".join(lines))
    assert len(expected) > 500
    assert list(map(repr, parsed_rows(path, on_error="skip"))) == list(map(repr, expected))


BAD_LINES = {
    b"hello": "not a JSON object",
    b"[1, 2]": "not a JSON object, but an array",
    b'{"n": "cut sh': "it ends inside a string",
    b'{"n": 1}{"n": 2}': "more text follows the object",
    b'{"n": 1}\r{"n": 2}': "separated by CR alone",
    b'{"n": "caf\xe9"}': "not valid UTF-8",
    b'{"n": "\\ud83d"}': "half of a surrogate pair",
    b'{"n": 01}': "a value is missing or malformed",
    b'{"n":' + b"[" * 64 + b"]" * 64 + b"}": "deeper than the limit of 64",
    b'{"n":' + b"[" * 10**5 + b"]" * 10**5 + b"}": "deeper than the limit of 64",
    b'{"n": "a' + bytes(5000) + b'b"}': "zero bytes",
    b"\xef\xbb": "not a JSON object",
}


def test_a_bad_line_is_named_by_file_and_offset(tmp_path):
    for i, (line, cause) in enumerate(BAD_LINES.items()):
        path = write(tmp_path / f"{i}.jsonl", ROWS + line + b"\n" + GOOD)
        message = error_of(path)
        assert f"{i}.jsonl, at byte {len(ROWS)}: bad line: " in message and cause in message
        assert 'on_error="skip"' in message
        indexing = run("index", path, "-o", tmp_path / "index", status=1)
        assert f"{i}.jsonl: at byte {len(ROWS)}: bad line" in indexing


@pytest.mark.parametrize("shuffle", [True, "shards", "samples", False])
def test_skipping_leaves_out_the_bad_lines_alone(tmp_path, caplog, shuffle):
    bad = [line for line in BAD_LINES if b"ud83d" not in line and len(line) < 50]
    lines = ROWS.splitlines() * 3
    for at, line in zip(range(0, 300, 30), [*bad, bytes(3000)], strict=False):
        lines.insert(at, line)
    path = write(tmp_path / "a.jsonl", b"\n".join([*lines, b'{"n": 1']))
    settings = {"shuffle": shuffle, "lanes": 2, "piece_size": 512}
    steps = steps_of(path, 20, on_error="skip", **settings)
    assert steps == reference.Order([path], **settings).batches(20)
    assert [len(step) for step in steps] == [20] * 15
    assert "a.jsonl" in caplog.text and "bad line" in caplog.text


@pytest.mark.parametrize("tool", ENDINGS)
def test_a_truncated_compressed_file_keeps_its_whole_lines(tmp_path, tool):
    data = JsonLines(tmp_path, [3000, 10], length=lambda rng: 100)
    plain = data.paths[0].read_bytes()
    second = compress(tool, plain[200_000:])
    first = write(
        tmp_path / "a.jsonl", compress(tool, plain[:200_000]) + second[: len(second) // 2]
    )
    assert "a.jsonl" in (message := error_of(first)) and "truncated" in message
    kept = numbers([first, data.paths[1]], on_error="skip")
    assert plain[:200_000].count(b"\n") <= len(kept) - 10 < 3000
    assert kept == [*range(len(kept) - 10), *range(3000, 3010)]


def test_a_line_past_the_limit_is_damage(tmp_path):
    with open(tmp_path / "a.jsonl", "wb") as file:
        file.write(GOOD)
        file.seek(2**28 + 20)
        file.write(b"\n" + GOOD)
    message = error_of(tmp_path / "a.jsonl", shuffle=False)
    assert "at byte 9: the line is longer than the limit of 256 MiB, and has zero" in message


def test_empty_files_have_no_rows(tmp_path):
    for name, empty in [("a.jsonl", b""), ("b.jsonl.gz", gzip.compress(b"")), ("c", MARK + b"\n")]:
        paths = [write(tmp_path / name, empty), write(tmp_path / "rows", ROWS)]
        assert numbers(paths) == numbers([f"pipe:cat {p}" for p in paths]) == list(range(100))
        assert len(Dataset(paths)) == 100
        assert "the dataset is empty" in error_of(paths[0])
    assert "truncated" in error_of([write(tmp_path / "d.jsonl.gz", b""), paths[1]])


def test_content_tells_the_format_where_names_do_not(tmp_path):
    tar = tar_bytes([("{a}.n", b"1")])
    for tool in ["cat", "gzip", "zstd"]:
        for content, expected in [(MARK + ROWS, list(range(100))), (tar, [b"1"])]:
            path = write(tmp_path / tool, content if tool == "cat" else compress(tool, content))
            assert numbers(path) == numbers(f"pipe:cat {path} # a.tar a.jsonl") == expected


def test_format_wins_over_names(tmp_path):
    path = write(tmp_path / "a.tar", ROWS)
    assert "not a tar file: it is JSON or JSON Lines" in error_of(path)
    assert numbers(Dataset(path, format="jsonl")) == list(range(100))


def test_the_first_pipe_runs_once(tmp_path):
    path = write(tmp_path / "a", gzip.compress(ROWS))
    assert len(run("ls", f"pipe:echo >>{tmp_path}/runs; cat {path}").split()) == 100
    assert (tmp_path / "runs").read_text() == "\n"


NOT_LINES = {
    "a JSON array": json.dumps([{"n": 1}, {"n": 2}]).encode(),
    "a JSON array;": json.dumps([{"n": 1}] * 200, indent=2).encode(),
    "pretty-printed JSON": json.dumps({"rows": [1, 2]}, indent=2).encode(),
    "a wids file": json.dumps({"wids_version": 1, "shardlist": [{"url": "a.tar"}]}).encode(),
    "text in UTF-16": ROWS.decode().encode("utf-16"),
    "text in UTF-16 or": ROWS.decode().encode("utf-16-be"),
    "a tar file": tar_bytes([("a.n", b"1")]),
    "a Parquet file": b"PAR1" + bytes(600),
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_not_json_lines_says_what_it_is(tmp_path, pack):
    first = write(tmp_path / "a.jsonl", pack(ROWS))
    for i, (what, content) in enumerate(NOT_LINES.items()):
        message = error_of([first, write(tmp_path / f"{i}.jsonl", pack(content))], on_error="skip")
        assert f"{i}.jsonl: not a JSON Lines file: it is {what}" in message


def test_a_dataset_has_one_format(tmp_path, tidy, index_of):
    lines = write(tmp_path / "a.jsonl", ROWS)
    message = error_of([tidy.paths[0], lines])
    assert "s-000.tar is named as tar" in message and "a.jsonl as JSON Lines" in message
    hidden = write(tmp_path / "b.tgz", gzip.compress(ROWS))
    assert "b.tgz: not a tar file: it is JSON" in error_of([tidy.paths[0], hidden], on_error="skip")
    message = error_of(Dataset(lines, index=index_of(tidy.paths[0])))
    assert "they are tar, and the dataset is JSON Lines" in message
    assert "order=1 is only for tar" in error_of(lines, order=1)


def test_parquet_needs_a_file_that_can_be_read_from_its_end(tmp_path):
    path = write(tmp_path / "a", b"PAR1" + bytes(600))
    assert "Parquet cannot be read from a pipe" in error_of(f"pipe:cat {path}")
    packed = write(tmp_path / "a.parquet.gz", gzip.compress(path.read_bytes()))
    assert "Parquet cannot be read inside gzip" in error_of(packed)


def test_a_json_name_is_a_list_or_data_by_its_content(tmp_path, nginx):
    data = JsonLines(tmp_path, [1, 0, 30], ending=".json")
    wids = {"wids_version": 1, "shardlist": [{"url": path.name} for path in data.paths]}
    (tmp_path / "wids.json").write_text(json.dumps(wids).replace("[", "[\n"))
    (tmp_path / "list.txt").write_text("s-{000..002}.json\n")
    for base in [tmp_path, nginx(tmp_path).url]:
        for url in [data.at(base), f"{base}/wids.json", f"{base}/list.txt"]:
            assert numbers(url) == list(range(31))
        assert numbers(f"{base}/s-002.json") == list(range(1, 31))
        assert 'format="jsonl"' in error_of(f"{base}/s-000.json")
        assert numbers(Dataset(f"{base}/s-000.json", format="jsonl")) == [0]
    for what, content in list(NOT_LINES.items())[:2]:
        assert f"it is {what}" in error_of(write(tmp_path / "other.json", content))


def test_a_large_remote_json_is_not_downloaded_to_tell_what_it_is(tmp_path, nginx):
    with open(tmp_path / "a.json", "wb") as file:
        file.write(ROWS * 5000)
        file.truncate(2**30)
    server = nginx(tmp_path)
    with Loader(f"{server.url}/a.json", 4, shuffle=False, memory="2MiB") as loader:
        assert list(next(iter(loader))["n"]) == [0, 1, 2, 3]
    assert sum(request.body_bytes for request in server.take_requests()) < 2**26
