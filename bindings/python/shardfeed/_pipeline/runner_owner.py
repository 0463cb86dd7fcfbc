"""The life cycle of the workers or threads that make batches ahead of the trainer."""

import os
from abc import ABC, abstractmethod

from shardfeed._pipeline.delivery import Delivery
from shardfeed._pipeline.image_threads import ImageThreads
from shardfeed._workers.pool import NoWorkers, Workers


class RunnerOwner(ABC):
    """A subclass starts the runner and the delivery. A forked child inherits both, but must leave
    their work to its parent."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._runner: ImageThreads | Workers | NoWorkers | None = None
        self._delivery: Delivery | None = None

    @abstractmethod
    def cancel(self) -> None:
        """Cancel all jobs, and then release their samples to the server."""

    def worker_pids(self) -> list[int]:
        runner = self._runner  # another thread may be stopping it
        return runner.pids() if runner and self._owner == os.getpid() else []

    def stop(self) -> None:
        """End the workers and return all batches. The next call starts anew."""
        runner, delivery, self._runner, self._delivery = self._runner, self._delivery, None, None
        if runner:
            runner.stop()
        if delivery and self._owner == os.getpid():
            delivery.stop()
        self.cancel()
        self._owner = os.getpid()
