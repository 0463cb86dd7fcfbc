"""The trainer's side of its workers: handing out jobs, and replacing workers that die."""

import array
import contextlib
import multiprocessing
import os
import pickle
import select
import signal
import socket
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from shardfeed._feed.connection import Connection, ResumePoint, log
from shardfeed._native import augmentation_seeds
from shardfeed._pipeline.batch_builder import BatchBuilder, explain
from shardfeed._pipeline.tasks import Job, Outcome, Samples
from shardfeed._workers.buffers import Buffer, Buffers
from shardfeed._workers.serialize import write_at
from shardfeed._workers.setup import Identity, WorkerSettings, ready_to_fork
from shardfeed._workers.worker import COLLATING, INITIALIZING, MESSAGE, Progress, serve

_KEPT_BATCHES = 16  # a trainer can hold so many without a copy, as for gradient accumulation
_MAX_DEATHS_WITHOUT_A_BATCH = 20
_SECONDS_TO_END = 1
_LONG_WAIT_SECONDS = 10

# Schedulers and people send these, so a death by one of them says nothing about a sample.
_OUTSIDE_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


@dataclass
class _Assignment:
    number: int
    job: Job | None  # None once it is cancelled
    buffer: Buffer
    fatal_stages: set[int] = field(default_factory=set)


class _Worker:
    def __init__(
        self,
        connection: Connection,
        builder: BatchBuilder,
        identity: Identity,
        init_fn: Callable[[int], object] | None,
    ) -> None:
        self.queue: deque[_Assignment] = deque()
        self.progress = Progress()
        self.deaths_before = 0  # how many predecessors died since one finished a batch
        self._seen_at, self._waited_seconds = self.progress.read(), 0.0
        self.warned_seconds = 0.0
        self.channel, its_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with its_end, ready_to_fork() as signal_mask:
            for end in (self.channel, its_end):
                end.setblocking(True)  # whatever socket.setdefaulttimeout() says
            # Forked, so that lambdas and closures need no pickling.
            self.process = multiprocessing.get_context("fork").Process(
                target=serve,
                args=(its_end, connection, builder, self.progress),
                kwargs={
                    "identity": identity,
                    "init_fn": init_fn,
                    "trainer_pid": os.getpid(),
                    "signal_mask": signal_mask,
                },
                name="shardfeed-worker",
                daemon=True,
            )
            self.process.start()

    def send(self, assignment: _Assignment) -> None:
        job = assignment.job
        assert job
        self.queue.append(assignment)
        task_bytes = write_at(assignment.buffer.fd, pickle.dumps(job.task), 0)
        fds = [assignment.buffer.fd, job.arena_fd]
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))
        with contextlib.suppress(ConnectionError):  # the next poll finds it dead
            message = MESSAGE.pack(assignment.number, task_bytes)
            self.channel.sendmsg([message], [rights], socket.MSG_NOSIGNAL)

    def reply(self) -> bytes | None:
        """Returns the next reply, None if there is none yet, or b"" if the worker has hung up."""
        try:
            return self.channel.recv(MESSAGE.size, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None
        except ConnectionError:
            return b""

    def seconds_stuck(self, waited_seconds: float) -> float:
        """Returns how long the trainer has waited while this worker stayed at one sample."""
        at = self.progress.read()
        moved = at != self._seen_at or not self.queue
        self._seen_at = at
        self.warned_seconds *= not moved
        self._waited_seconds = 0 if moved else self._waited_seconds + waited_seconds
        return self._waited_seconds

    def end(self, grace_seconds: float) -> str:
        """Wait for the process to end, kill it if need be, and return how it ended."""
        self.process.join(grace_seconds)
        self.process.kill()
        self.process.join(_SECONDS_TO_END)
        self.channel.close()
        code = self.process.exitcode or 0
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name}"
        return f"exited with status {code}"


