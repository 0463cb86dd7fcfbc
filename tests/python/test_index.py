import itertools
import json
import os
import pty
import random
import shutil
import subprocess

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support import reference
from tests.support.orders import random_case, steps_of
from tests.support.processes import COMMAND, ROOT, run, wait_until
from tests.support.shards import Shards, epoch_of, flat, golden_dataset, keys_of, tar_bytes

START_BYTES = 512 + 20 * 1024  # a shard's size and format, and its fingerprint


def shard_bytes(server):
    return sum(r.body_bytes for r in server.take_requests() if r.path.endswith(".tar"))


@pytest.mark.parametrize("case", range(15))
@pytest.mark.halved
def test_the_order_is_the_same_with_an_index_and_without(tmp_path, index_of, case):
    rng = random.Random(2000 + case)
    shards, settings = random_case(tmp_path, rng)
    world_size = rng.randint(1, 5)
    settings |= {
        "epoch_size": rng.choice([None, None, rng.randint(1, 900)]),
        "rank": rng.randrange(world_size),
        "world_size": world_size,
        "tail": rng.choice(["pad", "drop", "exact"]),
        "memory": rng.choice(["auto", "1MiB"]),
    }
    options = rng.choice([{}, {}, {"fields": ["cls"], "on_missing_field": "skip"}])
    if not any("cls" in fields for fields in shards.samples.values()):
        options = {}
    batch_size = rng.choice([1, 7, 50])
    scanned = Loader(Dataset(shards.at(), **options), batch_size, **settings)
    dataset = Dataset(shards.at(), index=index_of(shards.at()), **options)
    indexed = Loader(dataset, batch_size, **settings)
    for epoch in [0, 1, 3]:
        scanned.set_epoch(epoch), indexed.set_epoch(epoch)
        expected = epoch_of(scanned)
        assert epoch_of(indexed) == expected and len(indexed) == len(expected)
    if not settings["epoch_size"]:
        assert indexed.stats()["skipped"] == scanned.stats()["skipped"]

    # A state of one kind serves the other.
    for saver, loader in [(scanned, indexed), (indexed, scanned)]:
        saver.set_epoch(3)
        steps = rng.randrange(max(len(expected), 1))
        assert len(list(itertools.islice(saver, steps))) == steps
        loader.load_state_dict(saver.state_dict())
        assert epoch_of(loader) == expected[steps:]


@pytest.mark.parametrize("piece_size", [512, 1536, 4000])
def test_pieces_agree_where_keys_repeat(tmp_path, index_of, piece_size):
    rng = random.Random(piece_size)
    samples = [(rng.choice("aab"), rng.choice(["x", "xy", "xzy", "xyy"])) for _ in range(150)]
    names = [f"{key}.{field}" for key, fields in samples for field in fields]
    for _ in range(40):
        names.insert(rng.randrange(len(names)), "junk")
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes((name, rng.randbytes(rng.choice([0, 1, 900]))) for name in names))
    expected = epoch_of(Loader(path, 9, piece_size=piece_size))
    assert (
        epoch_of(Loader(Dataset(path, index=index_of(path)), 9, piece_size=piece_size)) == expected
    )


@pytest.mark.parametrize(("piece_size", "tables"), [("1MiB", 1), ("auto", 8)])
def test_it_is_small_and_serves_any_copy_from_anywhere(large, nginx, index_of, piece_size, tables):
    index = index_of(large.at())
    assert index.stat().st_size < 3 * len(large.samples)
    data, elsewhere = (
        nginx(large.folder),
        nginx(index.parent, directives="if ($http_x_key) { return 400; }"),
    )
    dataset = Dataset(
        large.at(data.url), index=f"{elsewhere.url}/{index.name}", headers={"X-Key": "k"}
    )
    loader = Loader(dataset, 64, piece_size=piece_size)
    assert len(loader) == 50
    assert shard_bytes(data) == 8 * START_BYTES
    # These are for its size, its head, and the tables of the first shard or of the probes.
    assert len(elsewhere.take_requests()) == 2 + tables
    large.check(loader)
    assert shard_bytes(data) <= 1.005 * large.total_bytes  # each piece has the next header too


