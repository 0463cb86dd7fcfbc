"""Batches of raw fields, on which no Python code runs."""

import ctypes
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from shardfeed._feed.connection import Connection, ResumePoint, Step
from shardfeed._native import MAX_BORROWED, Error
from shardfeed._pipeline.threads import run_soon

# A trainer that comes back sooner leaves too little time to gain what another thread costs.
_MIN_STEP_SECONDS = 0.001


def _view_of(loan: object, address: int, size: int) -> memoryview:
    """The stable ABI of Python 3.10 has no buffers, so ctypes ties the views to their loan."""
    arena: Any = (ctypes.c_ubyte * size).from_address(address)
    arena.loan = loan
    return memoryview(arena).cast("B").toreadonly()


class _Ahead(NamedTuple):
    """The step at `point`, which has been borrowed. Its batch is None at the end of an epoch."""

    point: ResumePoint
    step: Step | Error
    columns: "Future[Any] | None" = None


class RawBatches:
    """While the trainer works on one batch, a thread copies the next out of the arena."""

    def __init__(self, connection: Connection, *, copies: bool) -> None:
        self._connection = connection
        self._view_of = None if copies else _view_of
        self._works_ahead = copies  # lending is too quick to need a thread
        self._owner = os.getpid()
        self._thread: ThreadPoolExecutor | None = None
        self._ahead: _Ahead | None = None
        self._latest: tuple[ResumePoint, float] | None = None  # where and when next() last ended

    def next(self, point: ResumePoint) -> Step:
        is_slow = bool(
            self._latest
            and self._latest[0] == point
            and time.monotonic() - self._latest[1] >= _MIN_STEP_SECONDS
        )
        if self._owner != os.getpid():
            self.stop()
        step = self._take_ahead(point) or self._take_now(point)
        if is_slow and self._works_ahead and self._connection.feed.has_batch():
            self._start_ahead(step.point)
        self._latest = step.point, time.monotonic()
        return step

    def _take_now(self, point: ResumePoint) -> Step:
        batch, after, skipped = self._connection.wait(
            self._connection.feed.copy, point, self._view_of
        )
        return Step(batch, len(batch["__key__"]) if batch else 0, ResumePoint(*after), skipped)

    def _take_ahead(self, point: ResumePoint) -> Step | None:
        ahead = self._ahead
        if not ahead:
            return None
        try:
            if ahead.point != point:
                return None
            self._connection.log_warnings_and_check_open()
            if isinstance(ahead.step, Error):
                raise ahead.step
            if not ahead.columns:
                return ahead.step
            if ahead.columns.exception():
                # Damage takes substitutes or an error, and only the usual way gives those.
                self._works_ahead = False
                return None
            return ahead.step._replace(batch=ahead.columns.result())
        finally:
            self.cancel()

    def _start_ahead(self, point: ResumePoint) -> None:
        feed = self._connection.feed
        self._ahead = _Ahead(ResumePoint(-1, 0, b""), Error())  # an interrupt must not leak a batch
        try:
            taken = feed.borrow(point, 0)
        except Error as error:  # it is raised after the batch before it is handed over
            self._ahead = _Ahead(point, error)
            return
        if not taken:
            return
        borrowed, after, skipped = taken
        columns = None
        if borrowed:
            self._thread = self._thread or ThreadPoolExecutor(1, "shardfeed-copy")
            columns = run_soon(self._thread, feed.columns, borrowed[0])
        step = Step(None, borrowed[1] if borrowed else 0, ResumePoint(*after), skipped)
        self._ahead = _Ahead(point, step, columns)

    def cancel(self) -> None:
        self._connection.feed.release(MAX_BORROWED)
        self._ahead = None

    def end_iteration_workers(self) -> None:
        self._latest = None

    def worker_pids(self) -> list[int]:
        return []

    def stop(self) -> None:
        if self._thread and self._owner == os.getpid():
            self._thread.shutdown(wait=False, cancel_futures=True)
        self.cancel()
        self._thread, self._owner = None, os.getpid()
