"""Shards that are harder to get: compressed, far away, encrypted or throttled."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bench.corpus import IMAGES, LARGE, TEXT, Shards
from bench.harness import SETTLE_SECONDS, Harness, Row, size_of
from tests.support.faulty import FaultServer


def alone_rate(harness: Harness, program: str, paths: list[Path], shards: Shards) -> float:
    cores = len(os.sched_getaffinity(0))
    harness.await_new_server()
    began = time.monotonic()
    harness.run(*([program, "-q", "-t", *paths[core::cores]] for core in range(cores)))
    return shards.total_bytes / (time.monotonic() - began - SETTLE_SECONDS)


def compression(harness: Harness) -> Iterator[Row]:
    folder = harness.options.folder
    for label, corpus in (("text", TEXT), ("JPEGs", IMAGES)):
        shards = harness.shards(corpus, 4 * min(harness.options.gigabytes))
        for tool, ending, program in (("zstd", ".zst", "zstd"), ("gzip", ".gz", "igzip")):
            paths = shards.compress(folder, tool, ending)
            ratio = shards.total_bytes / sum(path.stat().st_size for path in paths)
            alone, *ours = harness.medians(
                shards,
                functools.partial(alone_rate, harness, program, paths),
                lambda s, ending=ending: harness.command_rate(s, str(folder), ending),
                lambda s, ending=ending: harness.command_rate(s, "", ending),
            )
            job = f"{tool} shards of {label}, {ratio:.1f} to 1, {size_of(shards)}, local files"
            limit = f"`{program} -t` on each core: {alone / 1e9:.2f} GB/s"
            for name, rate in zip((job, "the same over HTTP"), ours, strict=True):
                yield name, f"{rate / 1e9:.2f} GB/s", limit, f"{rate / alone:.0%}"


def latency(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(LARGE, min(harness.options.gigabytes))
    for cause, label in [("distance", "a round trip of 50 ms"), ("host", "50 ms within the host")]:
        with harness.far_origin(0.05, 20e6, cause) as base:
            bare, ours = harness.medians(
                shards,
                functools.partial(harness.bare_rate, base=base),
                functools.partial(harness.command_rate, base=base),
            )
        job = f"{label} and 20 MB/s a connection, {size_of(shards)}"
        beside = f"bare loop: {bare / 1e6:.0f} MB/s"
        yield job, f"{ours / 1e6:.0f} MB/s", beside, f"{ours / bare:.0%}"
        yield "the same", "", "32 connections, never idle: 640 MB/s", f"{ours / 640e6:.0%}"


def throttling(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(LARGE, min(harness.options.gigabytes) / 2)
    flags = ["--max-concurrent", 8, "--latency", 20, "--bandwidth", 10]
    with contextlib.closing(FaultServer(harness.options.folder, *flags)) as origin:
        counts = []
        threading.Timer(10, lambda: counts.append(origin.stats())).start()
        rate = harness.command_rate(shards, origin.url)
        counts.append(origin.stats())
        told = harness.command_rate(shards, origin.url, "", "--max-requests=8")
    job = f"a host that allows 8 requests at once, with `max_requests=32`, {size_of(shards)}"
    yield job, f"{rate / 1e6:.0f} MB/s", f"with 8: {told / 1e6:.0f} MB/s", f"{rate / told:.0%}"
    early, late = ((c["by_status"].get("429", 0), c["requests"]) for c in counts)
    refused, asked = late[0] - early[0], late[1] - early[1]
    job = f"requests that it refuses after the first 10 s, in which it refused {early[0]}"
    yield job, f"{refused}", f"all: {asked:,}", f"{refused / asked:.1%}"
