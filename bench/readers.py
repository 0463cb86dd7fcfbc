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
    interpolation: str
    has_ten_views: bool

    @property
    def views(self) -> list[tuple[int, tuple[float, float]]]:
        """Each one's size and scale. Ten are as in DINO."""
        ten = [(SIZE, (0.4, 1.0))] * 2 + [(96, (0.05, 0.4))] * 8
        return ten if self.has_ten_views else [(SIZE, (0.08, 1.0))]


def augmentation(work: Work) -> Callable[[bytes], list[Any]]:
    """Pillow is the usual way, and torchvision's own decoder and tensor transforms the fastest."""
    import PIL.Image
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg
    from torchvision.transforms import v2

    kind = v2.InterpolationMode(work.interpolation)
    crops = [
        v2.Compose(
            [v2.RandomResizedCrop(size, scale, interpolation=kind), v2.RandomHorizontalFlip()]
        )
        for size, scale in work.views
    ]

    def augment(data: bytes) -> list[Any]:
        if work.with_pillow:
            image = PIL.Image.open(io.BytesIO(data)).convert("RGB")
            return [v2.functional.pil_to_tensor(crop(image)) for crop in crops]
        pixels = decode_jpeg(
            torch.frombuffer(bytearray(data), dtype=torch.uint8), ImageReadMode.RGB
        )
        return [crop(pixels) for crop in crops]

    return augment


def native_views(work: Work) -> list[Any]:
    import shardfeed

    return [
        shardfeed.Image(
            work.field, size, name=f"{nth}", scale=scale, interpolation=work.interpolation
        )
        for nth, (size, scale) in enumerate(work.views)
    ]


def decoder_of(image: Any) -> Callable[[bytes, int], None]:
    """shardfeed's decoder by itself, which takes a file and a position, and has one buffer."""
    from shardfeed._feed.connection import Sample
    from shardfeed._image.stage import ImageStage

    stage = ImageStage([image], 0, normalises_later=False)
    buffer = stage.for_batch(1, pinned=False)

    def decode(data: bytes, position: int) -> None:
        if failure := stage.decode_into(
            Sample("", False, position, 0, [], "", (data,)), 0, *buffer
        ):
            raise failure

    return decode


def collation(work: Work) -> Callable[[list[dict[str, Any]]], tuple[Any, list[int]]]:
    import torch

    augment = augmentation(work)

    def collate(samples: list[dict[str, Any]]) -> tuple[Any, list[int]]:
        data = [sample[work.field] for sample in samples]
        if isinstance(data[0], dict):
            data = [item["bytes"] for item in data]
        labels = [int(sample["cls"]) for sample in samples]
        if work.decodes:
            data = [torch.stack(view) for view in zip(*map(augment, data), strict=True)]
        return data, labels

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

        image = native_views(work)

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
    from nvidia.dali import fn, pipeline_def, types

    kinds = {"bilinear": "INTERP_LINEAR", "bicubic": "INTERP_CUBIC", "nearest": "INTERP_NN"}
    kind = getattr(types, kinds[work.interpolation])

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
            data = fn.resize(data, size=[SIZE, SIZE], interp_type=kind)
            data = fn.flip(data, horizontal=fn.random.coin_flip())
        return data, label

    def sizes() -> Iterator[int]:
        pipe = pipeline()
        pipe.build()
        for _ in range(0, work.samples, work.batch_size):
            yield len(pipe.run()[0])

    return sizes()


def decoding_alone(work: Work) -> Iterator[int]:
    """The limit: shardfeed's decoder on two threads, from memory and into one buffer each."""
    import torch  # noqa: F401

    jpegs = jpegs_of(work.places[0])

    def decode_all(epoch: int) -> int:
        decode = decoder_of(*native_views(work))
        for position, data in enumerate(jpegs, epoch * len(jpegs)):
            decode(data, position)
        return len(jpegs)

    def sizes() -> Iterator[int]:
        with ThreadPoolExecutor(THREADS) as threads:
            yield from threads.map(decode_all, range(work.samples // len(jpegs)))

    return sizes()
