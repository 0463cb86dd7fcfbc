"""Borrows batches ahead of the trainer, has them made, and hands them over in order."""

import os
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from shardfeed._drops import ADVICE, DropLog
from shardfeed._image_threads import BATCHES_AHEAD, ImageThreads
from shardfeed._link import WAIT_MS, WAITING_FOR_NETWORK, WAITING_FOR_WORK, Link, Place, Step
from shardfeed._native import MOST_BORROWED, Error
from shardfeed._pinning import Pinner
from shardfeed._recipe import Recipe
from shardfeed._tasks import Donor, Job, Outcome, Samples, Task
from shardfeed._worker_setup import WorkerSettings
from shardfeed._workers import NoWorkers, Workers

_TOP_UP_MS = 5  # between looks at the feed, while workers could use more batches

# A batch without a good sample repeats the next one in the rank's stream, which is the same after a
# resume. If that is further off than this, the latest one will do.
_DONOR_SEARCH_SAMPLES = 1024
_HOPELESS_SAMPLES = 16384


def batches_ahead(recipe: Recipe, workers: WorkerSettings) -> int:
    if recipe.runs_in_threads and workers.count:
        return BATCHES_AHEAD
    return min(workers.prefetch_factor * workers.count, MOST_BORROWED)


@dataclass
class _Entry:
    job: Job
    after: Place
    skipped: int = 0
    donor: Donor | None = None
    pinning: "Future[Any] | None" = None


