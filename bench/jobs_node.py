"""What limits a node with many cores and GPUs: TLS, the control thread, copies and memory."""

import contextlib
import functools
import os
from collections.abc import Iterator

from bench.corpus import LARGE, Shards
from bench.harness import MIB, Harness, Row, size_of
from tests.support.nginx import Nginx


@contextlib.contextmanager
def secure_origin(harness: Harness) -> Iterator[Nginx]:
    with Nginx(harness.options.folder, tls=True) as secure:
        os.environ["CURL_CA_BUNDLE"] = str(secure.certificate)
        try:
            yield secure
        finally:
            del os.environ["CURL_CA_BUNDLE"]


def curl_rate(harness: Harness, origin: Nginx, loops: int, shards: Shards) -> float:
    command = ["build/bench/bench/bare_curl", origin.url, origin.certificate, loops]
    return harness.loop_rate(command, shards)


def https(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(LARGE, min(harness.options.gigabytes))
    cores = min(len(os.sched_getaffinity(0)), 32)
    with secure_origin(harness) as secure:
        ours, *bare = harness.medians(
            shards,
            lambda s: harness.command_rate(s, secure.url),
            *(functools.partial(curl_rate, harness, secure, loops) for loops in (1, cores)),
        )
    job = f"`shardfeed bench` over HTTPS, 105 kB samples, {size_of(shards)}"
    limit = f"1 and {cores} bare libcurl loops: {bare[0] / 1e9:.2f} and {bare[1] / 1e9:.2f} GB/s"
    yield job, f"{ours / 1e9:.2f} GB/s", limit, f"{ours / max(bare):.0%}"


def control_thread(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(LARGE, min(harness.options.gigabytes))
    with secure_origin(harness) as secure:
        for name, base in (("HTTP", harness.server.url), ("HTTPS", secure.url)):
            (report,) = harness.consume("shardfeed", shards, 64, {"copy": False}, base=base)
            own, whole = (s / report["bytes_fetched"] * 1e9 for s in report["server_cpu_seconds"])
            job = f"CPU of the control thread over {name}, {size_of(shards)}"
            yield job, f"{own:.3f} s/GB", f"the server: {whole:.2f} s/GB", f"{own / whole:.0%}"
            limit = f"`memory`: {report['memory_limit_bytes'] / MIB:,.0f} MiB"
            peak = f"{report['server_peak_bytes'] / MIB:,.0f} MiB"
            yield f"the server's peak memory at default settings, {name}", peak, limit, ""


def lent_rate(harness: Harness, shards: Shards) -> float:
    (report,) = harness.consume("shardfeed", shards, 64, {"copy": False})
    return shards.total_bytes / report["seconds"]


def lending(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(LARGE, 2 * min(harness.options.gigabytes))
    ours, limit = harness.medians(
        shards, functools.partial(lent_rate, harness), harness.command_rate
    )
    job = f"105 kB samples into Python with `copy=False`, {size_of(shards)}"
    beside = f"`shardfeed bench`: {limit / 1e9:.2f} GB/s"
    yield job, f"{ours / 1e9:.2f} GB/s", beside, f"{ours / limit:.0%}"


def next_time(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(LARGE, 3.5)
    ahead, lent = (
        harness.consume("shardfeed", shards, 64, {"step_seconds": 0.01, "copy": copy})[0]
        for copy in (True, False)
    )
    job = "median time in `next()` for 64 samples of 105 kB, at 10 ms a step"
    beside = f"with `copy=False`: {1000 * lent['next_seconds']:.2f} ms"
    yield job, f"{1000 * ahead['next_seconds']:.2f} ms", beside, ""


def stragglers(harness: Harness) -> Iterator[Row]:
    """Nothing keeps these ranks in step, as in inference."""
    shards = harness.shards(LARGE, min(harness.options.gigabytes))
    for label, steps in [
        ("one of eight ranks at a quarter of the others' speed", [0.02] * 7 + [0.08]),
        ("eight ranks at 20 to 90 ms a step", [0.02 + rank / 100 for rank in range(8)]),
    ]:
        ranks = ({"rank": r, "world_size": 8, "step_seconds": s} for r, s in enumerate(steps))
        harness.consume("shardfeed", shards, 64, *(rank | {"copy": False} for rank in ranks))
        sent = sum(request.body_bytes for request in harness.server.take_requests())
        dataset = f"dataset: {shards.total_bytes / 1e9:.2f} GB"
        ratio = f"{sent / shards.total_bytes:.2f}x"
        yield f"bytes fetched with {label}", f"{sent / 1e9:.2f} GB", dataset, ratio
