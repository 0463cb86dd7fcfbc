"""States and indexes against shards that have the same names and sizes, but other content."""

import gzip
import itertools
import json
import os
import shutil
import subprocess
import tarfile

import pytest

from shardfeed import Dataset, Error, Loader, Mix
from tests.support.orders import all_of, error_of
from tests.support.processes import ROOT
from tests.support.shards import Shards, flat, golden_dataset, keys_of, tar_bytes

OTHER_CONTENT = "has the same name and size, but other content"


def tokens(folder, seed, counts=(40, 40, 40)):
    """Every seed gives the same names, sizes and headers."""
    return Shards(folder, counts, sizes=(2048, 2048), seed=seed, with_class=False)


def state_of(source, **settings):
    with Loader(source, 4, **settings) as loader:
        assert len(list(itertools.islice(loader, 3))) == 3
        return json.loads(json.dumps(loader.state_dict()))


def load(source, state, **settings):
    with Loader(source, 4, **settings) as loader:
        loader.load_state_dict(state)
        assert loader.state_dict()["position"] == state["position"]


@pytest.fixture(params=["file", "http", "no Range", "pipe"])
def place(request, nginx, faulty):
    """Gives the URL of shards by one way to reach them."""
    return {
        "file": lambda shards: shards.at(),
        "http": lambda shards: shards.at(nginx(shards.folder).url),
        "no Range": lambda shards: shards.at(faulty(shards.folder, "--no-range").url),
        "pipe": lambda shards: f"pipe:cat {shards.at()}",
    }[request.param]


def test_a_mirror_is_accepted_and_regenerated_shards_are_not(tmp_path, place, index_of):
    url = place(tokens(tmp_path / "old", 0))
    state, index = state_of(url), index_of(url)
    mirror, regenerated = tokens(tmp_path / "mirror", 0), tokens(tmp_path / "new", 1)
    for path in mirror.paths:
        os.utime(path, (5, 5))
    load(place(mirror), state)
    mirror.check(all_of(Dataset(place(mirror), index=index)))

    url = place(regenerated)
    with pytest.raises(Error, match=rf"s-000\.tar {OTHER_CONTENT}"):
        load(url, state)
    load(url, state | {"fingerprints": None})
    for on_error in ["raise", "skip"]:
        assert "the index is stale" in error_of(Dataset(url, index=index), on_error=on_error)


def test_a_state_from_files_serves_a_server_without_range(tmp_path, faulty):
    shards = tokens(tmp_path, 0)
    url = shards.at(faulty(tmp_path, "--no-range").url)
    load(url, state_of(shards.at()))
    load(shards.at(), state_of(url))


@pytest.mark.parametrize("sample", [0, 20, 39], ids=["head", "middle", "tail"])
@pytest.mark.parametrize("compressed", [False, True])
def test_each_place_of_each_shard_counts(tmp_path, index_of, sample, compressed):
    def write(data):
        shards.paths[1].write_bytes(gzip.compress(data, 0, mtime=0) if compressed else data)

    shards = tokens(tmp_path, 0)
    whole, data = shards.paths[1].read_bytes(), shards.samples[f"{40 + sample:06d}"]["bin"]
    write(whole)
    state, index = state_of(shards.at()), index_of(shards.at())
    write(whole.replace(data, data[::-1]))
    with pytest.raises(Error, match=rf"s-001\.tar {OTHER_CONTENT}"):
        load(shards.at(), state)
    with pytest.raises(Error, match=r"s-001\.tar, at byte \d+: .*the index is stale"):
        len(Loader(Dataset(shards.at(), index=index), 4))


def test_every_source_of_a_mix_counts(tmp_path):
    sources = [tokens(tmp_path / str(i), i, [20, 20]) for i in range(6)]
    mix = Mix([shards.at() for shards in sources], [1] * 6)
    state = state_of(mix, epoch_size=100)
    tokens(tmp_path / "5", 9, [20, 20])
    with pytest.raises(Error, match=rf"5/s-000\.tar {OTHER_CONTENT}"):
        load(mix, state, epoch_size=100)


@pytest.mark.parametrize("shuffle", [True, "samples"])
def test_an_index_checks_every_shard_before_its_first_sample(tmp_path, index_of, shuffle):
    shards = tokens(tmp_path / "old", 0, [3] * 40)
    dataset = Dataset(shards.at(), index=index_of(shards.at()))
    shutil.copy(tokens(tmp_path / "new", 1, [3] * 40).paths[1], shards.folder)
    got = []
    with Loader(dataset, 1, shuffle=shuffle) as loader:
        assert len(loader) == 120  # the start looks at other shards
        with pytest.raises(Error, match=r"s-001\.tar, at byte 0: .*the index is stale"):
            got.extend(iter(loader))
    assert not {"000003", "000004", "000005"} & set(flat(keys_of(got)))


