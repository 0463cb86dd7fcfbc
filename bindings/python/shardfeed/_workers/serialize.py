"""Objects in a shared buffer. The values of arrays and tensors lie there as they are, beside a
pickle of the rest, so the trainer uses them without a copy."""

import io
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

from shardfeed._pipeline.collate import stack_tensors

_ALIGNMENT = 64
# Smaller arrays are copied out, so that keeping a batch's labels does not keep its images.
_MIN_SHARED_BYTES = 2**16
_MIN_STACKED_BYTES = 2**12


class _Stack:
    """Tensors that arrive as one, because their values are written one after another."""

    def __init__(self, tensors: list[Any]) -> None:
        self.tensors = tensors


def _is_plain_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    if not torch or type(value) is not torch.Tensor or not sys.modules.get("numpy"):
        return False
    is_special = value.requires_grad or value.is_quantized or value.is_nested
    return not is_special and value.is_cpu and value.layout == torch.strided and value.numel() > 0


def stack_while_serializing(tensors: list[Any]) -> Any:
    """Stack tensors of one shape. Large plain ones are joined only when they are written."""
    dtype = tensors[0].dtype
    alike = all(_is_plain_tensor(tensor) and tensor.dtype == dtype for tensor in tensors)
    if alike and tensors[0].nbytes >= _MIN_STACKED_BYTES:
        return _Stack(tensors)
    return stack_tensors(tensors)


def _values_of(tensor: Any) -> memoryview:
    # NumPy copies a transposed image three times as fast as torch, but knows fewer types.
    torch, numpy = sys.modules["torch"], sys.modules["numpy"]
    like = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}
    values = tensor.resolve_conj().resolve_neg().view(like[tensor.element_size()]).numpy()
    return memoryview(numpy.ascontiguousarray(values).reshape(-1).view("uint8"))


def _rebuild_tensor(values: Any, dtype: Any, shape: tuple[int, ...], strides: Any) -> Any:
    flat = sys.modules["torch"].frombuffer(values, dtype=dtype)
    return flat.as_strided(shape, strides) if strides else flat.view(shape)


def write_at(fd: int, data: bytes | memoryview, offset: int) -> int:
    """Returns the offset after the data. Unlike a mapping, pwrite() takes no page faults."""
    rest = memoryview(data)
    while rest:
        written = os.pwrite(fd, rest, offset)
        rest, offset = rest[written:], offset + written
    return offset


class _ArrayWriter:
    """Writes the arrays' values. It is separate from the pickler, because a reference cycle would
    keep the batch alive until the next garbage collection."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self.parts: list[Any] = []  # of the tensor whose stand-in is pickled next
        self.end = 0
        self.extents: list[tuple[int, int]] = []

    def add(self, buffer: pickle.PickleBuffer) -> None:
        start = self.end = self.end + -self.end % _ALIGNMENT
        for values in map(_values_of, self.parts) if self.parts else [buffer.raw()]:
            self.end = write_at(self._fd, values, self.end)
        self.parts = []
        self.extents.append((start, self.end))


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, arrays: _ArrayWriter) -> None:
        super().__init__(stream, protocol=5, buffer_callback=arrays.add)
        self._arrays = arrays

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _Stack):
            first = value.tensors[0]
            self._arrays.parts = value.tensors
            layout = first.dtype, (len(value.tensors), *first.shape), None
        elif _is_plain_tensor(value):
            # A layout such as channels_last stays as it is.
            order = sorted(range(value.dim()), key=value.stride, reverse=True)
            is_dense = value.permute(order).is_contiguous()
            self._arrays.parts = [value.permute(order) if is_dense else value]
            layout = value.dtype, tuple(value.shape), value.stride() if is_dense else None
        else:
            return NotImplemented
        return _rebuild_tensor, (pickle.PickleBuffer(bytearray()), *layout)


def serialize(value: Any, fd: int) -> tuple[int, int]:
    """Write from the start of the file. Returns the extent that deserialize() begins with."""
    stream, arrays = io.BytesIO(), _ArrayWriter(fd)
    _Pickler(stream, arrays).dump(value)
    end = write_at(fd, pickle.dumps(arrays.extents), arrays.end)
    return arrays.end, write_at(fd, stream.getbuffer(), end)


def deserialize(memory: Any, start: int, end: int, lend: Callable[[], memoryview | None]) -> Any:
    """`lend` gives a view of `memory` that the result may keep, or None if it has to copy."""
    with memoryview(memory) as view:
        stream = io.BytesIO(view[start:end])
        extents = pickle.load(stream)
        is_large = [last - first >= _MIN_SHARED_BYTES for first, last in extents]
        lent = lend() if any(is_large) else None
        buffers = [
            lent[first:last] if lent and large else bytearray(view[first:last])
            for (first, last), large in zip(extents, is_large, strict=True)
        ]
    return pickle.load(stream, buffers=buffers)
