"""Shuffle quality on shards sorted by class: a classifier's accuracy, and the classes in a batch.

Each loader gives the order of the keys, and the same training runs on that order.
"""

import statistics
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import shardfeed
from bench.cluster import keys_of, plan_of
from bench.harness import Harness, Row
from bench.uneven import PHOTOS, write_tar

CLASSES, EACH, SHARDS = 200, 1280, 200  # ImageNet has five times the classes and shards
SAMPLES = CLASSES * EACH
FEATURES, BATCH_SIZE, SEEDS = 64, 256, 3
SAMPLE_BYTES = 1024
RANKS, RANK_BATCH_SIZE, PLACES = 64, 64, 10


def write_shards(folder: Path, first_half_bytes: int = SAMPLE_BYTES) -> str:
    folder.mkdir(exist_ok=True)
    for shard, ids in enumerate(np.array_split(range(SAMPLES), SHARDS)):
        size = first_half_bytes if shard < SHARDS // 2 else SAMPLE_BYTES
        if not (path := folder / f"{shard:03d}.tar").exists():
            write_tar(path, ((str(sample), size) for sample in ids))
    return f"{folder}/{{000..{SHARDS - 1}}}.tar"


def accuracy_after(order: list[Any]) -> float:
    """Softmax regression on Gaussian clusters, by SGD with momentum and a rate that falls to 0."""
    ids = np.array(order, int)
    assert (np.sort(ids) == np.arange(SAMPLES)).all()
    rng = np.random.default_rng(0)
    centres = 0.45 * rng.standard_normal((CLASSES, FEATURES), np.float32)
    labels, test_labels = np.arange(SAMPLES) // EACH, np.arange(50_000) % CLASSES
    data, test = (
        centres[y] + rng.standard_normal((len(y), FEATURES), np.float32)
        for y in (labels, test_labels)
    )
    weights, velocity = np.zeros((2, FEATURES, CLASSES), np.float32)
    for at in range(0, SAMPLES, BATCH_SIZE):
        batch = ids[at : at + BATCH_SIZE]
        scores = data[batch] @ weights
        errors = np.exp(scores - scores.max(1, keepdims=True))
        errors /= errors.sum(1, keepdims=True)
        errors[np.arange(len(batch)), labels[batch]] -= 1
        velocity = 0.9 * velocity + data[batch].T @ errors / len(batch)
        weights -= 0.2 * (1 - at / SAMPLES) * velocity
    return 100 * float(((test @ weights).argmax(1) == test_labels).mean())


def by_webdataset(url: str, seed: int) -> list[str]:
    import torch
    import webdataset

    dataset = webdataset.WebDataset(url, shardshuffle=SHARDS, seed=seed).shuffle(5000)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of more workers than cores
        batches = dataset.to_tuple("__key__").batched(BATCH_SIZE)
        loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=8)
        return [key for (keys,) in loader for key in keys]


def mean_accuracy(order: Callable[[int], list[Any]]) -> float:
    return statistics.mean(accuracy_after(order(seed)) for seed in range(SEEDS))


def accuracy(harness: Harness) -> Iterator[Row]:
    def row(job: str, reached: float, note: str = "") -> Row:
        gap = f"{reached - uniform:+.1f} points{note}"
        return job, f"{reached:.1f}%", f"uniform: {uniform:.1f}%", gap

    def by_shardfeed(*flags: str) -> float:
        return mean_accuracy(lambda seed: keys_of(*flags, f"--seed={seed}"))

    url = write_shards(harness.options.folder / "sorted")
    uneven_url = write_shards(harness.options.folder / "sorted-uneven", 15 * SAMPLE_BYTES)
    uniform = mean_accuracy(lambda seed: np.random.default_rng(seed).permutation(SAMPLES).tolist())
    for job, flags in {
        "accuracy after one epoch on class-sorted shards": [url],
        "the same with 256 lanes and 40 samples a piece, as in ImageNet": [
            url,
            "--lanes=256",
            f"--piece-size={40 * SAMPLE_BYTES}",
        ],
        "the same with two sorted sources of 15 kB and 1 kB": [uneven_url],
    }.items():
        new, old = (by_shardfeed(*flags, f"--order={order}") for order in (2, 1))
        yield row(job, new, f"; order 1: {old - uniform:+.1f}")
    peer = mean_accuracy(lambda seed: by_webdataset(url, seed))
    yield row("the first of these through webdataset", peer)


def classes_in_a_batch(dataset: shardfeed.Dataset, each: int, **settings: Any) -> float:
    """The mean over some ranks and steps all through an epoch. A class is `each` ids in a row."""
    counts = []
    for rank in range(3, RANKS, 16):
        with shardfeed.Loader(
            dataset, RANK_BATCH_SIZE, rank=rank, world_size=RANKS, **settings
        ) as loader:
            for place in range(PLACES):
                step = len(loader) * (2 * place + 1) // (2 * PLACES)
                loader.seek(step * RANKS * RANK_BATCH_SIZE)
                counts.append(len({sample // each for sample in next(iter(loader))["__id__"]}))
    return statistics.mean(counts)


def classes(harness: Harness) -> Iterator[Row]:
    photos = harness.link("photos", [PHOTOS] * 1000)
    for label, url, index, each in [
        ("200 classes of 1 kB", write_shards(harness.options.folder / "sorted"), None, EACH),
        ("1,000 classes of photos", photos.pattern(), photos.index(), PHOTOS.samples_per_shard),
    ]:
        dataset = shardfeed.Dataset(url, index=index, fields=["__id__"])
        uniform = classes_in_a_batch(dataset, each, order=2, shuffle="samples")
        new, old = (classes_in_a_batch(dataset, each, order=order) for order in (2, 1))
        job = f"classes in a batch, {RANKS} ranks of {RANK_BATCH_SIZE}: {label}"
        yield job, f"{new:.1f}", f"uniform: {uniform:.1f}", f"order 1: {old:.1f}"
        shape = ["--nodes=8", f"--ranks-per-node={RANKS // 8}", f"--batch-size={RANK_BATCH_SIZE}"]
        lanes = plan_of(url, "--order=2", *shape)["lanes_for_mixed_batches"]
        widened = classes_in_a_batch(dataset, each, order=2, lanes=lanes)
        job = f"the same with `lanes={lanes}`, which `plan` names"
        yield job, f"{widened:.1f}", f"uniform: {uniform:.1f}", ""
