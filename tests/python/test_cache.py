import contextlib
import gzip
import json
import os
import random
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from shardfeed import Loader
from tests.support.orders import all_of, error_of
from tests.support.processes import COMMAND, run, wait_until
from tests.support.shards import Shards, epoch_of

SMALL = {"lanes": 4, "piece_size": "512KiB", "memory": "8MiB"}
FLAGS = ["--lanes=4", "--piece-size=512KiB", "--memory=8MiB", "--json"]


def cached_files():
    return sorted(Path(os.environ["SHARDFEED_CACHE"]).glob("shards1/*"))


def cached_bytes():
    return sum(max(path.stat().st_size, path.stat().st_blocks * 512) for path in cached_files())


def one_epoch(url, cache_size, epoch, *flags):
    """The figures of a job of its own."""
    output = run("bench", url, *FLAGS, f"--cache-size={cache_size}", f"--epoch={epoch}", *flags)
    return json.loads(output)


def fetched(*job):
    """Apart from asking each shard for its size and version."""
    return one_epoch(*job)["bytes_fetched"] - 8 * 512


@pytest.mark.parametrize("shuffle", ["true", "shards", "false", "samples"])
def test_with_room_a_second_epoch_fetches_nothing(large, nginx, shuffle):
    url = large.at(nginx(large.folder).url)
    assert fetched(url, "120MB", 0, f"--shuffle={shuffle}") > 0.99 * large.total_bytes
    assert fetched(url, "120MB", 1, f"--shuffle={shuffle}") == 0


def test_in_one_loader_too(large, nginx, reactor):
    with Loader(large.at(nginx(large.folder).url), 32, cache_size="120MB", **SMALL) as loader:
        large.check(epoch_of(loader))
        before = loader.stats()
        large.check(epoch_of(loader))
        after = loader.stats()
    assert after["bytes_fetched"] == before["bytes_fetched"] < 1.05 * large.total_bytes
    assert after["bytes_from_cache"] - before["bytes_from_cache"] > 0.9 * large.total_bytes


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_with_room_for_a_part_it_fetches_the_rest(large, nginx, share):
    url, size = large.at(nginx(large.folder).url), int(share * large.total_bytes)
    fetched(url, size, 0)
    for epoch in [1, 2]:
        figures = one_epoch(url, size, epoch)
        assert figures["bytes_from_cache"] > 0.95 * size
        # Pieces this small overlap by 14%, and timing adds a few more.
        assert figures["bytes_fetched"] < 1.3 * (large.total_bytes - size)
    assert 0.95 * size < cached_bytes() <= size


@pytest.mark.parametrize("flags", ["", "--no-range"])
def test_compressed_shards_and_servers_without_range(large, tmp_path, faulty, flags):
    for path in large.paths:
        (tmp_path / path.name).write_bytes(gzip.compress(path.read_bytes(), 0))
    url = large.at(faulty(tmp_path, flags).url)
    assert fetched(url, "120MB", 0) < 1.02 * large.total_bytes
    # Without Range, the heads for the fingerprints are fetched past the cache.
    assert fetched(url, "120MB", 1) == (8 * 4096 if flags else 0)


def test_damage_costs_a_refetch(large, nginx):
    url, rng = large.at(nginx(large.folder).url), random.Random(0)
    fetched(url, "120MB", 0)
    entries = [path for path in cached_files() if path.suffix == ".shard"]
    with entries[0].open("r+b") as file:
        for _ in range(20):
            file.seek(rng.randrange(entries[0].stat().st_size))
            file.write(b"damage")
    os.truncate(entries[1], 1_000_001)
    entries[2].unlink()
    shutil.copy(entries[4], entries[3])
    (entries[0].parent / "lock").write_bytes(b"\xff" * 8)
    large.check(all_of(url, cache_size="120MB", **SMALL))
    assert fetched(url, "120MB", 1) == 0


def test_a_rewritten_shard_is_fetched_anew(tmp_path, nginx):
    server = nginx(tmp_path)
    for seed in [0, 1]:
        shards = Shards(tmp_path, [50], sizes=(900, 900), seed=seed)
        os.utime(shards.paths[0], (seed, seed))
        shards.check(all_of(shards.at(server.url), cache_size="10MB"))


def test_a_finished_jobs_data_makes_way_and_a_running_ones_does_not(
    large, nginx, monkeypatch, server_socket
):
    one, other = (large.at(nginx(large.folder).url) for _ in range(2))
    with Loader(one, 32, cache_size="110MB", **SMALL) as running:
        epoch_of(running)
        monkeypatch.setenv("SHARDFEED_SERVER", f"{server_socket}2")
        fetched(other, "110MB", 0)
        assert fetched(one, "110MB", 1) == 0 and cached_bytes() <= 110e6
    wait_until(lambda: not [path for path in cached_files() if path.suffix == ".claim"])
    fetched(other, "110MB", 0)
    assert fetched(other, "110MB", 1) == 0 and cached_bytes() <= 110e6
    fetched(other, "30MB", 1)
    assert cached_bytes() <= 30e6


