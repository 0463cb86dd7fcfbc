"""A worker process. Each message brings a buffer with a task, and the arena. A worker keeps only
the tasks that wait for a neighbor. If it dies, another worker starts those again."""

import contextlib
import mmap
import os
import pickle
import socket
import struct
import sys
from collections.abc import Callable, Iterable, Iterator

from shardfeed._feed.connection import Connection, Sample
from shardfeed._native import keep_freed_memory
from shardfeed._pipeline.batch_builder import BatchBuilder, explain
from shardfeed._pipeline.tasks import Outcome, Samples, Task
from shardfeed._workers.serialize import serialize, stack_while_serializing
from shardfeed._workers.setup import Identity, adopt_identity, detach_from_trainer

# To a worker: a task's number and its bytes. Back: the extent of the outcome, or two zeros.
MESSAGE = struct.Struct("QQ")
COLLATING = -1
INITIALIZING = -2


class Progress:
    """Shared with the trainer, which reads it when the worker dies or seems stuck."""

    def __init__(self) -> None:
        self._cells = memoryview(mmap.mmap(-1, 3 * 8)).cast("q")

    def note(self, number: int, stage: int) -> None:
        self._cells[0], self._cells[1] = number, stage

    def read(self) -> tuple[int, int]:
        """The task's number, or 0 between tasks; and a sample's index or another stage."""
        return self._cells[0], self._cells[1]

    def cancel_through(self, number: int) -> None:
        self._cells[2] = number

    def is_cancelled(self, number: int) -> bool:
        return number <= self._cells[2]


class _Cancelled(BaseException):
    pass


class _WatchedSamples(Samples):
    def __init__(self, connection: Connection, task: Task, fd: int, progress: Progress) -> None:
        super().__init__(connection, task, fd)
        self._progress = progress
        self.number = 0  # of the latest message about this task

    def begin(self, index: int) -> Sample:
        self._progress.note(self.number, index)
        sample = self.read(index)
        # Checked after the copy: the arena may hold other bytes as soon as a task is cancelled.
        if self._progress.is_cancelled(self.number):
            raise _Cancelled
        return sample

    def begin_collating(self) -> None:
        self._progress.note(self.number, COLLATING)


class _TaskRunner:
    """Runs tasks, and keeps those that are paused for a neighbor by their tickets."""

    def __init__(self, connection: Connection, builder: BatchBuilder, progress: Progress) -> None:
        self._connection, self._builder, self._progress = connection, builder, progress
        self._paused: dict[int, tuple[_WatchedSamples, Iterator[Outcome]]] = {}

    def advance(self, number: int, task: Task, arena_fd: int) -> tuple[Outcome, Samples]:
        for ticket, (samples, _) in list(self._paused.items()):
            if self._progress.is_cancelled(samples.number):
                del self._paused[ticket]
        if task.ticket in self._paused:
            samples, outcomes = self._paused.pop(task.ticket)
            samples.renew(task, arena_fd)
        else:
            samples = _WatchedSamples(self._connection, task, arena_fd, self._progress)
            outcomes = self._builder.make(samples)
        samples.number = number
        with self._builder.preserving_generators():
            outcome = next(outcomes)
        if outcome.wanted:
            self._paused[task.ticket] = samples, outcomes
        return outcome, samples


def _can_be_pickled(error: BaseException | None) -> bool:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return False
    return True


def _initialize(init_fn: Callable[[int], object], worker_id: int) -> Outcome | None:
    """Returns a failure, if any. It becomes the outcome of every task, so the trainer raises it."""
    try:
        init_fn(worker_id)
    except Exception as error:
        return Outcome(failure=explain(f"worker {worker_id}", "worker_init_fn", error), cause=error)
    return None


def _send(outcome: Outcome, samples: Samples, buffer_fd: int) -> tuple[int, int]:
    if not _can_be_pickled(outcome.cause):
        outcome.cause = None
    try:
        return serialize(outcome, buffer_fd)
    except Exception as error:
        failure = explain(samples.describe_batch(), "sending it from a worker", error)
        return serialize(Outcome(failure=failure), buffer_fd)


def serve(
    channel: socket.socket,
    connection: Connection,
    builder: BatchBuilder,
    progress: Progress,
    *,
    identity: Identity,
    init_fn: Callable[[int], object] | None,
    trainer_pid: int,
    signal_mask: Iterable[int],
) -> None:
    detach_from_trainer(trainer_pid, signal_mask)
    adopt_identity(identity)
    keep_freed_memory()
    if builder.collator:
        builder.collator.stack_tensors = stack_while_serializing
    runner, failure = _TaskRunner(connection, builder, progress), None
    if init_fn is not None:
        progress.note(0, INITIALIZING)
        failure = _initialize(init_fn, identity.id)
        progress.note(0, 0)
    with contextlib.suppress(ConnectionError):
        while True:
            message, fds, _, _ = socket.recv_fds(channel, MESSAGE.size, 2)
            if not message:
                return
            number, task_bytes = MESSAGE.unpack(message)
            task = pickle.loads(os.pread(fds[0], task_bytes, 0))
            try:
                if failure:
                    extent = _send(failure, Samples(connection, task, fds[1]), fds[0])
                else:
                    extent = _send(*runner.advance(number, task, fds[1]), fds[0])
            except _Cancelled:
                extent = (0, 0)
            progress.note(0, 0)
            for fd in fds:
                os.close(fd)
            with contextlib.suppress(AttributeError, OSError, ValueError):
                sys.stdout.flush()  # when the trainer exits, the worker ends without flushing
            channel.send(MESSAGE.pack(*extent), socket.MSG_NOSIGNAL)
