"""kill -9 of the server and of other jobs. test_workers.py has that of workers."""

import contextlib
import os
import random
import signal
import subprocess
import threading

import pytest

import shardfeed
from shardfeed import Loader
from tests.support.orders import all_of
from tests.support.processes import servers_at, start_python, status, wait_until
from tests.support.shards import Shards, epoch_of, keys_of

TIGHT = {"lanes": 8, "piece_size": "1MiB", "memory": "24MiB"}


@pytest.mark.kills_server
@pytest.mark.parametrize("settings", [{}, {"shuffle": "shards"}, {"epoch_size": 3000}], ids=str)
def test_a_killed_server_is_replaced_and_the_stream_goes_on(large, caplog, settings):
    settings = {**settings, **TIGHT}
    expected = keys_of(Loader(large.at(), 16, **settings))
    got, pids = [], set()
    with Loader(large.at(), 16, **settings) as loader:
        for step, batch in enumerate(loader):
            got.append(batch["__key__"])
            if step % 30 == 0 and (pid := loader.stats()["server_pid"]) not in pids:
                pids.add(pid)
                os.kill(pid, signal.SIGKILL)
    assert got == expected
    assert len(pids) > 2
    assert "server died" in caplog.text


@pytest.mark.kills_server
def test_a_shard_replaced_while_the_server_was_dead_is_noticed(tmp_path):
    loader = Loader(Shards(tmp_path, [1000]).at(), 8, memory="1MiB")
    batches = iter(loader)
    next(batches)
    pid = loader.stats()["server_pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not status(pid))
    Shards(tmp_path, [1100])
    with pytest.raises(shardfeed.Error, match=r"s-000\.tar: changed during the run"):
        list(batches)


@pytest.mark.release_only
@pytest.mark.kills_server
@pytest.mark.parametrize("path", ["", "--chunked"], ids=["direct", "libcurl"])
@pytest.mark.halved
def test_the_server_may_be_killed_at_any_moment(small, faulty, reactor, server_socket, path):
    url = small.at(faulty(small.folder, f"--latency 3 --short-rate 0.1 {path}").url)
    settings = {"lanes": 4, "memory": "2MiB", "decode": True, "collate_fn": list}
    expected = all_of(small.at(), 16, **settings)
    rng, got, killed, done = random.Random(0), [], set(), threading.Event()

    def kill_again_and_again():
        # A loader gives up on servers that never get anywhere, so each step sees few deaths.
        deaths = {}
        while not done.wait(rng.choice([0.001, 0.01, 0.05])):
            for pid in servers_at(server_socket.parent):
                deaths[len(got)] = deaths.get(len(got), 0) + 1
                if deaths[len(got)] <= 2:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                    killed.add(pid)

    killer = threading.Thread(target=kill_again_and_again)
    killer.start()
    try:
        with Loader(url, 16, num_workers=bool(path) * 2, cache_size="1MB", **settings) as loader:
            while len(killed) < 15:
                loader.set_epoch(0)
                start = len(got)
                for batch in loader:
                    got.append(batch)
                assert got[start:] == expected
            done.set()
            killer.join()
            loader.set_epoch(0)
            assert epoch_of(loader) == expected  # so the last server leaves by itself
    finally:
        done.set()
    wait_until(lambda: not servers_at(server_socket.parent))
    assert not server_socket.exists()


HOLDER = """
import sys, shardfeed
loader = shardfeed.Loader(
    sys.argv[1], 16, rank=1, world_size=2, lanes=8, piece_size="1MiB", memory="24MiB",
    decode=True, num_workers=2)
next(iter(loader))
print(*loader.stats()["worker_pids"], flush=True)
sys.stdin.read()
"""


@pytest.mark.release_only
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_stopped_rank_harms_no_other_and_leaves_nothing(large, server_socket, number):
    settings = {"rank": 0, "world_size": 2, **TIGHT}
    expected = all_of(large.at(), 16, **{**settings, "memory": "32MiB"})
    with start_python("-c", HOLDER, large.at(), stdin=subprocess.PIPE) as other:
        try:
            workers = other.stdout.readline().split()
            with Loader(large.at(), 16, **settings) as loader:
                batches = iter(loader)
                got = [next(batches)]
                other.send_signal(number)
                assert [*got, *batches] == expected
        finally:
            other.kill()
    assert len(workers) == 2
    wait_until(lambda: not any(map(status, workers)) and not servers_at(server_socket.parent))
    assert not server_socket.exists()
