"""What a counted pass leaves in the server and in the cache, for datasets without an index."""

import gzip
import logging
import os
import tarfile
from pathlib import Path

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.processes import run, wait_until
from tests.support.shards import Shards, epoch_of, flat, keys_of, tar_bytes

SETTINGS = {"piece_size": 100_000, "lanes": 4, "memory": "4MiB", "order": 2}


def cached(kind):
    return list(Path(os.environ["SHARDFEED_CACHE"]).glob(f"*.{kind}"))


def await_tables(count=1):
    """The server writes them in the background."""
    wait_until(lambda: len(cached("tables")) == count)
    return cached("tables")


def fetched_bytes(server):
    return sum(request.body_bytes for request in server.take_requests())


def run_epoch(source, **settings):
    """The keys of one epoch from a loader of its own, which shares no memory with earlier ones."""
    with Loader(source, 8, **{**SETTINGS, **settings}) as loader:
        return keys_of(epoch_of(loader))


@pytest.fixture
def data(tmp_path):
    """About 8 MB, which is twice the memory that the loaders here have."""
    return Shards(tmp_path / "data", [400, 0, 250, 350], sizes=(2000, 8000))


@pytest.fixture
def vast(data, nginx):
    """The server and URLs of `data` and a last shard of over 1 GiB, which is too large to be
    indexed on demand. Its only sample is followed by a hole."""
    hole = tarfile.TarInfo("hole")
    hole.size = 2**30
    with open(data.folder / "s-004.tar", "wb") as file:
        file.write(tar_bytes([("last.bin", b"")])[:-1024] + hole.tobuf())
        file.truncate(file.tell() + hole.size + 1024)
    server = nginx(data.folder)
    return server, f"{server.url}/s-{{000..004}}.tar"


@pytest.mark.parametrize("order", [1, 2])
def test_len_works_once_a_pass_has_been_counted(vast, order):
    _, urls = vast
    with Loader(urls, 8, shuffle="shards", order=order) as loader:
        with pytest.raises(TypeError, match="too large"):
            len(loader)
        with pytest.raises(TypeError, match="too large"):
            len(Dataset(urls))
        steps = len(epoch_of(loader))
        assert len(loader) == steps == 126
        assert len(Dataset(urls)) == 1001
    assert len(Loader(urls, 100, seed=5, piece_size=12345, order=order)) == 11


def test_a_count_with_skipping_also_gives_the_number_of_ids(vast):
    _, urls = vast
    skipping = {"fields": ["cls"], "on_missing_field": "skip"}
    with Loader(Dataset(urls, **skipping), 1, shuffle="shards", order=2) as loader:
        assert len(epoch_of(loader)) == 1000
    assert len(Loader(Dataset(urls, **skipping), 1)) == 1000
    assert len(Loader(urls, 1)) == len(Dataset(urls, **skipping)) == 1001


@pytest.mark.parametrize("shuffle", [True, "shards"])
@pytest.mark.parametrize("order", [1, 2])
def test_a_later_run_counts_and_seeks_without_reading(data, nginx, order, shuffle):
    server = nginx(data.folder)
    settings = {**SETTINGS, "order": order, "shuffle": shuffle}
    run_epoch(data.at(server.url), **settings, seed=1)
    await_tables()
    expected = run_epoch(data.at(), **settings, seed=2)
    server.take_requests()
    with Loader(data.at(server.url), 8, **settings, seed=2) as loader:
        assert len(loader) == len(expected)
        loader.seek(120 * 8)
        batches = iter(loader)
        first = next(batches)
        assert fetched_bytes(server) < 0.25 * data.total_bytes
        assert keys_of([first, *batches]) == expected[120:]
    assert not cached("index")


@pytest.mark.parametrize("order", [1, 2])
def test_a_later_run_fetches_no_overlap(data, nginx, order):
    server = nginx(data.folder)
    flags = ["--order", order, "--piece-size", 100_000, "--lanes", 4]
    keys = run("ls", data.at(server.url), *flags)
    assert fetched_bytes(server) > 1.1 * data.total_bytes
    await_tables()
    assert run("ls", data.at(server.url), *flags) == keys
    assert fetched_bytes(server) < 1.05 * data.total_bytes  # with what every start reads


def test_compressed_shards_are_read_alike_from_their_tables(data):
    paths = [path.with_suffix(".tgz") for path in data.paths]
    for plain, path in zip(data.paths, paths, strict=True):
        path.write_bytes(gzip.compress(plain.read_bytes(), 1))
    first = run_epoch(paths)
    await_tables()
    assert run_epoch(paths) == first


def test_other_settings_and_changed_shards_get_tables_of_their_own(data):
    run_epoch(data.at())
    run_epoch(data.at(), seed=9, lanes=8)
    await_tables()
    run_epoch(data.at(), piece_size=50_000)
    run_epoch(Dataset(data.at(), fields=["cls"], on_missing_field="skip"))
    run_epoch(data.at(), on_error="skip")
    await_tables(4)
    changed = Shards(data.folder, [10, 20, 30, 40], seed=1)
    assert sorted(flat(run_epoch(changed.at()))) == sorted(changed.samples)


def test_nothing_is_kept_of_part_of_a_pass_or_of_shards_without_a_version(data):
    with Loader(data.at(), 8, **SETTINGS) as loader:
        next(iter(loader))
    run_epoch([f"pipe:cat {path}" for path in data.paths])
    assert not cached("tables") and not cached("count1")


@pytest.mark.parametrize(
    "spoil", [lambda b: b[:-9], lambda b: b[:50] + bytes([b[50] ^ 2]) + b[51:], lambda _: b""]
)
def test_a_damaged_file_is_made_again(data, spoil):
    first = run_epoch(data.at())
    (path,) = await_tables()
    size = path.stat().st_size
    assert size < 3 * len(data.samples)
    path.write_bytes(spoiled := spoil(path.read_bytes()))
    assert run_epoch(data.at()) == first
    wait_until(lambda: path.read_bytes() != spoiled)
    assert path.stat().st_size == size


def test_skipped_damage_is_reported_again_from_the_cache(data, caplog):
    content = bytearray(data.paths[2].read_bytes())
    content[content.index(b"000500.bin")] ^= 1
    data.paths[2].write_bytes(content)
    results = []
    for _ in range(2):
        caplog.clear()
        with Loader(data.at(), 8, **SETTINGS, on_error="skip") as loader:
            results.append((keys_of(epoch_of(loader)), loader.stats()["skipped"]))
        warnings = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
        assert sum("damage in" in text and "s-002.tar" in text for text in warnings) == 1
        await_tables()
    assert "an earlier scan" in caplog.text
    assert results[0] == results[1] and results[0][1] > 0


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("ranks", [{}, {"rank": 1, "world_size": 16}], ids=["whole", "singly"])
def test_a_shard_that_contradicts_its_table_is_an_error_once(data, nginx, ranks, on_error):
    """Samples are swapped where no fingerprint lies, and the shard keeps its size and its ETag."""
    urls = data.at(nginx(data.folder).url)
    run_epoch(urls, on_error=on_error)
    await_tables()
    path = data.paths[3]
    before = path.stat()
    keys = list(data.samples)[650:]
    keys[20:60] = keys[59:19:-1]
    members = [
        (f"{key}.{name}", value) for key in keys for name, value in data.samples[key].items()
    ]
    path.write_bytes(tar_bytes(members, tarfile.PAX_FORMAT))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Error, match=r"s-003\.tar: changed since it was counted"):
        run_epoch(urls, on_error=on_error, **ranks)
    assert sorted(flat(run_epoch(urls, on_error=on_error))) == sorted(data.samples)
