"""Native images: each filter, many views of one image, and PNG."""

import functools
import io
import random
import statistics
import time
from collections.abc import Iterator

from bench.corpus import IMAGES, random_picture
from bench.harness import Harness, Row
from bench.peers import Entrant, Job, medians_of
from bench.readers import decoder_of


def filters(harness: Harness) -> Iterator[Row]:
    for kind in ("bilinear", "bicubic", "nearest"):
        entrant = functools.partial(Entrant, interpolation=kind)
        entrants = [
            entrant("shardfeed", "shardfeed", "HTTP", 4),
            entrant("decoding alone", "decoding_alone", "memory", 0.5),
            entrant("DALI", "dali", "local", 0.25),
        ]
        ours, limit, dali = (r["rate"] for r in medians_of(harness, Job("", IMAGES, 64, entrants)))
        job = f"JPEG to a random crop of 224, {kind}"
        yield job, f"{ours:,.0f}/s", f"decoding alone: {limit:,.0f}/s", f"{ours / limit:.0%}"
        yield "the same", "", f"DALI: {dali:,.0f}/s", f"{ours / dali:.2f}x"


def views(harness: Harness) -> Iterator[Row]:
    entrant = functools.partial(Entrant, interpolation="bicubic", has_ten_views=True)
    entrants = [
        entrant("shardfeed", "shardfeed", "HTTP", 1),
        entrant("Pillow", "webdataset", "HTTP", 0.2, with_pillow=True),
        entrant("tensors", "webdataset", "HTTP", 0.2),
    ]
    ours, *peers = (r["rate"] for r in medians_of(harness, Job("", IMAGES, 64, entrants)))
    job = "ten bicubic views of a JPEG: two of 224 and eight of 96"
    for name, kind, peer in zip(
        (job, "the same"), ("Pillow images", "tensors"), peers, strict=True
    ):
        yield name, f"{ours:,.0f}/s", f"torchvision on {kind}: {peer:,.0f}/s", f"{ours / peer:.2f}x"


def png(harness: Harness) -> Iterator[Row]:
    import PIL.Image

    import shardfeed

    rng = random.Random(0)
    files = [random_picture(rng, (256, 256), "PNG", grain=4) for _ in range(200)]
    ours = decoder_of(shardfeed.Image("png", 256, crop=None, layout="NHWC"))

    def rate(decode: "functools.partial[object]") -> float:
        began = time.monotonic()
        for data in files * 3:
            decode(data)
        return 3 * len(files) / (time.monotonic() - began)

    def pillow(data: bytes) -> None:
        PIL.Image.open(io.BytesIO(data)).load()

    kinds = [functools.partial(ours, position=0), functools.partial(pillow)]
    rounds = [list(map(rate, kinds)) for _ in range(harness.options.repeats)]
    native, peer = map(statistics.median, zip(*rounds, strict=True))
    job = "256 by 256 PNG in one thread"
    yield job, f"{native:,.0f}/s", f"Pillow: {peer:,.0f}/s", f"{native / peer:.2f}x"
