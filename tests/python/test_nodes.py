"""Each node is a server of its own, and an nginx that counts what it fetches."""

import itertools
import json
import os
import threading

import pytest

from shardfeed import Dataset, Error, Loader, Mix
from tests.support import processes
from tests.support.shards import Shards, flat, keys_of


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """180 MB in about 1,000 pieces, so that each of the 256 lanes has several."""
    shards = Shards(tmp_path_factory.mktemp("many"), [2100], sizes=(2000, 6000), with_class=False)
    for i in range(1, 15):
        shards.paths.append(shards.folder / f"s-{i:03d}.tar")
        shards.paths[-1].symlink_to(shards.paths[0])
    shards.total_bytes *= 15
    return shards


@pytest.fixture
def job(server_socket, monkeypatch):
    def job(source, batch_size, nodes, ranks_each, name="a", **settings):
        loaders = []
        for rank in range(nodes * ranks_each):
            node = f"{server_socket}{name}{rank // ranks_each}"
            monkeypatch.setenv("SHARDFEED_SERVER", node)
            monkeypatch.setenv("SHARDFEED_CACHE", f"{node}-cache")  # without other nodes' counts
            loaders.append(
                Loader(source, batch_size, rank=rank, world_size=nodes * ranks_each, **settings)
            )
        return loaders

    return job


def in_step(loaders, steps=None):
    """The global batches, without pads."""
    together = itertools.islice(zip(*loaders, strict=True), steps)
    return [
        [k for b in step for k, pad in zip(b["__key__"], b["__pad__"], strict=True) if not pad]
        for step in together
    ]


def read_with_commands(url, flags, nodes, ranks_each, socket):
    """The command knows its last epoch, so it reads nothing ahead past it."""
    world_size, outputs = nodes * ranks_each, {}

    def read(rank):
        variables = os.environ | {"SHARDFEED_SERVER": f"{socket}{rank // ranks_each}"}
        launcher = {"RANK": rank, "WORLD_SIZE": world_size, "LOCAL_WORLD_SIZE": ranks_each}
        variables |= {name: str(value) for name, value in launcher.items()}
        lines = processes.run("ls", url, *flags, "--json", env=variables).splitlines()
        outputs[rank] = [row for row in map(json.loads, lines) if not row["pad"]]

    threads = [threading.Thread(target=read, args=(rank,)) for rank in range(world_size)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sorted((row["position"], row["key"]) for row in flat(outputs.values()))


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("version", "indexed", "nodes", "ranks_each"),
    [(2, True, 3, 2), (2, True, 5, 1), (1, True, 3, 2), (1, False, 3, 2), (1, False, 5, 1)],
)
@pytest.mark.halved
def test_each_node_fetches_only_its_share(
    many, nginx, index_of, server_socket, version, indexed, nodes, ranks_each
):
    """Without an index, order 2 needs an exchange for this, which test_exchange.py covers."""
    server = nginx(many.folder)
    order = ["--order", version, "--piece-size", "180kB"]
    order += [] if indexed else ["--epoch-size", 4 * 31_500]
    # Too little memory to keep the dataset from one pass to the next.
    flags = [
        *order,
        "--memory",
        "120MiB",
        "--batch-size",
        64,
        *(["--index", index_of(many.at())] if indexed else []),
    ]
    got = read_with_commands(many.at(server.url), flags, nodes, ranks_each, server_socket)
    fetched = sum(request.body_bytes for request in server.take_requests())
    passes = 1 if indexed else 4
    ratio = fetched / many.total_bytes / passes
    print(f"{nodes} nodes of {ranks_each}, index {indexed}: {ratio:.3f}")
    assert ratio <= (1.05 if indexed else 1.15)
    assert [key for _, key in got] == processes.run("ls", many.at(), *order).decode().split()

    shape = ["--nodes", nodes, "--ranks-per-node", ranks_each, "--json"]
    plan = json.loads(processes.run("plan", many.at(), *flags, *shape))
    # A plan does not count on a node finding a piece of the pass before still in its memory.
    assert 0.9 * fetched < plan["bytes_of_all_nodes"] < 1.2 * passes * many.total_bytes
    assert plan["samples"] == len(got)


@pytest.mark.parametrize("kind", ["scanned", "indexed", "endless", "mix"])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.halved
def test_a_job_saved_on_three_nodes_continues_on_two(
    large, tidy, job, index_of, caplog, order, kind
):
    source = Dataset(large.at(), index=index_of(large.at()) if kind == "indexed" else None)
    source = Mix([source, tidy.at()], [3, 1]) if kind == "mix" else source
    settings = {"order": order, "lanes": 16, "piece_size": 200_000}
    settings |= {"epoch_size": 2400} if kind in ("endless", "mix") else {}
    alone = Loader(source, 48, **settings)
    expected = keys_of(alone) + keys_of(alone)

    before = job(source, 8, 3, 2, **settings)
    assert in_step(before, 40) == expected[:40]
    states = [loader.state_dict() for loader in before]
    after = job(source, 12, 2, 2, name="b", **settings)
    for loader in after:
        loader.load_state_dict(json.loads(json.dumps(states)))
    assert in_step(after, 1) == expected[40:41]
    assert sum(loader.stats()["bytes_fetched"] for loader in after[::2]) < 0.3 * 40 * 48 * 31_000
    for loader in after:
        loader.load_state_dict(states)
    assert in_step(after) + in_step(after) == expected[40:]
    assert caplog.text == ""

    for loader in after:
        loader.load_state_dict(states[0])
    assert in_step(after, 3) == expected[40:43]
    assert ("gather=True" in caplog.text) == (order == 1 and kind in ("endless", "mix"))


