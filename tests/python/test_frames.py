"""Resuming compressed shards from the start of a frame."""

import itertools
import json
import logging
import os
import random
import re
import shutil
import subprocess
import tempfile
from unittest import mock

import pytest

import shardfeed
from shardfeed import Dataset, Error, Loader
from tests.support.processes import ROOT, run
from tests.support.shards import Shards, epoch_of, flat, keys_of

MIB = 2**20
ENDINGS = {"gzip -1": "gz", "zstd": "zst", "bzip2 -1": "bz2", "xz -0": "xz", "lz4": "lz4"}
SETTINGS = {"order": 2, "lanes": 2, "piece_size": 600_000}
STEP = 75  # of 100


def compress(tool, data, frame_bytes=None):
    size = frame_bytes or len(data)
    command = [*tool.split(), "-c"]
    return b"".join(
        subprocess.run(command, input=data[at : at + size], capture_output=True, check=True).stdout
        for at in range(0, len(data), size)
    )


def in_frames(shards, folder, tool="zstd", frame_bytes=700_001):
    ending = f".{ENDINGS[tool]}"
    for path in shards.paths:
        (folder / (path.name + ending)).write_bytes(compress(tool, path.read_bytes(), frame_bytes))
    return shards.at(folder) + ending


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Two shards of 8 MB that hardly compress."""
    return Shards(tmp_path_factory.mktemp("two"), [400, 400], sizes=(12_000, 24_000))


@pytest.fixture(scope="module")
def zstd(two, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zstd")
    in_frames(two, folder)
    return folder


def state_and_rest(source, **settings):
    with Loader(source, 8, **SETTINGS | settings) as loader:
        batches = iter(loader)
        list(itertools.islice(batches, STEP))
        return json.loads(json.dumps(loader.state_dict())), list(batches)


def resume(source, state, steps=None, cache=None, **settings):
    """By default with a new cache folder, so that the loader knows nothing that the saver found."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as new,
        mock.patch.dict(os.environ, SHARDFEED_CACHE=cache or new),
        Loader(source, 8, **SETTINGS | settings) as loader,
    ):
        loader.load_state_dict(state)
        return list(itertools.islice(loader, steps))


def bytes_served(server):
    return sum(request.body_bytes for request in server.take_requests())


def frames_in(state):
    cursors = [[int(n) for n in cursor.split(":")] for cursor in state["cursors"].split()]
    return [cursor[4:] for cursor in cursors if len(cursor) > 4]


def with_frames(state, change):
    def changed(cursor):
        numbers = [int(n) for n in cursor.split(":")]
        return ":".join(map(str, numbers[:4] + (change(*numbers[4:]) if numbers[4:] else [])))

    return state | {"cursors": " ".join(map(changed, state["cursors"].split()))}


@pytest.mark.parametrize("tool", ENDINGS)
def test_a_resume_does_not_read_the_earlier_frames(tmp_path, tool):
    shards = Shards(tmp_path, [800], sizes=(0, 500))
    url = in_frames(shards, tmp_path, tool, frame_bytes=110_001)
    state, rest = state_and_rest(url, piece_size=50_000)
    [(stored, _, _)] = frames_in(state)
    with open(tmp_path / f"s-000.tar.{ENDINGS[tool]}", "r+b") as file:
        file.seek(stored - 3000)
        file.write(bytes(2000))
    assert resume(url, state, piece_size=50_000) == rest
    with pytest.raises(Error, match=r"damaged|truncated"):
        resume(url, with_frames(state, lambda *_: []), piece_size=50_000)


@pytest.mark.parametrize("order", [1, 2])
def test_a_resume_fetches_little(two, zstd, nginx, order):
    server = nginx(zstd)
    url = two.at(server.url) + ".zst"
    state, rest = state_and_rest(url, order=order)
    assert len(frames_in(state)) == 2
    server.take_requests()
    assert resume(url, state, 1, order=order) == rest[:1]
    assert bytes_served(server) < 0.4 * two.total_bytes
    without = with_frames(state, lambda *_: [])
    assert resume(url, without, 1, order=order) == rest[:1]
    assert bytes_served(server) > 0.7 * two.total_bytes


