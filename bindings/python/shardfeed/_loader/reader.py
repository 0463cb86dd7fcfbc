"""Gives a loader its batches, and lets only one thread at a time use the connection."""

import threading
from typing import Any

from shardfeed._feed.connection import TRAINING, WAITING_FOR_WORK, Connection, ResumePoint, Step
from shardfeed._loader.stages import Batches
from shardfeed._native import Error, Feed


class BatchReader:
    """Owns the connection, and the pipeline that makes batches from its samples. `with reader`
    takes the lock, and raises if another thread has it. Any thread may call stats() and close()."""

    def __init__(self, connection: Connection, pipeline: Batches) -> None:
        self.connection, self._pipeline = connection, pipeline
        self._in_use = threading.Lock()
        self._epoch_samples: int | None = None

    def __enter__(self) -> Connection:
        self.connection.check_open()
        if not self._in_use.acquire(blocking=False):
            raise Error("the loader is in use by another thread")
        return self.connection

    def __exit__(self, *exception: object) -> None:
        self._in_use.release()
        if self.connection.closed:
            self.close()

    def next(self, point: ResumePoint) -> Step:
        with self as connection:
            connection.feed.note_activity(WAITING_FOR_WORK)
            try:
                step = self._pipeline.next(point)
            except BaseException:
                connection.feed.note_activity(TRAINING)
                raise
            connection.feed.note_batch(step.samples, step.point.epoch, step.point.position)
            return step

    def begin_iteration(self) -> None:
        self._pipeline.end_iteration_workers()

    def return_batches(self) -> None:
        self._pipeline.cancel()

    def discovered_feed(self) -> Feed:
        """Returns the feed once the shards' sizes are known. After the first batch they are, so
        this takes no lock, and a signal handler can save a state."""
        if not self.connection.feed.is_discovered():
            with self as connection:
                connection.wait(connection.feed.discover)
        return self.connection.feed

    def epoch_samples(self) -> int:
        if self._epoch_samples is None:
            with self as connection:
                self._epoch_samples, reason = connection.wait(connection.feed.count)
            if self._epoch_samples is None:
                raise TypeError(f"{reason}; or set epoch_size")
        return self._epoch_samples

    def stats(self) -> dict[str, Any]:
        """This takes no lock, so that a watching thread cannot make the trainer's next() fail."""
        self.connection.check_open()
        return {**self.connection.feed.stats(), "worker_pids": self._pipeline.worker_pids()}

    def close(self) -> None:
        """If another thread holds the lock, its wait fails, and that thread finishes closing."""
        self.connection.closed = True
        if self._in_use.acquire(blocking=False):
            try:
                self._pipeline.stop()
                self.connection.disconnect()
            finally:
                self._in_use.release()
