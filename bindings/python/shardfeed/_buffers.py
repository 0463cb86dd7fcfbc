"""The shared buffers that carry tasks to workers, and batches back. They are memfds, to which the
size of /dev/shm is no limit. One is reused when nothing refers to its batch any more."""

import ctypes
import mmap
import os
import weakref
from collections import deque
from typing import Any

from shardfeed._packing import unpack

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class Buffer:
    def __init__(self) -> None:
        self.fd = os.memfd_create("shardfeed-batch", os.MFD_CLOEXEC)
        self._mapping: mmap.mmap | None = None
        weakref.finalize(self, os.close, self.fd).atexit = False

    def mapped(self, least_bytes: int) -> mmap.mmap:
        if self._mapping is None or len(self._mapping) < least_bytes:
            size = 2 * least_bytes  # for later batches; untouched pages cost nothing
            os.ftruncate(self.fd, size)
            self._mapping = mmap.mmap(self.fd, size)
        return self._mapping


class Buffers:
    def __init__(self, most_lent: int) -> None:
        """Past `most_lent` batches are copied, so a trainer that keeps them all opens no more."""
        self._most_lent = most_lent
        self._lent: set[Buffer] = set()
        self._spare: deque[Buffer] = deque()

    def take(self) -> Buffer:
        return self._spare.pop() if self._spare else Buffer()

    def give_back(self, buffer: Buffer) -> None:
        self._spare.append(buffer)

    def receive(self, buffer: Buffer, start: int, end: int) -> Any:
        """What a worker has packed. This takes care of giving the buffer back."""
        mapping = buffer.mapped(end)
        lent = False

        def lend() -> memoryview | None:
            nonlocal lent
            if len(self._lent) >= self._most_lent:
                return None
            lent = True
            self._lent.add(buffer)
            # Every view of this object keeps it alive, and it can be watched.
            owner = (ctypes.c_ubyte * len(mapping)).from_buffer(mapping)
            weakref.finalize(owner, _end_loan, weakref.ref(self), buffer, _forks).atexit = False
            return memoryview(owner).cast("B")

        try:
            return unpack(mapping, start, end, lend)
        finally:
            if not lent:
                self.give_back(buffer)


def _end_loan(lender: "weakref.ref[Buffers]", buffer: Buffer, forks: int) -> None:
    """Runs in any thread, at any time."""
    if buffers := lender():
        buffers._lent.discard(buffer)
        if forks == _forks:  # otherwise a child may still use the batch
            buffers.give_back(buffer)