class Pipeline:
    def __init__(
        self,
        link: Link,
        recipe: Recipe,
        rank: int,
        *,
        workers: WorkerSettings,
        pin_with: ModuleType | None,
    ) -> None:
        self._link, self._recipe = link, recipe
        self._ahead = batches_ahead(recipe, workers)
        self._rank, self._workers, self._pin_with = rank, workers, pin_with
        # Such workers must make no batch of the next iteration, whose transform may differ.
        self._forks_each_iteration = (
            workers.count > 0 and not workers.persistent and not recipe.runs_in_threads
        )
        self._drops = DropLog()

        self._owner = os.getpid()
        self._runner: ImageThreads | Workers | NoWorkers | None = None
        self._pinner: Pinner | None = None
        self._due: Place | None = None  # the place before all entries
        # Then come entries that wait for a donor, and last those that are still borrowed.
        self._done: deque[_Entry] = deque()
        self._running: deque[_Entry] = deque()
        self._latest_donor: Donor | None = None

    def next(self, place: Place) -> Step:
        try:
            if self._owner != os.getpid():
                self.stop()
            if self._runner is None:
                self._start(place)
            if place != self._due:
                self.forget()
                self._due = place
            step = self._hand_over()
            if step.place.epoch != place.epoch:
                self.retire_workers()
            return step
        except BaseException:
            self.stop()  # an interrupt may have left any record half written
            raise

    def retire_workers(self) -> None:
        """End the processes that serve only one iteration."""
        if self._forks_each_iteration and self._runner:
            self.stop()

    def worker_pids(self) -> list[int]:
        runner = self._runner  # another thread may be stopping it
        return runner.pids() if runner and self._owner == os.getpid() else []

    def stop(self) -> None:
        """End the workers and return all batches. The next call starts anew."""
        runner, pinner, self._runner, self._pinner = self._runner, self._pinner, None, None
        if runner:
            runner.stop()
        if pinner and self._owner == os.getpid():
            pinner.stop()
        self.forget()
        self._owner = os.getpid()

    def _start(self, place: Place) -> None:
        link, recipe = self._link, self._recipe
        self._pinner = Pinner(self._pin_with) if self._pin_with else None
        if recipe.runs_in_threads:
            self._runner = ImageThreads(link, recipe, self._workers.count, self._pinner)
        elif self._workers.count:
            self._runner = Workers(link, recipe, self._workers, self._ahead, self._rank, place)
        else:
            self._runner = NoWorkers(link, recipe)

    def forget(self) -> None:
        """Return all batches that are under way."""
        if self._runner and self._owner == os.getpid():
            self._runner.cancel()
        self._done.clear()
        self._running.clear()
        self._due = self._latest_donor = None
        self._link.feed.release(MOST_BORROWED)

    def _hand_over(self) -> Step:
        if not self._done:
            self._finish_one()
        entry = self._done[0]
        task, outcome = entry.job.task, _succeeded(entry)
        skipped = entry.skipped + len(outcome.drops)
        if task.count and outcome.first_good is None:
            refill = Task(
                task.epoch, task.count, donor=self._find_donor(), position=outcome.position
            )
            entry.job = Job(refill)
            self._submit(entry.job)
            self._await(entry)
            outcome = _succeeded(entry)
        self._latest_donor = entry.donor or self._latest_donor
        self._top_up()
        self._pin(entry)
        batch = entry.pinning.result() if entry.pinning else outcome.batch
        self._done.popleft()
        self._due = entry.after
        return Step(batch, task.count, entry.after, skipped)

    def _find_donor(self) -> Donor:
        head = self._done[0].job
        while not (last := self._done[-1]).donor:
            assert head.outcome and last.job.outcome
            searched = (len(self._done) - 1) * head.task.count
            if self._latest_donor and (
                last.job.outcome.failure or searched >= _DONOR_SEARCH_SAMPLES
            ):
                return self._latest_donor
            _succeeded(last)
            if searched >= _HOPELESS_SAMPLES:
                example = f", such as {head.outcome.drops[0]}" if head.outcome.drops else ""
                raise Error(f"all of {searched} samples in a row were dropped{example}. {ADVICE}")
            self._finish_one()
        return last.donor

    def _finish_one(self) -> None:
        if not self._running:
            self._borrow()
        entry = self._running[0]
        self._await(entry)
        job, outcome = entry.job, entry.job.outcome
        assert outcome
        if outcome.first_good is not None and self._recipe.may_drop:
            sample = Samples(self._link, job.task, job.arena_fd).read(outcome.first_good)
            entry.donor = Donor(sample, job.task.epoch)
        self._link.feed.release(job.arena_fd is not None)
        self._done.append(self._running.popleft())
        self._drops.add(job.task.count, outcome.drops)

    def _await(self, entry: _Entry) -> None:
        assert self._runner
        self._runner.poll(0)
        while entry.job.outcome is None:
            self._top_up()
            is_starved = self._may_borrow() and 2 * len(self._running) < self._ahead  # idle workers
            self._link.feed.note_doing(WAITING_FOR_NETWORK if is_starved else WAITING_FOR_WORK)
            self._runner.poll(_TOP_UP_MS if self._may_borrow() else WAIT_MS)
            self._link.attend()
        for later in self._running if self._pinner else ():
            self._pin(later)

    def _pin(self, entry: _Entry) -> None:
        outcome = entry.job.outcome
        if self._pinner and not entry.pinning and outcome and outcome.first_good is not None:
            entry.pinning = self._pinner.start(outcome.batch)
            if entry.pinning:
                outcome.batch = None  # its buffer is free as soon as it is copied

    def _may_borrow(self) -> bool:
        """The server reads on into the next epoch, whether or not its batches are borrowed."""
        entries = self._running or self._done
        is_at_end = bool(entries and self._due and entries[-1].after.epoch != self._due.epoch)
        return len(self._running) < self._ahead and not (is_at_end and self._forks_each_iteration)

    def _top_up(self) -> None:
        """Takes only what is there, so fewer batches are under way where memory is short."""
        while self._may_borrow() and self._link.feed.has_batch():
            self._borrow()

    def _borrow(self) -> None:
        entries = self._running or self._done
        place = entries[-1].after if entries else self._due
        assert place
        job = Job(Task(place.epoch, 0), outcome=Outcome())
        try:
            borrowed, after, skipped = self._link.wait(self._link.feed.borrow, place)
        except Error as error:  # to be raised in its turn
            job.outcome = Outcome(failure=str(error))
            borrowed, after, skipped = None, place, 0
        if borrowed:
            descriptors, count, arena_fd = borrowed
            job = Job(Task(place.epoch, count, descriptors), arena_fd)
            self._submit(job)
        self._running.append(_Entry(job, Place(*after), skipped))

    def _submit(self, job: Job) -> None:
        assert self._runner
        self._runner.submit(job)


def _succeeded(entry: _Entry) -> Outcome:
    outcome = entry.job.outcome
    assert outcome
    if outcome.failure:
        raise Error(outcome.failure) from outcome.cause
    return outcome
