"""Measure shardfeed beside its peers and the bare limits, against nginx on loopback.

Prints the tables of docs/performance.md. Run it through scripts/bench, on an idle machine.
"""

import argparse
import contextlib
import functools
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import fidelity, peers, quality, scale, soak
from bench.corpus import IMAGES, LARGE, SMALL, TEXT, Corpus, Shards
from bench.harness import MIB, SETTLE_SECONDS, Harness, Report, Row, four_ranks, size_of
from tests.support.faulty import FaultServer
from tests.support.nginx import Nginx


class Bench(Harness):
    def into_python(self, label: str, corpus: Corpus, batch_size: int) -> Iterator[Row]:
        peer_shards = self.shards(corpus, self.options.peer_gigabytes)
        peer = self.python_rate("webdataset", peer_shards, batch_size)
        for shards in self.all_sizes(corpus):
            (rate,) = self.medians(shards, lambda s: self.python_rate("shardfeed", s, batch_size))
            job = f"{label} samples into Python, batch {batch_size}, {size_of(shards)}"
            yield job, f"{rate:,.0f}/s", f"webdataset: {peer:,.0f}/s", f"{rate / peer:.1f}x"

    def large(self) -> Iterator[Row]:
        return self.into_python("105 kB", LARGE, 64)

    def small(self) -> Iterator[Row]:
        return self.into_python("1 kB", SMALL, 256)

    def joint_rate(self, shards: Shards, batch_size: int) -> float:
        reports = self.consume("shardfeed", shards, batch_size, *four_ranks())
        ended = max(report["began"] + report["seconds"] for report in reports)
        return shards.samples / (ended - min(report["began"] for report in reports))

    def trainers(self) -> Iterator[Row]:
        for label, corpus, batch_size in (("105 kB", LARGE, 64), ("1 kB", SMALL, 256)):
            shards = self.shards(corpus, 4 * min(self.options.gigabytes))
            four, one = self.medians(
                shards,
                functools.partial(self.joint_rate, batch_size=batch_size),
                functools.partial(self.python_rate, "shardfeed", batch_size=batch_size),
            )
            job = f"four trainers together, {label} samples, {size_of(shards)}"
            yield job, f"{four:,.0f}/s", f"one: {one:,.0f}/s", f"{four / one:.0%}"

    def waiting(self) -> Iterator[Row]:
        """The dataset is larger than the default memory, so each epoch fetches it."""
        shards = self.shards(IMAGES, 3.5)
        for label, settings in [
            ("batches of 32 decoded JPEGs", {"batch_size": 32, "size": 224, "num_workers": 2}),
            ("batches of 32 samples of 105 kB", {"batch_size": 32}),
        ]:
            with self.far_origin(0.03, 100e6) as base:
                command = [sys.executable, "-m", "bench.waiting", shards.pattern(base)]
                (output,) = self.run([*command, json.dumps(settings)])
            *waits, seconds = json.loads(output)
            jobs = [
                f"waiting for data, at 50 ms a step and 30 ms of latency, {label}",
                "the same with all other time in `next()`",
            ]
            for job, waited in zip(jobs, waits, strict=True):
                yield job, f"{waited:.2f} s", f"in all: {seconds:.0f} s", f"{waited / seconds:.1%}"

    def fidelity(self) -> Iterator[Row]:
        self.shards(IMAGES, 1)
        return fidelity.measure(self.options.folder / IMAGES.name / "00000.tar")

    def quality(self) -> Iterator[Row]:
        return quality.measure(self.options.folder / "sorted")

    def peers(self) -> Iterator[Row]:
        return peers.compare(self)

    def wire(self) -> Iterator[Row]:
        for shards in self.all_sizes(LARGE):
            ours, bare = self.medians(shards, self.command_rate, self.bare_rate)
            job = f"`shardfeed bench`, 105 kB samples, {size_of(shards)}"
            limit = f"bare loop: {bare / 1e9:.2f} GB/s"
            yield job, f"{ours / 1e9:.2f} GB/s", limit, f"{ours / bare:.0%}"

    def traffic(self) -> Iterator[Row]:
        for shards in self.all_sizes(LARGE):
            self.consume("shardfeed", shards, 64, *four_ranks())
            sent = sum(request.body_bytes for request in self.server.take_requests())
            job = f"bytes fetched in one epoch, four ranks, {size_of(shards)}"
            dataset = f"dataset: {shards.total_bytes / 1e9:.2f} GB"
            yield job, f"{sent / 1e9:.2f} GB", dataset, f"{sent / shards.total_bytes:.3f}x"

    def requests(self) -> Iterator[Row]:
        """nginx answers 429 above a limit. With a limit of 31 it must, or the check is blind."""
        shards = self.shards(LARGE, min(self.options.gigabytes))
        refused = {}
        for limit in (32, 31):
            # Unless it is slowed down, nginx is done with a request once the kernel has the reply.
            directives = f"limit_conn all {limit}; limit_rate 30m;"
            with Nginx(self.options.folder, directives=directives) as strict:
                self.consume("shardfeed", shards, 64, *four_ranks(), base=strict.url)
                refused[limit] = sum(r.status == 429 for r in strict.take_requests())
        job = f"requests that nginx refuses above 32 at once, four ranks, {size_of(shards)}"
        yield job, f"{refused[32]}", f"above 31: {refused[31]}", ""

    def memory(self) -> Iterator[Row]:
        least = min(self.options.gigabytes)
        for shards in (self.shards(LARGE, least), self.shards(LARGE, 10 * least)):
            (report,) = self.consume("shardfeed", shards, 64, {"memory": "1536MiB"})
            peak = report["server_peak_bytes"] / MIB
            job = f"server's peak resident memory, {size_of(shards)}"
            yield job, f"{peak:,.0f} MiB", "`memory`: 1,536 MiB", f"{peak - 1536:+.0f} MiB"

    def augment(self, name: str, shards: Shards, batch_size: int, **settings: Any) -> Report:
        url = shards.pattern(self.server.url)
        if name == "alone":
            url = str(self.options.folder / IMAGES.name / "00000.tar")
        command = [sys.executable, "-m", "bench.images", name, url, batch_size]
        (output,) = self.run([*command, json.dumps(settings)])
        return json.loads(output)

    def image_rate(self, name: str, dtype: str, shards: Shards) -> float:
        report = self.augment(name, shards, 64, dtype=dtype)
        if name != "alone" and report["samples"] != shards.samples:
            raise SystemExit(f"{name} did not deliver each of {shards.samples} samples once")
        return report["samples"] / report["seconds"]

    def images(self) -> Iterator[Row]:
        shards = self.shards(IMAGES, 1)
        for dtype in ("uint8", "float32"):
            names = ("shardfeed", "webdataset", "alone")
            measures = (functools.partial(self.image_rate, name, dtype) for name in names)
            ours, peer, limit = self.medians(shards, *measures)
            job = f"JPEG, random crop and flip to {dtype}, two workers"
            yield job, f"{ours:.0f}/s", f"webdataset: {peer:.0f}/s", f"{ours / peer:.2f}x"
            yield "the same", "", f"the transform alone: {limit:.0f}/s", f"{ours / limit:.0%}"

    def endurance(self) -> Iterator[Row]:
        report = self.augment("endure", self.shards(IMAGES, 1), 4, dtype="uint8", epochs=10)
        early, late = report["readings"][1], report["readings"][-1]
        for label, key, divisor, unit in [
            ("memory", "bytes", MIB, " MiB"),
            ("open descriptors", "descriptors", 1, ""),
        ]:
            before, after = early[key] / divisor, late[key] / divisor
            job = f"{label} of trainer, workers and server after {late['batches']:,} batches"
            beside = f"after {early['batches']:,}: {before:,.0f}{unit}"
            yield job, f"{after:,.0f}{unit}", beside, f"{after / before:.3f}x"

    def make_index(self, shards: Shards) -> Path:
        path = self.socket.with_name(f"{shards.corpus.name}.index")
        self.run(["shardfeed", "index", shards.pattern(self.server.url), "-o", path])
        return path

    def index_rate(self, shards: Shards) -> float:
        self.await_new_server()
        began = time.monotonic()
        self.make_index(shards)
        return shards.total_bytes / (time.monotonic() - began - SETTLE_SECONDS)

    def index(self) -> Iterator[Row]:
        for label, corpus in (("105 kB", LARGE), ("1 kB", SMALL)):
            shards = self.shards(corpus, min(self.options.gigabytes))
            ours, streaming = self.medians(shards, self.index_rate, self.command_rate)
            each = self.make_index(shards).stat().st_size / shards.samples
            job = (
                f"`shardfeed index`, {label} samples, {size_of(shards)}: {each:.1f} bytes a sample"
            )
            beside = f"`shardfeed bench`: {streaming / 1e9:.2f} GB/s"
            yield job, f"{ours / 1e9:.2f} GB/s", beside, f"{ours / streaming:.0%}"

    def nodes(self) -> Iterator[Row]:
        """The command knows its last epoch, so it reads nothing ahead past it."""
        shards = self.shards(LARGE, 3 * min(self.options.gigabytes))
        for label, flags in [
            ("an index", ["--index", self.make_index(shards)]),
            ("`epoch_size`", ["--epoch-size", shards.samples - shards.samples % (6 * 64)]),
        ]:
            command = ["shardfeed", "bench", shards.pattern(self.server.url), *flags]
            launcher = ["env", "WORLD_SIZE=6", "LOCAL_WORLD_SIZE=2"]
            own = [[f"RANK={r}", f"SHARDFEED_SERVER={self.socket}{r // 2}"] for r in range(6)]
            self.run(*([*launcher, *variables, *command] for variables in own))
            sent = sum(request.body_bytes for request in self.server.take_requests())
            job = f"bytes fetched by three nodes of two ranks, with {label}, {size_of(shards)}"
            dataset = f"dataset: {shards.total_bytes / 1e9:.2f} GB"
            yield job, f"{sent / 1e9:.2f} GB", dataset, f"{sent / shards.total_bytes:.3f}x"

    def alone_rate(self, program: str, paths: list[Path], shards: Shards) -> float:
        cores = len(os.sched_getaffinity(0))
        self.await_new_server()
        began = time.monotonic()
        self.run(*([program, "-q", "-t", *paths[core::cores]] for core in range(cores)))
        return shards.total_bytes / (time.monotonic() - began - SETTLE_SECONDS)

    def compression(self) -> Iterator[Row]:
        folder = self.options.folder
        for label, corpus in (("text", TEXT), ("JPEGs", IMAGES)):
            shards = self.shards(corpus, 4 * min(self.options.gigabytes))
            for tool, ending, program in (("zstd", ".zst", "zstd"), ("gzip", ".gz", "igzip")):
                paths = shards.compress(folder, tool, ending)
                ratio = shards.total_bytes / sum(path.stat().st_size for path in paths)
                alone, *ours = self.medians(
                    shards,
                    functools.partial(self.alone_rate, program, paths),
                    lambda s, ending=ending: self.command_rate(s, str(folder), ending),
                    lambda s, ending=ending: self.command_rate(s, "", ending),
                )
                job = f"{tool} shards of {label}, {ratio:.1f} to 1, {size_of(shards)}, local files"
                limit = f"`{program} -t` on each core: {alone / 1e9:.2f} GB/s"
                for name, rate in zip((job, "the same over HTTP"), ours, strict=True):
                    yield name, f"{rate / 1e9:.2f} GB/s", limit, f"{rate / alone:.0%}"

    def latency(self) -> Iterator[Row]:
        shards = self.shards(LARGE, min(self.options.gigabytes))
        with self.far_origin(0.05, 20e6) as base:
            bare, *ours = self.medians(
                shards,
                lambda s: self.bare_rate(s, base),
                lambda s: self.command_rate(s, base),
                lambda s: self.command_rate(s, base, "", "--piece-size=16MiB", "--lanes=64"),
            )
        job = f"50 ms of latency and 20 MB/s a connection, {size_of(shards)}"
        for name, rate in zip((job, "the same with 64 lanes of 16 MiB"), ours, strict=True):
            yield (
                name,
                f"{rate / 1e6:.0f} MB/s",
                f"bare loop: {bare / 1e6:.0f} MB/s",
                f"{rate / bare:.0%}",
            )
            yield "the same", "", "32 connections, never idle: 640 MB/s", f"{rate / 640e6:.0%}"

    def https(self) -> Iterator[Row]:
        shards = self.shards(LARGE, 2 * min(self.options.gigabytes))
        with Nginx(self.options.folder, tls=True) as secure:
            os.environ["CURL_CA_BUNDLE"] = str(secure.certificate)
            ours, plain = self.medians(
                shards, lambda s: self.command_rate(s, secure.url), self.command_rate
            )
            del os.environ["CURL_CA_BUNDLE"]
        job = f"`shardfeed bench` over HTTPS, 105 kB samples, {size_of(shards)}"
        yield job, f"{ours / 1e9:.2f} GB/s", f"HTTP: {plain / 1e9:.2f} GB/s", f"{ours / plain:.0%}"

    def throttling(self) -> Iterator[Row]:
        shards = self.shards(LARGE, min(self.options.gigabytes) / 2)
        flags = ["--max-concurrent", 8, "--latency", 20, "--bandwidth", 10]
        with contextlib.closing(FaultServer(self.options.folder, *flags)) as origin:
            counts = []
            threading.Timer(10, lambda: counts.append(origin.stats())).start()
            rate = self.command_rate(shards, origin.url)
            counts.append(origin.stats())
            told = self.command_rate(shards, origin.url, "", "--max-requests=8")
        job = f"a host that allows 8 requests at once, with `max_requests=32`, {size_of(shards)}"
        yield job, f"{rate / 1e6:.0f} MB/s", f"with 8: {told / 1e6:.0f} MB/s", f"{rate / told:.0%}"
        early, late = ((c["by_status"].get("429", 0), c["requests"]) for c in counts)
        refused, asked = late[0] - early[0], late[1] - early[1]
        job = f"requests that it refuses after the first 10 s, in which it refused {early[0]}"
        yield job, f"{refused}", f"all: {asked:,}", f"{refused / asked:.1%}"

    def soak(self) -> Iterator[Row]:
        return soak.measure(self.options.folder, self.shards(TEXT, 0.3), self.options.soak_minutes)

    def scale(self) -> Iterator[Row]:
        for job, figure in scale.measure(self.options.folder / "scale", self.await_new_server):
            yield f"200 TB: {job}", figure, "", ""


JOBS = (
    "large",
    "small",
    "wire",
    "traffic",
    "requests",
    "memory",
    "images",
    "endurance",
    "index",
    "nodes",
    "compression",
    "latency",
    "https",
    "throttling",
    "soak",
    "scale",
    "trainers",
    "waiting",
    "fidelity",
    "quality",
    "peers",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--jobs", nargs="+", choices=JOBS, default=JOBS, help="what to measure")
    add("--gigabytes", nargs="+", type=float, default=[10, 140], help="sizes of the dataset")
    add("--peer-gigabytes", type=float, default=0.5, help="for webdataset")
    add("--chart", type=Path, default=Path("build/peers.svg"), help="where to draw the peers")
    add("--repeats", type=int, default=3, help="of a run under 50 GB; the median counts")
    add("--soak-minutes", type=float, default=15, help="of the run with all faults")
    add("--folder", type=Path, default=Path("build/corpus"), help="for about 12 GB of shards")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    print("| Job | shardfeed | Beside | Ratio |\n|---|---|---|---|")
    with Nginx(options.folder) as server, tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, server, Path(scratch))
        for job in options.jobs:
            for row in getattr(bench, job)():
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
