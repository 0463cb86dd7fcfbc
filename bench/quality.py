"""Shuffle quality: a linear classifier's accuracy after one epoch on shards sorted by class.

Each loader gives the order of the keys, and the same training runs on that order.
"""

import statistics
import tarfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import shardfeed
from bench.harness import Harness, Row

CLASSES, EACH, SHARDS = 200, 1280, 200  # ImageNet has five times the classes and shards
SAMPLES = CLASSES * EACH
FEATURES, BATCH_SIZE, SEEDS = 64, 256, 3
SAMPLE_BYTES = 1024


def write_shards(folder: Path) -> str:
    folder.mkdir(exist_ok=True)
    for shard, ids in enumerate(np.array_split(range(SAMPLES), SHARDS)):
        with open(folder / f"{shard:03d}.tar", "wb") as file:
            for sample in ids:
                member = tarfile.TarInfo(f"{sample}.bin")
                member.size = SAMPLE_BYTES - 512
                file.write(member.tobuf() + bytes(member.size))
            file.write(bytes(1024))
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


def by_shardfeed(url: str, seed: int, **settings: Any) -> list[str]:
    with shardfeed.Loader(url, BATCH_SIZE, seed=seed, **settings) as loader:
        return [key for batch in loader for key in batch["__key__"]]


def by_webdataset(url: str, seed: int) -> list[str]:
    import torch
    import webdataset

    dataset = webdataset.WebDataset(url, shardshuffle=SHARDS, seed=seed).shuffle(5000)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of more workers than cores
        batches = dataset.to_tuple("__key__").batched(BATCH_SIZE)
        loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=8)
        return [key for (keys,) in loader for key in keys]


def measure(harness: Harness) -> Iterator[Row]:
    def mean_of(order: Callable[[int], list[Any]]) -> float:
        return statistics.mean(accuracy_after(order(seed)) for seed in range(SEEDS))

    url = write_shards(harness.options.folder / "sorted")
    uniform = mean_of(lambda seed: np.random.default_rng(seed).permutation(SAMPLES).tolist())
    for job, order in {
        "accuracy after one epoch on class-sorted shards": lambda seed: by_shardfeed(url, seed),
        "the same with 40 samples a piece, as in ImageNet": lambda seed: by_shardfeed(
            url, seed, piece_size=40 * SAMPLE_BYTES
        ),
        "the same through webdataset": lambda seed: by_webdataset(url, seed),
    }.items():
        accuracy = mean_of(order)
        yield (
            job,
            f"{accuracy:.1f}%",
            f"uniform: {uniform:.1f}%",
            f"{accuracy - uniform:+.1f} points",
        )
