"""Real trainer processes, and the life of the server."""

import itertools
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

import shardfeed
from shardfeed import Loader
from tests.support import processes, reference
from tests.support.processes import reports, start_python, start_trainer, status, wait_until
from tests.support.shards import epoch_of, flat

# Windows of 8 lanes fit twice, and the dataset does not fit.
TIGHT = {"lanes": 8, "piece_size": "1MiB", "memory": "24MiB"}


def as_json(value):
    return json.loads(json.dumps(value))


@pytest.mark.release_only
@pytest.mark.halved
def test_four_ranks_under_torchrun(large, nginx, reactor, tmp_path):
    url = large.at(nginx(large.folder).url)
    launcher = f"{processes.TORCHRUN} 4"
    settings = json.dumps({"batch_size": 21, "seed": 1337})
    job = start_python(
        *launcher.split(),
        *processes.TRAINER,
        *(url, settings, tmp_path),
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
    )
    assert reports(job) == []
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(4)]
    order = reference.Order(large.paths, order=2, seed=1337)
    for rank, report in enumerate(ranks):
        assert report["steps"] == as_json(order.batches(21, rank=rank, world_size=4))
    assert len({(report["server_pid"], report["io"]) for report in ranks}) == 1
    assert max(report["bytes_fetched"] for report in ranks) <= 1.10 * large.total_bytes


def test_the_server_starts_by_itself_and_leaves_nothing_behind(small, server_socket):
    with Loader(small.at(), 8) as first, Loader(small.at(), 8, seed=1) as second:
        pid = first.stats()["server_pid"]
        assert second.stats()["server_pid"] == pid
        assert os.getsid(pid) != os.getsid(0)
        assert server_socket.stat().st_mode & 0o077 == 0
        next(iter(first))
        maps = Path("/proc/self/maps").read_text().splitlines()
        assert {line.split()[1] for line in maps if "shardfeed-arena" in line} == {"r--s"}
    wait_until(lambda: not status(pid))
    # The cache exists if the server has had the time to count a whole pass.
    assert {path.name for path in server_socket.parent.iterdir()} <= {"cache"}


def test_the_server_does_not_wait_for_ever_for_ranks_that_never_come(small):
    with Loader(small.at(), 8, rank=0, world_size=4) as loader:
        next(iter(loader))
        pid = loader.stats()["server_pid"]
    wait_until(lambda: not status(pid))


def test_the_server_leaves_after_an_error_too(server_socket):
    loader = Loader("/no/such/shard.tar", 8)
    pid = loader.stats()["server_pid"]
    with pytest.raises(shardfeed.Error):
        epoch_of(loader)
    wait_until(lambda: not status(pid))


def test_the_server_keeps_no_descriptor_of_its_starter(small):
    read_end, write_end = os.pipe()
    os.set_inheritable(write_end, True)
    with Loader(small.at(), 8), os.fdopen(read_end) as pipe:
        os.close(write_end)
        assert pipe.read() == ""


def test_a_socket_path_too_long_for_an_address(small, server_socket, monkeypatch):
    folder = server_socket.parent / ("x" * 150)
    folder.mkdir()
    monkeypatch.setenv("SHARDFEED_SERVER", str(folder / "socket"))
    small.check(Loader(small.at(), 64))


def test_a_file_at_the_sockets_path_is_left_alone(small, server_socket):
    server_socket.write_text("precious")
    with pytest.raises(shardfeed.Error, match="is no socket"):
        Loader(small.at(), 8)
    assert server_socket.read_text() == "precious"


def test_an_idle_server_makes_way_for_another_reactor(small, reactor, monkeypatch):
    for wanted in (reactor, "epoll", reactor):
        monkeypatch.setenv("SHARDFEED_IO", wanted)
        (report,) = reports(start_trainer(small.at(), batch_size=500))
        assert report["io"] == wanted


# What Docker's default profile does: io_uring_setup fails with EPERM, in children too.
BLOCK_IO_URING = f"""
import ctypes, runpy, struct
rules = ctypes.create_string_buffer(struct.pack(
    "HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, {processes.IO_URING_SETUP},
    6, 0, 0, 0x50001, 6, 0, 0, 0x7FFF0000))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0  # no new privileges
assert prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(rules)), 0, 0) == 0
runpy.run_module("tests.support.trainer", run_name="__main__")
"""


def test_epoll_takes_over_where_io_uring_is_blocked(small, nginx):
    url = small.at(nginx(small.folder).url)
    (report,) = reports(start_python("-c", BLOCK_IO_URING, url, '{"batch_size": 64}'))
    assert report["io"] == "epoll"
    assert len(flat(report["steps"])) == len(small.samples)


