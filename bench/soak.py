"""Four ranks read for a long time from an origin that has every transient fault. Each compares
all its batches with those from the files, through another server."""

import contextlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator
from typing import Any

import shardfeed
from bench.corpus import TEXT
from bench.harness import Harness, Row
from bench.usage import usage
from tests.support.faulty import FaultServer

RANKS = 4
# The dataset does not fit, so it is fetched in each epoch.
SETTINGS = {"batch_size": 16, "lanes": 16, "piece_size": "256KiB", "memory": "24MiB"}
FAULTS = "--any-rate 0.2 --pause-share 0.05 --redirect --expire 20 --stall-seconds 3"
STEP_SECONDS = 0.03
READINGS = 150
READINGS_A_RESTART = 20


def train(url: str, path: str, rank: int, step: Any, shared: Any) -> None:
    settings = {"rank": rank, "world_size": RANKS, **SETTINGS}
    loader = shardfeed.Loader(url, stall_timeout=1, **settings)
    os.environ["SHARDFEED_SERVER"] += "-for-files"
    reference = shardfeed.Loader(path, **settings)
    while True:
        for batch, expected in zip(loader, reference, strict=True):
            if batch != expected:
                raise SystemExit(f"rank {rank} got another batch in epoch {loader.epoch}")
            time.sleep(STEP_SECONDS)
            step.wait()
            if rank == 0:
                stats = loader.stats()
                shared[:] = [stats["server_pid"], stats["requests"], shared[2] + 1]


def measure(harness: Harness) -> Iterator[Row]:
    folder, minutes = harness.options.folder, harness.options.soak_minutes
    shards = harness.shards(TEXT, 0.3)
    step, shared = multiprocessing.Barrier(RANKS), multiprocessing.Array("q", 3, lock=False)
    origin = FaultServer(folder, *FAULTS.split(), "--lifetime", 60 * minutes + 60)
    places = shards.pattern(origin.url), shards.pattern(str(folder))
    ranks = [
        multiprocessing.Process(target=train, args=(*places, rank, step, shared), daemon=True)
        for rank in range(RANKS)
    ]
    readings, faults = [], 0
    with contextlib.closing(origin), contextlib.ExitStack() as stack:
        for rank in ranks:
            rank.start()
            stack.callback(rank.kill)
        for number in range(1, READINGS + 1):
            time.sleep(60 * minutes / READINGS)
            if not all(rank.is_alive() for rank in ranks):
                raise SystemExit("a rank has failed")
            if shared[0]:
                readings.append(usage([shared[0], *(rank.pid for rank in ranks)]))
            if number % READINGS_A_RESTART == 0 or number == READINGS:
                faults += sum(origin.stats()["faults"].values())
                origin.close()
                origin.start("--seed", number)

    job = f"{minutes:g} minutes, four ranks, {faults:,} faults in {shared[1]:,} requests"
    yield job, f"{shared[2]:,} steps, all right", "", ""
    fifth = len(readings) // 5
    for label, key, divisor, unit in [
        ("memory", "bytes", 2**20, " MiB"),
        ("open descriptors", "descriptors", 1, ""),
    ]:
        medians = [
            statistics.median(reading[key] for reading in readings[n * fifth :][:fifth]) / divisor
            for n in range(5)
        ]
        job = f"{label} of those ranks and their server, in the last fifth of the time"
        before = ", ".join(f"{median:.0f}" for median in medians[:4])
        ratio = medians[4] / statistics.mean(medians[:4])
        yield job, f"{medians[4]:.0f}{unit}", f"in the others: {before}", f"{ratio:.2f}x"
