"""A loader's connection to the server: waiting for it, and reading from its arena."""

import logging
import os
import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from shardfeed._native import Arena, Error, Feed

log = logging.getLogger("shardfeed")

# A signal that another thread receives does not end a wait, so Ctrl-C may take this long.
WAIT_MS = 200

# What a trainer is doing. These are the values of sf_activity.
TRAINING, WAITING_FOR_NETWORK, WAITING_FOR_WORK = range(3)

_Result = TypeVar("_Result")
_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class ResumePoint(NamedTuple):
    """A position in the stream, with the lane cursors that let the server start there quickly."""

    epoch: int
    position: int
    lane_cursors: bytes


class Step(NamedTuple):
    """The next batch, and the resume point after it. An epoch may end with a step that has no
    batch."""

    batch: Any
    samples: int
    point: ResumePoint
    skipped: int


class Sample(NamedTuple):
    """A raw sample, copied out of the arena."""

    key: str
    pad: bool
    position: int
    shard: int
    fields: list[tuple[str, str, Any]]  # the name in the batch, its own name, and the value
    damage: str  # what is wrong with its headers; such a sample has no key or fields
    # The fields that image= decodes, which are not among `fields`. A str says why one is no file.
    images: tuple[bytes | str | None, ...] = ()
    is_row: bool = False


class Connection:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.closed = False
        self.arena: Arena | None = None
        self._arena_inode = 0
        _connections.add(self)

    def log_warnings_and_check_open(self) -> None:
        """Call this between short waits."""
        while warning := self.feed.warning():
            log.warning("%s", warning)
        self.check_open()

    def check_open(self) -> None:
        if self.closed:
            raise Error("the loader is closed")

    def wait(self, call: Callable[..., _Result | Literal[False] | None], *args: Any) -> _Result:
        """Repeat a call of the feed until it no longer times out."""
        while True:
            result = call(*args, WAIT_MS)
            self.log_warnings_and_check_open()
            if result:
                return result

    def use_arena(self, fd: int) -> None:
        """Map the arena in `fd`, unless it is mapped already. A restarted server has a new one.
        Callers keep no reference to it, or a traceback would keep its memory alive."""
        inode = os.fstat(fd).st_ino
        if self.arena is None or inode != self._arena_inode:
            self.arena, self._arena_inode = Arena(self.feed, fd), inode

    def copy_sample(self, descriptors: bytes, index: int, epoch: int) -> Sample:
        assert self.arena
        return Sample(*self.arena.sample(descriptors, index, epoch))

    def disconnect(self) -> None:
        self.arena = None
        self.feed.disconnect()


def disconnect_all() -> None:
    """A forked worker calls this, or it would keep other loaders' memory after they are closed."""
    for connection in list(_connections):
        connection.disconnect()
