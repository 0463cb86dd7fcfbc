"""Decodes a sample's image with the C library, or with Pillow if that cannot read it."""

from typing import Any

from shardfeed._codecs.pillow import as_plain_png
from shardfeed._feed.connection import WAIT_MS
from shardfeed._image.pixels import Pixels
from shardfeed._image.settings import Image
from shardfeed._native import ImageDecoder, ImageJob


class ImageError(ValueError):
    """The image is at fault, so on_error applies."""


class ImageStage:
    def __init__(self, image: Image, seed: int) -> None:
        self.name = image._field
        self._image, self._seed = image, seed
        self.pixels = Pixels(image._shape, is_float=image._is_float)
        self._in_caller = self.new_decoder(threads=0)

    def new_decoder(self, threads: int) -> ImageDecoder:
        return self._image._decoder(threads)

    def new_job(self, decoder: ImageDecoder, count: int, epoch: int) -> ImageJob:
        return ImageJob(decoder, count, self._seed, epoch)

    def decode_one(self, data: bytes, epoch: int, position: int) -> Any:
        pixels, address = self.pixels.for_one()
        reason, is_over_limit = self._decode_bytes(data, epoch, position, pixels, address)
        if reason and not is_over_limit:
            reason = self.retry_with_pillow(reason, data, epoch, position, pixels, address)
        if reason:
            raise ImageError(reason)
        return pixels

    def _decode_bytes(
        self, data: bytes, epoch: int, position: int, pixels: Any, address: int
    ) -> tuple[str, bool]:
        """Returns why the image failed, or "", and whether a limit refused it. Pillow must not be
        tried after a limit, or it would do the work that the limit is there to prevent."""
        job = self.new_job(self._in_caller, 1, epoch)
        job.start_bytes(data, position, pixels, address)
        while (refused := job.wait(WAIT_MS)) is None:
            pass
        return refused[0][1:] if refused else ("", False)

    def retry_with_pillow(
        self, reason: str, data: bytes, epoch: int, position: int, pixels: Any, address: int
    ) -> str:
        """Returns why the image still fails, or "". Pillow only converts it to a PNG, so that it
        gets the same crop, flip and filter as any other image."""
        try:
            png = as_plain_png(data, self._image._max_pixels)
        except ValueError as error:
            return f"{reason}; {error}"
        return self._decode_bytes(png, epoch, position, pixels, address)[0]