def append_with_tar(path, blocking):
    size = path.stat().st_size
    (path.parent / "late.bin").write_bytes(b"late")
    subprocess.run(
        ["tar", "-rb", str(blocking), "-f", path, "late.bin"], cwd=path.parent, check=True
    )
    assert path.stat().st_size == size


def padded(folder, shard_count, blocking):
    shards = tokens(folder, 0, [6] * shard_count)
    for path in shards.paths:
        os.truncate(path, path.stat().st_size + -path.stat().st_size % (512 * blocking))
    return shards


@pytest.mark.parametrize("blocking", [20, 256])
def test_an_index_notices_what_tar_appends_in_the_padding(tmp_path, place, index_of, blocking):
    shards = padded(tmp_path, 20, blocking)
    url = place(shards)
    dataset = Dataset(url, index=index_of(url))
    append_with_tar(shards.paths[4], blocking)  # which is none of those that the start looks at
    for on_error in ["raise", "skip"]:
        message = error_of(dataset, on_error=on_error)
        assert "s-004.tar" in message and "now has further members" in message


def test_a_state_notices_it_too(tmp_path):
    shards = padded(tmp_path, 3, 20)
    state = state_of(shards.at(), piece_size=50_000)
    append_with_tar(shards.paths[1], 20)
    with pytest.raises(Error, match=OTHER_CONTENT):
        load(shards.at(), state, piece_size=50_000)


def test_what_follows_the_last_sample_is_not_taken_for_appended(tmp_path, index_of):
    members = tar_bytes([("a.x", b"1"), ("README", b"about")])[:-1024]
    path = tmp_path / "a.tar"
    for end in [b"", tarfile.TarInfo.create_pax_global_header({"a": "b"})]:
        path.write_bytes(members + end + bytes(1024))
        assert keys_of(all_of(Dataset(path, index=index_of(path)))) == [["a"]]


def test_a_state_outlasts_the_repair_of_an_interrupted_download(tmp_path):
    shards = tokens(tmp_path, 0)
    whole = shards.paths[2].read_bytes()
    shards.paths[2].write_bytes(whole[:30_000].ljust(len(whole), b"\0"))
    state = state_of(shards.at(), shuffle=False)
    shards.paths[2].write_bytes(whole)
    load(shards.at(), state, shuffle=False)


def test_the_start_reads_no_more_for_many_shards(tmp_path, nginx, index_of):
    tokens(tmp_path, 0, [40])
    for i in range(300):
        (tmp_path / f"{i}.tar").symlink_to("s-000.tar")
    server = nginx(tmp_path)
    index = index_of(f"{tmp_path}/{{0..299}}.tar")
    Loader(Dataset(f"{server.url}/{{0..299}}.tar", index=index), 4).state_dict()
    beyond_probes = [r.body_bytes for r in server.take_requests() if r.body_bytes != 512]
    assert len(beyond_probes) == 16 * 3 and sum(beyond_probes) == 16 * 20 * 1024


@pytest.mark.parametrize("remote", [False, True])
def test_a_cached_index_follows_a_shard_that_keeps_its_date(tmp_path, nginx, remote):
    shards = padded(tmp_path, 3 if remote else 20, 20)
    url, path = shards.at(remote and nginx(tmp_path).url), shards.paths[1 if remote else 4]
    lengths = []
    for memory in ["20MiB", "21MiB"]:
        os.utime(path, (5, 5))
        lengths.append(len(Loader(url, 1, memory=memory)))
        append_with_tar(path, 20)
    assert lengths == [len(shards.samples), len(shards.samples) + 1]


def test_the_hashes_are_those_that_the_docs_describe(tmp_path):
    def place_hash(data):
        value = 0xCBF29CE484222325
        for byte in data:
            value = (value ^ byte) * 0x100000001B3 % 2**64
        return f"{(value >> 32 ^ value) % 2**32 | 1 if len(set(data)) > 1 else 0:08x}"

    entries = []
    for number, path in enumerate(golden_dataset(tmp_path)):
        data = path.read_bytes()
        middle, tail = len(data) // 1024 * 512, -(-max(len(data) - 12288, 0) // 512) * 512
        places = [data[:4096], data[middle : middle + 4096], data[tail:]]
        entries.append(f"{number}:" + "".join(map(place_hash, places)))
    state = json.loads((ROOT / "tests/fixtures/state-2.json").read_text())
    assert state["fingerprints"] == " ".join(entries)
