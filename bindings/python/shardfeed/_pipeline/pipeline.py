"""Borrows batches ahead of the trainer, has them made, and hands them over in order."""

import dataclasses
import os
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from shardfeed._feed.connection import (
    WAIT_MS,
    WAITING_FOR_NETWORK,
    WAITING_FOR_WORK,
    Connection,
    ResumePoint,
    Sample,
    Step,
)
from shardfeed._native import MAX_BORROWED, Error
from shardfeed._pipeline.batch_builder import BatchBuilder
from shardfeed._pipeline.delivery import Delivery, Destination
from shardfeed._pipeline.drops import DropLog
from shardfeed._pipeline.image_threads import BATCHES_AHEAD, ImageThreads
from shardfeed._pipeline.runner_owner import RunnerOwner
from shardfeed._pipeline.tasks import Job, Neighbor, Outcome, Task
from shardfeed._workers.pool import NoWorkers, Workers
from shardfeed._workers.setup import WorkerSettings

_TOP_UP_MS = 5  # how often to look for new batches while the workers could take more

# Once a sample has been dropped, each task carries this many later steps to supply substitutes.
_LATER_STEPS = 8


def batches_ahead(builder: BatchBuilder, workers: WorkerSettings) -> int:
    if builder.runs_in_threads and workers.count:
        return BATCHES_AHEAD
    return min(workers.prefetch_factor * workers.count, MAX_BORROWED)


@dataclass
class _Entry:
    """A step that has been borrowed but not yet handed over."""

    after: ResumePoint
    skipped: int = 0
    job: Job | None = None  # None at the end of an epoch, and after a failure
    failure: str | None = None
    sending: "Future[Any] | None" = None


