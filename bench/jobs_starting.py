"""The bytes that it takes to start, to resume and to seek."""

from collections.abc import Callable, Iterator
from typing import Any

import shardfeed
from bench.cluster import Cluster, await_quiet, cost_of, plan_of
from bench.harness import Harness, Row
from bench.uneven import LINES, ONE_FRAME, PACKED, PHOTOS, TEXTS

SHARDS = 1024
Move = Callable[[shardfeed.Loader], Any]


def peek_bytes(
    cluster: Cluster, source: Any, batch_size: int, move: Move | None = None, **settings: Any
) -> int:
    """All that is fetched for a trainer that takes one batch and then waits."""
    with cluster.job() as cost, shardfeed.Loader(source, batch_size, **settings) as loader:
        if move:
            move(loader)
        batches = iter(loader)
        next(batches)
        await_quiet(loader)
    return cost.sent_bytes


def peek_row(harness: Harness, job: str, source: Any, batch_size: int, skipped: int = 0) -> Row:
    sent = []
    for order in (2, 1):
        move = None
        if skipped:
            with shardfeed.Loader(source, batch_size, order=order) as loader:
                loader.seek(skipped)
                next(iter(loader))
                state = loader.state_dict()
            move = lambda loader, state=state: loader.load_state_dict(state)  # noqa: E731
        with Cluster(harness.server) as cluster:
            sent.append(peek_bytes(cluster, source, batch_size, move, order=order))
    new, old = sent
    return job, f"{new / 1e6:,.0f} MB", f"order 1: {old / 1e6:,.0f} MB", f"{new / old:.2f}x"


def first_batch(harness: Harness) -> Iterator[Row]:
    for label, kind, batch_size in [
        ("photos", PHOTOS, 64),
        ("texts of 20 kB", TEXTS, 256),
        ("texts of 1 kB", LINES, 256),
    ]:
        dataset = harness.link(label, [kind] * SHARDS)
        url = dataset.pattern(harness.server.url)
        job = f"bytes for a first batch of {batch_size} {label}, {SHARDS:,} shards"
        yield peek_row(harness, job, url, batch_size)
        indexed = shardfeed.Dataset(url, index=dataset.index())
        job = "the same after a resume with an index"
        yield peek_row(harness, job, indexed, batch_size, skipped=dataset.samples * 37 // 100)


def compressed_resume(harness: Harness) -> Iterator[Row]:
    """The state is taken near the end of the lanes' shards, where a resume costs the most."""
    for label, kind in (("in one frame", ONE_FRAME), ("as `pack` writes them", PACKED)):
        dataset = harness.link(label, [kind] * SHARDS)
        url, state = dataset.pattern(harness.server.url), harness.socket.with_name("state.json")
        skipped = plan_of(url, "--order=2")["lanes"] * kind.samples_per_shard * 95 // 100
        cost_of(harness.server, url, "--order=2", f"--limit={skipped}", "--save-state", state)
        for nodes, where in ((1, "one node"), (4, "four nodes")):
            cost = cost_of(harness.server, url, "--state", state, "--limit=64", nodes=nodes)
            megabytes = dataset.total_bytes / SHARDS / 1e6
            job = f"bytes to resume {SHARDS:,} zstd shards of {megabytes:.0f} MB {label}, {where}"
            yield job, f"{cost.sent_bytes / 1e9:.2f} GB", "", ""


def counted(harness: Harness) -> Iterator[Row]:
    """One job reads an epoch. Later ones have only its cache."""
    dataset = harness.link("photos", [PHOTOS] * 40)
    url = dataset.pattern(harness.server.url)
    with Cluster(harness.server) as cluster:
        cluster.run(url, "--order=2")
        with cluster.job() as cost, shardfeed.Loader(url, 64, order=2) as loader:
            if len(loader) != -(-dataset.samples // 64):
                raise SystemExit(f"len() is {len(loader)} for {dataset.samples} samples")
        skipped = dataset.samples * 5 // 2
        sought = peek_bytes(cluster, url, 64, lambda loader: loader.seek(skipped), order=2)
    beside = f"dataset: {dataset.total_bytes / 1e6:,.0f} MB"
    for job, sent in [
        ("bytes for `len()` with no index, after one epoch of an earlier job", cost.sent_bytes),
        ("the same for a `seek` into the third epoch, and the next batch", sought),
    ]:
        yield job, f"{sent / 1e6:,.0f} MB", beside, f"{sent / dataset.total_bytes:.1%}"