@pytest.mark.parametrize("settings", [{}, {"shuffle": "shards"}, {"epoch_size": 1000}], ids=str)
def test_seek_reads_nothing_before_the_place(large, nginx, index_of, settings):
    settings |= {"lanes": 4, "piece_size": 1_000_000}
    straight = Loader(large.at(), 4, **settings)
    keys = flat(keys_of(straight) for _ in range(7 if "epoch_size" in settings else 2))
    server = nginx(large.folder)
    loader = Loader(Dataset(large.at(server.url), index=index_of(large.at())), 4, **settings)
    loader.seek(6080)
    batches = iter(loader)
    first = next(batches)["__key__"]
    assert shard_bytes(server) < 4 * 1_200_000
    assert [first, *keys_of(batches)] == keys[6080 // 4 :]


@pytest.mark.parametrize("lanes", [1, 8, 64])
def test_a_seek_leaps_over_thousands_of_uneven_pieces(large, index_of, lanes):
    settings = {"order": 2, "lanes": lanes, "piece_size": 30_000}
    dataset = Dataset(large.at(), index=index_of(large.at()))
    steps = keys_of(Loader(dataset, 8, **settings))
    loader = Loader(dataset, 8, **settings)
    for step in random.Random(lanes).sample(range(len(steps)), 40):
        loader.seek(8 * step)
        assert next(iter(loader))["__key__"] == steps[step]


def test_len_indexes_on_demand_and_caches_that(large, nginx, server_socket):
    def length_and_traffic(memory):
        # With a piece size there are no probes, which would add to the traffic.
        loader = Loader(large.at(server.url), 100, memory=memory, piece_size="1MiB")
        return len(loader), shard_bytes(server)

    server = nginx(large.folder)
    length, traffic = length_and_traffic("50MiB")
    assert length == 32 and 0.9 * large.total_bytes < traffic < 1.01 * large.total_bytes
    length, traffic = length_and_traffic("51MiB")
    assert length == 32 and traffic < 0.01 * large.total_bytes

    (cached,) = (server_socket.parent / "cache").iterdir()
    whole = cached.read_bytes()
    for i, damaged in enumerate([whole[:-1] + b"?", whole[:100], b""]):
        cached.write_bytes(damaged)
        assert length_and_traffic(f"{52 + i}MiB")[0] == 32
        assert cached.read_bytes() == whole


def test_len_follows_a_rewritten_shard_and_needs_no_cache(tmp_path, monkeypatch):
    for count in (2, 1):  # of the same size
        members = [(f"{i}.a", bytes(512 * (2 - count))) for i in range(count)]
        (tmp_path / "a.tar").write_bytes(tar_bytes(members))
        os.utime(tmp_path / "a.tar", (count, count))
        assert len(Loader(tmp_path / "a.tar", 1)) == count
    monkeypatch.setenv("SHARDFEED_CACHE", str(tmp_path / "a.tar/no folder"))
    assert len(Loader(tmp_path / "a.tar", 1)) == 1


def test_an_index_that_comes_in_mid_epoch_changes_nothing(large):
    settings = {"lanes": 4, "piece_size": 500_000, "memory": "8MiB"}
    loader = Loader(large.at(), 16, **settings)
    batches = iter(loader)
    got = list(itertools.islice(batches, 50))
    assert len(loader) == 200
    got += batches
    large.check(got)
    assert keys_of(got) == keys_of(Loader(large.at(), 16, **settings | {"memory": "9MiB"}))


def test_a_large_remote_dataset_names_the_remedies(huge):
    loader = Loader(huge, 8)
    assert loader
    with pytest.raises(TypeError, match=r"shardfeed index URLS -o FILE.*index=FILE.*epoch_size"):
        len(loader)
    with pytest.raises(Error, match="single samples needs an index"):
        next(iter(Loader(huge, 8, shuffle="samples")))
    with pytest.raises(Error, match="needs an index"):
        Dataset(huge).subset([1])
    assert len(Loader(huge, 8, epoch_size=20)) == 3


def test_a_stale_truncated_or_foreign_index_says_so(tmp_path, index_of):
    shards = Shards(tmp_path / "data", [30, 40])
    index = index_of(shards.at())
    whole = index.read_bytes()

    def fails(message, urls=shards.paths, content=whole):
        path = tmp_path / f"{len(os.listdir(tmp_path))}.index"
        path.write_bytes(content)
        with pytest.raises(Error, match=message):
            epoch_of(Loader(Dataset(urls, index=path), 8))

    for end in (0, 5, 31, 60, len(whole) - 1):
        fails(r"\d\.index: the index is truncated", content=whole[:end])
    for at in (20, 40, len(whole) - 3):
        fails("the index is damaged", content=whole[:at] + b"\xee" + whole[at + 1 :])
    fails("has version 3", content=whole[:8] + b"\3" + whole[9:])
    fails("neither an index .* nor a JSON object", content=shards.paths[0].read_bytes())
    fails("of other shards: it has 2, and the dataset has 1", shards.paths[:1])
    fails("it has s-000.tar where the dataset has s-001.tar", shards.paths[::-1])
    Shards(tmp_path / "data", [30, 41])
    fails(r"the index is stale: s-001.tar had \d+ bytes, and now has \d+")
    with pytest.raises(Error, match=r"missing\.index"):
        len(Loader(Dataset(shards.at(), index=tmp_path / "missing.index"), 8))


@pytest.mark.parametrize("shuffle", [True, "samples"])
@pytest.mark.parametrize(
    "members",
    [
        [("a.x", bytes(512)), ("a.y", b""), ("b.x", b""), ("b.y", b"")],
        [("a.x", b""), ("b.x", b""), ("c.x", bytes(512)), ("c.y", b"")],
    ],
    ids=["moved", "split"],
)
def test_a_shard_rewritten_to_the_same_size_is_noticed(tmp_path, index_of, shuffle, members):
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes([("a.x", b""), ("a.y", b""), ("b.x", bytes(512)), ("b.y", b"")]))
    index = index_of(path)
    path.write_bytes(tar_bytes(members))
    with pytest.raises(Error, match=r"a.tar, at byte \d+: .*the index is stale"):
        epoch_of(Loader(Dataset(path, index=index), 2, shuffle=shuffle))