def test_each_entry_leaves_room_for_a_block_of_the_file_systems_map(tmp_path, nginx):
    """Such blocks appear at writeback, so this adds them itself and does not wait for that."""
    shards = Shards(tmp_path, [10] * 60, sizes=(9000, 9000))
    one_epoch(shards.at(nginx(tmp_path).url), "3MB", 0)
    sizes = [path.stat().st_size for path in cached_files() if path.suffix == ".shard"]
    assert 2.9e6 < sum(size + 4096 for size in sizes) <= 3e6


def test_jobs_fill_it_at_once(large, nginx, server_socket):
    url = large.at(nginx(large.folder).url)
    jobs = [
        subprocess.Popen(
            [COMMAND, "cat", url, *FLAGS[:-1], "--cache-size=60MB"],
            env=os.environ | {"SHARDFEED_SERVER": f"{server_socket}{job}"},
            stdout=open(f"{server_socket}{job}.tar", "wb"),  # noqa: SIM115
        )
        for job in range(3)
    ]
    assert [job.wait() for job in jobs] == [0] * 3
    expected = run("cat", large.at(), *FLAGS[:-1])
    assert all(Path(f"{server_socket}{job}.tar").read_bytes() == expected for job in range(3))
    assert 55e6 < cached_bytes() <= 60e6


@pytest.mark.kills_server
def test_crashes_and_a_cleared_folder(large, nginx):
    batches = []
    with Loader(large.at(nginx(large.folder).url), 32, cache_size="60MB", **SMALL) as loader:
        for batch in loader:
            batches.append(batch)
            if len(batches) % 25 == 0:
                os.kill(loader.stats()["server_pid"], signal.SIGKILL)
            if len(batches) == 60:
                shutil.rmtree(os.environ["SHARDFEED_CACHE"], ignore_errors=True)
    large.check(batches)
    assert 0 < cached_bytes() <= 60e6


def test_a_disk_that_takes_no_more(large, nginx, caplog):
    """A limit on the size of files makes writes fail as a full disk does."""
    url = large.at(nginx(large.folder).url)
    with Loader(url, 32, cache_size="120MB", **SMALL) as loader:
        batches = iter(loader)
        first = next(batches)
        assert "cannot be written" not in caplog.text
        resource.prlimit(loader.stats()["server_pid"], resource.RLIMIT_FSIZE, (3_000_000, -1))
        large.check([first, *batches])
        before = loader.stats()
        large.check(epoch_of(loader))
        after = loader.stats()
    assert caplog.text.count("cannot be written (File too large)") == 1
    # Each of the eight entries has about its first 3 MB.
    assert after["bytes_from_cache"] - before["bytes_from_cache"] > 15e6
    assert after["bytes_fetched"] - before["bytes_fetched"] > large.total_bytes / 2


def test_a_folder_that_cannot_be_written_says_so_once(tidy, nginx, monkeypatch, caplog):
    monkeypatch.setenv("SHARDFEED_CACHE", "/dev/null/cache")
    tidy.check(all_of(f"pipe:cat {tidy.at()}", cache_size="10MB"))
    tidy.check(all_of(tidy.at()))
    assert not caplog.text
    tidy.check(all_of(tidy.at(nginx(tidy.folder).url), cache_size="10MB"))
    assert caplog.text.count("/dev/null/cache cannot be written (Not a directory)") == 1
    caplog.clear()
    tidy.check(list(Loader(tidy.at(), 16, seed=1)))  # list() asks for len(), and so for an index
    assert caplog.text.count("/dev/null/cache cannot be written") == 1


def test_training_goes_on_while_the_disk_is_stuck(large, nginx, caplog, stuck_disk):
    url = large.at(nginx(large.folder).url)
    disk = stuck_disk("pwrite", "*")
    with contextlib.ExitStack() as stack:
        with disk:
            loader = stack.enter_context(Loader(url, 32, cache_size="120MB", **SMALL))
            large.check(epoch_of(loader))
            assert loader.stats()["bytes_from_cache"] == 0
        assert caplog.text.count("Writes that lag are dropped") == 1

        def cache_is_in_use():
            large.check(epoch_of(loader))
            return loader.stats()["bytes_from_cache"] > large.total_bytes / 10

        wait_until(cache_is_in_use)


def test_files_on_the_same_disk_are_not_copied(tidy):
    tidy.check(all_of(tidy.at(), cache_size="10MB"))
    assert not [path for path in cached_files() if path.suffix == ".shard"]
    assert "cache_size" in error_of(tidy.at(), cache_size="auto")
