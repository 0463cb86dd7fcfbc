"""All that a loader holds, for one thread at a time. Any thread may close it."""

import threading
from typing import Any

from shardfeed._feed.connection import TRAINING, WAITING_FOR_WORK, Link, Place, Step
from shardfeed._native import Error, Feed
from shardfeed._pipeline.pipeline import Pipeline


class Session:
    def __init__(self, link: Link, pipeline: Pipeline | None) -> None:
        self.link, self._pipeline = link, pipeline
        self._in_use = threading.Lock()
        self._epoch_samples: int | None = None

    def __enter__(self) -> Link:
        self.link.check_open()
        if not self._in_use.acquire(blocking=False):
            raise Error("the loader is in use by another thread")
        return self.link

    def __exit__(self, *exception: object) -> None:
        self._in_use.release()
        if self.link.closed:
            self.close()

    def next(self, place: Place) -> Step:
        with self as link:
            link.feed.note_doing(WAITING_FOR_WORK)
            try:
                step = self._pipeline.next(place) if self._pipeline else link.copy_batch(place)
            except BaseException:
                link.feed.note_doing(TRAINING)
                raise
            link.feed.note_batch(step.samples, step.place.epoch, step.place.position)
            return step

    def begin_iteration(self) -> None:
        if self._pipeline:
            self._pipeline.retire_workers()

    def return_batches(self) -> None:
        if self._pipeline:
            self._pipeline.forget()

    def surveyed_feed(self) -> Feed:
        """From the first batch on this waits for nothing, so a signal handler can save a state."""
        if not self.link.feed.is_surveyed():
            with self as link:
                link.wait(link.feed.survey)
        return self.link.feed

    def epoch_samples(self) -> int:
        if self._epoch_samples is None:
            with self as link:
                self._epoch_samples, obstacle = link.wait(link.feed.count)
            if self._epoch_samples is None:
                raise TypeError(f"{obstacle}; or set epoch_size")
        return self._epoch_samples

    def stats(self) -> dict[str, Any]:
        """Without entering the session, so that a watching thread cannot make the trainer fail."""
        self.link.check_open()
        pids = self._pipeline.worker_pids() if self._pipeline else []
        return {**self.link.feed.stats(), "worker_pids": pids}

    def close(self) -> None:
        """If another thread is waiting for a batch, that one finishes this."""
        self.link.closed = True
        if self._in_use.acquire(blocking=False):
            try:
                if self._pipeline:
                    self._pipeline.stop()
                self.link.disconnect()
            finally:
                self._in_use.release()