@pytest.mark.parametrize(
    "change",
    [
        lambda stored, decoded, check: [stored, decoded - 512, check],
        lambda stored, decoded, check: [stored + 1, decoded, check],
        lambda stored, decoded, check: [stored, decoded, check ^ 1],
        lambda stored, decoded, check: [stored + 2**30, decoded, check],
        lambda stored, decoded, check: [2**64 - 1, decoded, check],
        lambda stored, decoded, check: [stored, 2**64 - 1, check],
        lambda stored, decoded, check: [1, 1, 0],
    ],
)
def test_a_wrong_frame_changes_nothing(two, zstd, change):
    for source in [two.at(zstd) + ".zst", [f"pipe:cat {path}" for path in sorted(zstd.iterdir())]]:
        state, rest = state_and_rest(source)
        assert frames_in(state)
        assert resume(source, with_frames(state, change)) == rest


def test_a_stale_frame_changes_nothing(two, tmp_path):
    """A state knows no size of a pipe, so the pipes' output may be compressed anew."""
    in_frames(two, tmp_path)
    pipes = [f"pipe:cat {path}" for path in sorted(tmp_path.iterdir())]
    state, rest = state_and_rest(pipes)
    assert frames_in(state)
    in_frames(two, tmp_path, frame_bytes=699_489)
    assert resume(pipes, state | {"fingerprints": None}) == rest


def test_pipes_servers_without_range_and_the_cache(two, zstd, nginx):
    server = nginx(zstd)
    for source, settings in [
        ([f"pipe:cat {path}" for path in sorted(zstd.iterdir())], {}),
        (two.at(nginx(zstd, directives="max_ranges 0;").url) + ".zst", {}),
        (two.at(server.url) + ".zst", {"cache_size": "100MiB"}),
    ]:
        state, rest = state_and_rest(source, **settings)
        assert len(frames_in(state)) == 2
        cache = os.environ["SHARDFEED_CACHE"]
        assert resume(source, state, cache=cache, memory="63MiB", **settings) == rest


def test_the_state_does_not_depend_on_memory_ranks_an_index_or_an_earlier_resume(
    two, zstd, index_of
):
    url = two.at(zstd) + ".zst"
    indexed = Dataset(url, index=index_of(url))

    def states(source, batch_size=8, start=None, **settings):
        with Loader(source, batch_size, **SETTINGS, **settings) as loader:
            if start:
                loader.load_state_dict(start)
            return [loader.state_dict() for _ in loader]

    expected = states(url)
    assert len({json.dumps(frames_in(state)) for state in expected}) > 5
    assert states(url, memory="2MiB") == expected
    assert states(url, on_error="skip") == expected
    assert states(indexed) == expected
    assert states(indexed, 2, rank=3, world_size=4) == expected
    assert states(url, start=expected[40], memory="64MiB") == expected[41:]


def test_a_seek_with_an_index_starts_at_a_frame(two, zstd, nginx, index_of):
    server = nginx(zstd)
    _, rest = state_and_rest(two.at(zstd) + ".zst")
    dataset = Dataset(two.at(server.url) + ".zst", index=index_of(two.at(zstd) + ".zst"))
    with Loader(dataset, 8, **SETTINGS) as loader:
        loader.seek(8 * STEP)
        assert next(iter(loader)) == rest[0]
    assert bytes_served(server) < 0.4 * two.total_bytes


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_skipping_finds_the_same_damage_with_and_without_frames(two, zstd, tmp_path, share):
    shutil.copytree(zstd, tmp_path / "copy")
    url = two.at(tmp_path / "copy") + ".zst"
    path = tmp_path / "copy/s-001.tar.zst"
    data = bytearray(path.read_bytes())
    data[int(len(data) * share)] ^= 0x10
    path.write_bytes(data)
    with Loader(url, 8, **SETTINGS, on_error="skip") as loader:
        steps = [(batch, loader.state_dict()) for batch in loader]
    assert 50 < len(steps) < 100
    state, rest = steps[-16][1], [batch for batch, _ in steps[-15:]]
    assert frames_in(state)
    assert resume(url, state, on_error="skip") == rest


