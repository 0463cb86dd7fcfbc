"""Keeps the workers tokenising ahead of the trainer, and hands over the packed batches."""

import os
from collections import deque
from typing import Any

from shardfeed._base.optional import installed, require_module
from shardfeed._feed.connection import WAIT_MS, Connection, ResumePoint, Step, log
from shardfeed._native import MAX_BORROWED, Error, Packer
from shardfeed._pipeline.delivery import Delivery, Destination
from shardfeed._pipeline.drops import DropLog
from shardfeed._pipeline.runner_owner import RunnerOwner
from shardfeed._pipeline.tasks import Job, Outcome, Task
from shardfeed._tokens.builder import TokenBuilder
from shardfeed._workers.pool import NoWorkers, Workers
from shardfeed._workers.setup import WorkerSettings

_NAMES = ("input_ids", "labels", "position_ids")
_TASK_TOKENS = 2**16  # of text, which takes a worker a tenth of a second
_STORED_TASK_TOKENS = 2**18
_TOP_UP_MS = 2  # the server answers well within this, if it has the documents
_LONG_BACKLOG_TOKENS = 50_000_000


def tasks_ahead(builder: TokenBuilder, workers: WorkerSettings) -> int:
    """One more than the workers hold, since results are taken in order."""
    count = workers.prefetch_factor * workers.count * builder.is_needed
    return min(count + 1, MAX_BORROWED)


class TokenBatches(RunnerOwner):
    def __init__(
        self,
        connection: Connection,
        builder: TokenBuilder,
        rank: int,
        *,
        workers: WorkerSettings,
        destination: Destination | None,
    ) -> None:
        super().__init__()
        self._connection, self._builder, self._rank = connection, builder, rank
        self._workers, self._destination = workers, destination
        self._ahead = tasks_ahead(builder, workers)
        self._has_workers = self._ahead > 1
        self._torch = installed("torch")
        self._library = self._torch or require_module("numpy", "tokens=")
        tokens = builder.tokens
        task_tokens = _TASK_TOKENS if builder.is_needed else _STORED_TASK_TOKENS
        self._packer = Packer(
            connection.feed,
            not tokens._splits,
            tokens._eos,
            2 * self._ahead * task_tokens,
            task_tokens,
        )
        self._drops = DropLog()
        self._dropped = 0  # since the latest step

        self._point: ResumePoint | None = None  # where the packer is
        self._jobs: deque[Job] = deque()
        self._failure: Error | None = None  # it is raised once a batch needs what lies beyond it

    def next(self, point: ResumePoint) -> Step:
        try:
            if self._owner != os.getpid():
                self.stop()
            if self._runner is None:
                self._start(point)
            if point != self._point:
                self._go(point)
            step = self._pack()
            self._point = step.point
            if step.point.epoch != point.epoch:
                self.end_iteration_workers()
            return step
        except BaseException:
            self.stop()  # an interrupt may have left this object inconsistent
            raise

    def _start(self, point: ResumePoint) -> None:
        connection, builder = self._connection, self._builder
        self._delivery = Delivery(self._destination) if self._destination else None
        if self._has_workers:
            self._runner = Workers(
                connection, builder, self._workers, self._ahead, self._rank, point
            )
        else:
            self._runner = NoWorkers(connection, builder)

    def _go(self, point: ResumePoint) -> None:
        self.cancel()
        (backlog,) = self._connection.wait(self._packer.go, point)
        if backlog >= _LONG_BACKLOG_TOKENS:
            log.warning(
                "to find this position, at least %d million tokens before it have to be read "
                "again. A state from state_dict(gather=True) would save that",
                backlog // 10**6,
            )

    def _pack(self) -> Step:
        assert self._runner
        rows = self._packer.rows()
        batch = {name: self._empty(rows) for name in _NAMES}
        addresses = [
            each.data_ptr() if self._torch else each.ctypes.data for each in batch.values()
        ]
        self._runner.poll(0)
        self._supply()
        while not (filled := self._packer.fill(*addresses)):
            if self._failure and not self._jobs:
                raise self._failure
            self._top_up(is_blocked=True)
            if self._jobs and self._jobs[0].outcome is None:
                self._runner.poll(WAIT_MS if len(self._jobs) == self._ahead else 5 * _TOP_UP_MS)
            self._supply()
            self._connection.log_warnings_and_check_open()
        if self._has_workers:
            self._top_up(is_blocked=False)
        if self._delivery:
            batch = self._delivery.hand_over(batch, self._delivery.start(batch))
        point, skipped = filled
        dropped, self._dropped = self._dropped, 0
        return Step(batch, rows, ResumePoint(*point), skipped + dropped)

    def _empty(self, rows: int) -> Any:
        on_cpu = {"device": "cpu"} if self._torch else {}  # whatever torch's default device is
        shape = (rows, self._builder.tokens._length)
        return self._library.empty(shape, dtype=self._library.int64, **on_cpu)

    def _top_up(self, *, is_blocked: bool) -> None:
        assert self._runner
        while len(self._jobs) < self._ahead and not self._failure:
            try:
                # With jobs under way, their results may be all that the next batch needs.
                is_brief = self._has_workers and (self._jobs or not is_blocked)
                borrowed = self._packer.borrow(_TOP_UP_MS if is_brief else WAIT_MS)
            except Error as error:
                self._failure = error
                return
            if not borrowed:
                return
            (ticket, count, _, arena_fd, _), descriptors = borrowed
            job = Job(Task(ticket, self._rank, 0, 0, count, count, descriptors, 0), arena_fd)
            self._jobs.append(job)
            if count and self._builder.is_needed:
                self._runner.submit(job)
            else:
                job.outcome = Outcome(batch=())

    def _supply(self) -> None:
        """Give the packer the finished jobs, in their order."""
        while self._jobs and (outcome := self._jobs[0].outcome):
            try:
                if outcome.failure:
                    raise Error(outcome.failure) from outcome.cause
                drops = outcome.drops + self._packer.supply(*outcome.batch)
            except Error as error:
                self._failure = error
                self._jobs.clear()  # their documents stay borrowed until cancel()
                return
            self._jobs.popleft()
            self._connection.feed.release(1)
            self._drops.add(0, drops)
            self._dropped += len(drops)

    def cancel(self) -> None:
        """Cancel all jobs, and then release their documents to the server."""
        if self._runner and self._owner == os.getpid():
            self._runner.cancel()
        self._jobs.clear()
        self._point = self._failure = None
        self._connection.feed.release(MAX_BORROWED)

    def end_iteration_workers(self) -> None:
        if self._has_workers and not self._workers.persistent and self._runner:
            self.stop()
