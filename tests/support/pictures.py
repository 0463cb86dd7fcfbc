"""Encoded images for the tests, and the crops that docs/order.md specifies."""

import io
import math

import numpy as np
import PIL.Image

from tests.support.reference import fold, key

FILTERS = {name: PIL.Image.Resampling[name.upper()] for name in ("bilinear", "bicubic", "nearest")}


def picture(width, height, seed=0, grain=20):
    """Blurred colours and grain."""
    rng = np.random.default_rng(seed)
    colours = PIL.Image.fromarray(rng.integers(0, 256, (9, 12, 3), np.uint8))
    pixels = np.asarray(colours.resize((width, height))) + rng.normal(0, grain, (height, width, 1))
    return PIL.Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encoded(image, kind="JPEG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def difference(ours, theirs):
    return np.abs(np.asarray(ours).astype(int) - theirs).mean()


def opened(data):
    return PIL.Image.open(io.BytesIO(data)).convert("RGB")


def random_box(width, height, s, scale=(0.08, 1), ratio=(3 / 4, 4 / 3)):
    def uniform(draw, low, high):
        return low + (high - low) * ((fold(s, draw) >> 11) / 2**53)

    for draw in range(3, 23, 2):
        area = width * height * uniform(draw, *scale)
        r = math.exp(uniform(draw + 1, *map(math.log, ratio)))
        w, h = round(math.sqrt(area * r)), round(math.sqrt(area / r))
        if 0 < w <= width and 0 < h <= height:
            x, y = fold(s, 1) % (width - w + 1), fold(s, 2) % (height - h + 1)
            return x, y, x + w, y + h
    w = max(min(width, round(height * ratio[1])), 1)
    h = max(min(height, round(width / ratio[0])), 1)
    x, y = (width - w) // 2, (height - h) // 2
    return x, y, x + w, y + h


def randomly_cropped(data, size, position, *, seed=0, epoch=0, view=0, kind="bilinear", **shape):
    """By Pillow, as height, width and channels."""
    image, s = opened(data), key(3, seed, epoch, position, 3)
    s = fold(s, 100 + view) if view else s
    image = image.crop(random_box(*image.size, s, **shape)).resize(size[::-1], FILTERS[kind])
    return np.asarray(image)[:, :: -1 if fold(s, 0) >> 63 else 1]


def centrally_cropped(data, size, resize, kind="bilinear"):
    image = opened(data)
    width, height = (resize * side // min(image.size) for side in image.size)
    x, y = round((width - size) / 2), round((height - size) / 2)
    return np.asarray(image.resize((width, height), FILTERS[kind]))[y : y + size, x : x + size]
