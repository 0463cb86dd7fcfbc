"""Requests that are sent to a far host while their connection is still busy."""

import os

import pytest

from shardfeed import Loader
from tests.support.lingering_origin import LingeringOrigin
from tests.support.orders import all_of
from tests.support.shards import epoch_of

REQUESTS = 4
SETTINGS = {"lanes": 16, "piece_size": "100kB", "max_requests": REQUESTS}


@pytest.mark.parametrize("threads", [0, 2])
def test_a_busy_connection_gets_the_next_request_within_the_bound(small, monkeypatch, threads):
    monkeypatch.setenv("SHARDFEED_IO_THREADS", str(threads))
    with LingeringOrigin(small.folder, "answers") as origin:
        batches = all_of(small.at(origin.url), 32, **SETTINGS)
        assert len(origin.pipelined) > REQUESTS
        assert origin.most_replies <= REQUESTS
    assert batches == all_of(small.at(), 32, **SETTINGS)


@pytest.mark.parametrize(
    ("habit", "threads"), [("drops", 2), ("closes", 0), ("breaks", 0), ("breaks", 2)]
)
def test_a_host_that_fails_pipelined_requests_gets_no_more(small, monkeypatch, habit, threads):
    monkeypatch.setenv("SHARDFEED_IO_THREADS", str(threads))
    with LingeringOrigin(small.folder, habit) as origin:
        small.check(all_of(small.at(origin.url), 32, **SETTINGS))
        assert 0 < len(origin.pipelined) <= 4 * REQUESTS


def test_nothing_follows_a_reply_that_closes_its_connection(small):
    with LingeringOrigin(small.folder, "says it closes") as origin:
        small.check(all_of(small.at(origin.url), 32, **SETTINGS))
        assert not origin.pipelined


@pytest.mark.parametrize("threads", [0, 2])
def test_a_loader_that_leaves_takes_only_its_own_requests_along(small, monkeypatch, threads):
    monkeypatch.setenv("SHARDFEED_IO_THREADS", str(threads))
    with LingeringOrigin(small.folder, "answers") as origin:
        url, settings = small.at(origin.url), SETTINGS | {"max_requests": 8}
        with Loader(url, 32, **settings) as staying:
            for seed in (1, 2):
                with Loader(url, 32, seed=seed, **settings) as leaving:
                    list(zip(range(3), leaving, strict=False))
            small.check(epoch_of(staying))
        assert origin.pipelined


def test_few_lanes_get_memory_for_all_requests_once_a_far_host_starves_the_trainer(
    large, faulty, tmp_path
):
    lanes, piece_bytes = 64, 3 * 2**20
    for number in range(80):
        os.link(large.paths[0], tmp_path / f"{number}.tar")
    url = faulty(tmp_path, "--latency 300").url + "/{0..79}.tar"
    with Loader(url, 256, lanes=lanes, piece_size=piece_bytes, copy=False, order=2) as loader:
        limits = (loader.stats()["memory_limit_bytes"] for _ in loader)
        assert any(limit > 1.125 * (lanes + 48) * piece_bytes for limit in limits)
