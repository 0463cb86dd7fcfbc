"""The server's threads and cores, and its place under a scheduler."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from shardfeed import Loader
from tests.support import processes
from tests.support.orders import all_of, error_of, read_and_compare
from tests.support.shards import epoch_of

PIECES = {"lanes": 16, "piece_size": "200kB"}


def io_threads_of(loader):
    tasks = Path(f"/proc/{loader.stats()['server_pid']}/task").iterdir()
    return [(task / "comm").read_text() for task in tasks].count("shardfeed-io\n")


@pytest.mark.parametrize("threads", [0, 1, 5])
@pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
def test_any_number_of_threads_gives_the_same_batches(small, nginx, monkeypatch, threads, tls):
    monkeypatch.setenv("SHARDFEED_IO_THREADS", str(threads))
    origin = nginx(small.folder, tls=tls)
    if tls:
        monkeypatch.setenv("CURL_CA_BUNDLE", str(origin.certificate))
    with Loader(small.at(origin.url), 32, **PIECES) as loader:
        batches = epoch_of(loader)
        assert min(threads, 2) <= io_threads_of(loader) <= threads
    small.check(batches)
    assert batches == all_of(small.at(), 32, **PIECES)


def test_whole_downloads_run_on_the_threads_too(small, faulty, monkeypatch):
    """The replies break off, so they are resumed by skipping what has come."""
    monkeypatch.setenv("SHARDFEED_IO_THREADS", "2")
    origin = faulty(small.folder, "--no-range --short-rate 0.3")
    assert read_and_compare(small, origin.url, **PIECES)["retries"] > 0


def test_pipes_run_on_the_threads_too(large):
    with Loader([f"pipe:cat {path}" for path in large.paths], 32) as loader:
        large.check(epoch_of(loader))
        assert io_threads_of(loader) > 0


def test_threads_wait_out_faults_and_survive_cancelled_reads(small, faulty, monkeypatch, reactor):
    monkeypatch.setenv("SHARDFEED_IO_THREADS", "3")
    origin = faulty(small.folder, "--any-rate 0.15 --retry-after 0 --stall-seconds 0.05")
    with Loader(small.at(origin.url), 8, **PIECES) as loader:
        for seed in range(1, 4):
            with Loader(small.at(origin.url), 8, seed=seed, **PIECES) as left_early:
                next(iter(left_early))
        small.check(epoch_of(loader))
    assert read_and_compare(small, origin.url, seed=9, **PIECES)["retries"] > 0


@pytest.mark.parametrize("value", ["many", "-1", "65"])
def test_a_bad_number_of_threads_is_named(tidy, monkeypatch, value):
    monkeypatch.setenv("SHARDFEED_IO_THREADS", value)
    assert "SHARDFEED_IO_THREADS must be a number from 0 to 64" in error_of(tidy.at())


@pytest.mark.parametrize(
    ("call", "name", "source", "flags"),
    [
        ("open", "shard.tar", "file", []),
        ("pread", "shard.tar", "file", []),
        ("open", "*.tables", "http", []),
        ("open", "*.shard", "http", ["--cache-size=10MB"]),
        ("pwrite", "*", "http", ["--cache-size=10MB"]),
        ("pwrite", "*", "pipe", []),
        ("pread", "*", "pipe", []),
    ],
    ids=[
        "open",
        "read",
        "tables",
        "cache-read",
        "cache-write",
        "spool-write",
        "spool-read",
    ],
)
def test_a_file_that_hangs_holds_up_no_other_stream_even_when_its_own_closes(
    tidy, nginx, tmp_path, monkeypatch, stuck_disk, call, name, source, flags
):
    folder, log = tmp_path / "stuck", tmp_path / "log"
    folder.mkdir()
    shutil.copy(tidy.paths[0], folder / "shard.tar")
    urls = {"file": folder / "shard.tar", "pipe": f"pipe:cat {tidy.paths[0]}"}
    url = urls.get(source) or f"{nginx(folder).url}/shard.tar"
    disk = stuck_disk(call, f"*/stuck/{name}")
    monkeypatch.setenv("SHARDFEED_IO", "epoll")  # whose reads the preloaded library can see
    monkeypatch.setenv("SHARDFEED_LOG", str(log))
    with Loader(tidy.at(), 32) as other:
        tidy.check(epoch_of(other))
        monkeypatch.setenv("SHARDFEED_CACHE", str(folder / "cache"))
        with disk:
            with subprocess.Popen(["shardfeed", "bench", "--epochs=1000000", url, *flags]) as own:
                try:
                    processes.wait_until(disk.holds_a_call)
                finally:
                    own.kill()
            processes.wait_until(lambda: "stream 2 closes" in log.read_text())
            tidy.check(epoch_of(other))
            assert other.stats()["server_pid"] == int(re.search(r"\[(\d+)]", log.read_text())[1])
            assert disk.holds_a_call()


def test_a_log_that_hangs_holds_up_nothing_and_loses_no_line(
    tidy, tmp_path, monkeypatch, stuck_disk
):
    log = tmp_path / "server.log"
    disk = stuck_disk("write", log)
    monkeypatch.setenv("SHARDFEED_LOG", str(log))
    with Loader(tidy.at(), 32) as first:
        next(iter(first))
        with disk:
            tidy.check(all_of(tidy.at(), seed=1))
            processes.wait_until(disk.holds_a_call)
            assert "stream 2" not in log.read_text()
    processes.wait_until(lambda: "stream 2 closes" in log.read_text())
    assert "stream 2 opens" in log.read_text()


def test_files_are_read_where_the_file_system_cannot_tell_what_it_has_cached(
    small, stuck_disk, reactor
):
    stuck_disk("none", "")
    small.check(all_of(small.at(), 32, lanes=2))


def test_the_server_is_not_bound_to_the_core_of_the_rank_that_starts_it(tidy):
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        pytest.skip("this needs two cores")
    os.sched_setaffinity(0, [min(cores)])
    try:
        with Loader(tidy.at(), 4) as loader:
            assert os.sched_getaffinity(loader.stats()["server_pid"]) >= cores
    finally:
        os.sched_setaffinity(0, cores)
