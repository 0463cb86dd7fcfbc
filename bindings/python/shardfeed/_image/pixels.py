"""Memory for decoded images: tensors where torch is installed, and otherwise NumPy arrays."""

import ctypes
import math
import mmap
import weakref
from collections import deque
from typing import Any

from shardfeed._base.optional import installed, require_module

_MAX_SPARE = 8


class Pixels:
    def __init__(
        self, shape: tuple[int, ...], *, is_float: bool, like: "Pixels | None" = None
    ) -> None:
        """It shares the spare pages of `like`."""
        self._torch = installed("torch")
        self._library = self._torch or require_module("numpy", "image=")
        self._shape = shape
        self._dtype = self._library.float32 if is_float else self._library.uint8
        self.image_bytes = math.prod(shape) * (4 if is_float else 1)
        self._spare: deque[mmap.mmap] = like._spare if like else deque(maxlen=_MAX_SPARE)

    def for_one(self) -> tuple[Any, int]:
        """Returns an empty image and its address."""
        image = self._library.empty(self._shape, dtype=self._dtype, **self._on_cpu())
        return image, image.data_ptr() if self._torch else image.ctypes.data

    def for_batch(self, count: int, *, pinned: bool) -> tuple[Any, int]:
        """Returns an empty batch and its address. Fresh pages cost a fault each, so a batch's pages
        are reused once nothing refers to it. Pinned memory comes from torch's allocator, which
        knows when a non_blocking copy has ended."""
        shape, size = (count, *self._shape), count * self.image_bytes
        if pinned:
            batch = self._library.empty(shape, dtype=self._dtype, pin_memory=True, **self._on_cpu())
            return batch, batch.data_ptr()
        owner = (ctypes.c_ubyte * size).from_buffer(pages := self._pages(size))
        weakref.finalize(owner, self._spare.append, pages).atexit = False
        batch = self._library.frombuffer(owner, dtype=self._dtype).reshape(shape)
        return batch, ctypes.addressof(owner)

    def _on_cpu(self) -> dict[str, str]:
        return {"device": "cpu"} if self._torch else {}  # whatever torch's default device is

    def _pages(self, size: int) -> mmap.mmap:
        try:
            while len(pages := self._spare.pop()) < size:
                pass
        except IndexError:
            return mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        return pages
