"""The shared buffers that carry tasks to workers, and batches back. They are memfds, so the size
of /dev/shm does not limit them. A buffer is reused when nothing refers to its batch any more."""

import ctypes
import mmap
import os
import weakref
from collections import deque
from typing import Any

from shardfeed._native import create_memfd
from shardfeed._workers.serialize import deserialize

_forks = 0
_lent_by_loader: "weakref.WeakKeyDictionary[object, set[Buffer]]" = weakref.WeakKeyDictionary()


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class Buffer:
    def __init__(self) -> None:
        self.fd = create_memfd("shardfeed-batch")
        self._mapping: mmap.mmap | None = None
        weakref.finalize(self, os.close, self.fd).atexit = False

    def mapped(self, min_bytes: int) -> mmap.mmap:
        if self._mapping is None or len(self._mapping) < min_bytes:
            size = 2 * min_bytes  # for later batches; untouched pages cost nothing
            os.ftruncate(self.fd, size)
            self._mapping = mmap.mmap(self.fd, size)
        return self._mapping


class Buffers:
    def __init__(self, loader: object, max_lent: int) -> None:
        """Once the trainer holds `max_lent` buffers, further batches are copied out, so keeping all
        batches does not use up file descriptors. Buffers from earlier iterations count too."""
        self._max_lent = max_lent
        self._lent = _lent_by_loader.setdefault(loader, set())
        self._spare: deque[Buffer] = deque()

    def take(self) -> Buffer:
        return self._spare.pop() if self._spare else Buffer()

    def give_back(self, buffer: Buffer) -> None:
        self._spare.append(buffer)

    def receive(self, buffer: Buffer, start: int, end: int) -> Any:
        """Returns the value that a worker serialized. The buffer is reused once that is dropped."""
        mapping = buffer.mapped(end)
        lent = False

        def lend() -> memoryview | None:
            nonlocal lent
            if len(self._lent) >= self._max_lent:
                return None
            lent = True
            self._lent.add(buffer)
            # Each view keeps this object alive, so its finalizer runs when the last one is gone.
            owner = (ctypes.c_ubyte * len(mapping)).from_buffer(mapping)
            loan = (weakref.ref(self), self._lent, buffer, _forks)
            weakref.finalize(owner, _end_loan, *loan).atexit = False
            return memoryview(owner).cast("B")

        try:
            return deserialize(mapping, start, end, lend)
        finally:
            if not lent:
                self.give_back(buffer)


def _end_loan(
    lender: "weakref.ref[Buffers]", lent: set[Buffer], buffer: Buffer, forks: int
) -> None:
    """This is a finalizer, so it may run in any thread at any time."""
    lent.discard(buffer)
    if (buffers := lender()) and forks == _forks:  # after a fork, a child may still use the batch
        buffers.give_back(buffer)
