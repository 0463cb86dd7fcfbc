"""One rank of 1,024 on 40,000 shards, 200 TB and 2 billion samples.

All shards are links to one sparse file, and all entries of the index point at its one table. The
server knows neither, so it does all the work of the real thing apart from waiting for a network.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import shardfeed
from bench.harness import MIB, Harness, Row
from bench.uneven import Kind
from tests.support.processes import peak_memory_bytes

SHARDS = 40_000
SAMPLES_PER_SHARD = 50_000
SAMPLE_BYTES = 100_352
SAMPLES = SHARDS * SAMPLES_PER_SHARD
WORLD_SIZE = 1024
BATCH_SIZE = 32


def measure(harness: Harness) -> Iterator[Row]:
    kind = Kind("scale", lambda rng: SAMPLE_BYTES, SAMPLES_PER_SHARD, distinct_shards=1)
    linked = harness.link("scale", [kind] * SHARDS)
    dataset = shardfeed.Dataset(linked.pattern(), index=linked.index())
    for part in (starts, tail):
        new, old = (list(part(harness, dataset, order)) for order in (2, 1))
        for (job, figure), (_, beside) in zip(new, old, strict=True):
            yield f"200 TB: {job}", figure, f"order 1: {beside}", ""


def open_loader(dataset: shardfeed.Dataset, order: int) -> shardfeed.Loader:
    return shardfeed.Loader(dataset, BATCH_SIZE, rank=517, world_size=WORLD_SIZE, order=order)


def starts(harness: Harness, dataset: shardfeed.Dataset, order: int) -> Iterator[tuple[str, str]]:
    def first_batch(move: Callable[[shardfeed.Loader], Any]) -> tuple[float, float, int, Any]:
        """Seconds to open, and from there to the first batch; the server's peak; the state."""
        harness.await_new_server()
        began = time.monotonic()
        with open_loader(dataset, order) as loader:
            assert len(loader) == -(-SAMPLES // (BATCH_SIZE * WORLD_SIZE))
            opened = time.monotonic()
            move(loader)
            next(iter(loader))
            seconds = time.monotonic() - opened
            peak = peak_memory_bytes(loader.stats()["server_pid"])
            return opened - began, seconds, peak, loader.state_dict()

    def shown(seconds: float, peak: int) -> str:
        return f"{seconds:.2f} s, {peak / MIB:.0f} MiB"

    opening, seconds, peak, _ = first_batch(lambda loader: None)
    yield "open, up to `len()`", f"{opening:.2f} s"
    yield "from there to the first batch", shown(seconds, peak)
    for share in (0.00001, 0.001, 0.9):
        _, seconds, peak, state = first_batch(lambda loader, s=share: loader.seek(int(s * SAMPLES)))
        yield f"a cold `seek` to {share * 100:g}%, and the next batch", shown(seconds, peak)
    _, seconds, peak, _ = first_batch(lambda loader: loader.load_state_dict(state))
    yield "a state at 90%, and the next batch", shown(seconds, peak)


def tail(harness: Harness, dataset: shardfeed.Dataset, order: int) -> Iterator[tuple[str, str]]:
    """Lanes end at different times, which moves a rank's samples into other lanes."""
    harness.await_new_server()
    with open_loader(dataset, order) as loader:
        loader.seek((len(loader) - 201) * BATCH_SIZE * WORLD_SIZE)
        batches = iter(loader)
        next(batches)
        for label in ("the 100 steps before the epoch's last 100", "its last 100 steps"):
            began = time.monotonic()
            assert sum(1 for _ in itertools.islice(batches, 100)) == 100
            yield label, f"{(time.monotonic() - began) * 10:.1f} ms a step"