def test_members_that_are_tars_are_read_through_an_index(tmp_path):
    inner = tar_bytes((f"inner{i}.txt", b"x") for i in range(9))
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes((f"{i}.tar", inner) for i in range(50)))
    assert steps_of(path, 8, piece_size=5000) == reference.Order(
        [path], order=2, piece_size=5000
    ).batches(8)


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_the_index_is_read_and_the_latest_is_written(tmp_path, version):
    paths, fixtures = golden_dataset(tmp_path), ROOT / "tests/fixtures"
    dataset = Dataset(paths, index=fixtures / f"golden-{version}.index")
    settings = {"seed": 1337, "lanes": 4, "piece_size": 8192}
    assert steps_of(dataset, 1, **settings) == steps_of(paths, 1, **settings)
    assert dataset.sample(71)["__key__"] == "71"
    run("index", *paths, "-o", tmp_path / "new.index")
    assert (tmp_path / "new.index").read_bytes() == (fixtures / "golden-2.index").read_bytes()


def test_an_interrupted_run_continues(large, tmp_path, nginx, index_of):
    slow = tmp_path / "slow"
    slow.touch()
    rule = f'location ~ "s-00[5-7]" {{ if (-f {slow}) {{ limit_rate 1k; }} }}'
    server = nginx(large.folder, directives=rule)
    output = tmp_path / "out.index"
    with subprocess.Popen([COMMAND, "index", large.at(server.url), "-o", output]) as first:
        parts = tmp_path / "out.index.parts"
        wait_until(lambda: len([p for p in parts.glob("*") if not p.suffix]) == 5)
        first.kill()
    assert not output.exists()
    slow.unlink()
    server.take_requests()
    run("index", large.at(server.url), "-o", output)
    assert shard_bytes(server) < 0.4 * large.total_bytes
    assert output.read_bytes() == index_of(large.at()).read_bytes()
    assert os.listdir(tmp_path) == ["out.index"]


