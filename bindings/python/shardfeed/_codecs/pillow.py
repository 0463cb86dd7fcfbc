"""Images through Pillow: decoding, under WebDataset's names for the results, and encoding."""

import io
from types import ModuleType
from typing import Any

from shardfeed._base.optional import installed, require_module

# Pillow hands EPS to an interpreter, and an IPTC file may hold an EPS image.
_UNSAFE_FORMATS = ("EPS", "IPTC")

# Each format's extensions.
_FORMATS = {
    "JPEG": "jpg jpeg jpe jfif",
    "PNG": "png apng",
    "WEBP": "webp",
    "AVIF": "avif",
    "BMP": "bmp",
    "DDS": "dds",
    "DIB": "dib",
    "GIF": "gif",
    "ICO": "ico",
    "JPEG2000": "jp2 j2c j2k jpc jpf jpx",
    "PCX": "pcx",
    "PPM": "pbm pgm pnm ppm",
    "PSD": "psd",
    "SGI": "sgi",
    "TIFF": "tif tiff",
    "TGA": "tga",
}
EXTENSIONS = " ".join(_FORMATS.values()).split()

# The kind of result, Pillow's mode, and whether the values are floats from 0 to 1.
SPECS = {"pil": ("pil", "RGB", False), "torch": ("torch", "RGB", True)}
for _mode in ("rgb", "rgba", "l"):
    SPECS[f"pil{_mode}"] = ("pil", _mode.upper(), False)
    for _prefix, _kind in (("", "numpy"), ("torch", "torch")):
        SPECS[f"{_prefix}{_mode}8"] = (_kind, _mode.upper(), False)
        SPECS[f"{_prefix}{_mode}"] = (_kind, _mode.upper(), True)


def _open(pil: ModuleType, data: bytes) -> Any:
    """Reads only the header. The content decides the format, which may be a plugin's."""
    pil.init()
    formats = [name for name in pil.ID if name not in _UNSAFE_FORMATS]
    return pil.open(io.BytesIO(data), formats=formats)


def _grey_bits(image: Any) -> int:
    """The depth of a grey image, or 8 for any image that Pillow converts without clipping."""
    if image.format == "TIFF" and image.mode.startswith("I;16"):
        return int(image.tag_v2[258][0])  # BitsPerSample, which may be 12
    is_wide = image.mode == "I" and image.format in ("PNG", "PPM")
    return 16 if is_wide or image.mode.startswith("I;16") else 8


def _converted(image: Any, mode: str) -> Any:
    """Deep grey values keep their upper 8 bits, as deep colours do. Pillow would clip them."""
    image.load()
    if (bits := _grey_bits(image)) > 8:
        grey = image.convert("I").point(lambda value: value * 2.0 ** (8 - bits)).convert("L")
        if grey.info.pop("transparency", None) is not None:
            grey.putalpha(image.convert("RGBA").getchannel("A"))
        image = grey
    return image if image.mode == mode else image.convert(mode)


def as_plain_png(data: bytes, max_pixels: int) -> bytes:
    """Any image that Pillow reads, as an uncompressed RGB PNG. Raises ValueError with the reason,
    in words that continue the native decoder's."""
    pil = installed("PIL.Image")
    if not pil:
        raise ValueError("Pillow, which reads more kinds, is not installed")
    try:
        image = _open(pil, data)
        width, height = image.size
        if width * height > max_pixels:
            raise ValueError(f"it has {width} by {height} pixels, and max_pixels is {max_pixels}")
        if image.format == "PNG":
            _open(pil, data).verify()  # loading alone would ignore a wrong checksum
        rgb = _converted(image, "RGB")
    except MemoryError:
        raise
    except pil.UnidentifiedImageError:
        raise ValueError("Pillow does not recognise it either") from None
    except Exception as error:  # Pillow's readers raise many types
        raise ValueError(f"Pillow cannot read it either: {error}") from None
    rgb.info.clear()
    stream = io.BytesIO()
    rgb.save(stream, "PNG", compress_level=0)
    return stream.getvalue()


class PillowDecoder:
    def __init__(self, spec: str) -> None:
        kind, self._mode, self._floats = SPECS[spec]
        purpose = f"decode={spec!r}"
        self._pil = require_module("PIL.Image", purpose, "pillow")
        self._numpy = require_module("numpy", purpose) if kind != "pil" else None
        self._torch = require_module("torch", purpose) if kind == "torch" else None
        self._pil.init()  # once, before workers are forked

    def __call__(self, data: bytes) -> Any:
        image = _converted(_open(self._pil, data), self._mode)
        if not self._numpy:
            return image
        array = self._numpy.asarray(image)
        if self._torch and array.ndim == 3:
            array = array.transpose(2, 0, 1)
        # The copy makes it writable.
        array = array.astype("float32" if self._floats else "uint8", order="C")
        if self._floats:
            array /= 255
        return self._torch.from_numpy(array) if self._torch else array


def _pixels(image: Any) -> Any:
    """Returns an array with the channels last. Tensors have them first, as "torchrgb8" gives."""
    if not hasattr(image, "__array__"):
        raise TypeError(f"it takes an image, an array or bytes, not {type(image).__name__}")
    array = image.__array__()
    if array.dtype != "uint8":
        raise TypeError(f"it takes an array of uint8, not of {array.dtype}")
    if (
        array.ndim == 3
        and array.shape[0] <= 4
        and (array.shape[2] > 4 or hasattr(image, "permute"))
    ):
        array = array.transpose(1, 2, 0)
    return array[..., 0] if array.shape[2:] == (1,) else array


def encode(extension: str, image: Any) -> bytes:
    """A PIL image, or an array or tensor of uint8."""
    pil = require_module("PIL.Image", f"writing .{extension}", "pillow")
    if not isinstance(image, pil.Image):
        image = pil.fromarray(_pixels(image))
    name = next(name for name, names in _FORMATS.items() if extension in names.split())
    stream = io.BytesIO()
    image.save(stream, name, quality=95)
    return stream.getvalue()
