"""Nodes share windows' tables. Each is a trainer's process with a server and a cache of its own.

A test of traffic makes the nodes so patient that they never give up on each other. A test of a
missing peer makes them impatient. Neither verdict then depends on how fast anything runs.
"""

import contextlib
import functools
import json
import os
import random
import re
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch.distributed

from shardfeed import Dataset, Error, Loader
from tests.support import processes
from tests.support.nginx import free_port
from tests.support.nodes import Remote, keys_without_pads
from tests.support.shards import Shards, flat, keys_of, tar_bytes

GLOBAL_BATCH = 96
# Little memory keeps a loader from reading far into the next epoch.
ORDER = {"order": 2, "lanes": 8, "piece_size": 200_000, "memory": "4MiB"}
PATIENT = {"stall_timeout": 3000}
IMPATIENT = {"stall_timeout": 3}
SHARED = 1.5  # of the dataset's bytes; two nodes that share nothing fetch more than 2

both_ways = pytest.mark.parametrize("transport", ["store", "folder"])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """About 30 MB in 150 pieces."""
    return Shards(tmp_path_factory.mktemp("data"), [1200] * 4, sizes=(2000, 6000), with_class=False)


@functools.cache
def alone(url, **settings):
    """The sorted global batches of one rank that reads by itself."""
    with Loader(url, GLOBAL_BATCH, **ORDER, **settings) as loader:
        return [sorted(keys) for keys in keys_of(iter(loader))]


