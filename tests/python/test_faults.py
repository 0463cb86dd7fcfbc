"""Faults of the network and the host: those that pass change nothing, and the rest are errors."""

import itertools
import os
import threading
import time

import pytest

from shardfeed import Error, Loader
from tests.support.faultserver import FAULTS
from tests.support.orders import all_of, error_of, read_and_compare
from tests.support.processes import wait_until
from tests.support.shards import Shards, epoch_of

paths = pytest.mark.parametrize("path", ["", "--chunked"], ids=["direct", "libcurl"])
# Little is read ahead, so the host is needed all through the epoch.
TIGHT = {"lanes": 2, "piece_size": "64KiB", "memory": "1MiB"}


@paths
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.halved
def test_each_fault_on_a_fifth_of_the_requests_changes_nothing(small, faulty, reactor, path, fault):
    server = faulty(small.folder, f"--{fault}-rate 0.2 --pause-share 0.05 {path}")
    pieces = "1MiB" if fault == "quota" else "auto"  # each of those costs a second
    stats = read_and_compare(small, server.url, stall_timeout=0.3, piece_size=pieces)
    assert server.stats()["faults"][fault] > 0
    assert stats["retries"] > 0
    assert (stats["bytes_direct"] > 0) == (path == "")


@paths
@pytest.mark.parametrize("shuffle", [True, "shards"])
@pytest.mark.halved
def test_all_faults_together_change_nothing(small, faulty, reactor, path, shuffle):
    flags = f"--any-rate 0.4 --pause-share 0.05 --redirect --expire 0.5 {path}"
    server = faulty(small.folder, flags)
    assert read_and_compare(small, server.url, stall_timeout=0.3, shuffle=shuffle)["retries"] > 0


@paths
def test_a_signed_url_that_expires_in_mid_shard(small, faulty, reactor, path):
    server = faulty(small.folder, f"--redirect --expire 0.3 --latency 20 {path}")
    read_and_compare(small, server.url, **TIGHT)
    assert server.stats()["by_status"]["403"] > 0


@paths
@pytest.mark.halved
def test_an_origin_that_restarts_changes_nothing(small, faulty, reactor, path):
    server = faulty(small.folder, path)
    got = []
    with Loader(small.at(server.url), 32, **TIGHT) as loader:
        batches = iter(loader)
        for _ in range(2):
            got += itertools.islice(batches, 4)
            server.close()
            comeback = threading.Timer(0.3, server.start)
            comeback.start()
            got += itertools.islice(batches, 12)
            comeback.join()
        assert loader.stats()["retries"] > 0
    assert got == all_of(small.at(), 32, **TIGHT)


@paths
def test_a_broken_body_is_continued_not_repeated(large, faulty, path):
    server = faulty(large.folder, f"--short-rate 0.5 {path}")
    read_and_compare(large, server.url)
    assert server.stats()["faults"]["short"] > 30
    assert server.stats()["body_bytes"] <= 1.10 * large.total_bytes


@pytest.mark.parametrize("limit", ["--max-concurrent 4 --latency 20", "--rate 20/1"])
@pytest.mark.halved
def test_a_throttled_host_gets_its_pause(small, faulty, reactor, limit):
    server = faulty(small.folder, limit)
    began = time.monotonic()
    stats = read_and_compare(small, server.url, max_requests=8)
    counts = server.stats()
    assert stats["throttled"] == counts["by_status"]["429"] > 0
    assert time.monotonic() - began >= 1
    # Only what was on its way when a refusal came can arrive during the pause that it asks for.
    assert counts["early_requests"] <= 8 * (time.monotonic() - began)


@pytest.mark.parametrize("fault", ["throttle", "dated", "quota"])
def test_nothing_is_sent_before_the_stated_time(small, faulty, fault):
    server = faulty(small.folder, f"--{fault}-rate 1 --retry-after 100")
    with Loader(small.at(server.url), 8, max_requests=1):
        wait_until(lambda: server.stats()["faults"])
        time.sleep(0.2)
        with Loader(small.at(server.url), 8, seed=1):  # another job on this machine
            time.sleep(0.5)
            assert server.stats()["requests"] == 1
        message = error_of(small.at(server.url), retry_timeout=5)
    assert "HTTP 429" in message and "longer than retry_timeout" in message


def take_down(server, shard):
    server.close()
    return server.start


def lock_out(server, shard):
    server.close()
    server.start("--token", "t")
    return lambda: (server.close(), server.start())


def remove(server, shard):
    aside = shard.rename(shard.with_suffix(".aside"))
    return lambda: aside.rename(shard)


def replace(server, shard, length=None):
    """In one step, or a request in between would find no shard."""
    earlier, later = shard.with_suffix(".earlier"), shard.with_suffix(".later")
    os.link(shard, earlier)
    later.write_bytes(shard.read_bytes()[:length])
    later.replace(shard)
    return lambda: earlier.replace(shard)


def cut_short(server, shard):
    return replace(server, shard, 512)


@pytest.mark.parametrize(
    ("harm", "cause", "remedy"),
    [
        (take_down, "(retry_timeout)", "resume when the host is back"),
        (lock_out, "HTTP 401", "credentials"),
        (remove, "HTTP 404", "check"),
        (replace, "changed during the run", "put the earlier version back"),
        (cut_short, "changed during the run", "put the earlier version back"),
    ],
)
def test_a_lasting_fault_is_an_error_whose_state_resumes(tmp_path, faulty, harm, cause, remedy):
    shards = Shards(tmp_path, [900, 900])
    server = faulty(tmp_path)
    url = shards.at(server.url)
    with Loader(url, 16, retry_timeout=1.5, **TIGHT) as loader:
        batches = iter(loader)
        got = [next(batches)]
        mend = harm(server, shards.paths[1])
        with pytest.raises(Error, match=r"s-00[01]\.tar, at byte \d+: ") as caught:
            got.extend(batches)
        state = loader.state_dict()
    assert cause in str(caught.value) and remedy in str(caught.value)
    mend()
    with Loader(url, 16, **TIGHT) as loader:
        loader.load_state_dict(state)
        assert got + epoch_of(loader) == all_of(shards.at(), 16, **TIGHT)


def test_a_403(small, nginx):
    message = error_of(small.at(nginx(small.folder, directives="deny all;").url))
    assert "s-000.tar: HTTP 403" in message and "credentials" in message


def test_a_long_wait_says_what_it_is_for(tmp_path, faulty, caplog):
    shards = Shards(tmp_path, [10])
    server = faulty(tmp_path, "--error-rate 1")

    def recover():
        wait_until(lambda: "waiting" in caplog.text)
        server.close()
        server.start("--error-rate", "0")

    mender = threading.Thread(target=recover)
    mender.start()
    shards.check(all_of(shards.at(server.url)))
    mender.join()
    assert "s-000.tar" in caplog.text and "its latest fault: HTTP" in caplog.text


def test_a_loader_may_close_at_any_stage_of_its_start(tidy, faulty):
    """The sanitizers would report a request that outlives its dataset, such as a probe's."""
    server = faulty(tidy.folder, "--latency 30")
    with Loader(tidy.at(), 8) as bystander:
        pid = bystander.stats()["server_pid"]
        for seed in range(12):
            with Loader(tidy.at(server.url), 8, order=2, seed=seed):
                time.sleep(0.015 * seed)
        tidy.check(iter(bystander))
        assert bystander.stats()["server_pid"] == pid
