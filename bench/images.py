"""One trainer process that decodes and augments JPEGs in two workers. Prints its figures as JSON.

usage: python -m bench.images shardfeed|webdataset|alone|endure URL BATCH_SIZE SETTINGS_JSON
"""

import io
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import PIL.Image
import torch
import webdataset
from torchvision import transforms

import shardfeed
from bench.corpus import jpegs_of
from bench.usage import usage

WORKERS = 2
Augment = Callable[[PIL.Image.Image], torch.Tensor]


def augmentation(dtype: str) -> Augment:
    to_floats = [transforms.ToTensor(), transforms.Normalize([0.45] * 3, [0.225] * 3)]
    ending = to_floats if dtype == "float32" else [transforms.PILToTensor()]
    crop = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    return transforms.Compose(crop + ending)


def our_loader(url: str, batch_size: int, augment: Augment) -> shardfeed.Loader:
    return shardfeed.Loader(
        url,
        batch_size,
        decode="pil",
        transform=lambda sample: (augment(sample["jpg"]), sample["cls"]),
        num_workers=WORKERS,
        persistent_workers=True,  # so that their memory can be followed over epochs
    )


def their_loader(url: str, batch_size: int, augment: Augment) -> Iterable[Any]:
    dataset = (
        webdataset.WebDataset(url, shardshuffle=100)
        .shuffle(1000)
        .decode("pil")
        .to_tuple("jpg", "cls")
        .map_tuple(augment, None)
        .batched(batch_size)
    )
    return torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=WORKERS)


def time_epoch(make_loader: Callable[[], Iterable[Any]]) -> dict[str, Any]:
    began = time.monotonic()
    samples = sum(len(images) for images, _ in make_loader())
    return {"samples": samples, "seconds": time.monotonic() - began}


def time_alone(shard: str, augment: Augment) -> dict[str, Any]:
    """The limit: each process works through a shard that it has in memory, and keeps nothing."""
    jpegs = jpegs_of(shard)

    def work() -> None:
        torch.set_num_threads(1)
        for jpeg in jpegs:
            augment(PIL.Image.open(io.BytesIO(jpeg)))

    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(WORKERS)]
    began = time.monotonic()
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise SystemExit("a process failed")
    return {"samples": WORKERS * len(jpegs), "seconds": time.monotonic() - began}


def endure(loader: shardfeed.Loader, epochs: int) -> dict[str, Any]:
    batches, readings = 0, []
    for _ in range(epochs):
        batches += sum(1 for _ in loader)
        stats = loader.stats()
        pids = [os.getpid(), stats["server_pid"], *stats["worker_pids"]]
        readings.append({"batches": batches, **usage(pids)})
    return {"readings": readings}


def main(name: str, url: str, batch_size: int, settings: dict[str, Any]) -> dict[str, Any]:
    augment = augmentation(settings["dtype"])
    if name == "alone":
        return time_alone(url, augment)
    if name == "endure":
        return endure(our_loader(url, batch_size, augment), settings["epochs"])
    make = {"shardfeed": our_loader, "webdataset": their_loader}[name]
    return time_epoch(lambda: make(url, batch_size, augment))


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), json.loads(sys.argv[4]))))
