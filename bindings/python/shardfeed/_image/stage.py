"""Decodes a sample's images with the C library, or with Pillow where that cannot read one."""

from collections.abc import Sequence
from typing import Any

from shardfeed._base.optional import require_module
from shardfeed._codecs.pillow import as_plain_png
from shardfeed._feed.connection import WAIT_MS, Sample
from shardfeed._image.pixels import Pixels
from shardfeed._image.settings import Image
from shardfeed._native import Error, ImageDecoder, ImageJob
from shardfeed._sources.buckets import Buckets

Addresses = tuple[int, ...]  # one for each view


class ImageError(ValueError):
    """The image is at fault, so on_error applies."""

    def __init__(self, reason: str, field: str) -> None:
        super().__init__(reason, field)
        self.field = field

    def __str__(self) -> str:
        return str(self.args[0])


class MissingImageError(ImageError, Error):
    """The settings are at fault, so on_error does not apply."""


def _leader_of(view: Image, earlier: Sequence[Image], fields: list[str]) -> int:
    """The fields are decoded one after the other, so a crop must be known before it is taken."""
    if view._like is None:
        return -1
    for nth, other in enumerate(earlier):
        if other._name == view._like and fields.index(other._field) <= fields.index(view._field):
            return nth
    raise Error(
        f"the Image {view._name!r} is like {view._like!r}, so an Image of that name must come "
        "before it, and before all others of its field"
    )


def stages_for(
    views: Sequence[Image], seed: int, buckets: Buckets | None, *, normalises_later: bool
) -> "list[ImageStage]":
    """One stage for each bucket if those have sizes, and otherwise a single one."""
    if not buckets or not buckets._sizes:
        return [ImageStage(views, seed, normalises_later=normalises_later)]
    fitted = {view._name for view in views if view._field == buckets._field}
    for view in views:
        if view._like in fitted and not view._has_size:
            fitted.add(view._name)
    stages: list[ImageStage] = []
    for size in buckets._sizes:
        own = [view._of_size(*size) if view._name in fitted else view for view in views]
        like = stages[0] if stages else None
        stages.append(ImageStage(own, seed, normalises_later=normalises_later, like=like))
    return stages


class ImageStage:
    def __init__(
        self,
        views: Sequence[Image],
        seed: int,
        *,
        normalises_later: bool,
        like: "ImageStage | None" = None,
    ) -> None:
        """With `normalises_later` all pixels are uint8, until normalise() has the batch. It shares
        the spare memory of `like`, whose views differ only in size."""
        if not all(view._has_size for view in views):
            raise Error("an Image needs a size, unless Buckets.aspect of its field gives one")
        self.names = [view._name for view in views]
        self.fields = list(dict.fromkeys(view._field for view in views))
        if len(set(self.names)) < len(views):
            raise Error("several Images have the same name; give each view of a field its own")
        self._views, self._seed = views, seed
        self._deferred = [view for view in views if view._is_float and normalises_later]
        self._levels: dict[str, Any] = {}  # each view's mean and std, on the device
        self._settings = tuple(
            view._native_view(
                self.fields.index(view._field),
                _leader_of(view, views[:nth], self.fields),
                normalises=not normalises_later,
            )
            for nth, view in enumerate(views)
        )
        self._pixels: list[Pixels] = [
            Pixels(
                view._shape,
                is_float=view._is_float and not normalises_later,
                like=like._pixels[nth] if like else None,
            )
            for nth, view in enumerate(views)
        ]
        self._in_caller = self.new_decoder(threads=0)

    def new_decoder(self, threads: int) -> ImageDecoder:
        return ImageDecoder(self._settings, threads)

    def new_job(self, decoder: ImageDecoder, count: int, epoch: int) -> ImageJob:
        """The decoder may be that of another bucket's stage."""
        return ImageJob(decoder, self._in_caller, count, self._seed, epoch)

    def for_batch(self, count: int, *, pinned: bool) -> tuple[tuple[Any, ...], Addresses]:
        pixels, addresses = zip(
            *(each.for_batch(count, pinned=pinned) for each in self._pixels), strict=True
        )
        return pixels, addresses

    def addresses_of_row(self, addresses: Addresses, row: int) -> Addresses:
        return tuple(
            at + row * each.image_bytes for at, each in zip(addresses, self._pixels, strict=True)
        )

    def decode_one(self, sample: Sample, epoch: int) -> dict[str, Any]:
        pixels, addresses = zip(*(each.for_one() for each in self._pixels), strict=True)
        if failure := self.decode_into(sample, epoch, pixels, addresses):
            raise failure
        return dict(zip(self.names, pixels, strict=True))

    def decode_into(
        self, sample: Sample, epoch: int, pixels: Any, addresses: Addresses
    ) -> ImageError | None:
        """Pillow only converts a file to a PNG, so that it gets the same crop, flip and filter as
        any other. It is not tried after a limit, or it would do the work that the limit prevents.
        """
        files: list[Any] = list(sample.images)
        converted = set()
        while True:
            job = self.new_job(self._in_caller, 1, epoch)
            job.start_bytes(tuple(files), sample.position, pixels, addresses)
            while (refused := job.wait(WAIT_MS)) is None:
                pass
            if not refused:
                return None
            _, field, reason, is_over_limit = refused[0]
            name = self.fields[field]
            if is_over_limit or field in converted:
                return ImageError(reason, name)
            max_pixels = min(view._view.max_pixels for view in self._views if view._field == name)
            try:
                files[field] = as_plain_png(files[field], max_pixels)
            except ValueError as error:
                return ImageError(f"{reason}; {error}", name)
            converted.add(field)

    def normalise(self, batch: Any) -> Any:
        for view in self._deferred:
            pixels = batch[view._name]
            if view._name not in self._levels:
                torch = require_module("torch", "device")
                both = (view._view.mean, view._view.std)
                levels = torch.tensor(both, dtype=torch.float32, device=pixels.device)
                self._levels[view._name] = levels.view(2, *view._channel_shape)
            mean, std = self._levels[view._name]
            batch[view._name] = pixels.float().div_(255).sub_(mean).div_(std)
        return batch
