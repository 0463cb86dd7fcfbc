"""The reverse of the decoders: a value's bytes, by its field's last extension."""

import datetime
import decimal
import gzip
import io
import json
import operator
import pickle
import uuid
from collections.abc import Callable
from typing import Any

from shardfeed._base.optional import require_module
from shardfeed._codecs import pillow


def _saved(save: Callable[[io.BytesIO], object]) -> bytes:
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def _text(value: Any) -> bytes:
    if not isinstance(value, str):
        raise TypeError(
            f"it takes a str or bytes, not {type(value).__name__}; end the field's name in "
            "cls, json or npy for other values"
        )
    return value.encode()


def _integer(value: Any) -> bytes:
    if not isinstance(value, str):
        return b"%d" % operator.index(value)
    int(value)  # as the decoder will
    return value.encode()


def _for_json(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON has no form for {type(value).__name__}")
    return value.tolist()


def _array(value: Any) -> bytes:
    numpy = require_module("numpy", "writing .npy")
    return _saved(lambda stream: numpy.save(stream, numpy.asarray(value), allow_pickle=False))


def _arrays(value: Any) -> bytes:
    return _saved(lambda stream: require_module("numpy", "writing .npz").savez(stream, **value))


def _torch(value: Any) -> bytes:
    torch = require_module("torch", "writing .pth")
    if isinstance(value, torch.Tensor):
        value = value.clone()  # a row would take its whole table along
    return _saved(lambda stream: torch.save(value, stream))


_GROUPS: dict[str, Callable[[Any], bytes]] = {
    "cls cls2 index inx id": _integer,
    "json jsn": lambda value: json.dumps(value, default=_for_json).encode(),
    "npy": _array,
    "npz": _arrays,
    "mp msg": lambda value: require_module("msgpack", "writing .mp and .msg").packb(value),
    "cbor": lambda value: require_module("cbor2", "writing .cbor").dumps(value),
    "pkl pickle pyd": lambda value: pickle.dumps(value, protocol=4),
    "pth": _torch,
}
_TABLE = {name: encoder for names, encoder in _GROUPS.items() for name in names.split()}


def encode(field: str, value: Any) -> bytes:
    """Bytes are taken to be encoded already."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    rest, _, last = field.lower().rpartition(".")
    if last == "gz":
        return gzip.compress(encode(rest, value), mtime=0)
    if last in pillow.EXTENSIONS:
        return pillow.encode(last, value)
    return _TABLE.get(last, _text)(value)
