"""Image, the settings of native image decoding."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from shardfeed._base.arguments import check_bool, check_int, choice
from shardfeed._native import Error, ImageDecoder

_SCALE = (0.08, 1.0)
_RATIO = (3 / 4, 4 / 3)
_MIN_POSITIVE = 1e-30  # still positive when rounded to float32


class Image:
    """Decoding of an image field into one RGB tensor for each batch.

    JPEG, PNG and WebP are decoded natively, and other formats by Pillow if that is installed.

    Args:
        field: The field's name in the batch, or alternatives such as "jpg;png".
        size: The output's size: one number, or the height and the width.
        crop: "random" as torchvision's RandomResizedCrop, or "center" as its Resize and CenterCrop.
        flip: Mirror half of the images. By default only random crops are mirrored.
        scale: The least and the most of an image's area in a random crop.
        ratio: The least and the most of a random crop's width divided by its height.
        resize: The shorter side before a centre crop. By default 8/7 of size: 256 for 224.
        mean: One number, or one for each channel. With this or std the values are float32,
            (v / 255 - mean) / std, and otherwise uint8.
        std: One number, or one for each channel. See mean.
        layout: "NHWC" puts the channels last.
        full_scale: Never decode a JPEG at a reduced scale, which is faster but differs from Pillow.
        max_pixels: A larger image counts as damaged.
    """

    def __init__(
        self,
        field: str,
        size: int | Sequence[int],
        *,
        crop: Literal["random", "center"] = "random",
        flip: bool | None = None,
        scale: Sequence[float] = _SCALE,
        ratio: Sequence[float] = _RATIO,
        resize: int | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        layout: Literal["NCHW", "NHWC"] = "NCHW",
        full_scale: bool = False,
        max_pixels: int = 178_956_970,
    ) -> None:
        if not isinstance(field, str) or field in ("", "__key__", "__pad__"):
            raise Error(f"an image's field must be a name such as 'jpg', not {field!r}")
        self._field = field
        height, width = (check_int("size", side, minimum=1) for side in _broadcast("size", size, 2))
        layout_index = choice("layout", layout, ("NCHW", "NHWC"))
        self._shape = (height, width, 3) if layout_index else (3, height, width)
        self._is_float = mean is not None or std is not None
        self._max_pixels = check_int("max_pixels", max_pixels, minimum=1, bits=64)
        self._settings = (
            height,
            width,
            choice("crop", crop, ("random", "center")),
            layout_index,
            _interval("scale", scale, _SCALE),
            _interval("ratio", ratio, _RATIO),
            0 if resize is None else check_int("resize", resize, minimum=1),
            _reals("mean", 0 if mean is None else mean, 3),
            (float(self._is_float),) * 3 if std is None else _reals("std", std, 3, positive=True),
            self._max_pixels,
            None if flip is None else check_bool("flip", flip),
            check_bool("full_scale", full_scale),
        )
        self._decoder(0)  # the C library checks the remaining limits
        flips = crop == "random" if flip is None else flip
        self._shown = (
            f"{field!r}, {(height, width)}, crop={crop!r}, flip={flips}, layout={layout!r}"
        )
        if self._is_float:
            self._shown += f", mean={mean!r}, std={std!r}"

    def __repr__(self) -> str:
        return f"Image({self._shown})"

    def _decoder(self, threads: int) -> ImageDecoder:
        return ImageDecoder(*self._settings, threads)


def _broadcast(name: str, value: Any, count: int) -> list[Any]:
    """Returns `count` items. A single value is repeated."""
    value = value.tolist() if hasattr(value, "tolist") else value
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if len(items) not in (1, count):
        raise Error(f"{name} must be one number or {count}, not {value!r}")
    return items * (count // len(items))


def _reals(name: str, value: Any, count: int, *, positive: bool = False) -> tuple[float, ...]:
    items = _broadcast(name, value, count)
    if not all(
        isinstance(item, numbers.Real) and (not positive or float(item) >= _MIN_POSITIVE)
        for item in items
    ):
        raise Error(f"{name} must be {'positive ' * positive}numbers, not {value!r}")
    return tuple(map(float, items))


def _interval(name: str, value: Any, default: tuple[float, float]) -> tuple[float, ...]:
    """The default is passed as zeros, because the C library refuses any interval that is given
    together with a centre crop."""
    interval = _reals(name, value, 2, positive=True)
    return (0, 0) if interval == default else interval
