"""The work on one batch, as it travels from the trainer to a worker and back."""

from dataclasses import dataclass, field
from typing import Any

from shardfeed._image_stage import Rendered
from shardfeed._link import Link, Sample


@dataclass(frozen=True)
class Donor:
    """A good sample, for a batch that has none."""

    sample: Sample
    epoch: int


@dataclass(frozen=True)
class Task:
    """A borrowed batch; or `count` repeats of a donor, for the batch that starts at `position`."""

    epoch: int
    count: int
    descriptors: bytes = b""
    donor: Donor | None = None
    position: int = 0


@dataclass
class Outcome:
    batch: Any = None
    position: int = 0  # of the batch's first sample
    first_good: int | None = None  # without one there is no batch
    drops: list[str] = field(default_factory=list)  # which samples, and why
    failure: str | None = None
    cause: BaseException | None = None


@dataclass
class Job:
    """The trainer's record of a task. Whoever runs it sets the outcome."""

    task: Task
    arena_fd: int | None = None
    outcome: Outcome | None = None


class Samples:
    """A task's raw samples. A worker overrides the begin methods to tell how far it is."""

    rendered: Rendered | None = None  # their images, if those are decoded already

    def __init__(self, link: Link, task: Task, arena_fd: int | None) -> None:
        self._link, self._task = link, task
        if arena_fd is not None:
            link.use_arena(arena_fd)

    def read(self, index: int) -> Sample:
        donor = self._task.donor
        return donor.sample if donor else self._link.copy_sample(self._task.descriptors, index)

    def begin(self, index: int) -> Sample:
        return self.read(index)

    def begin_collating(self) -> None:
        pass

    def describe(self, sample: Sample) -> str:
        return f"{self._link.feed.shard(sample.shard)}, sample {sample.key!r}"

    def describe_batch(self) -> str:
        return f"the batch that starts with {self.describe(self.read(0))}"
