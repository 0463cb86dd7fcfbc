"""Runs the jobs of a loader that has an image but no transform or collate_fn. Native threads decode
the images from the arena into the batch's tensor, and Python threads decode the other fields."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from shardfeed._feed.connection import WAIT_MS, Connection, Sample
from shardfeed._image.stage import ImageError
from shardfeed._native import Error, ImageJob
from shardfeed._pipeline.batch_builder import BatchBuilder
from shardfeed._pipeline.delivery import Delivery
from shardfeed._pipeline.tasks import DecodedImages, Job, Outcome, Samples, Task
from shardfeed._pipeline.threads import run_soon

BATCHES_AHEAD = 3
_PYTHON_THREADS = 2  # so that the decoder has the next batch while one is being collated


class _ThreadSamples(Samples):
    """Samples that another thread reads. If their job is cancelled, that thread may still copy
    bytes that the server is overwriting, but its outcome is then ignored."""

    def renew(self, task: Task, arena_fd: int) -> None:
        super().renew(task, arena_fd)
        self.arena = self._connection.arena  # the connection may have another when the thread runs

    def copy(self, index: int, *, with_images: bool) -> Sample:
        assert self.arena
        return Sample(
            *self.arena.sample(self.task.descriptors, index, self.task.epoch, with_images)
        )

    def _read_borrowed(self, index: int) -> Sample:
        return self.copy(index, with_images=True)

    def begin_own(self, row: int) -> Sample:
        return self.copy(row, with_images=False)  # the image is decoded already


def _advance(samples: _ThreadSamples, outcomes: Iterator[Outcome]) -> Outcome:
    try:
        return next(outcomes)
    finally:
        samples.arena = None  # so that no traceback keeps it mapped


class ImageThreads:
    def __init__(
        self, connection: Connection, builder: BatchBuilder, count: int, delivery: Delivery | None
    ) -> None:
        assert builder.images
        self._connection, self._builder = connection, builder
        self._decoder = builder.images.new_decoder(count)
        self._pins = bool(delivery and delivery.prepare_thread)
        self._owner = os.getpid()
        self._is_stopped = False
        self._running: dict[Future[Outcome], Job] = {}
        self._threads = None
        if count:
            prepare = delivery.prepare_thread if delivery else None
            self._threads = ThreadPoolExecutor(_PYTHON_THREADS, "shardfeed-batch", prepare)

    def submit(self, job: Job) -> None:
        if job.paused:
            samples, outcomes = job.paused
            samples.renew(job.task, job.arena_fd)
        else:
            samples = _ThreadSamples(self._connection, job.task, job.arena_fd)
            # The image job is made here, so that cancel() stops it even before its thread runs.
            stage = self._builder.images_of(job.task)
            decoding = stage.new_job(self._decoder, job.task.count, job.task.epoch)
            outcomes = self._make(samples, decoding)
            job.paused = samples, outcomes
        if self._threads:
            self._running[run_soon(self._threads, _advance, samples, outcomes)] = job
        else:
            job.outcome = _advance(samples, outcomes)

    def _make(self, samples: _ThreadSamples, decoding: ImageJob) -> Iterator[Outcome]:
        try:
            samples.images = self._decode(samples, decoding)
        except Error as error:
            yield Outcome(failure=str(error))
        else:
            yield from self._builder.make(samples)

    def _decode(self, samples: _ThreadSamples, decoding: ImageJob) -> DecodedImages:
        assert samples.arena
        task, stage = samples.task, self._builder.images_of(samples.task)
        with contextlib.closing(decoding):
            pixels, addresses = stage.for_batch(task.count, pinned=self._pins)
            decoding.start_samples(samples.arena, task.descriptors, pixels, addresses)
            while (refused := decoding.wait(WAIT_MS)) is None:
                self._check_wanted()
        failures = {}
        for row, field, reason, is_over_limit in refused:
            self._check_wanted()
            failure: ImageError | None = ImageError(reason, stage.fields[field])
            sample = samples.copy(row, with_images=not is_over_limit)
            if all(isinstance(file, bytes) for file in sample.images) and not is_over_limit:
                failure = stage.decode_into(
                    sample, task.epoch, pixels, stage.addresses_of_row(addresses, row)
                )
            if failure:
                failures[row] = failure
        return DecodedImages(dict(zip(stage.names, pixels, strict=True)), failures)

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
        """Forget all jobs. When this returns no image is being decoded from the arena, so their
        batches may be released."""
        self._decoder.stop()
        while self._running:
            self._running.popitem()[0].cancel()

    def pids(self) -> list[int]:
        return []

    def stop(self) -> None:
        self._is_stopped = True
        self._decoder.stop()
        if self._threads and self._owner == os.getpid():
            self._threads.shutdown(wait=False, cancel_futures=True)