class Pipeline(RunnerOwner):
    def __init__(
        self,
        connection: Connection,
        builder: BatchBuilder,
        rank: int,
        *,
        workers: WorkerSettings,
        destination: Destination | None,
    ) -> None:
        super().__init__()
        self._connection, self._builder = connection, builder
        self._ahead = batches_ahead(builder, workers)
        self._rank, self._workers, self._destination = rank, workers, destination
        # Workers that last one iteration must not start on the next, whose transform may differ.
        self._forks_each_iteration = (
            workers.count > 0 and not workers.persistent and not builder.runs_in_threads
        )
        self._drops = DropLog()

        self._next_point: ResumePoint | None = None  # where the first running entry starts
        self._running: deque[_Entry] = deque()

    def next(self, point: ResumePoint) -> Step:
        try:
            if self._owner != os.getpid():
                self.stop()
            if self._runner is None:
                self._start(point)
            if point != self._next_point:
                self.cancel()
                self._next_point = point
            step = self._hand_over()
            self._connection.feed.end_search(step.point.epoch != point.epoch)
            if step.point.epoch != point.epoch:
                self.end_iteration_workers()
            return step
        except BaseException:
            self.stop()  # an interrupt may have left this object inconsistent
            raise

    def end_iteration_workers(self) -> None:
        """End the processes that serve only one iteration."""
        if self._forks_each_iteration and self._runner:
            self.stop()

    def _start(self, point: ResumePoint) -> None:
        connection, builder = self._connection, self._builder
        self._delivery = Delivery(self._destination) if self._destination else None
        if builder.runs_in_threads:
            self._runner = ImageThreads(connection, builder, self._workers.count, self._delivery)
        elif self._workers.count:
            self._runner = Workers(
                connection, builder, self._workers, self._ahead, self._rank, point
            )
        else:
            self._runner = NoWorkers(connection, builder)

    def cancel(self) -> None:
        """Cancel all jobs, and then release their batches to the server."""
        if self._runner and self._owner == os.getpid():
            self._runner.cancel()
        self._running.clear()
        self._next_point = None
        self._connection.feed.end_search(True)
        self._connection.feed.release(MAX_BORROWED)

    def _hand_over(self) -> Step:
        if not self._running:
            self._borrow()
        entry = self._running[0]
        if entry.failure:
            raise Error(entry.failure)
        count, outcome = 0, Outcome()
        if entry.job:
            count, outcome = entry.job.task.count, self._await(entry.job)
            if outcome.failure:
                raise Error(outcome.failure) from outcome.cause
            if outcome.steps_searched:
                self._connection.feed.note_depth(outcome.steps_searched)
            self._connection.feed.release(1)
            self._drops.add(count, outcome.drops)
        for each in self._running if self._delivery else ():
            self._send(each)
        self._running.popleft()
        delivery = self._delivery
        is_last = self._next_point is not None and entry.after.epoch != self._next_point.epoch
        self._next_point = entry.after
        if not (is_last and self._forks_each_iteration):
            self._top_up()
        batch = outcome.batch
        if delivery and entry.job:
            batch = delivery.hand_over(batch, entry.sending)
        return Step(batch, count, entry.after, entry.skipped + len(outcome.drops))

    def _await(self, job: Job) -> Outcome:
        assert self._runner
        self._runner.poll(0)
        self._resume_later_jobs()
        while job.outcome is None or job.outcome.wanted:
            self._top_up()
            if job.outcome and job.outcome.wanted:
                self._fetch_neighbor(job, job.outcome.wanted)
            else:
                is_starved = self._may_borrow() and 2 * len(self._running) < self._ahead
                self._connection.feed.note_activity(
                    WAITING_FOR_NETWORK if is_starved else WAITING_FOR_WORK
                )
                self._runner.poll(_TOP_UP_MS if self._may_borrow() else WAIT_MS)
            self._resume_later_jobs()
            self._connection.log_warnings_and_check_open()
        return job.outcome

    def _resume_later_jobs(self) -> None:
        """Resume the paused jobs whose neighbors are in the ring. Only the oldest job may wait for
        a neighbor from the server."""
        for entry in self._running:
            if (job := entry.job) and job.outcome and job.outcome.wanted:
                self._resume_from_ring(job, job.outcome.wanted)

    def _resume_from_ring(self, job: Job, wanted: Neighbor) -> bool:
        """Resume a job if the feed's ring has the neighbor it wants. Returns whether it did."""
        if wanted.rank != self._rank or wanted.step < 0:
            return False
        descriptors, steps = self._connection.feed.descriptors(
            job.task.ticket, wanted.step + _LATER_STEPS
        )
        if steps >= wanted.step:
            self._resume(job, descriptors=descriptors, later_steps=steps, copied=None, copies=())
        return steps >= wanted.step

    def _fetch_neighbor(self, job: Job, wanted: Neighbor) -> None:
        """Get a neighbor from the server and resume the job. After a time-out it stays paused."""
        found = self._connection.feed.neighbor(job.task.ticket, *wanted, WAIT_MS)
        if found is None or self._resume_from_ring(job, wanted):
            return
        descriptors, count, arena_fd = found
        if count:
            self._connection.use_arena(arena_fd)
        copies = tuple(self._copy(descriptors, index, job.task.epoch) for index in range(count))
        self._resume(job, copied=wanted, copies=copies)

    def _copy(self, descriptors: bytes, index: int, epoch: int) -> Sample:
        try:
            return self._connection.copy_sample(descriptors, index, epoch)
        except Error as error:  # it is raised again when that sample's own step is made
            return Sample("", False, 0, 0, [], damage=str(error))

    def _resume(self, job: Job, **neighbors: Any) -> None:
        assert self._runner
        job.task, job.outcome = dataclasses.replace(job.task, **neighbors), None
        self._runner.submit(job)

    def _send(self, entry: _Entry) -> None:
        outcome = entry.job.outcome if entry.job else None
        if self._delivery and not entry.sending and outcome and outcome.batch is not None:
            entry.sending = self._delivery.start(outcome.batch)
            if entry.sending:
                outcome.batch = None  # its buffer is free as soon as it is copied

    def _may_borrow(self) -> bool:
        """The server reads on into the next epoch, whether or not its batches are borrowed."""
        entries = self._running
        is_at_end = bool(
            entries and self._next_point and entries[-1].after.epoch != self._next_point.epoch
        )
        return len(self._running) < self._ahead and not (is_at_end and self._forks_each_iteration)

    def _top_up(self) -> None:
        """Borrow the batches that are ready. Where memory is short, fewer are then under way."""
        while self._may_borrow() and self._connection.feed.has_batch():
            self._borrow()

    def _borrow(self) -> None:
        feed = self._connection.feed
        point = self._running[-1].after if self._running else self._next_point
        assert point and self._runner
        try:
            borrowed, after, skipped = self._connection.wait(feed.borrow, point)
        except Error as error:  # it is raised after the earlier batches are handed over
            self._running.append(_Entry(point, failure=str(error)))
            return
        job = None
        if borrowed:
            ticket, count, global_count, arena_fd, bucket = borrowed
            descriptors = feed.descriptors(ticket, _LATER_STEPS if self._drops.dropped else 0)
            task = Task(
                ticket,
                self._rank,
                point.epoch,
                point.position,
                global_count,
                count,
                *descriptors,
                bucket,
            )
            job = Job(task, arena_fd)
            self._runner.submit(job)
        self._running.append(_Entry(ResumePoint(*after), skipped, job))