@pytest.mark.parametrize("world_size", [3, 12])
def test_processes_share_the_work_and_their_parts_merge(
    large, tmp_path, nginx, index_of, world_size
):
    server = nginx(large.folder)
    command = [COMMAND, "index", large.at(server.url), "-o", tmp_path / "out.index"]
    ranks = [
        subprocess.Popen(command, env=os.environ | {"RANK": str(r), "WORLD_SIZE": str(world_size)})
        for r in range(world_size)
    ]
    assert [rank.wait() for rank in ranks] == [0] * world_size
    assert shard_bytes(server) < 1.01 * large.total_bytes
    assert (tmp_path / "out.index").read_bytes() == index_of(large.at()).read_bytes()
    assert os.listdir(tmp_path) == ["out.index"]


def test_a_terminal_gets_a_progress_bar(tidy, tmp_path):
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, "index", tidy.at(), "-o", tmp_path / "i"], stderr=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = terminal.read(4096).decode()
    assert "[    " in shown and "203 samples in 3 shards" in shown


def test_the_command_refuses_what_would_lose_data(tidy, tmp_path):
    shard = shutil.copy(tidy.paths[0], tmp_path)
    assert "-o FILE" in run("index", tidy.at(), status=2)
    assert "is no index, so it is left alone" in run("index", tidy.at(), "-o", shard, status=2)
    assert "cannot make" in run("index", tidy.at(), "-o", tmp_path / "no/i", status=1)
    os.truncate(shard, 20_000)
    assert "s-000.tar" in run("index", shard, "-o", tmp_path / "i", status=1)
    assert not (tmp_path / "i").exists()


def count_files(shards, counts):
    names = [path.name for path in shards.paths]
    pairs = dict(zip(names, counts, strict=True))
    sizes = [path.stat().st_size for path in shards.paths]
    listed = zip(names, counts, sizes, strict=True)
    return {
        "wids": {
            "list.json": {
                "wids_version": 1,
                "shardlist": [{"url": u, "nsamples": n, "filesize": s} for u, n, s in listed],
            }
        },
        "timm": {
            "_info.json": {
                "splits": {
                    "validation": {"filenames": ["v.tar"], "shard_lengths": [9]},
                    "train": {"filenames": names, "shard_lengths": counts},
                }
            }
        },
        "open_clip": {"sizes.json": pairs | {"other.tar": "5"}},
        "energon": {
            ".info.json": {
                "shard_counts": {f"elsewhere/{name}": 1 for name in names}
                | {f"{shards.folder.name}/{name}": count for name, count in pairs.items()}
            }
        },
        "img2dataset": {
            name.replace(".tar", "_stats.json"): {"count": count + 7, "successes": count}
            for name, count in pairs.items()
        },
    }


def test_counts_that_are_not_utf8_are_refused(tidy, tmp_path):
    (tmp_path / "sizes.json").write_text('{"s-000.tar": 90}', "utf-16")
    message = run("ls", tidy.at(), "--index", tmp_path / "sizes.json", status=1)
    assert "sizes.json" in message and "line 1 is not UTF-8 text" in message


@pytest.mark.parametrize("maker", ["wids", "timm", "open_clip", "energon", "img2dataset"])
def test_files_with_counts_give_len_without_a_scan(tidy, tmp_path, maker, server_socket):
    files = count_files(tidy, [90, 13, 100])[maker]
    for (name, content), encoding in zip(
        files.items(), ["utf-8-sig", "utf-8", "utf-8"], strict=False
    ):
        (tmp_path / name).write_text(json.dumps(content, indent=1), encoding)
    index = "s-{000..002}_stats.json" if maker == "img2dataset" else name
    loader = Loader(Dataset(tidy.at(), index=tmp_path / index), 10)
    assert len(loader) == 21 and not (server_socket.parent / "cache").exists()
    tidy.check(loader)


