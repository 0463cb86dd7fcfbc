"""The bytes, requests and memory that an epoch takes, on many nodes and with awkward sizes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import shardfeed
from bench import uneven
from bench.cluster import Cluster, Cost, cost_of
from bench.harness import Harness, Row
from bench.uneven import LARGE_OF_TEN, LINES, PHOTOS, SCANS, SMALL_OF_TEN, SPIKED, VIDEOS, Linked

NODES = 8
GIB = 2**30
SOURCE_BYTES = 40_000_000


def bytes_row(job: str, total_bytes: int, new: Cost, old: Cost | None = None) -> Row:
    ratio = f"{new.sent_bytes / total_bytes:.3f}x"
    ratio += f"; order 1: {old.sent_bytes / total_bytes:.3f}x" if old else ""
    return job, f"{new.sent_bytes / 1e9:.2f} GB", f"dataset: {total_bytes / 1e9:.2f} GB", ratio


def both_orders(harness: Harness, dataset: Linked, *flags: Any, nodes: int = 1) -> list[Cost]:
    url = dataset.pattern(harness.server.url)
    return [cost_of(harness.server, url, *flags, f"--order={n}", nodes=nodes) for n in (2, 1)]


def nodes(harness: Harness) -> Iterator[Row]:
    """Under order 1 each node without an index fetches everything, so that is not run."""
    photos = harness.link("photos", [PHOTOS] * 146)
    url, job = photos.pattern(harness.server.url), f"bytes of {NODES} nodes"
    with Cluster(harness.server, NODES) as cluster:
        for epoch, label in enumerate(["photos", "photos, the second epoch in a new job"]):
            cost = cluster.run(url, "--order=2", f"--epoch={epoch}")
            yield bytes_row(f"{job}: {label}", photos.total_bytes, cost)
    costs = both_orders(harness, photos, "--index", photos.index(), nodes=NODES)
    yield bytes_row(f"{job}: photos, with an index", photos.total_bytes, *costs)
    for way, kinds in uneven.sequences([LARGE_OF_TEN] * 300, [SMALL_OF_TEN] * 300).items():
        label = f"30 kB and 3 kB, {way}"
        dataset = harness.link(label, kinds)
        url = dataset.pattern(harness.server.url)
        cost = cost_of(harness.server, url, "--order=2", nodes=NODES)
        yield bytes_row(f"{job}: {label}", dataset.total_bytes, cost)


def shared_nodes(harness: Harness) -> Iterator[Row]:
    """Three nodes do not divide the lanes evenly, and two ranks share each server."""
    photos = harness.link("photos", [PHOTOS] * 146)
    for label, flags in [
        ("no index", []),
        ("an index", ["--index", photos.index()]),
        ("`epoch_size`", ["--epoch-size", photos.samples - photos.samples % (6 * 64)]),
    ]:
        with Cluster(harness.server, 3, ranks_per_node=2) as cluster:
            cost = cluster.run(photos.pattern(harness.server.url), "--order=2", *flags)
        job = f"bytes of three nodes of two ranks: photos, with {label}"
        yield bytes_row(job, photos.total_bytes, cost)


def mixed_sizes(harness: Harness) -> Iterator[Row]:
    ways = uneven.sequences([SCANS] * 20, [LINES] * 20)
    layouts = {f"3 MB and 1 kB, {way}": kinds for way, kinds in ways.items()}
    layouts["1 kB, with one of 10 MB in a hundred"] = [SPIKED] * 50
    for label, kinds in layouts.items():
        dataset = harness.link(label, kinds)
        yield bytes_row(f"bytes: {label}", dataset.total_bytes, *both_orders(harness, dataset))


def bounded_rows(label: str, total_bytes: int, cost: Cost) -> Iterator[Row]:
    yield bytes_row(f"bytes: {label}", total_bytes, cost)
    megabytes = total_bytes / 1e6
    each = f"{cost.requests / megabytes:.2f} a MB"
    yield f"requests: {label}", f"{cost.requests:,}", f"dataset: {megabytes:,.0f} MB", each
    yield f"server's peak resident memory: {label}", f"{cost.peak_bytes / GIB:.2f} GiB", "", ""


def videos(harness: Harness) -> Iterator[Row]:
    dataset = harness.link("videos", [VIDEOS] * 36)
    cost = cost_of(
        harness.server, dataset.pattern(harness.server.url), "--order=2", "--batch-size=8"
    )
    return bounded_rows("videos of 5 to 50 MB", dataset.total_bytes, cost)


def epoch_cost(harness: Harness, source: Any, **settings: Any) -> Cost:
    """Through Python, so it includes what is read of the next epoch."""
    with (
        Cluster(harness.server) as cluster,
        cluster.job() as cost,
        shardfeed.Loader(source, 64, **settings) as loader,
    ):
        for _ in loader:
            pass
    return cost


def sources(harness: Harness) -> Iterator[Row]:
    """The epoch takes 40 MB from each source. Opening the sources is counted apart."""
    parts = uneven.many_sources(harness.options.folder)
    counts = [part.samples * SOURCE_BYTES // part.total_bytes for part in parts]
    mix = shardfeed.Mix([part.pattern(harness.server.url) for part in parts], counts)
    label = f"a mix of {len(parts)} sources"
    with (
        Cluster(harness.server) as cluster,
        cluster.job() as cost,
        shardfeed.Loader(mix, 256, order=2, epoch_size=sum(counts)) as loader,
    ):
        batches = iter(loader)
        next(batches)
        opening = loader.stats()
        for _ in batches:
            pass
    cost.requests -= opening["requests"]
    yield from bounded_rows(label, len(parts) * SOURCE_BYTES, cost)
    job = "its further requests before the first batch"
    yield job, f"{opening['requests']:,}", f"for {opening['bytes_fetched'] / 1e6:,.0f} MB", ""


def subsets(harness: Harness) -> Iterator[Row]:
    photos = harness.link("photos", [PHOTOS] * 40)
    dataset = shardfeed.Dataset(photos.pattern(harness.server.url), index=photos.index())
    whole = epoch_cost(harness, dataset, order=2).requests
    difficulty = np.random.default_rng(0).uniform(0, 100, photos.samples)
    schedule = shardfeed.Curriculum.linear(70, 100, samples=photos.samples, step=5)
    for label, source in [
        ("a subset of 90% of the photos", dataset.subset(np.flatnonzero(difficulty < 90))),
        ("a curriculum from 70% to all", shardfeed.Curriculum(dataset, difficulty, schedule)),
    ]:
        new, old = (epoch_cost(harness, source, order=order) for order in (2, 1))
        ratio = f"{new.requests / whole:.2f}x; order 1: {old.requests / whole:.0f}x"
        yield f"requests: {label}", f"{new.requests:,}", f"the whole dataset: {whole:,}", ratio
        yield bytes_row(f"bytes: {label}", photos.total_bytes, new, old)
