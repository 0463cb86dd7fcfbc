"""Runs jobs whose images go straight into the batch's tensor. Native threads decode them, and
Python threads see to the other fields, so the trainer has only to take the batch."""

import os
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from shardfeed._link import Link, Sample
from shardfeed._native import Error
from shardfeed._pinning import Pinner
from shardfeed._recipe import Recipe
from shardfeed._tasks import Job, Outcome, Samples, Task
from shardfeed._threads import run_soon

BATCHES_AHEAD = 3
_PYTHON_THREADS = 2  # so that a batch waits in the studio while another is finished


class _CopiedSamples(Samples):
    """They are copied in another thread. If the job is cancelled meanwhile, the arena may hold
    other bytes, but then nobody looks at the outcome."""

    def __init__(self, link: Link, job: Job) -> None:
        super().__init__(link, job.task, job.arena_fd)
        self._arena = link.arena
        self.all: list[Sample] = []

    def copy(self) -> None:
        arena, self._arena, task = self._arena, None, self._task
        if task.donor:
            self.all = [task.donor.sample]
        elif arena:
            self.all = [Sample(*arena.sample(task.descriptors, i)) for i in range(task.count)]

    def read(self, index: int) -> Sample:
        return self.all[index]


class ImageThreads:
    def __init__(self, link: Link, recipe: Recipe, count: int, pinner: Pinner | None) -> None:
        assert recipe.images
        self._link, self._recipe, self._images = link, recipe, recipe.images
        self._studio = self._images.studio(count)
        self._pins = bool(pinner and pinner.prepare_thread)
        self._owner = os.getpid()
        self._is_stopped = False
        self._running: dict[Future[Outcome], Job] = {}
        self._threads = None
        if count:
            prepare = pinner.prepare_thread if pinner else None
            self._threads = ThreadPoolExecutor(_PYTHON_THREADS, "shardfeed-batch", prepare)

    def submit(self, job: Job) -> None:
        samples = _CopiedSamples(self._link, job)
        if self._threads:
            self._running[run_soon(self._threads, self._make, job.task, samples)] = job
        else:
            job.outcome = self._make(job.task, samples)

    def _make(self, task: Task, samples: _CopiedSamples) -> Outcome:
        try:
            samples.copy()
            if not task.donor:
                samples.rendered = self._images.render_batch(
                    self._studio, samples.all, task.epoch, self._check_wanted, pinned=self._pins
                )
        except Error as error:
            return Outcome(failure=str(error))
        return self._recipe.make(task, samples)

    def _check_wanted(self) -> None:
        self._link.check_open()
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
