"""The Hub's media files within a row: finding them, and telling images from the others."""

import re
from collections.abc import Callable
from typing import Any

# The signatures of sounds, videos and documents. Whatever else a media column holds counts as an
# image, so that a damaged image is an error and does not pass as bytes.
_NO_IMAGE = re.compile(
    rb"""
    (RIFF|RIFX|RF64|BW64)(?!.{4}WEBP) | riff | FORM | fLaC | OggS | ID3 | caff | \.snd | wvpk
    | MAC\x20 | NIST_1A | \#!AMR | MThd | ADIF
    | \xff[\xe0-\xfe] | \xff\xff[^\xff]                        # a frame of MP3 or AAC
    | .{4}ftyp(?!avif|avis|hei[cxms]|hev[cx]|m[is]f1)          # MP4, unless it is AVIF or HEIF
    | .{4}(moov|mdat|wide|free|skip) | \x1a\x45\xdf\xa3 | FLV\x01 | \x30\x26\xb2\x75
    | \x00\x00\x01[\xb3\xba] | G(?!IF8).{187}G                 # MPEG's streams
    | %PDF | \x1f\x8b | .{344}n[+i]1\x00 | .{4}n[+i]2\x00 | .{128}DICM
    """,
    re.VERBOSE | re.DOTALL,
)
_SOUND = re.compile(rb"(RIFF|RIFX|RF64).{4}WAVE|FORM|fLaC|OggS|ID3|\xff[\xe0-\xfe]", re.DOTALL)
_NO_IMAGE_NAME = re.compile(
    r"\.(wav|flac|mp3|ogg|oga|opus|m4a|aac|aiff?|wma|sph|mp4|mkv|webm|mov|avi|mpe?g|pdf|nii|gz)$",
    re.IGNORECASE,
)


class Media:
    """The extension puts this around a media file's bytes, around a media struct that has only a
    path, and around each list or dict that holds one of those."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def is_sound(value: Any) -> bool:
    return type(value) is Media and type(value.value) is bytes and bool(_SOUND.match(value.value))


def with_images(value: Any, decode: Callable[[bytes], Any] | None) -> Any:
    """The value without its Media marks, and with each image among them decoded."""
    if type(value) is tuple:  # an entry of a map
        return tuple(with_images(item, decode) for item in value)
    if type(value) is not Media:
        return value
    inner = value.value
    if isinstance(inner, bytes):
        return decode(inner) if decode and not _is_no_image(inner) else inner
    if isinstance(inner, list):
        return type(inner)(with_images(item, decode) for item in inner)
    if decode and _has_only_path(inner) and not _NO_IMAGE_NAME.search(inner["path"]):
        raise _no_bytes(inner)
    return {name: with_images(item, decode) for name, item in inner.items()}


def with_bytes_decoded(value: Any, decode: Callable[[bytes], Any]) -> Any:
    """The value without its Media marks, and with all binary data in it decoded."""
    if type(value) is Media:
        value = value.value
    if isinstance(value, bytes):
        return decode(value)
    if isinstance(value, list | tuple):
        return type(value)(with_bytes_decoded(item, decode) for item in value)
    if not isinstance(value, dict):
        return value
    if _has_only_path(value):
        raise _no_bytes(value)
    return {name: with_bytes_decoded(item, decode) for name, item in value.items()}


def _is_no_image(data: bytes) -> bool:
    """Some of the signatures lie at an offset, where an image may have any bytes."""
    return not data.startswith((b"\xff\xd8", b"\x89PNG")) and bool(_NO_IMAGE.match(data))


def _has_only_path(struct: dict[str, Any]) -> bool:
    is_media = struct.keys() == {"bytes", "path"}
    return is_media and struct["bytes"] is None and isinstance(struct["path"], str)


def _no_bytes(struct: dict[str, Any]) -> ValueError:
    return ValueError(f"the row has no bytes for it, only the path {struct['path']!r}")
