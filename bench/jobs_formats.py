"""Parquet and JSON Lines: rates beside `datasets` and pyarrow, traffic, memory, and the start."""

import contextlib
import json
import mmap
import os
import statistics
import sys
from collections.abc import Iterator
from unittest import mock

import shardfeed
from bench.cluster import Cluster, cost_of
from bench.harness import Harness, Row, bring_into_page_cache
from bench.row_corpus import (
    DOCUMENTS,
    GALAXIES,
    LARGE_GROUPS,
    LINES,
    OTHER_WRITERS,
    SMALL_GROUPS,
    Files,
    Layout,
    footer_of,
)
from tests.support.stand_ins import Hub

BATCH_SIZES = {SMALL_GROUPS: 64, LARGE_GROUPS: 64, DOCUMENTS: 256, LINES: 256}
PYARROW_FACTOR = 4  # It is so much faster than `datasets` that it needs more rows to be timed.
LONGER_FACTOR = 3  # for a single run in which the start counts less
NODES = 8
GALAXY_FILES = 1_570


def files_of(harness: Harness, layout: Layout, gigabytes: float | None = None) -> Files:
    return layout.build(harness.options.folder, gigabytes or min(harness.options.gigabytes))


def rate_of(harness: Harness, reader: str, files: Files) -> float:
    bring_into_page_cache(files.paths)
    places = list(map(str, files.paths)) if reader == "pyarrow" else files.urls(harness.server.url)
    command = [sys.executable, "-m", "bench.row_readers", reader, BATCH_SIZES[files.layout]]
    (output,) = harness.run(command, stdin=json.dumps(places))
    report = json.loads(output)
    if report["rows"] != files.rows:
        raise SystemExit(f"{reader} delivered {report['rows']} of {files.rows} rows")
    return report["rows"] / report["seconds"]


def rate_row(files: Files, ours: float, peers: dict[str, float]) -> Row:
    return (
        f"{files.layout.label}, {files.rows:,} rows",
        f"{ours:,.0f}/s",
        "; ".join(f"{name}: {rate:,.0f}/s" for name, rate in peers.items()),
        "; ".join(f"{ours / rate:.1f}x" for rate in peers.values()),
    )


