"""What a trainer sees: its waiting, and the rate and memory of Python workers."""

import functools
import json
import sys
from collections.abc import Iterator
from typing import Any

from bench.corpus import IMAGES, Shards
from bench.harness import MIB, Harness, Report, Row


def waiting(harness: Harness) -> Iterator[Row]:
    """The dataset is larger than the default memory, so each epoch fetches it."""
    shards = harness.shards(IMAGES, 3.5)
    for label, settings in [
        ("batches of 32 decoded JPEGs", {"batch_size": 32, "size": 224, "num_workers": 2}),
        ("batches of 32 samples of 105 kB", {"batch_size": 32}),
    ]:
        with harness.far_origin(0.03, 100e6) as base:
            command = [sys.executable, "-m", "bench.waiting", shards.pattern(base)]
            (output,) = harness.run([*command, json.dumps(settings)])
        *waits, seconds = json.loads(output)
        jobs = [
            f"waiting for data, at 50 ms a step and 30 ms of latency, {label}",
            "the same with all other time in `next()`",
        ]
        for job, waited in zip(jobs, waits, strict=True):
            yield job, f"{waited:.2f} s", f"in all: {seconds:.0f} s", f"{waited / seconds:.1%}"


def augment(
    harness: Harness, name: str, shards: Shards, batch_size: int, **settings: Any
) -> Report:
    url = shards.pattern(harness.server.url)
    if name == "alone":
        url = str(harness.options.folder / IMAGES.name / "00000.tar")
    command = [sys.executable, "-m", "bench.images", name, url, batch_size]
    (output,) = harness.run([*command, json.dumps(settings)])
    return json.loads(output)


def image_rate(harness: Harness, name: str, dtype: str, shards: Shards) -> float:
    report = augment(harness, name, shards, 64, dtype=dtype)
    if name != "alone" and report["samples"] != shards.samples:
        raise SystemExit(f"{name} did not deliver each of {shards.samples} samples once")
    return report["samples"] / report["seconds"]


def images(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(IMAGES, 1)
    for dtype in ("uint8", "float32"):
        names = ("shardfeed", "webdataset", "alone")
        measures = (functools.partial(image_rate, harness, name, dtype) for name in names)
        ours, peer, limit = harness.medians(shards, *measures)
        job = f"JPEG, random crop and flip to {dtype}, two workers"
        yield job, f"{ours:.0f}/s", f"webdataset: {peer:.0f}/s", f"{ours / peer:.2f}x"
        yield "the same", "", f"the transform alone: {limit:.0f}/s", f"{ours / limit:.0%}"


def endurance(harness: Harness) -> Iterator[Row]:
    report = augment(harness, "endure", harness.shards(IMAGES, 1), 4, dtype="uint8", epochs=10)
    early, late = report["readings"][1], report["readings"][-1]
    for label, key, divisor, unit in [
        ("memory", "bytes", MIB, " MiB"),
        ("open descriptors", "descriptors", 1, ""),
    ]:
        before, after = early[key] / divisor, late[key] / divisor
        job = f"{label} of trainer, workers and server after {late['batches']:,} batches"
        beside = f"after {early['batches']:,}: {before:,.0f}{unit}"
        yield job, f"{after:,.0f}{unit}", beside, f"{after / before:.3f}x"
