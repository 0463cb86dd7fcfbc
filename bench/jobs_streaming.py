"""Rates, traffic and memory with plain shards from a near origin."""

import functools
import time
from collections.abc import Iterator
from pathlib import Path

from bench.corpus import LARGE, SMALL, Corpus, Shards
from bench.harness import MIB, SETTLE_SECONDS, Harness, Row, four_ranks, size_of
from tests.support.nginx import Nginx


def into_python(harness: Harness, label: str, corpus: Corpus, batch_size: int) -> Iterator[Row]:
    peer_shards = harness.shards(corpus, harness.options.peer_gigabytes)
    peer = harness.python_rate("webdataset", peer_shards, batch_size)
    for shards in harness.all_sizes(corpus):
        (rate,) = harness.medians(shards, lambda s: harness.python_rate("shardfeed", s, batch_size))
        job = f"{label} samples into Python, batch {batch_size}, {size_of(shards)}"
        yield job, f"{rate:,.0f}/s", f"webdataset: {peer:,.0f}/s", f"{rate / peer:.1f}x"


def large(harness: Harness) -> Iterator[Row]:
    return into_python(harness, "105 kB", LARGE, 64)


def small(harness: Harness) -> Iterator[Row]:
    return into_python(harness, "1 kB", SMALL, 256)


def joint_rate(harness: Harness, shards: Shards, batch_size: int) -> float:
    reports = harness.consume("shardfeed", shards, batch_size, *four_ranks())
    ended = max(report["began"] + report["seconds"] for report in reports)
    return shards.samples / (ended - min(report["began"] for report in reports))


def trainers(harness: Harness) -> Iterator[Row]:
    for label, corpus, batch_size in (("105 kB", LARGE, 64), ("1 kB", SMALL, 256)):
        shards = harness.shards(corpus, 4 * min(harness.options.gigabytes))
        four, one = harness.medians(
            shards,
            functools.partial(joint_rate, harness, batch_size=batch_size),
            functools.partial(harness.python_rate, "shardfeed", batch_size=batch_size),
        )
        job = f"four trainers together, {label} samples, {size_of(shards)}"
        yield job, f"{four:,.0f}/s", f"one: {one:,.0f}/s", f"{four / one:.0%}"


def wire(harness: Harness) -> Iterator[Row]:
    for shards in harness.all_sizes(LARGE):
        # With 8 buffers on each of 32 connections, the loop holds a piece for each of 256 lanes.
        ours, bare, holding = harness.medians(
            shards, harness.command_rate, harness.bare_rate, lambda s: harness.bare_rate(s, "", 8)
        )
        job = f"`shardfeed bench`, 105 kB samples, {size_of(shards)}"
        limit = f"bare loop: {bare / 1e9:.2f} GB/s"
        yield job, f"{ours / 1e9:.2f} GB/s", limit, f"{ours / bare:.0%}"
        limit = f"bare loop into 1 GiB: {holding / 1e9:.2f} GB/s"
        yield "the same", "", limit, f"{ours / holding:.0%}"


def traffic(harness: Harness) -> Iterator[Row]:
    for shards in harness.all_sizes(LARGE):
        harness.consume("shardfeed", shards, 64, *four_ranks())
        sent = sum(request.body_bytes for request in harness.server.take_requests())
        job = f"bytes fetched in one epoch, four ranks, {size_of(shards)}"
        dataset = f"dataset: {shards.total_bytes / 1e9:.2f} GB"
        yield job, f"{sent / 1e9:.2f} GB", dataset, f"{sent / shards.total_bytes:.3f}x"


def requests(harness: Harness) -> Iterator[Row]:
    """nginx answers 429 above a limit. With a limit of 31 it must, or the check is blind."""
    shards = harness.shards(LARGE, min(harness.options.gigabytes))
    refused = {}
    for limit in (32, 31):
        # Unless it is slowed down, nginx is done with a request once the kernel has the reply.
        directives = f"limit_conn all {limit}; limit_rate 30m;"
        with Nginx(harness.options.folder, directives=directives) as strict:
            harness.consume("shardfeed", shards, 64, *four_ranks(), base=strict.url)
            refused[limit] = sum(r.status == 429 for r in strict.take_requests())
    job = f"requests that nginx refuses above 32 at once, four ranks, {size_of(shards)}"
    yield job, f"{refused[32]}", f"above 31: {refused[31]}", ""


def memory(harness: Harness) -> Iterator[Row]:
    least = min(harness.options.gigabytes)
    for shards in (harness.shards(LARGE, least), harness.shards(LARGE, 10 * least)):
        (report,) = harness.consume("shardfeed", shards, 64, {"memory": "1536MiB"})
        peak = report["server_peak_bytes"] / MIB
        job = f"server's peak resident memory, {size_of(shards)}"
        yield job, f"{peak:,.0f} MiB", "`memory`: 1,536 MiB", f"{peak - 1536:+.0f} MiB"


def make_index(harness: Harness, shards: Shards) -> Path:
    path = harness.socket.with_name(f"{shards.corpus.name}.index")
    harness.run(["shardfeed", "index", shards.pattern(harness.server.url), "-o", path])
    return path


def index_rate(harness: Harness, shards: Shards) -> float:
    harness.await_new_server()
    began = time.monotonic()
    make_index(harness, shards)
    return shards.total_bytes / (time.monotonic() - began - SETTLE_SECONDS)


def index(harness: Harness) -> Iterator[Row]:
    for label, corpus in (("105 kB", LARGE), ("1 kB", SMALL)):
        shards = harness.shards(corpus, min(harness.options.gigabytes))
        ours, streaming = harness.medians(
            shards, functools.partial(index_rate, harness), harness.command_rate
        )
        each = make_index(harness, shards).stat().st_size / shards.samples
        job = f"`shardfeed index`, {label} samples, {size_of(shards)}: {each:.1f} bytes a sample"
        beside = f"`shardfeed bench`: {streaming / 1e9:.2f} GB/s"
        yield job, f"{ours / 1e9:.2f} GB/s", beside, f"{ours / streaming:.0%}"
