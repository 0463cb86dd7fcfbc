"""What the benchmark's jobs share: corpora, the origin, and running processes one by one."""

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from bench import uneven
from bench.corpus import Corpus, Shards
from tests.support.nginx import Nginx

MIB = 2**20
LONG_RUN_BYTES = 50e9
SETTLE_SECONDS = 0.5
Row = tuple[str, ...]
Report = dict[str, Any]


def size_of(shards: Shards) -> str:
    return f"{shards.total_bytes / 1e9:.0f} GB"


def four_ranks() -> list[dict[str, Any]]:
    return [{"rank": rank, "world_size": 4} for rank in range(4)]


def bring_into_page_cache(paths: Iterable[Path]) -> None:
    """Some systems drop pages that have not been used for a while."""
    for path in paths:
        if not path.is_symlink():
            with open(path, "rb", buffering=0) as file:
                while file.read(MIB):
                    pass


class Harness:
    def __init__(self, options: argparse.Namespace, server: Nginx, scratch: Path) -> None:
        self.options, self.server = options, server
        self.socket, self.cache = scratch / "socket", scratch / "cache"
        os.environ["SHARDFEED_SERVER"] = str(self.socket)
        os.environ["SHARDFEED_CACHE"] = str(self.cache)

    def shards(self, corpus: Corpus, gigabytes: float) -> Shards:
        shards = corpus.build(self.options.folder, gigabytes)
        bring_into_page_cache((self.options.folder / corpus.name).glob("*.tar"))
        return shards

    def link(self, label: str, kinds: list[uneven.Kind]) -> uneven.Linked:
        name = re.sub(r"\W+", "-", f"{label} {len(kinds)}")
        return uneven.link(self.options.folder, f"linked/{name}", kinds)

    def all_sizes(self, corpus: Corpus) -> list[Shards]:
        return [self.shards(corpus, gigabytes) for gigabytes in self.options.gigabytes]

    def await_new_server(self) -> None:
        """Also empty the cache, or a run would profit from the counts of the run before."""
        deadline = time.monotonic() + 30
        while self.socket.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        shutil.rmtree(self.cache, ignore_errors=True)
        time.sleep(SETTLE_SECONDS)

    def run(self, *commands: list[Any], stdin: str = "") -> list[str]:
        """Run commands side by side, each time with a server that has yet to start."""
        self.await_new_server()
        self.server.take_requests()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        running = [subprocess.Popen(list(map(str, command)), **pipes) for command in commands]
        outputs = [process.communicate(stdin)[0] for process in running]
        if any(process.returncode for process in running):
            raise SystemExit(f"failed: {commands}")
        return outputs

    def consume(
        self, name: str, shards: Shards, batch_size: int, *ranks: dict[str, Any], base: str = ""
    ) -> list[Report]:
        command = [sys.executable, "-m", "bench.consume", name]
        command += [shards.pattern(base or self.server.url), str(batch_size)]
        outputs = self.run(*([*command, json.dumps(settings)] for settings in ranks or [{}]))
        reports = [json.loads(output) for output in outputs]
        pads = sum(report["samples"] for report in reports) - shards.samples
        if not 0 <= pads < len(reports):
            raise SystemExit(f"{name} did not deliver each of {shards.samples} samples once")
        return reports

    def python_rate(self, name: str, shards: Shards, batch_size: int) -> float:
        (report,) = self.consume(name, shards, batch_size)
        return report["samples"] / report["seconds"]

    def command_rate(self, shards: Shards, base: str = "", ending: str = "", *flags: str) -> float:
        """Bytes of the dataset's tars a second. What is fetched twice counts once."""
        url = shards.pattern(base or self.server.url) + ending
        (output,) = self.run(["shardfeed", "bench", "--json", url, *flags])
        return shards.total_bytes / json.loads(output)["seconds"]

    def bare_rate(self, shards: Shards, base: str = "", buffers: int = 1) -> float:
        port = (base or self.server.url).rsplit(":", 1)[1]
        return self.loop_rate(["build/bench/bench/bare_receive", port, 32, buffers], shards)

    def loop_rate(self, command: list[Any], shards: Shards) -> float:
        paths = [f"{shards.corpus.name}/{i:05d}.tar" for i in range(shards.count)]
        lines = "".join(f"/{p} {(self.options.folder / p).stat().st_size}\n" for p in paths)
        (output,) = self.run(command, stdin=lines)
        received, seconds = output.split()
        return int(received) / float(seconds)

    def medians(self, shards: Shards, *measures: Callable[[Shards], float]) -> list[float]:
        """Short runs are repeated. They take turns, so that a slow spell hits all of them."""
        repeats = self.options.repeats if shards.total_bytes < LONG_RUN_BYTES else 1
        rounds = [[measure(shards) for measure in measures] for _ in range(repeats)]
        return [statistics.median(values) for values in zip(*rounds, strict=True)]

    @contextlib.contextmanager
    def far_origin(
        self, latency_seconds: float, bytes_a_second: float, cause: str = "host"
    ) -> Iterator[str]:
        arguments = map(str, [self.options.folder, latency_seconds, bytes_a_second, cause])
        command = [sys.executable, "-m", "bench.far_origin", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as origin:
            try:
                yield f"http://127.0.0.1:{int(origin.stdout.readline())}"
            finally:
                origin.kill()
