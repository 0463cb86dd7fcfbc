"""Images through Pillow: decoding, under WebDataset's names for the results, and encoding."""

import io
from typing import Any

from shardfeed._optional import needed

# Each format's extensions. EPS is missing on purpose: Pillow would hand it to an interpreter.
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


class ImageDecoder:
    def __init__(self, spec: str) -> None:
        kind, self._mode, self._floats = SPECS[spec]
        purpose = f"decode={spec!r}"
        self._pil = needed("PIL.Image", purpose, "pillow")
        self._numpy = needed("numpy", purpose) if kind != "pil" else None
        self._torch = needed("torch", purpose) if kind == "torch" else None
        self._pil.init()
        self._formats = [name for name in _FORMATS if name in self._pil.OPEN]

    def __call__(self, data: bytes) -> Any:
        image = self._pil.open(io.BytesIO(data), formats=self._formats)
        image.load()
        if image.mode != self._mode:
            image = image.convert(self._mode)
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
    """With the channels last. Tensors have them first, as from decode="torchrgb8"."""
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
    pil = needed("PIL.Image", f"writing .{extension}", "pillow")
    if not isinstance(image, pil.Image):
        image = pil.fromarray(_pixels(image))
    name = next(name for name, names in _FORMATS.items() if extension in names.split())
    stream = io.BytesIO()
    image.save(stream, name, quality=95)
    return stream.getvalue()