@functools.cache
def halves(url):
    """The batches of each of two ranks on one machine."""
    loaders = [Loader(url, GLOBAL_BATCH // 2, rank=rank, world_size=2, **ORDER) for rank in (0, 1)]
    steps = [list(map(keys_without_pads, step)) for step in zip(*loaders, strict=True)]
    for loader in loaders:
        loader.close()
    result = list(map(list, zip(*steps, strict=True)))
    assert joined(result) == alone(url)
    return result


def joined(batches_of_ranks):
    return [sorted(flat(step)) for step in zip(*batches_of_ranks, strict=True)]


@pytest.fixture(scope="module")
def forker(tmp_path_factory):
    address = str(tmp_path_factory.mktemp("forker") / "socket")
    with processes.start_python("-m", "tests.support.nodes", address) as process:
        assert process.stdout.readline() == "ready\n"
        yield address
        process.kill()


class Job:
    def __init__(self, forker, folder, socket, origin, data):
        self.forker, self.folder, self.socket = forker, folder, socket
        self.origin, self.data, self.url = origin, data, data.at(origin.url)
        self.exchange = folder / "exchange"
        self.port = free_port()
        self.trainers = []

    def variables(self, rank, world_size, transport, ranks_each=1):
        node = rank // ranks_each
        variables = {
            "SHARDFEED_SERVER": f"{self.socket}{node}",
            "SHARDFEED_CACHE": self.folder / f"cache{node}",
            "SHARDFEED_EXCHANGE": self.exchange if transport == "folder" else "",
            "RANK": rank,
            "WORLD_SIZE": world_size,
            "LOCAL_WORLD_SIZE": ranks_each,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": self.port,
            "GLOO_SOCKET_IFNAME": "lo",
        }
        return os.environ | {name: str(value) for name, value in variables.items()}

    def start(self, world_size, transport, ranks_each=1):
        """Start the trainers, and for the store their process group, which rank 0 hosts."""
        ranks = []
        for rank in range(world_size):
            variables = self.variables(rank, world_size, transport, ranks_each)
            stderr_path = self.folder / f"stderr{len(self.trainers)}"
            self.trainers.append(Remote(self.forker, variables, stderr_path))
            ranks.append(self.trainers[-1])
        if transport == "store":
            start_group(ranks)
        return ranks

    def open(self, ranks, shares=None, **settings):
        batch_size = GLOBAL_BATCH // (shares or len(ranks))
        together(ranks, "open", self.url, batch_size, **ORDER | PATIENT | settings)

    def fetched(self):
        """In datasets, since the last call."""
        requests = self.origin.take_requests()
        return sum(request.body_bytes for request in requests) / self.data.total_bytes


@pytest.fixture
def job(forker, tmp_path, server_socket, nginx, data):
    job = Job(forker, tmp_path, server_socket, nginx(data.folder), data)
    yield job
    for trainer in job.trainers:
        trainer.kill()


def together(ranks, method, *arguments, **options):
    for trainer in ranks:
        trainer.send(method, *arguments, **options)
    return [trainer.result() for trainer in ranks]


def start_group(ranks, **options):
    for rank, trainer in enumerate(ranks):
        trainer.send("start_group", rank, len(ranks), **options)
    for trainer in ranks:
        trainer.result()


def exchange_of(trainer):
    """What the trainer's server says of its first stream's exchange."""
    status = json.loads(processes.run("stats", "--json", env=trainer.variables))
    return status["streams"][0]["exchange"]


def await_open(ranks):
    for trainer in ranks:
        processes.wait_until(lambda trainer=trainer: exchange_of(trainer)["state"] == "open")


@contextlib.contextmanager
def stopped(pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def assert_shared_epoch(job, ranks):
    job.fetched()
    assert joined(together(ranks, "read")) == alone(job.data.at())
    assert job.fetched() < SHARED


@both_ways
def test_healthy_nodes_fetch_their_shares_and_leave_nothing_behind(job, transport):
    ranks = job.start(4, transport, ranks_each=2)
    job.open(ranks, decode=True, num_workers=1)
    assert_shared_epoch(job, ranks)
    servers = together(ranks, "server_pid")[::2]
    with stopped(servers):  # so that no request is under way when the store's host leaves
        ranks[0].exit()
    if transport == "store":
        processes.wait_until(lambda: exchange_of(ranks[3])["state"] == "closed")
    for trainer in ranks[1:]:
        trainer.kill()
    assert [trainer.printed() for trainer in ranks] == [""] * 4
    processes.wait_until(lambda: not any(map(processes.status, servers)))
    assert list(job.exchange.glob("*")) == []


def test_nodes_share_tables_only_if_their_filters_are_equal(job, nginx, tmp_path):
    job.data = Shards(tmp_path / "classes", [1000] * 3, sizes=(2000, 6000))
    job.origin = nginx(job.data.folder)

    def dataset(base, lowest):
        return Dataset(job.data.at(base), filters=[("cls", ">=", lowest)])

    ranks = job.start(2, "folder")
    job.url = dataset(job.origin.url, 500)
    job.open(ranks)
    assert joined(together(ranks, "read")) == alone(dataset(None, 500))
    assert job.fetched() < 1.8  # the filter makes pieces uneven, so both nodes need some of them
    together(ranks, "close")
    for trainer, lowest in zip(ranks, [700, 900], strict=True):
        trainer.send("open", dataset(job.origin.url, lowest), 48, **ORDER | IMPATIENT)
    for trainer in ranks:
        trainer.result()
    for rank, batches in enumerate(together(ranks, "read")):
        with Loader(dataset(None, [700, 900][rank]), 48, rank=rank, world_size=2, **ORDER) as own:
            assert batches == list(map(keys_without_pads, own))


@pytest.mark.parametrize("store", ["tcp", "prefix", "file"])
def test_the_process_group_may_start_after_the_loader(job, store):
    ranks = job.start(2, None)
    job.open(ranks)
    for trainer in ranks:
        processes.wait_until(lambda trainer=trainer: exchange_of(trainer)["state"] == "closed")
    method = f"file://{job.folder}/group" if store == "file" else "env://"
    start_group(ranks, init_method=method, prefix="job" if store == "prefix" else None)
    assert_shared_epoch(job, ranks)
    assert (job.folder / "group.shardfeed").exists() == (store == "file")
    together(ranks, "close")
    processes.wait_until(lambda: together(ranks, "count_relays") == [0, 0])
    processes.wait_until(lambda: not (job.folder / "group.shardfeed").exists())
    assert [trainer.printed() for trainer in ranks] == ["", ""]


def test_the_process_group_may_be_destroyed_and_made_again(job):
    ranks = job.start(2, "store")
    job.open(ranks)
    await_open(ranks)
    together(ranks, "destroy_group")
    # Nothing of ours keeps the store's host alive.
    processes.wait_until(lambda: not is_listening(job.port))
    start_group(ranks)
    assert_shared_epoch(job, ranks)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_another_process_takes_over_the_store_among_peers_that_share_a_rank(job):
    trainers = job.start(6, "store", ranks_each=2)
    # As under tensor parallelism. The first two nodes have the same data-parallel rank.
    for trainer, rank in zip(trainers, [0, 0, 0, 0, 1, 1], strict=True):
        job.open([trainer], 2, rank=rank, world_size=2)
        await_open([trainer])
    trainers.pop(4).kill()
    *of_rank_0, of_rank_1 = together(trainers, "read")
    assert all(batches == of_rank_0[0] for batches in of_rank_0)
    assert joined([of_rank_0[0], of_rank_1]) == alone(job.data.at())
    assert job.fetched() < 1.5 * SHARED
    assert exchange_of(trainers[-1])["tables_received"] > 50


@both_ways
@pytest.mark.parametrize("fate", ["absent", "dead", "stopped"])
@pytest.mark.halved
def test_a_missing_peer_changes_nothing(job, transport, fate):
    peer, survivor = ranks = job.start(2, transport)  # The peer hosts the store.
    job.open([survivor] if fate == "absent" else ranks, 2, **IMPATIENT)
    got, pids = [], []
    if fate != "absent":
        got = together(ranks, "read", 3)[1]
        pids = [peer.pid, peer.call("server_pid")]
    for pid in pids if fate == "dead" else []:
        os.kill(pid, signal.SIGKILL)
    with stopped(pids if fate == "stopped" else []):
        got += survivor.call("read")
        if transport == "store":
            survivor.exit()  # Its relay may be in the middle of a request.
    assert got == halves(job.data.at())[1]
    if fate == "stopped":
        assert peer.call("read") == halves(job.data.at())[0][3:]


@both_ways
def test_a_late_node_catches_up_and_a_restarted_server_too(job, transport):
    early, late = job.start(2, transport)
    job.open([early], 2, **IMPATIENT)
    first = early.call("read")
    assert job.fetched() > 1
    job.open([late], 2, **IMPATIENT)
    second = late.call("read", 20)
    processes.wait_until(lambda: exchange_of(late)["tables_received"] > 0)
    os.kill(late.call("server_pid"), signal.SIGKILL)
    second += late.call("read")
    assert joined([first, second]) == alone(job.data.at())
    processes.wait_until(lambda: exchange_of(late)["state"] == "open")


@both_ways
def test_one_rank_validates_alone(job, tidy, transport):
    ranks = job.start(2, transport)
    job.open(ranks)
    ranks[0].call("open", tidy.at(), 8, name="whole", order=2, rank=0, world_size=1, **PATIENT)
    assert sorted(flat(ranks[0].call("read", name="whole"))) == list(tidy.samples)
    assert ranks[0].call("count_relays") == (transport == "store")
    ranks[0].call("open", tidy.at(), GLOBAL_BATCH // 2, name="half", **ORDER, **IMPATIENT)
    assert ranks[0].call("read", name="half") == halves(tidy.at())[0]
    assert_shared_epoch(job, ranks)


def test_a_node_that_has_cached_the_tables_serves_one_that_has_not(job):
    ranks = job.start(2, "folder")
    ranks[0].call("open", job.url, GLOBAL_BATCH, name="whole", rank=0, world_size=1, **ORDER)
    ranks[0].call("read", name="whole")
    ranks[0].call("close", name="whole")
    job.open(ranks)
    assert_shared_epoch(job, ranks)
    received = [exchange_of(trainer)["tables_received"] for trainer in ranks]
    assert received[0] == 0 and received[1] > 50


def test_a_stray_member_is_found_though_no_node_scans_both_halves(job, tmp_path, nginx):
    """With this seed, the two halves come early in the epoch, in lanes of different nodes."""
    members = [(f"{i:04d}.bin", bytes(4000)) for i in range(3000)]
    members.insert(2000, ("1000.cls", b"1"))
    (tmp_path / "stray.tar").write_bytes(tar_bytes(members))
    ranks = job.start(2, "folder")
    url = f"{nginx(tmp_path).url}/stray.tar"
    together(ranks, "open", url, GLOBAL_BATCH // 2, **ORDER, **PATIENT, seed=9)
    for trainer in ranks:
        trainer.send("read")
    for trainer in ranks:
        with pytest.raises(AssertionError, match=r"stray\.tar: the members .* are not adjacent"):
            trainer.result()
    assert not list(job.folder.glob("cache*/*.tables"))


def leave_tables_behind(job, url):
    """A job reads an epoch and is killed. Returns the files that it leaves in the folder."""
    ranks = job.start(2, "folder")
    together(ranks, "open", url, GLOBAL_BATCH // 2, **ORDER, **PATIENT)
    together(ranks, "read")
    for trainer, server in zip(ranks, together(ranks, "server_pid"), strict=True):
        os.kill(server, signal.SIGKILL)
        trainer.kill()
        processes.wait_until(lambda server=server: not processes.status(server))
    for cache in job.folder.glob("cache*"):
        shutil.rmtree(cache)
    return list(job.exchange.iterdir())


def test_stale_tables_of_other_data_are_not_used(job, tmp_path):
    shard = Shards(tmp_path / "shards", [1000], sizes=(3100, 3500), with_class=False).paths[0]
    old = shard.stat()
    assert leave_tables_behind(job, str(shard))
    # The same name and size, with other counts in each window.
    Shards(tmp_path / "shards", [1500], sizes=(1000, 1500), with_class=False)
    os.truncate(shard, old.st_size)
    os.utime(shard, (old.st_atime, old.st_mtime + 10))
    ranks = job.start(2, "folder")
    together(ranks, "open", str(shard), GLOBAL_BATCH // 2, **ORDER, **PATIENT)
    assert joined(together(ranks, "read")) == alone(str(shard))


def test_damaged_files_in_the_folder_change_nothing(job):
    rng = random.Random(1)
    for path in leave_tables_behind(job, job.url):
        content = bytearray(path.read_bytes())
        for at in rng.sample(range(len(content)), len(content) // 200):
            content[at] ^= 1 << rng.randrange(8)
        path.write_bytes(content[:-7])
    ranks = job.start(2, "folder")
    job.open(ranks)
    assert_shared_epoch(job, ranks)


def test_damaged_values_in_the_store_change_nothing(job):
    ranks = job.start(2, "store")
    job.open(ranks)
    got = joined(together(ranks, "read", 10))
    store = torch.distributed.TCPStore("127.0.0.1", job.port)
    damaged = [key for key in store.list_keys() if re.fullmatch(r"shardfeed/.*/\d{1,3}", key)]
    assert damaged
    for key in damaged:
        value = bytearray(store.get(key))
        value[len(value) // 2] ^= 1
        store.set(key, bytes(value))
    os.kill(ranks[1].call("server_pid"), signal.SIGKILL)  # Its successor reads all of them.
    assert got + joined(together(ranks, "read")) == alone(job.data.at())


def test_the_command_shares_through_the_folder(job):
    def read(rank):
        flags = flat([f"--{key.replace('_', '-')}", n] for key, n in (ORDER | PATIENT).items())
        variables = job.variables(rank, 3, "folder")
        output = processes.run("ls", job.url, *flags, "--batch-size", 32, "--json", env=variables)
        return [json.loads(line) for line in output.splitlines()]

    with ThreadPoolExecutor(3) as threads:
        rows = [row for row in flat(threads.map(read, range(3))) if not row["pad"]]
    steps = [[] for _ in alone(job.data.at())]
    for row in rows:
        steps[row["position"] // GLOBAL_BATCH].append(row["key"])
    assert list(map(sorted, steps)) == alone(job.data.at())
    assert job.fetched() < SHARED


UNDER_TORCHRUN = """
import json, os, sys, shardfeed
for name in ["SHARDFEED_SERVER", "SHARDFEED_CACHE"]:
    os.environ[name] += os.environ["RANK"]
os.environ["LOCAL_WORLD_SIZE"] = "1"
loader = shardfeed.Loader(sys.argv[1], **json.loads(sys.argv[2]))
assert "torch" not in sys.modules
import torch.distributed as dist
dist.init_process_group("gloo")
count = sum(batch["__pad__"].count(False) for batch in iter(loader))
dist.barrier()
os.write(1, b"%d\\n" % count)
"""


@pytest.mark.release_only
def test_under_torchrun_nodes_share_with_no_setting(job):
    (job.folder / "job.py").write_text(UNDER_TORCHRUN)
    settings = json.dumps({"batch_size": GLOBAL_BATCH // 2, **ORDER, **PATIENT})
    started = processes.start_python(
        *f"{processes.TORCHRUN} 2".split(),
        *(job.folder / "job.py", job.url, settings),
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert sum(processes.reports(started)) == len(job.data.samples)
    assert job.fetched() < SHARED


def test_without_a_transport_nobody_waits_and_torch_is_not_imported(job):
    code = (
        "import shardfeed, sys;"
        f"loader = shardfeed.Loader({job.url!r}, 48, **{ORDER | PATIENT});"
        "print(len(list(iter(loader)))); assert 'torch' not in sys.modules"
    )
    started = processes.start_python("-c", code, env=job.variables(0, 2, None))
    assert processes.reports(started) == [len(alone(job.data.at()))]


def relays():
    return {thread for thread in threading.enumerate() if thread.name == "shardfeed-relay"}


@pytest.mark.parametrize(
    ("settings", "local_ranks"),
    [({}, 2), ({"world_size": 1, "rank": 0}, 1), ({"order": 1}, 1), ({"shuffle": False}, 1)],
)
def test_the_exchange_is_off_where_it_cannot_help(
    tidy, tmp_path, monkeypatch, settings, local_ranks
):
    for name, value in [("RANK", 0), ("WORLD_SIZE", 2), ("LOCAL_WORLD_SIZE", local_ranks)]:
        monkeypatch.setenv(name, str(value))
    earlier = relays()
    for folder in ["", tmp_path / "exchange"]:
        monkeypatch.setenv("SHARDFEED_EXCHANGE", str(folder))
        with Loader(tidy.at(), 8, **{"order": 2, **PATIENT, **settings}) as loader:
            assert list(iter(loader))
            assert relays() <= earlier
    assert not folder.exists()


def test_the_exchange_ends_once_all_ranks_are_on_this_machine(tidy):
    earlier = relays()
    with Loader(tidy.at(), 8, order=2, rank=0, world_size=2):
        assert len(relays() - earlier) == 1
        with Loader(tidy.at(), 8, order=2, rank=1, world_size=2):
            processes.wait_until(lambda: relays() <= earlier)


def test_an_exit_by_a_signal_is_not_lost_while_a_relay_starts(tidy, monkeypatch):
    def serve(fd):
        os.close(fd)
        raise SystemExit(3)

    monkeypatch.setattr("shardfeed._feed.relay.serve", serve)
    with pytest.raises(SystemExit, match="3"):
        Loader(tidy.at(), 8, order=2, rank=0, world_size=2)


def test_a_folder_that_cannot_be_used_draws_one_warning(job):
    job.exchange.write_text("a file")
    trainer, _ = job.start(2, "folder")
    job.open([trainer], 2)
    assert trainer.call("read") == halves(job.data.at())[0]
    trainer.call("read")
    (warning,) = trainer.printed().splitlines()
    assert f"cannot use SHARDFEED_EXCHANGE={job.exchange}: Not a directory" in warning


def test_a_url_is_no_folder(tidy, monkeypatch):
    monkeypatch.setenv("SHARDFEED_EXCHANGE", "s3://bucket/exchange")
    with pytest.raises(Error, match="must be the path of a folder, not s3://bucket/exchange"):
        Loader(tidy.at(), 8)
