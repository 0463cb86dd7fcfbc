"""Looking names up, with a name server that the test controls."""

import threading

import pytest

from shardfeed import Loader
from tests.support.orders import all_of, error_of
from tests.support.shards import epoch_of
from tests.support.stand_ins import Server, files_of, ranged

TIGHT = {"lanes": 8, "piece_size": "64KiB", "memory": "2MiB"}


class Host:
    """The name store.test, and a server of the same files on each of two addresses."""

    def __init__(self, folder, files):
        self.folder = folder

        def answer(path, query, headers):
            return ranged(files[path], headers)

        first = Server(answer, ("127.0.0.2", 0))
        self.servers = [first, Server(answer, ("127.0.0.3", first.server_port))]
        self.url = f"http://store.test:{first.server_port}"

    def set_answer(self, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.folder / "store.test")

    def close(self):
        for server in self.servers:
            server.close()


@pytest.fixture
def host(small, tmp_path, stand_in, preload, monkeypatch):
    preload("name_server")
    monkeypatch.setenv("NAMES", str(tmp_path))
    return stand_in(Host(tmp_path, files_of(small.folder, "/")))


def test_a_name_server_that_is_down_at_the_start_is_waited_for(small, host):
    host.set_answer("fail")
    assert "cannot look up store.test" in error_of(small.at(host.url), retry_timeout=0.1)
    threading.Timer(2.6, host.set_answer, ["127.0.0.2"]).start()  # a typo gets 2 s
    small.check(all_of(small.at(host.url)))


@pytest.mark.parametrize("is_proxy", [False, True])
def test_a_slow_look_up_holds_up_nothing_else(small, tidy, host, monkeypatch, is_proxy):
    host.set_answer("hang")
    if is_proxy:
        monkeypatch.setenv("http_proxy", host.url)
    with Loader(tidy.at(), 16) as other:
        try:
            assert "gave up" in error_of(small.at(host.url), stall_timeout=0.2, retry_timeout=0.1)
            tidy.check(other)
        finally:
            host.set_answer("fail")


def test_connections_are_spread_and_leave_a_silent_address(small, host):
    host.set_answer("127.0.0.2 127.0.0.3")
    for server in host.servers:
        server.delay = 0.005  # so that requests overlap, and need several connections
    with Loader(small.at(host.url), 16, stall_timeout=0.5, **TIGHT) as loader:
        small.check(epoch_of(loader))
        assert all(server.statuses[206] > 5 for server in host.servers)
        with host.servers[0].lock:
            small.check(epoch_of(loader))


def test_a_host_that_has_moved_is_looked_up_again(small, host):
    host.set_answer("127.0.0.2")
    with Loader(small.at(host.url), 16, stall_timeout=0.5, **TIGHT) as loader:
        small.check(epoch_of(loader))
        host.set_answer("127.0.0.3")
        with host.servers[0].lock:
            small.check(epoch_of(loader))
        assert loader.stats()["bytes_direct"] > 1.5 * small.total_bytes
