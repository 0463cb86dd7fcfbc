"""Image, the settings of native image decoding."""

import copy
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from shardfeed._base.arguments import check_bool, check_int, choice
from shardfeed._native import Error, ImageDecoder

_SCALE = (0.08, 1.0)
_RATIO = (3 / 4, 4 / 3)
_RANDOM_CROP, _, _NO_CROP = range(3)
_MIN_POSITIVE = 1e-30  # still positive when rounded to float32


class _View(NamedTuple):
    """The settings in the sequence in which the extension takes them."""

    height: int
    width: int
    crop: int
    is_interleaved: int
    scale: tuple[float, ...]
    ratio: tuple[float, ...]
    resize: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    max_pixels: int
    flip: bool | None
    full_scale: bool
    interpolation: int


class Image:
    """Decoding of an image field into one RGB tensor for each batch.

    JPEG, PNG and WebP are decoded natively, and other formats by Pillow if that is installed.

    Args:
        field: The field's name in the batch, or alternatives such as "jpg;png".
        size: The output's size: one number, or the height and the width. With
            Buckets.aspect of this field, each batch has its bucket's size instead.
        crop: "random" as torchvision's RandomResizedCrop, "center" as its Resize and CenterCrop,
            or None to resize the whole image.
        interpolation: The filter, as in Pillow. A mask needs "nearest".
        name: The key in the batch, by default `field`. Several views of one field need their own.
        like: The name of an earlier Image in the list, whose crop and flip this one takes.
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
        size: int | Sequence[int] | None = None,
        *,
        crop: Literal["random", "center"] | None = "random",
        interpolation: Literal["bilinear", "bicubic", "nearest"] = "bilinear",
        name: str | None = None,
        like: str | None = None,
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
        if not isinstance(name, str | None) or name in ("", "__key__", "__pad__"):
            raise Error(f"an image's name must be a key such as 'small', not {name!r}")
        if not isinstance(like, str | None):
            raise Error(f"like must be the name of another Image, not {like!r}")
        self._field, self._name, self._like = field, name or field, like
        self._has_size, self._covers = size is not None, False
        sides = _broadcast("size", 1 if size is None else size, 2)
        height, width = (check_int("size", side, minimum=1) for side in sides)
        layout_index = choice("layout", layout, ("NCHW", "NHWC"))
        self._is_float = mean is not None or std is not None
        self._channel_shape = (3,) if layout_index else (3, 1, 1)
        ones = (float(self._is_float),) * 3
        self._view = view = _View(
            height=height,
            width=width,
            crop=choice("crop", crop, ("random", "center", None)),
            is_interleaved=layout_index,
            scale=_interval("scale", scale, _SCALE),
            ratio=_interval("ratio", ratio, _RATIO),
            resize=0 if resize is None else check_int("resize", resize, minimum=1),
            mean=_reals("mean", 0 if mean is None else mean, 3),
            std=ones if std is None else _reals("std", std, 3, positive=True),
            max_pixels=check_int("max_pixels", max_pixels, minimum=1, bits=64),
            flip=None if flip is None else check_bool("flip", flip),
            full_scale=check_bool("full_scale", full_scale),
            interpolation=choice(
                "interpolation", interpolation, ("bilinear", "bicubic", "nearest")
            ),
        )
        has_own_crop = crop != "random" or flip is not None or any(view.scale + view.ratio)
        if like is not None and has_own_crop:
            raise Error(
                f"an Image that is like {like!r} takes that one's crop and flip, "
                "and cannot set its own"
            )
        ImageDecoder((self._native_view(0, -1),), 0)  # the C library checks the remaining limits

        flips = crop == "random" if flip is None else flip
        shown: dict[str, Any] = {"crop": crop, "flip": flips} if like is None else {"like": like}
        shown |= {"layout": layout} | ({"mean": mean, "std": std} if self._is_float else {})
        shown |= {} if interpolation == "bilinear" else {"interpolation": interpolation}
        shown |= {} if name is None else {"name": name}
        self._shown = ", ".join(
            [
                repr(field),
                repr((height, width) if self._has_size else None),
                *(f"{k}={v!r}" for k, v in shown.items()),
            ]
        )

    def __repr__(self) -> str:
        return f"Image({self._shown})"

    @property
    def _shape(self) -> tuple[int, ...]:
        view = self._view
        return (view.height, view.width, 3) if view.is_interleaved else (3, view.height, view.width)

    def _of_size(self, height: int, width: int) -> "Image":
        """A copy for a bucket. It crops the largest part that has the bucket's aspect."""
        own = copy.copy(self)
        own._has_size = True
        view = self._view._replace(height=height, width=width)
        if any(view.ratio) or view.resize:
            raise Error("with Buckets.aspect, the bucket decides an Image's ratio and resize")
        if view.crop != _NO_CROP:
            # A random crop that never fits falls back on the largest one in the centre.
            own._covers = view.crop == _RANDOM_CROP
            view = view._replace(
                crop=_RANDOM_CROP,
                scale=view.scale if any(view.scale) else (1, 1),
                ratio=(width / height,) * 2,
                flip=own._covers if view.flip is None else view.flip,
            )
        own._view = view
        return own

    def _native_view(self, field: int, leader: int, *, normalises: bool = True) -> tuple[Any, ...]:
        view = self._view if normalises else self._view._replace(mean=(0.0,) * 3, std=(0.0,) * 3)
        return (*view, field, leader, self._covers)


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
