"""Runs jobs whose images go straight into the batch's tensor. Native threads decode them, and
Python threads see to the other fields, so the trainer has only to take the batch."""

import os
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from shardfeed._feed.connection import Connection, Sample
from shardfeed._native import Error
from shardfeed._pipeline.batch_builder import BatchBuilder
from shardfeed._pipeline.pinning import Pinner
from shardfeed._pipeline.tasks import Job, Outcome, Samples, Task
from shardfeed._pipeline.threads import run_soon

BATCHES_AHEAD = 3
_PYTHON_THREADS = 2  # so that a batch waits in the studio while another is finished


class _CopiedSamples(Samples):
    """They are copied in another thread. If the job is cancelled meanwhile, the arena may hold
    other bytes, but then nobody looks at the outcome."""

    own: list[Sample]

    def renew(self, task: Task, arena_fd: int) -> None:
        super().renew(task, arena_fd)
        self.arena = self._connection.arena  # the link may have another by the time the thread runs

    def copy(self, index: int) -> Sample:
        assert self.arena
        return Sample(*self.arena.sample(self.task.descriptors, index, self.task.epoch))

    def _read_borrowed(self, index: int) -> Sample:
        return self.own[index] if index < self.task.count else self.copy(index)


def _advance(samples: _CopiedSamples, outcomes: Iterator[Outcome]) -> Outcome:
    try:
        return next(outcomes)
    finally:
        samples.arena = None  # so that no traceback keeps it mapped


class ImageThreads:
    def __init__(
        self, connection: Connection, builder: BatchBuilder, count: int, pinner: Pinner | None
    ) -> None:
        assert builder.images
        self._connection, self._builder, self._images = connection, builder, builder.images
        self._decode_pool = self._images.decode_pool(count)
        self._pins = bool(pinner and pinner.prepare_thread)
        self._owner = os.getpid()
        self._is_stopped = False
        self._running: dict[Future[Outcome], Job] = {}
        self._threads = None
        if count:
            prepare = pinner.prepare_thread if pinner else None
            self._threads = ThreadPoolExecutor(_PYTHON_THREADS, "shardfeed-batch", prepare)

    def submit(self, job: Job) -> None:
        if job.paused:
            samples, outcomes = job.paused
            samples.renew(job.task, job.arena_fd)
        else:
            samples = _CopiedSamples(self._connection, job.task, job.arena_fd)
            outcomes = self._make(samples)
            job.paused = samples, outcomes
        if self._threads:
            self._running[run_soon(self._threads, _advance, samples, outcomes)] = job
        else:
            job.outcome = _advance(samples, outcomes)

    def _make(self, samples: _CopiedSamples) -> Iterator[Outcome]:
        try:
            samples.own = [samples.copy(index) for index in range(samples.task.count)]
            samples.rendered = self._images.render_batch(
                self._decode_pool,
                samples.own,
                samples.task.epoch,
                self._check_wanted,
                pinned=self._pins,
            )
        except Error as error:
            yield Outcome(failure=str(error))
        else:
            yield from self._builder.make(samples)

    def _check_wanted(self) -> None:
        self._connection.check_open()
        if self._is_stopped:
            raise Error("the decoding was stopped")

    def poll(self, timeout_ms: int) -> None:
        if timeout_ms and self._running:
            wait(self._running, timeout_ms / 1000, FIRST_COMPLETED)
        for future in [future for future in self._running if future.done()]:
            self._running.pop(future).outcome = future.result()

    def cancel(self) -> None:
        while self._running:
            self._running.popitem()[0].cancel()

    def pids(self) -> list[int]:
        return []

    def stop(self) -> None:
        self._is_stopped = True
        if self._threads and self._owner == os.getpid():
            self._threads.shutdown(wait=False, cancel_futures=True)
