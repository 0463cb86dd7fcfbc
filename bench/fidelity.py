"""How far native images are from Pillow's on the same crops, in levels of 255."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import shardfeed
from bench.harness import Row
from tests.support.pictures import randomly_cropped

IMAGES = 256


def measure(shard: Path) -> Iterator[Row]:
    with tarfile.open(shard) as tar:
        jpegs = [tar.extractfile(m).read() for m in tar if m.name.endswith(".jpg")][:IMAGES]
    for job, size, full_scale in [
        ("mean difference from Pillow at full scale, to 224", 224, True),
        ("the same at a reduced scale, to 56", 56, False),
    ]:
        image = shardfeed.Image("jpg", size, layout="NHWC", full_scale=full_scale)
        with shardfeed.Loader(shard, IMAGES, shuffle=False, image=image) as loader:
            ours = np.asarray(next(iter(loader))["jpg"]).astype(int)
        theirs = [randomly_cropped(data, (size, size), i) for i, data in enumerate(jpegs)]
        errors = np.abs(ours - theirs).mean((1, 2, 3))
        yield job, f"{errors.mean():.2f} levels", f"the worst image: {errors.max():.2f}", ""
