"""WebDataset's decoders. A tar's member gets one by its last extension. A row's values have their
types already, so only its images are decoded, unless the user chooses a decoder for a field.

A decoder raises Error where a setting or a package is at fault, and anything else for damaged data.
"""

import functools
import gzip
import io
import json
import pickle
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shardfeed._base.optional import installed, require_module
from shardfeed._codecs import pillow
from shardfeed._codecs.media import Media, is_sound, with_bytes_decoded, with_images
from shardfeed._native import Error
from shardfeed._pipeline.collate import WholeList, with_lists_as


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        error.reason += "; text and JSON must be UTF-8"
        raise


def _json(data: bytes) -> Any:
    return json.loads(_text(data))  # given bytes, json.loads() would guess their encoding


def _integer(data: bytes) -> int:
    return int(_text(data))


def _refuse_code(what: object) -> Any:
    raise Error(
        "decoding it can run code from the shard; pass allow_pickle=True if you trust the data, "
        "or leave the field out with Dataset(fields=...)"
    )


def _in_native_order(array: Any) -> Any:
    """torch.from_numpy() refuses any other byte order."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _arrays(data: bytes, *, allow_pickle: bool) -> Any:
    """An .npy file's array, or an .npz file's dict of them."""
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise ValueError("not a NumPy file")
    numpy = require_module("numpy", "decoding .npy and .npz")
    try:
        loaded = numpy.load(io.BytesIO(data), allow_pickle=allow_pickle)
        if isinstance(loaded, numpy.ndarray):
            return _in_native_order(loaded)
        return {
            name: _in_native_order(member) if isinstance(member, numpy.ndarray) else member
            for name, member in loaded.items()
        }
    except ValueError as error:
        if "allow_pickle=False" in str(error):
            _refuse_code(data)
        raise


def _safetensors(data: bytes) -> Any:
    """Only torch has bfloat16, which latents often are."""
    kind = "torch" if installed("torch") else "numpy"
    return require_module(f"safetensors.{kind}", "decoding .safetensors", "safetensors").load(data)


def _audio(data: bytes) -> Any:
    return require_module("soundfile", "decoding audio").read(io.BytesIO(data), dtype="float32")


def _torch(data: bytes) -> Any:
    torch = require_module("torch", "decoding .pth")
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=False)


def _msgpack(data: bytes) -> Any:
    return require_module("msgpack", "decoding .mp and .msg").unpackb(data)


def _cbor(data: bytes) -> Any:
    return require_module("cbor2", "decoding .cbor").loads(data)


def _tenbin_chunks(data: bytes) -> Iterator[bytes]:
    """Each chunk is a magic word, a length, and that many bytes padded to a multiple of 64."""
    at = 0
    while at < len(data):
        magic, length = struct.unpack_from("<8sQ", data, at)
        at += 16
        if magic != b"~TenBin~" or length > len(data) - at:
            raise ValueError(f"no whole tenbin chunk at byte {at - 16}")
        yield data[at : at + length]
        at += length + -length % 64


def _tenbin(data: bytes) -> list[Any]:
    """Chunks alternate between an array's header (type, name, rank, shape) and its values."""
    numpy = require_module("numpy", "decoding .ten and .tb")
    chunks = list(_tenbin_chunks(data))
    arrays = []
    for header, values in zip(chunks[::2], chunks[1::2], strict=True):
        dtype, _, rank = struct.unpack_from("<8s8sQ", header)
        shape = struct.unpack_from(f"<{rank}q", header, 24)
        arrays.append(numpy.frombuffer(values, dtype.rstrip(b"\0").decode()).reshape(shape).copy())
    return arrays


_AUDIO = "audio"
_AUDIO_EXTENSIONS = ("wav", "flac", "ogg", "oga", "opus", "mp3", "aif", "aiff")
KINDS = (*pillow.SPECS, _AUDIO)

Decode = bool | str | Mapping[str, str | Callable[[bytes], Any]]


class Decoders:
    def __init__(self, decode: Decode, *, allow_pickle: bool, keeps_lists_whole: bool) -> None:
        """`keeps_lists_whole` makes a document's lists WholeLists, for the default collation."""

        def document(parse: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
            return (
                (lambda data: with_lists_as(WholeList, parse(data))) if keeps_lists_whole else parse
            )

        groups: dict[str, Callable[[bytes], Any]] = {
            "txt text transcript": _text,
            "cls cls2 index inx id": _integer,
            "json jsn": document(_json),
            "npy npz": functools.partial(_arrays, allow_pickle=allow_pickle),
            "mp msg": document(_msgpack),
            "cbor": document(_cbor),
            "ten tb": _tenbin,
            "safetensors": _safetensors,
            "pkl pickle pyd": pickle.loads if allow_pickle else _refuse_code,
            "pth": _torch if allow_pickle else _refuse_code,
        }
        self._table = {name: decoder for names, decoder in groups.items() for name in names.split()}
        self._images = (
            pillow.PillowDecoder(decode) if isinstance(decode, str) and decode != _AUDIO else None
        )
        self._has_audio = decode == _AUDIO
        if self._has_audio:
            self._table |= dict.fromkeys(_AUDIO_EXTENSIONS, _audio)
        if self._images:
            self._table |= dict.fromkeys(pillow.EXTENSIONS, self._images)
        chosen = decode if isinstance(decode, Mapping) else {}
        self._chosen = {name: self._find(name, decoder) for name, decoder in chosen.items()}
        self.reads_media = bool(self._images or self._chosen or self._has_audio)

    def _find(self, name: Any, decoder: Any) -> Callable[[bytes], Any]:
        if isinstance(name, str) and callable(decoder):
            return decoder  # type: ignore[no-any-return]
        if isinstance(name, str) and isinstance(decoder, str):
            if decoder in pillow.SPECS:
                return pillow.PillowDecoder(decoder)
            if decoder == _AUDIO:
                return _audio
            if decoder.removesuffix(".gz") in (*self._table, "gz"):
                return functools.partial(self._by_extension, decoder)
        raise Error(
            "decode must map a field's name to a function, a kind of image such as 'pil', "
            f"'audio', or an extension such as 'json', not {name!r} to {decoder!r}"
        )

    def decode(self, name: str, own_name: str, value: Any, is_of_row: bool) -> Any:
        """`name` is the field's name in the batch, and `own_name` the one that it is stored by."""
        if self._chosen and (chosen := self._chosen.get(name)):
            return with_bytes_decoded(value.encode() if isinstance(value, str) else value, chosen)
        if not is_of_row:
            return self._by_extension(own_name, value)
        if self._has_audio and (
            is_sound(value)
            or (type(value) is bytes and own_name.rpartition(".")[2].lower() in _AUDIO_EXTENSIONS)
        ):
            return with_bytes_decoded(value, _audio)
        if type(value) is Media:
            return with_images(value, self._images)
        # Tools that turn tars into Parquet keep an image in a binary column such as "jpg".
        is_image = type(value) is bytes and own_name.rpartition(".")[2].lower() in pillow.EXTENSIONS
        return self._images(value) if is_image and self._images else value

    def _by_extension(self, extension: str, data: bytes) -> Any:
        rest, _, last = extension.rpartition(".")
        if last == "gz":
            data = gzip.decompress(data)
            last = rest.rpartition(".")[2]
        decoder = self._table.get(last)
        return decoder(data) if decoder else data