class Workers:
    def __init__(
        self,
        connection: Connection,
        builder: BatchBuilder,
        settings: WorkerSettings,
        ahead: int,
        rank: int,
        point: ResumePoint,
    ) -> None:
        """The workers' seeds follow from the rank, and from the position at which they start."""
        self._connection, self._builder, self._settings = connection, builder, settings
        self._timeout_seconds = settings.timeout_seconds
        self._count = min(settings.count, ahead)
        seed = augmentation_seeds(True, settings.seed, point.epoch, point.position)[0]
        self._next_seed = augmentation_seeds(True, seed, rank, 0)[0] >> 2  # torch's seeds are int64
        self._buffers = Buffers(connection, ahead + _KEPT_BATCHES)
        self._number = 0
        self._owner = os.getpid()
        self._workers: list[_Worker] = []
        try:
            for index in range(self._count):
                self._workers.append(self._fork(index))
        except BaseException:
            self.stop()
            raise

    def _fork(self, index: int) -> _Worker:
        identity = Identity(index, self._count, self._next_seed, self._settings.dataset)
        self._next_seed += 1  # a replacement must not repeat a dead worker's random numbers
        return _Worker(self._connection, self._builder, identity, self._settings.init_fn)

    def submit(self, job: Job) -> None:
        self._number += 1
        if job.paused is None:  # a job goes back to the worker that has begun it
            job.paused = min(range(self._count), key=lambda index: len(self._workers[index].queue))
        self._workers[job.paused].send(_Assignment(self._number, job, self._buffers.take()))

    def poll(self, timeout_ms: int) -> None:
        """Set the outcomes that have arrived, waiting up to timeout_ms for the first."""
        poller = select.poll()
        for worker in self._workers:
            poller.register(worker.channel, select.POLLIN)
        began = time.monotonic()
        ready = {fd for fd, _ in poller.poll(timeout_ms)}
        # The wait is capped, so that time in which the whole job was suspended does not count.
        waited_seconds = min(time.monotonic() - began, 2 * timeout_ms / 1000)

        for index, worker in enumerate(self._workers):
            if worker.channel.fileno() in ready:
                alive = self._collect(worker)
            else:  # a child of a dead worker may hold its socket open
                alive = timeout_ms == 0 or worker.process.is_alive()
            seconds = worker.seconds_stuck(waited_seconds)
            if seconds > self._timeout_seconds or not alive:
                self._replace(index, stuck=alive)
            elif seconds >= max(2 * worker.warned_seconds, _LONG_WAIT_SECONDS):
                self._warn_of_wait(worker, seconds)

    def _warn_of_wait(self, worker: _Worker, seconds: float) -> None:
        worker.warned_seconds = seconds
        number, stage = worker.progress.read()
        job = worker.queue[0].job if worker.queue[0].number == number else None
        other_work = "worker_init_fn" if stage == INITIALIZING else "no sample"
        what = self._describe(job, stage) if job else other_work
        log.warning("waiting for worker %s, for %d s now at %s", worker.process.pid, seconds, what)

    def _collect(self, worker: _Worker) -> bool:
        """Returns False if the worker has hung up."""
        while message := worker.reply():
            assignment = worker.queue.popleft()
            worker.deaths_before = 0
            if assignment.job:
                self._receive(assignment.job, assignment.buffer, *MESSAGE.unpack(message))
            else:
                self._buffers.give_back(assignment.buffer)
        return message is None

    def _receive(self, job: Job, buffer: Buffer, start: int, end: int) -> None:
        try:
            job.outcome = self._buffers.receive(buffer, start, end)
        except Exception as error:
            where = self._describe(job, COLLATING)
            job.outcome = Outcome(failure=explain(where, "unpickling it", error), cause=error)

    def _describe(self, job: Job, stage: int) -> str:
        samples = Samples(self._connection, job.task, job.arena_fd)
        if stage == COLLATING:
            return samples.describe_batch()
        return samples.describe(samples.read(stage))

    def _replace(self, index: int, *, stuck: bool) -> None:
        old = self._workers[index]
        self._collect(old)
        ending = old.end(0 if stuck else _SECONDS_TO_END)
        new = self._workers[index] = self._fork(index)
        new.deaths_before = old.deaths_before + 1
        number, stage = old.progress.read()
        was_told_to_end = -(old.process.exitcode or 0) in _OUTSIDE_SIGNALS
        for assignment in old.queue:
            job = assignment.job
            at_fault = assignment.number == number and not was_told_to_end
            if job and at_fault and stuck:
                failure = (
                    f"a worker has spent {self._timeout_seconds:g} s on it; if that is no hang, "
                    "raise worker_timeout"
                )
            elif stuck and stage == INITIALIZING:
                failure = (
                    f"worker_init_fn has run for {self._timeout_seconds:g} s; if that is no hang, "
                    "raise worker_timeout"
                )
            elif at_fault and stage in assignment.fatal_stages:
                failure = f"two workers died on it; the second {ending}"
            elif new.deaths_before >= _MAX_DEATHS_WITHOUT_A_BATCH:
                failure = f"{new.deaths_before} workers in a row died; the last {ending}"
            else:
                failure = None
            if at_fault:
                assignment.fatal_stages.add(stage)
            if job and not failure:
                new.send(assignment)
                continue
            self._buffers.give_back(assignment.buffer)
            if job:
                where = self._describe(job, stage if at_fault else COLLATING)
                job.outcome = Outcome(failure=f"{where}: {failure}")
        log.warning("worker %s %s; another takes over", old.process.pid, ending)

    def cancel(self) -> None:
        """Forget all jobs, without waiting for the workers. The server may then overwrite their
        samples, which is why a worker decodes only copies, and checks for this after each copy."""
        for worker in self._workers:
            worker.progress.cancel_through(self._number)
            for assignment in worker.queue:
                assignment.job = None

    def pids(self) -> list[int]:
        return [worker.process.pid or 0 for worker in self._workers]

    def stop(self) -> None:
        if self._owner != os.getpid():  # the workers belong to the parent process
            for worker in self._workers:
                worker.channel.close()
            return
        self.cancel()
        for worker in self._workers:
            with contextlib.suppress(OSError):
                worker.channel.shutdown(
                    socket.SHUT_RDWR
                )  # close() would leave later forks' copies open
        deadline = time.monotonic() + _SECONDS_TO_END
        for worker in self._workers:
            worker.end(max(deadline - time.monotonic(), 0))


class NoWorkers:
    """Runs each job at once, in the trainer."""

    def __init__(self, connection: Connection, builder: BatchBuilder) -> None:
        self._connection, self._builder = connection, builder

    def submit(self, job: Job) -> None:
        if job.paused:
            samples, outcomes = job.paused
            samples.renew(job.task, job.arena_fd)
        else:
            samples = Samples(self._connection, job.task, job.arena_fd)
            outcomes = self._builder.make(samples)
            job.paused = samples, outcomes
        with self._builder.preserving_generators():
            job.outcome = next(outcomes)

    def poll(self, timeout_ms: int) -> None:
        pass

    def cancel(self) -> None:
        pass

    def pids(self) -> list[int]:
        return []

    def stop(self) -> None:
        pass
