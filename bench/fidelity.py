"""How far native images are from Pillow's on the same crops, in levels of 255."""

from collections.abc import Iterator

import numpy as np

import shardfeed
from bench.corpus import IMAGES, jpegs_of
from bench.harness import Harness, Row
from tests.support.pictures import randomly_cropped

BATCH_SIZE = 256


def measure(harness: Harness) -> Iterator[Row]:
    harness.shards(IMAGES, 1)
    shard = harness.options.folder / IMAGES.name / "00000.tar"
    jpegs = jpegs_of(shard)[:BATCH_SIZE]
    for job, size, full_scale in [
        ("mean difference from Pillow at full scale, to 224", 224, True),
        ("the same at a reduced scale, to 56", 56, False),
    ]:
        image = shardfeed.Image("jpg", size, layout="NHWC", full_scale=full_scale)
        with shardfeed.Loader(shard, BATCH_SIZE, shuffle=False, image=image) as loader:
            ours = np.asarray(next(iter(loader))["jpg"]).astype(int)
        theirs = [randomly_cropped(data, (size, size), i) for i, data in enumerate(jpegs)]
        errors = np.abs(ours - theirs).mean((1, 2, 3))
        yield job, f"{errors.mean():.2f} levels", f"the worst image: {errors.max():.2f}", ""
