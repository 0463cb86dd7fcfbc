"""What a far host and the Hub's quota cost."""

import contextlib
import os
import time
from collections.abc import Iterator
from unittest import mock

import shardfeed
from bench.cluster import Cluster, plan_of
from bench.harness import Harness, Row
from bench.uneven import Kind, about
from tests.support.parquet_files import ParquetFiles
from tests.support.stand_ins import Hub

SHARDS, NODES = 1024, 16


def far_start(harness: Harness) -> Iterator[Row]:
    """Each reply takes a second, so the seconds count the round trips."""
    for kind in (Kind("few-photos", about(105_000), 40), Kind("few-lines", about(1_000), 3_400)):
        dataset = harness.link(kind.name, [kind] * 4)
        with harness.far_origin(1, 1e9) as base:
            harness.await_new_server()
            began = time.monotonic()
            with shardfeed.Loader(dataset.pattern(base), 64) as loader:
                loader.state_dict()
                seconds = time.monotonic() - began
        size = f"{dataset.samples:,} samples in {dataset.total_bytes / 1e6:.0f} MB"
        yield f"opening {size}, if each reply takes 1 s", f"{seconds:.1f} s", "", ""


def resolves(harness: Harness) -> Iterator[Row]:
    folder = harness.options.folder
    tar = Kind("hub", about(4_000), 128).shard(folder, 0)
    (folder / "hub").mkdir(exist_ok=True)
    (parquet,) = ParquetFiles(folder / "hub", [128], size=(2_000, 6_000), group_rows=16).paths
    flags = ["hf://datasets/me/set", "--piece-size=64KiB", "--memory=16MiB"]
    for label, path in (("tars", tar), ("Parquet files", parquet)):
        files = dict.fromkeys((f"{i:04d}{path.suffix}" for i in range(SHARDS)), path.read_bytes())
        with (
            contextlib.closing(Hub(files, quota=10**6)) as hub,
            mock.patch.dict(os.environ, HF_ENDPOINT=hub.url),
            Cluster(harness.server, NODES) as cluster,
        ):
            cluster.run(*flags)
            made = hub.resolves.total()
            plan = plan_of(*flags, f"--nodes={NODES}")
        alone, shared = plan["resolves_of_all_nodes"], plan["resolves_of_all_nodes_with_exchange"]
        job = f"resolves of {NODES} nodes in an epoch of {SHARDS:,} {label}"
        beside = f"`plan`: {shared:,}, and {alone:,} without an exchange"
        yield job, f"{made:,}", beside, f"{made / alone:.2f}x"
