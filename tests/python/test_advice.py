"""Warnings and plans name settings that work, and leave ordinary jobs alone."""

import json
import os
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.processes import run
from tests.support.shards import flat

MACHINE_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def write_hollow(path, samples, sample_bytes):
    """A tar whose members are holes, but for their last bytes."""
    with open(path, "wb") as file:
        for i in range(samples):
            member = tarfile.TarInfo(f"{i:06d}.bin")
            member.size = sample_bytes
            file.write(member.tobuf(tarfile.GNU_FORMAT))
            file.seek(sample_bytes - 1, os.SEEK_CUR)
            file.write(b"\1" + bytes(-sample_bytes % 512))
        file.write(bytes(1024))
    return path


def copies_of(path, count):
    for i in range(count):
        path.with_name(f"{i}.tar").symlink_to(path)
    return f"{path.parent}/{{0..{count - 1}}}.tar"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """100 GB of samples of 100 kB."""
    return copies_of(write_hollow(tmp_path_factory.mktemp("photos") / "one", 5000, 100_000), 200)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """20 TB of samples of 50 MB."""
    return copies_of(write_hollow(tmp_path_factory.mktemp("videos") / "one", 400, 50_000_000), 1000)


def flags_of(settings):
    return flat([f"--{name.replace('_', '-')}", value] for name, value in settings.items())


def plan(url, **settings):
    return json.loads(run("plan", url, "--json", *flags_of(settings)))


def launch_as(monkeypatch, rank, world_size, local_ranks):
    for name, value in [("RANK", rank), ("WORLD_SIZE", world_size)]:
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(local_ranks))


def advised_settings(message):
    advice = message.split("one by one.")[1]
    return dict(re.findall(r'(\w+)="?(\w+)', advice))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"order": 1, "memory": "8GiB"}, {"lanes"}),
        ({"order": 1, "memory": "200MiB"}, {"lanes", "piece_size"}),
        (
            {"order": 2, "shuffle": "shards", "piece_size": "8GiB", "memory": "64GiB"},
            {"piece_size"},
        ),
        (
            {"order": 2, "shuffle": "shards", "piece_size": "8GiB", "memory": "1GiB"},
            {"lanes", "piece_size"},
        ),
        ({"order": 1, "lanes": 4, "piece_size": "64MiB", "memory": "200MiB"}, {"memory"}),
    ],
)
def test_a_plan_names_memory_only_if_the_machine_has_it(videos, settings, named):
    (warning,) = plan(videos, batch_size=1, **settings)["warnings"]
    advised = advised_settings(warning)
    assert set(advised) == named
    assert int(advised.get("memory", "0").removesuffix("MiB")) << 20 < MACHINE_BYTES
    assert plan(videos, batch_size=1, **settings | advised)["warnings"] == []


def test_a_loader_names_lanes_where_no_memory_would_do(videos, caplog):
    with Loader(videos, 1, order=1, memory="4GiB") as loader:
        assert len(next(iter(loader))["bin"][0]) == 50_000_000
    assert "cannot hold a window" in caplog.text
    assert advised_settings(caplog.messages[0]) == {"lanes": "1"}