def rates(harness: Harness) -> Iterator[Row]:
    """`datasets` runs once, since it is far from the others. Those take turns."""
    peer_gigabytes = harness.options.peer_gigabytes
    for layout in BATCH_SIZES:
        runs = {"shardfeed": files_of(harness, layout)}
        longer = files_of(harness, layout, LONGER_FACTOR * min(harness.options.gigabytes))
        if layout.ending == ".parquet":
            runs["pyarrow"] = files_of(harness, layout, PYARROW_FACTOR * peer_gigabytes)
        rounds = [
            {reader: rate_of(harness, reader, files) for reader, files in runs.items()}
            for _ in range(harness.options.repeats)
        ]
        peers = {reader: statistics.median(each[reader] for each in rounds) for reader in runs}
        ours = peers.pop("shardfeed")
        few = files_of(harness, layout, peer_gigabytes).paths
        evenly_shared = Files(layout, few[: len(few) // 2 * 2])  # by the two workers
        peers["`datasets`"] = rate_of(harness, "datasets", evenly_shared)
        yield rate_row(runs["shardfeed"], ours, peers)
        yield rate_row(longer, rate_of(harness, "shardfeed", longer), peers)


def bytes_row(job: str, sent_bytes: int, needed_bytes: int) -> Row:
    needed = f"needed: {needed_bytes / 1e6:,.0f} MB"
    return job, f"{sent_bytes / 1e6:,.0f} MB", needed, f"{sent_bytes / needed_bytes:.3f}x"


def costs(harness: Harness) -> Iterator[Row]:
    for layout in [*BATCH_SIZES, *OTHER_WRITERS]:
        files = files_of(harness, layout)
        cost = cost_of(harness.server, *files.urls(harness.server.url))
        yield bytes_row(f"bytes: {layout.label}", cost.sent_bytes, files.needed_bytes())
        yield "the server's peak resident memory", f"{cost.peak_bytes / 2**30:.2f} GiB", "", ""


def columns(harness: Harness) -> Iterator[Row]:
    few = [f"measurement_of_the_galaxy_{i}" for i in (0, 70, 140)]
    for layout, label, fields in [
        (GALAXIES, "the images", ["image"]),
        (GALAXIES, "three columns of numbers", few),
        (LARGE_GROUPS, "the labels", ["label"]),
        (DOCUMENTS, "the ids and scores", ["id", "score"]),
    ]:
        files = files_of(harness, layout)
        flag = f"--fields={','.join(fields)}"
        cost = cost_of(harness.server, *files.urls(harness.server.url), flag)
        job = f"bytes: {label} of {layout.label}"
        yield bytes_row(job, cost.sent_bytes, files.needed_bytes(*fields))


def nodes(harness: Harness) -> Iterator[Row]:
    for layout in BATCH_SIZES:
        files = files_of(harness, layout)
        cost = cost_of(harness.server, *files.urls(harness.server.url), nodes=NODES)
        job = f"bytes of {NODES} nodes: {layout.label}"
        yield bytes_row(job, cost.sent_bytes, files.needed_bytes())


@contextlib.contextmanager
def loader_on_hub(harness: Harness, data: mmap.mmap) -> Iterator[tuple[shardfeed.Loader, Hub]]:
    names = [f"data/train-{i:05d}-of-{GALAXY_FILES:05d}.parquet" for i in range(GALAXY_FILES)]
    card = b"---\nconfigs:\n- config_name: default\n  data_files: data/train-*\n---\n"
    dataset = shardfeed.Dataset("hf://datasets/me/set", split="train", fields=["image"])
    with (
        contextlib.closing(Hub(dict.fromkeys(names, data) | {"README.md": card})) as hub,
        mock.patch.dict(os.environ, HF_ENDPOINT=hub.url),
        Cluster(harness.server) as cluster,
        cluster.job(),
        shardfeed.Loader(dataset, 16, seed=1337) as loader,
    ):
        yield loader, hub


def hub_row(job: str, hub: Hub, footer_offset: int, beside: str) -> Row:
    deliveries, resolves = list(hub.deliveries), hub.resolves.total()
    footers = {name for name, offset, size in deliveries if offset + size > footer_offset}
    sent = sum(size for _, _, size in deliveries)
    counts = f"{sent / 1e6:,.0f} MB, {len(footers):,} footers, {resolves:,} resolves"
    refused = f"{hub.origin.statuses[429]} refused"
    return job, f"{counts}, {hub.api_calls} API calls", beside, refused


def start(harness: Harness) -> Iterator[Row]:
    """The counts include what has been read ahead by then."""
    path = files_of(harness, GALAXIES).paths[0]
    footer, size = footer_of(path), path.stat().st_size
    label = f"{GALAXY_FILES:,} files on the Hub's stand-in, {GALAXY_FILES * size / 1e9:.0f} GB"
    footer_offset = size - footer.serialized_size
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        with loader_on_hub(harness, data) as (loader, hub):
            next(iter(loader))
            group = f"a group {size / footer.num_row_groups / 1e6:.1f} MB"
            beside = f"a footer has {footer.serialized_size / 1e6:.2f} MB, and {group}"
            yield hub_row(f"until the first batch: {label}", hub, footer_offset, beside)
        with loader_on_hub(harness, data) as (loader, hub):
            if len(loader) != -(-GALAXY_FILES * GALAXIES.rows // 16):
                raise SystemExit(f"len() is {len(loader)}")
            beside = f"all footers: {GALAXY_FILES * footer.serialized_size / 1e6:,.0f} MB"
            yield hub_row("until `len()` returns", hub, footer_offset, beside)