@pytest.mark.release_only
def test_a_stopped_server_is_an_error_not_a_hang(small):
    loader = Loader(small.at(), 8, stall_timeout=1)
    pid = loader.stats()["server_pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(shardfeed.Error, match="has not responded"):
            epoch_of(loader)
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_rank_that_stands_still_neither_blocks_the_others_nor_loses_samples(large):
    loaders = [Loader(large.at(), 16, rank=rank, world_size=2, **TIGHT) for rank in range(2)]
    slow = iter(loaders[1])
    batches = [next(slow), *loaders[0], *slow]
    large.check(batches)
    assert loaders[0].stats()["memory_bytes"] <= 24 * 2**20


def test_ranks_in_step_share_their_reads_within_a_tight_memory(large):
    loaders = [Loader(large.at(), 8, rank=rank, world_size=4, **TIGHT) for rank in range(4)]
    epochs = 4
    for _ in range(epochs):
        large.check(flat(zip(*loaders, strict=True)))
    # Pieces this small overlap by 7%, and the fifth epoch is being read ahead.
    assert loaders[0].stats()["bytes_fetched"] <= (1.09 * epochs + 0.15) * large.total_bytes


def settled_bytes(loader):
    """Wait until the server has stopped fetching."""

    def is_quiet():
        before = loader.stats()["bytes_fetched"]
        time.sleep(0.3)
        return loader.stats()["bytes_fetched"] == before

    wait_until(is_quiet)
    return loader.stats()["bytes_fetched"]


def test_loaders_left_open_cause_no_traffic(large):
    settings = {**TIGHT, "memory": "12MiB"}
    first, second, leader = (Loader(large.at(), 8, **settings) for _ in range(3))
    next(iter(first))
    next(iter(second))
    assert len(list(itertools.islice(leader, 100))) == 100
    time.sleep(2.1)  # until the two count as abandoned
    first.close()
    assert settled_bytes(leader) < 2 * large.total_bytes


def test_a_loader_left_open_further_on_gives_up_its_memory(large):
    ahead, behind = (Loader(large.at(), 8, **{**TIGHT, "memory": "14MiB"}) for _ in range(2))
    large.check(ahead)
    time.sleep(2.1)
    before = ahead.stats()["requests"]
    large.check(behind)
    assert behind.stats()["requests"] - before < len(large.samples) / 2


@pytest.mark.release_only
@pytest.mark.parametrize("copies", [1, 10])
def test_the_server_stays_within_memory(large, nginx, copies):
    urls = [large.at(nginx(large.folder).url)] * copies
    with Loader(urls, 64, lanes=8, memory="96MiB") as loader:
        assert sum(len(batch["__key__"]) for batch in loader) == copies * len(large.samples)
        assert processes.peak_memory_bytes(loader.stats()["server_pid"]) <= (96 + 64) * 2**20


def test_the_server_sleeps_when_there_is_nothing_to_do(large, nginx, reactor):
    with Loader(large.at(nginx(large.folder).url), 8, **TIGHT) as loader:
        next(iter(loader))
        pid = loader.stats()["server_pid"]

        def slept_undisturbed():
            before = status(pid)
            time.sleep(0.5)
            after = status(pid)
            switches = "voluntary_ctxt_switches"
            return before[switches] == after[switches] and after["State"].startswith("S")

        wait_until(slept_undisturbed)


WAITER = """
import sys, shardfeed
batches = iter(shardfeed.Loader(sys.argv[1], 8))
print("waiting", flush=True)
next(batches)
"""


def test_a_waiting_trainer_sleeps_and_ctrl_c_ends_it(small, faulty, server_socket):
    url = small.at(faulty(small.folder, "--latency 100000").url)
    trainer = start_python(
        *("-c", WAITER, url),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert trainer.stdout.readline() == "waiting\n"
    wait_until(lambda: status(trainer.pid)["State"].startswith("S"))
    trainer.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in trainer.communicate(timeout=20)[1]
    wait_until(lambda: not processes.servers_at(server_socket.parent))


FORKER = """
import os, sys, shardfeed
loader = shardfeed.Loader(sys.argv[1], 100)
expected = list(shardfeed.Loader(sys.argv[1], 100))
if os.fork() == 0:
    same = list(iter(loader)) == expected
    loader.close()
    os._exit(not same)
assert os.wait()[1] == 0 and list(iter(loader)) == expected
print(loader.stats()["server_pid"], flush=True)
if os.fork() == 0:
    sys.stdin.read()  # holds copies of the parent's sockets
os._exit(0)
"""


def test_forked_children_disturb_neither_their_parent_nor_the_servers_exit(small):
    with start_python("-c", FORKER, small.at(), stdin=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        wait_until(lambda: not status(pid))


def test_a_client_that_sends_garbage_harms_no_one(small, server_socket):
    with Loader(small.at(), 64) as loader:
        for garbage in (b"GET / HTTP/1.1\r\n\r\n", b"\1\0\1\0\x80\0\0\0" + b"\xff" * 128):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(server_socket))
                client.sendall(garbage)
                assert client.recv(4096)  # a refusal
        small.check(loader)
