"""The server's threads and cores, and its place under a scheduler."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardfeed import Loader
from tests.support import processes
from tests.support.orders import all_of, error_of, read_and_compare
from tests.support.shards import epoch_of, tar_bytes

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


def test_a_file_that_hangs_holds_up_no_other_stream(small, nginx, tmp_path, monkeypatch, preload):
    stuck, sign, path = tmp_path / "stuck", tmp_path / "sign", tmp_path / "stuck.tar"
    path.write_bytes(tar_bytes([("a.bin", b"a")]))
    url = small.at(nginx(small.folder).url)
    preload("stuck_disk")
    monkeypatch.setenv("STUCK_WHILE", str(stuck))
    monkeypatch.setenv("STUCK_SIGN", str(sign))
    stuck.touch()
    with Loader(url, 32) as other, ThreadPoolExecutor(1) as thread:
        try:
            waiting = thread.submit(all_of, path)
            processes.wait_until(sign.is_symlink)
            small.check(epoch_of(other))
            assert not waiting.done()
        finally:
            stuck.unlink()
        assert waiting.result()[0]["bin"] == [b"a"]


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