def test_pack_writes_frames_that_zstd_reads(large, tmp_path):
    run("pack", large.paths[0], "-o", tmp_path / "p-%d.tar")
    run("pack", large.paths[0], "-o", tmp_path / "z-%d.tar.zst")
    tar = (tmp_path / "p-0.tar").read_bytes()
    assert subprocess.check_output(["zstd", "-dc", tmp_path / "z-0.tar.zst"]) == tar
    listing = subprocess.check_output(["zstd", "-lv", tmp_path / "z-0.tar.zst"], text=True)
    assert f"Zstandard Frames: {-(-len(tar) // (4 * MIB))}\n" in listing and "XXH64" in listing


def many_frames_samples():
    """What tests/fixtures/packed-2.tar.zst was written from."""
    return [{"__key__": f"{i:02d}", "bin": bytes([i]) * 500_000} for i in range(20)]


def test_a_packed_shard_and_its_index_keep_their_frames():
    fixtures = ROOT / "tests/fixtures"
    expected = [([s["__key__"]], [s["bin"]]) for s in many_frames_samples()]
    settings = {"order": 2, "shuffle": False, "memory": "8MiB"}
    for index in [None, fixtures / "packed-2.index"]:
        dataset = Dataset(fixtures / "packed-2.tar.zst", index=index)
        with Loader(dataset, 1, **settings) as loader:
            steps = [(batch, loader.state_dict()) for batch in loader]
        assert [(batch["__key__"], batch["bin"]) for batch, _ in steps] == expected
        assert frames_in(steps[-2][1]) == [[790, 8 * MIB, 3162998900]]


def test_much_decoding_is_announced_unless_frames_save_it(tmp_path, caplog):
    rng = random.Random(0)
    samples = [{"bin": rng.randbytes(100) * 10_000} for _ in range(200)]
    packed = shardfeed.write(samples, tmp_path / "packed-%d.tar.zst", shard_samples=100)
    for i, path in enumerate(packed):
        subprocess.run(
            f"zstd -dc {path} | zstd -q -o {tmp_path}/one-{i}.tar.zst", shell=True, check=True
        )
    settings = {"order": 2, "lanes": 2}
    for url, announces in [(packed, False), (f"{tmp_path}/one-{{0,1}}.tar.zst", True)]:
        with Loader(url, 4, **settings) as loader:
            keys = keys_of(itertools.islice(loader, 45))
            state = loader.state_dict()
        assert "unpacked first" not in caplog.text
        with Loader(url, 4, **settings, memory="256MiB") as loader:
            loader.load_state_dict(state)
            assert len(set(flat(keys + keys_of(epoch_of(loader))))) == 200
        found = re.search(r"about (\d+) MiB of 2 compressed shards are being unpacked", caplog.text)
        assert bool(found) == announces
    assert 150 < int(found[1]) < 175


@pytest.mark.release_only
def test_a_long_resume_reports_its_progress(two, tmp_path, nginx, monkeypatch):
    class Reported(Exception):
        pass

    def end_the_wait(record):
        if "to be unpacked up to its position" in record.getMessage():
            raise Reported(record.getMessage())
        return True

    state, _ = state_and_rest(in_frames(two, tmp_path, frame_bytes=None))
    slow = two.at(nginx(tmp_path, directives="limit_rate 200k;").url) + ".zst"
    monkeypatch.setattr(logging.getLogger("shardfeed"), "filters", [end_the_wait])
    with pytest.raises(Reported, match=r"\(\d of 1[12] MiB are done\)"):
        resume(slow, state, max_requests=1)