def test_on_one_machine_any_ranks_state_of_order_1_has_all_lanes(large, job):
    ranks = job(large.at(), 8, 1, 4, order=1, lanes=16, piece_size=200_000, epoch_size=3200)
    in_step(ranks, 90)
    assert [len(loader.state_dict()["cursors"].split()) for loader in ranks] == [16] * 4


def test_states_of_different_steps_are_refused(tidy):
    loader = Loader(tidy.at(), 8)
    states = [loader.state_dict() for _ in itertools.islice(loader, 2)]
    with pytest.raises(Error, match=r"different steps: .* position 8 .* position 16"):
        loader.load_state_dict(states)
    with pytest.raises(Error, match="not a shardfeed state"):
        loader.load_state_dict([])


GATHERING = """
import itertools, json, os, sys, torch.distributed as dist, shardfeed
os.environ["SHARDFEED_SERVER"] += os.environ["RANK"]
dist.init_process_group("gloo")
loader = shardfeed.Loader(sys.argv[1], 16, order=1, lanes=16, piece_size=200_000, epoch_size=3200)
list(itertools.islice(loader, 50))
states = [loader.state_dict(), loader.state_dict(gather=True)]
with open(f"{sys.argv[2]}/{loader.rank}.json", "w") as file:
    json.dump(states, file)
dist.destroy_process_group()
"""


@pytest.mark.release_only
def test_gathering_under_torchrun_gives_one_machines_state(large, tmp_path):
    """Only order 1 has lanes of which a machine knows nothing."""
    (tmp_path / "job.py").write_text(GATHERING)
    launcher = f"{processes.TORCHRUN} 2".split()
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    started = processes.start_python(
        *launcher, tmp_path / "job.py", large.at(), tmp_path, env=variables
    )
    assert processes.reports(started) == []
    alone = Loader(large.at(), 32, order=1, lanes=16, piece_size=200_000, epoch_size=3200)
    list(itertools.islice(alone, 50))
    for rank in range(2):
        own, gathered = json.loads((tmp_path / f"{rank}.json").read_text())
        assert len(own["cursors"].split()) == 8
        assert gathered == alone.state_dict() == alone.state_dict(gather=True)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({}, "each of the 4 machines reads the whole dataset"),
        ({"epoch_size": 640, "lanes": 8}, "8 lanes are few for 4 machines"),
        ({"epoch_size": 643, "lanes": 16}, "last batch has only 3 samples"),
        ({"epoch_size": 640, "lanes": 16}, None),
    ],
)
def test_wasteful_settings_draw_the_same_warning_in_a_job_and_in_a_plan(
    large, monkeypatch, caplog, settings, warning
):
    settings = {"order": 1, **settings}
    flags = flat([f"--{name.replace('_', '-')}", value] for name, value in settings.items())
    plan = processes.run(
        "plan", large.at(), "--nodes", 4, "--ranks-per-node", 2, "--batch-size", 8, *flags
    ).decode()
    for name, value in [("RANK", "5"), ("WORLD_SIZE", "8"), ("LOCAL_WORLD_SIZE", "2")]:
        monkeypatch.setenv(name, value)
    next(iter(Loader(large.at(), 8, **settings)))
    for text in (plan, caplog.text):
        assert warning in text if warning else "warning" not in text.lower()


def test_a_plan_reads_next_to_nothing(large, nginx, index_of):
    def plan(*flags):
        shape = ["--nodes", 2, "--ranks-per-node", 4, "--batch-size", 30, "--json"]
        return json.loads(processes.run("plan", large.at(server.url), *shape, *flags))

    server = nginx(large.folder)
    guessed = plan()
    # Most of this is the eight probes, which hop over 16 samples each.
    assert sum(request.body_bytes for request in server.take_requests()) < 2_000_000
    assert guessed["estimated"] and guessed["samples"] == pytest.approx(3200, rel=0.2)
    assert guessed["bytes_per_node"] > large.total_bytes
    index = ["--index", index_of(large.at())]
    known = plan(*index, "--tail", "drop")
    assert (known["estimated"], known["steps"], known["warnings"]) == (False, 13, [])
    assert known["bytes_per_node"] == pytest.approx(large.total_bytes / 2, rel=0.05)
    assert known["requests_per_node"] == pytest.approx(known["pieces"] / 2, rel=0.05)
    assert known["memory_per_node"] > known["lanes_per_node"] * known["piece_size"]
    assert "a request brings only 31 kB" in plan(*index, "--shuffle", "samples")["warnings"][0]
    assert "cannot hold a window" in plan(*index, "--memory", "2MiB")["warnings"][0]
    assert "--nodes takes" in processes.run("plan", large.at(), "--nodes", 0, status=2)
