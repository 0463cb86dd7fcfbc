"""Each loader of the comparison, at the best settings that were found for it on two cores.

A reader imports what it needs, which is not timed, and returns a generator of its batches' sizes.
"""

import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from bench.corpus import jpegs_of

THREADS = 2
SIZE = 224


@dataclass(frozen=True)
class Work:
    places: list[str]  # URLs or paths of the shards; or the folder of a converted copy
    field: str
    batch_size: int
    decodes: bool
    samples: int
    workers: int
    with_pillow: bool


def augmentation(with_pillow: bool) -> Callable[[bytes], Any]:
    """Pillow is the usual way, and torchvision's own decoder and tensor transforms the fastest."""
    import PIL.Image
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg
    from torchvision.transforms import v2

    crop = v2.Compose([v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()])
    if with_pillow:
        return lambda data: v2.functional.pil_to_tensor(
            crop(PIL.Image.open(io.BytesIO(data)).convert("RGB"))
        )
    return lambda data: crop(
        decode_jpeg(torch.frombuffer(bytearray(data), dtype=torch.uint8), ImageReadMode.RGB)
    )


def collation(work: Work) -> Callable[[list[dict[str, Any]]], tuple[Any, list[int]]]:
    import torch

    augment = augmentation(work.with_pillow)

    def collate(samples: list[dict[str, Any]]) -> tuple[Any, list[int]]:
        data = [sample[work.field] for sample in samples]
        if isinstance(data[0], dict):
            data = [item["bytes"] for item in data]
        labels = [int(sample["cls"]) for sample in samples]
        return torch.stack(list(map(augment, data))) if work.decodes else data, labels

    return collate


def through_torch(work: Work, make: Callable[[], Any], kind: Any = None) -> Iterator[int]:
    import torch

    collate = collation(work)

    def sizes() -> Iterator[int]:
        loader = (kind or torch.utils.data.DataLoader)(
            make(),
            batch_size=work.batch_size,
            num_workers=work.workers,
            collate_fn=collate,
            persistent_workers=work.workers > 0,
        )
        left = work.samples
        while True:  # a converted copy is read for several epochs
            for _, labels in loader:
                left -= len(labels)
                yield len(labels)
                if left <= 0:
                    return

    return sizes()


def shardfeed(work: Work) -> Iterator[int]:
    import shardfeed

    image = None
    if work.decodes:
        import torch  # noqa: F401

        image = shardfeed.Image(work.field, SIZE)

    def sizes() -> Iterator[int]:
        settings = {"image": image, "decode": work.decodes, "num_workers": THREADS}
        with shardfeed.Loader(work.places, work.batch_size, **settings) as loader:
            yield from (len(batch["__key__"]) for batch in loader)

    return sizes()


def shardfeed_bench(work: Work) -> Iterator[int]:
    import json
    import subprocess

    command = ["shardfeed", "bench", "--json", f"--batch-size={work.batch_size}", *work.places]
    return (json.loads(subprocess.check_output(command))["samples"] for _ in [1])


def webdataset(work: Work) -> Iterator[int]:
    from webdataset import WebDataset

    return through_torch(work, lambda: WebDataset(work.places, shardshuffle=100).shuffle(1000))


def datasets(work: Work) -> Iterator[int]:
    import datasets

    def make() -> Any:
        stream = datasets.load_dataset(
            "webdataset", data_files=work.places, split="train", streaming=True
        )
        return stream.decode(False).shuffle(seed=0, buffer_size=1000)

    return through_torch(work, make)


def mosaic(work: Work) -> Iterator[int]:
    from streaming import StreamingDataset

    return through_torch(
        work,
        lambda: StreamingDataset(local=work.places[0], shuffle=True, batch_size=work.batch_size),
    )


def litdata(work: Work) -> Iterator[int]:
    from litdata import StreamingDataLoader, StreamingDataset

    return through_torch(
        work, lambda: StreamingDataset(work.places[0], shuffle=True), StreamingDataLoader
    )


def dali(work: Work) -> Iterator[int]:
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=work.batch_size, num_threads=THREADS, device_id=None)
    def pipeline() -> Any:
        data, label = fn.readers.webdataset(
            paths=work.places,
            index_paths=[f"{os.path.realpath(path)}.idx" for path in work.places],
            ext=[work.field, "cls"],
            random_shuffle=True,
            initial_fill=1000,
        )
        if work.decodes:
            data = fn.decoders.image_random_crop(data, random_area=[0.08, 1.0])
            data = fn.flip(fn.resize(data, size=[SIZE, SIZE]), horizontal=fn.random.coin_flip())
        return data, label

    def sizes() -> Iterator[int]:
        pipe = pipeline()
        pipe.build()
        for _ in range(0, work.samples, work.batch_size):
            yield len(pipe.run()[0])

    return sizes()


def decoding_alone(work: Work) -> Iterator[int]:
    """The limit: shardfeed's decoder on two threads, from memory and into one buffer each."""
    import numpy

    import shardfeed
    from shardfeed._native import ImageJob

    jpegs = jpegs_of(work.places[0])

    def decode_all(epoch: int) -> int:
        decoder = shardfeed.Image(work.field, SIZE)._decoder(0)
        pixels = numpy.ones((3, SIZE, SIZE), numpy.uint8)
        decoded = 0
        for position, data in enumerate(jpegs):
            job = ImageJob(decoder, 1, 0, epoch)
            job.start_bytes(data, position, pixels, pixels.ctypes.data)
            decoded += job.wait(60_000) == []
            job.close()
        return decoded

    def sizes() -> Iterator[int]:
        with ThreadPoolExecutor(THREADS) as threads:
            yield from threads.map(decode_all, range(work.samples // len(jpegs)))

    return sizes()
