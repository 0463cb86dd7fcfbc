"""The image field of samples: finding it, and having it decoded."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from shardfeed._codecs.pillow import as_plain_png
from shardfeed._feed.connection import Sample
from shardfeed._image.pixels import Pixels
from shardfeed._image.settings import Image
from shardfeed._native import DecodePool

# The native decoder's words for its limits on work, which Pillow must not get round.
_LIMITS = ("max_pixels", "scans")


class ImageError(ValueError):
    """The image is at fault, so on_error applies."""


class Rendered(NamedTuple):
    pixels: Any  # of a whole batch
    reasons: list[str]  # why each row has failed, or ""


class ImageStage:
    def __init__(self, image: Image, seed: int) -> None:
        self.name = image._field
        self._image, self._seed = image, seed
        self._alternatives = self.name.lower().split(";")
        self._pixels = Pixels(image._shape, is_float=image._is_float)
        self._alone, self._owner = image._decode_pool(0), os.getpid()

    def decode_pool(self, threads: int) -> DecodePool:
        return self._image._decode_pool(threads)

    def split(self, sample: Sample) -> tuple[bytes | None, list[tuple[str, str, bytes]]]:
        """The image's data, and the other fields."""
        for wanted in (self.name, *self._alternatives):
            for at, (name, _, data) in enumerate(sample.fields):
                if name == wanted:
                    return data, sample.fields[:at] + sample.fields[at + 1 :]
        return None, sample.fields

    def render_batch(
        self,
        decode_pool: DecodePool,
        samples: list[Sample],
        epoch: int,
        check: Callable[[], None],
        *,
        pinned: bool,
    ) -> Rendered:
        images = tuple((self.split(sample)[0] or b"", sample.position) for sample in samples)
        pixels, address = self._pixels.for_batch(len(samples), pinned=pinned)
        return Rendered(pixels, self._render(decode_pool, images, epoch, address, check))

    def render_one(self, data: bytes, epoch: int, position: int) -> Any:
        if self._owner != os.getpid():
            self._alone, self._owner = self.decode_pool(0), os.getpid()
        image, address = self._pixels.for_one()
        (reason,) = self._render(self._alone, ((data, position),), epoch, address, lambda: None)
        if reason:
            raise ImageError(reason)
        return image

    def _render(
        self,
        decode_pool: DecodePool,
        images: tuple[tuple[bytes, int], ...],
        epoch: int,
        address: int,
        check: Callable[[], None],
    ) -> list[str]:
        """Returns why each image has failed, or "". What only Pillow can read comes back to the
        native code as a PNG, and so gets the same crop, flip and filter as any other image."""
        reasons = decode_pool.render(images, self._seed, epoch, address, check)
        for row, (data, position) in enumerate(images):
            if not reasons[row] or any(limit in reasons[row] for limit in _LIMITS):
                continue
            check()
            try:
                png = as_plain_png(data, self._image._max_pixels)
            except ValueError as error:
                reasons[row] += f"; {error}"
                continue
            at = address + row * self._pixels.image_bytes
            (reasons[row],) = decode_pool.render(((png, position),), self._seed, epoch, at, check)
        return reasons