def test_a_batch_that_no_memory_would_hold_names_only_the_batch_size(videos):
    loader = Loader(videos, MACHINE_BYTES // 50_000_000, order=2, memory="100MiB")
    with pytest.raises(Error, match=r"no room for a batch.*lower batch_size") as error:
        next(iter(loader))
    assert "memory=" not in str(error.value)


def test_a_plan_with_automatic_memory_takes_the_nodes_to_be_like_this_one(videos):
    (warning,) = plan(videos, order=1, lanes=4096, batch_size=1)["warnings"]
    assert "lanes" in advised_settings(warning) and "memory=" not in warning


def test_order_2_needs_no_advice_for_videos(videos):
    planned = plan(videos, order=2, batch_size=8)
    assert planned["warnings"] == [] and planned["memory_per_node"] < 2**32


@pytest.mark.parametrize("order", [1, 2])
def test_a_plan_names_the_lanes_that_mix_each_ranks_batch(photos, order):
    shape = {"order": order, "nodes": 8, "ranks_per_node": 8, "batch_size": 64}
    narrow = plan(photos, **shape)
    assert (narrow["lanes_per_rank"], narrow["lanes_for_mixed_batches"]) == (4, 4096)
    assert b"from about 4 lanes; --lanes 4096 gives" in run("plan", photos, *flags_of(shape))
    wide = plan(photos, lanes=4096, **shape)
    assert wide["lanes_per_rank"] > 50 and wide["lanes_for_mixed_batches"] == 4096


def test_lanes_that_have_about_one_piece_each_are_half_idle(tmp_path):
    url = copies_of(write_hollow(tmp_path / "one", 2000, 512), 130)
    planned = plan(url, order=2, nodes=8, ranks_per_node=8, batch_size=64)
    assert planned["lanes"] == 4096 < planned["pieces"] < 8192
    assert planned["lanes_per_rank"] < 40 and planned["lanes_for_mixed_batches"] == 8192


@pytest.mark.parametrize(
    ("job", "warns"),
    [
        ({}, True),
        ({"rank": 1}, False),
        ({"world_size": 8}, False),
        ({"batch_size": 4}, False),
        ({"lanes": 256}, False),
        ({"shuffle": False}, False),
        ({"epoch": 1}, False),
    ],
    ids=str,
)
def test_only_rank_0_of_a_new_job_with_narrow_batches_is_told(photos, caplog, job, warns):
    settings = {"order": 2, "rank": 0, "world_size": 64, "batch_size": 32} | job
    epoch = settings.pop("epoch", 0)
    with Loader(photos, **settings) as loader:
        for _ in range(2):
            loader.set_epoch(epoch)
            next(iter(loader))
    assert len(caplog.records) == warns
    assert ("only 4 of the lanes" in caplog.text and "lanes=2048 gives" in caplog.text) == warns


def test_more_lanes_are_not_advised_for_a_dataset_with_few_pieces(tidy, caplog):
    next(iter(Loader(tidy.at(), 32, order=2, rank=0, world_size=64)))
    assert not caplog.text


@pytest.mark.parametrize(
    ("remedy", "epoch_size"),
    [(None, None), (None, 643), ("folder", 643), ("index", None), ("one machine", None)],
)
def test_nodes_without_an_exchange_or_an_index_are_told_what_to_set(
    large, index_of, monkeypatch, tmp_path, caplog, remedy, epoch_size
):
    index = {"index": index_of(large.at())} if remedy == "index" else {}
    nodes = 1 if remedy == "one machine" else 4
    if remedy == "folder":
        monkeypatch.setenv("SHARDFEED_EXCHANGE", str(tmp_path))
    settings = {"order": 2, "batch_size": 8, "lanes": 8} | (
        {"epoch_size": epoch_size} if epoch_size else {}
    )
    warnings = plan(large.at(), nodes=nodes, ranks_per_node=8 // nodes, **settings, **index)[
        "warnings"
    ]
    launch_as(monkeypatch, 5, 8, 8 // nodes)
    with Loader(Dataset(large.at(), **index), stall_timeout=1, **settings) as loader:
        next(iter(loader))
        assert caplog.messages == warnings
        next(iter(loader))
    assert caplog.messages == warnings
    assert len(warnings) == (remedy is None)
    assert all("Set SHARDFEED_EXCHANGE" in text and "shardfeed index" in text for text in warnings)


@pytest.mark.release_only
@pytest.mark.parametrize("has_exchange", [False, True])
def test_a_plan_foretells_the_traffic_of_order_2(nginx, tmp_path, server_socket, has_exchange):
    (tmp_path / "data").mkdir()
    copies_of(write_hollow(tmp_path / "data/one", 1000, 10_000), 20)
    server = nginx(tmp_path / "data")
    url, settings = f"{server.url}/{{0..19}}.tar", {"order": 2, "lanes": 32, "batch_size": 32}
    planned = plan(url, nodes=4, **settings)
    server.take_requests()

    def read(rank):
        own = {
            "SHARDFEED_SERVER": f"{server_socket}{rank}",
            "SHARDFEED_CACHE": f"{tmp_path}/{rank}",
        }
        own |= {"RANK": str(rank), "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "1"}
        own |= {"SHARDFEED_EXCHANGE": f"{tmp_path}/exchange"} if has_exchange else {}
        run("ls", url, "--stall-timeout", 600, *flags_of(settings), env=os.environ | own)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(read, range(4)))
    fetched = sum(request.body_bytes for request in server.take_requests())
    key = "bytes_of_all_nodes_with_exchange" if has_exchange else "bytes_of_all_nodes"
    assert fetched == pytest.approx(planned[key], rel=0.15)