@pytest.mark.parametrize("last", [1, 97, 99, 101, 107, 500])
@pytest.mark.parametrize("tail", ["pad", "drop"])
def test_wrong_counts_are_an_error_no_later_than_the_last_step(tidy, tmp_path, last, tail):
    (tmp_path / "sizes.json").write_text(
        json.dumps(count_files(tidy, [90, 13, last])["open_clip"]["sizes.json"])
    )
    loader = Loader(Dataset(tidy.at(), index=tmp_path / "sizes.json"), 10, tail=tail, lanes=2)
    with pytest.raises(Error, match=f"sizes.json: the counts are stale.* add up to {103 + last}"):
        list(itertools.islice(loader, len(loader)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"s-000.tar": 1}', "no count for s-001.tar"),
        ('{"s-000.tar": -1}', "the count of 's-000.tar' is missing, or no whole number"),
        ('{"shardlist": [{"url": "s-000.tar", "nsamples": 90, "filesize": 5}]}', "is stale"),
        ('{"successes": 5}', "must be named after its shard"),
        ("[1, 2", "neither an index"),
    ],
)
def test_unusable_counts_are_named(tidy, tmp_path, content, message):
    (tmp_path / "counts.json").write_text(content)
    with pytest.raises(Error, match=rf"counts.json: .*{message}"):
        len(Loader(Dataset(tidy.at(), index=tmp_path / "counts.json"), 10))


def test_the_sizes_of_many_shards_are_cached_until_one_changes(tmp_path, nginx):
    def write(name, samples):
        (tmp_path / name).unlink(missing_ok=True)
        (tmp_path / name).write_bytes(tar_bytes((f"{i}.a", b"") for i in range(samples)))

    def total_bytes_and_requests():
        with Loader(f"{server.url}/{{0..4095}}.tar", 64, memory=next(memories)) as loader:
            return loader.state_dict()["total_bytes"] // 512, len(server.take_requests())

    write("one", 1)
    for i in range(4096):
        (tmp_path / f"{i}.tar").symlink_to("one")
    server, memories = nginx(tmp_path), itertools.count(2**26)
    assert total_bytes_and_requests() == (3 * 4096, 4097 + 16 * 3 + 10)  # fingerprints and probes

    write("3.tar", 2)
    assert total_bytes_and_requests()[0] == 3 * 4096 + 1
    write("3000.tar", 2)
    with Loader(f"{server.url}/{{0..4095}}.tar", 1, shuffle=False) as loader:
        assert loader.state_dict()["total_bytes"] // 512 == 3 * 4096 + 1  # from the cache
        with pytest.raises(Error, match=r"3000.tar.*changed"):
            wait_until(lambda: not list(itertools.islice(loader, 2)))  # it never reads that one
    assert total_bytes_and_requests()[0] == 3 * 4096 + 2


@pytest.mark.release_only
def test_a_long_wait_for_sizes_reports_its_progress(tidy, faulty, caplog):
    server = faulty(tidy.folder, "--latency 600")
    Loader([f"{server.url}/s-001.tar"] * 21, 1, max_requests=1, piece_size="1MiB").state_dict()
    assert "waiting for the shards' sizes (" in caplog.text and " of 21 have" in caplog.text


def test_writing_the_same_index_again_does_no_harm_to_a_running_job(tidy, index_of):
    index = index_of(tidy.at())
    dataset = Dataset(tidy.at(), index=index)
    assert dataset.sample(0)["cls"] == b"0"
    run("index", tidy.at(), "-o", index)
    assert dataset.sample(202)["cls"] == b"202"


def test_counts_of_shards_with_one_name_in_several_folders(tmp_path):
    for folder, count in [("p", 5), ("q", 9)]:
        Shards(tmp_path / folder, [count])
        (tmp_path / folder / "s-000_stats.json").write_text(json.dumps({"successes": count}))
    base = f"{tmp_path}/{{p,q}}/s-000"
    assert len(Loader(Dataset(f"{base}.tar", index=f"{base}_stats.json"), 1)) == 14


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("shuffle", [True, "shards"])
def test_a_field_that_no_sample_has_is_an_error_on_all_ranks(small, index_of, indexed, shuffle):
    index = index_of(small.at()) if indexed else None
    dataset = Dataset(small.at(), index=index, fields="jgp", on_missing_field="skip")
    settings = {"epoch_size": 64, "world_size": 2, "shuffle": shuffle}
    for loader in [Loader(dataset, 4, rank=rank, **settings) for rank in range(2)]:
        with pytest.raises(Error, match="no sample has all of the required fields"):
            next(iter(loader))
