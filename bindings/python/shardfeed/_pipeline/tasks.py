"""The work on one batch, as it travels from the trainer to a worker and back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardfeed._feed.connection import Connection, Sample
from shardfeed._native import Search


class Neighbor(NamedTuple):
    """The batch that `rank` gets `step` steps after a task's own. Substitutes come from those."""

    step: int
    rank: int


@dataclass(frozen=True)
class Task:
    """A borrowed batch, with the neighbors that its search for substitutes can use."""

    ticket: int  # the feed's number for it
    rank: int
    epoch: int
    position: int  # of its global batch
    global_count: int
    count: int
    descriptors: bytes  # its own, and those of the rank's next `later_steps` batches
    later_steps: int
    bucket: int = -1  # of all its samples, if there are buckets
    copied: Neighbor | None = None  # one further neighbor, which is not borrowed
    copies: tuple[Sample, ...] = ()  # its samples; empty if the epoch has no such step


@dataclass
class Outcome:
    batch: Any = None
    drops: list[str] = field(default_factory=list)  # which samples, and why
    steps_searched: int = 0  # how far away the search for substitutes went
    wanted: Neighbor | None = None  # the work is paused until the task brings this
    failure: str | None = None
    cause: BaseException | None = None


@dataclass
class Job:
    """The trainer's record of a task. Whoever runs it sets the outcome."""

    task: Task
    arena_fd: int
    outcome: Outcome | None = None
    paused: Any = None  # the runner's own record of the work so far


class DecodedImages(NamedTuple):
    pixels: dict[str, Any]  # the whole batch's tensor, for each view
    failures: Mapping[int, Exception]  # by row


class Samples:
    """A task's raw samples by index: first its own, and then its neighbors'. The builder calls the
    begin methods as it goes, and a worker overrides them to report its progress."""

    images: DecodedImages | None = None  # of the task's own samples, if decoded beforehand

    def __init__(self, connection: Connection, task: Task, arena_fd: int) -> None:
        self._connection = connection
        self.renew(task, arena_fd)

    def renew(self, task: Task, arena_fd: int) -> None:
        """Take the same task with other neighbors."""
        self.task = task
        self._borrowed = (1 + task.later_steps) * task.count
        self._connection.use_arena(arena_fd)

    def search(self, gaps: list[int]) -> Search:
        return Search(
            self._connection.feed, self.task.position, self.task.global_count, tuple(gaps)
        )

    def indexes_of(self, neighbor: Neighbor) -> range | None:
        """Returns None if the task does not carry that neighbor."""
        task = self.task
        if neighbor.rank == task.rank and 0 <= neighbor.step <= task.later_steps:
            return range(neighbor.step * task.count, (neighbor.step + 1) * task.count)
        if neighbor == task.copied:
            return range(self._borrowed, self._borrowed + len(task.copies))
        return None

    def read(self, index: int) -> Sample:
        if index >= self._borrowed:
            return self.task.copies[index - self._borrowed]
        return self._read_borrowed(index)

    def _read_borrowed(self, index: int) -> Sample:
        return self._connection.copy_sample(self.task.descriptors, index, self.task.epoch)

    def begin(self, index: int) -> Sample:
        return self.read(index)

    def begin_own(self, row: int) -> Sample:
        return self.begin(row)

    def begin_collating(self) -> None:
        pass

    def describe(self, sample: Sample) -> str:
        return f"{self._connection.feed.shard(sample.shard)}, sample {sample.key!r}"

    def describe_batch(self) -> str:
        return f"the batch that starts with {self.describe(self.read(0))}"
