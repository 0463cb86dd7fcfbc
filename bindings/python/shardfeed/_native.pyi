from collections.abc import Callable
from typing import Any

VERSION: str
MAX_BORROWED: int
SHUFFLE_LOOKUP: int  # storage order, in which a seek fetches one sample

# The epoch, the position in it, and the lanes' marks.
_ResumePoint = tuple[int, int, bytes]

# URLs, headers, the names and alternatives of fields, whether those are required, the index, and
# the packed ids of a subset.
_Dataset = tuple[
    tuple[bytes, ...],
    tuple[bytes, ...],
    tuple[str, ...],
    tuple[bytes, ...],
    bool,
    bytes | None,
    bytes | None,
]

class Error(Exception): ...

# Methods with a time-out return None or False after it, and after a signal.
class Feed:
    def __init__(
        self,
        *,
        datasets: tuple[_Dataset, ...],
        mix_steps: tuple[tuple[int, bytes], ...] = ...,  # samples, and packed weights
        weighting: int = ...,
        difficulty: bytes = ...,
        curriculum: bytes = ...,  # packed sf_curriculum_step
        batch_size: int = ...,
        rank: int = ...,
        world_size: int = ...,
        tail: int = ...,
        seed: int = ...,
        shuffle: int = ...,
        lanes: int = ...,
        piece_bytes: int = ...,
        epoch_size: int = ...,
        memory_bytes: int = ...,
        max_requests: int = ...,
        stall_timeout_ms: int = ...,
        retry_timeout_ms: int = ...,
        held_batches: int = ...,
        server_program: bytes = ...,
        cache_bytes: int = ...,
        aws_key_command: bytes = ...,
        on_error: int = ...,
    ) -> None: ...
    # The batch after `place`, or None if the epoch has no more; the place after it; and how many
    # samples were left out.
    def copy(
        self, place: _ResumePoint, timeout_ms: int, /
    ) -> tuple[dict[str, list[Any]] | None, _ResumePoint, int] | None: ...
    # The same with the batch's ticket, its count, that of its global batch, and the arena's file.
    # They are valid until release().
    def borrow(
        self, place: _ResumePoint, timeout_ms: int, /
    ) -> tuple[tuple[int, int, int, int] | None, _ResumePoint, int] | None: ...
    # Those of a borrowed batch and of the full steps after it that are there, and how many steps.
    def descriptors(self, ticket: int, max_steps: int, /) -> tuple[bytes, int]: ...
    # The descriptors, their count and the arena's file of any batch around a borrowed one. The
    # count is 0 if the epoch has no such full step. They last until the next call or end_search().
    def neighbor(
        self, ticket: int, step: int, rank: int, timeout_ms: int, /
    ) -> tuple[bytes, int, int] | None: ...
    def note_depth(self, steps_searched: int, /) -> None: ...
    # Call this after each batch, with True unless the same epoch's next one follows.
    def end_search(self, for_good: bool, /) -> None: ...
    def release(self, oldest_batches: int, /) -> None: ...
    def has_batch(self) -> bool: ...
    def go(self, place: _ResumePoint, /) -> None: ...
    def seek_count(self, epoch: int, samples: int, timeout_ms: int, /) -> bool: ...
    def discover(self, timeout_ms: int, /) -> bool: ...
    # The samples of an epoch; or None, and why they cannot be counted.
    def count(self, timeout_ms: int, /) -> tuple[int | None, str] | None: ...
    def place(self) -> _ResumePoint: ...
    def warning(self) -> str | None: ...
    def note_activity(self, activity: int, /) -> None: ...
    def note_batch(self, samples: int, epoch: int, position: int, /) -> None: ...
    def disconnect(self) -> None: ...
    # Any thread may call these. States need the survey.
    def stats(self) -> dict[str, Any]: ...
    def is_discovered(self) -> bool: ...
    def moved(self, place: _ResumePoint, to_start_of_epoch: int, /) -> _ResumePoint: ...
    def write_state(self, place: _ResumePoint, /) -> str: ...
    def read_state(self, json: str, /) -> _ResumePoint: ...
    def share(self, step: int, dataset: int, /) -> float: ...
    def shard(self, index: int, /) -> str: ...

class Arena:
    def __init__(self, feed: Feed, fd: int, /) -> None: ...
    # Key, pad, position, shard, (name, extension, value) of each field, and damage to be skipped.
    def sample(
        self, descriptors: bytes, index: int, epoch: int, /
    ) -> tuple[str, bool, int, int, list[tuple[str, str, Any]], str]: ...

class Search:
    def __init__(
        self, feed: Feed, position: int, global_count: int, gaps: tuple[int, ...], /
    ) -> None: ...
    # The gap, and the candidate's step, rank and row. None once all gaps are filled, or one has run
    # out of candidates.
    def candidate(self) -> tuple[int, int, int, int] | None: ...
    # None says that the epoch has no such step.
    def settle(self, is_good: bool | None, /) -> None: ...
    def tried(self) -> int: ...

class DecodePool:
    def __init__(
        self,
        height: int,
        width: int,
        crop: int,
        layout: int,
        scale: tuple[float, ...],
        ratio: tuple[float, ...],
        resize: int,
        mean: tuple[float, ...],
        std: tuple[float, ...],
        max_pixels: int,
        flip: bool | None,
        full_scale: bool,
        threads: int,
        /,
    ) -> None: ...
    # Each image is its data and its position. Returns why each has failed, or "". `check` is called
    # now and then, and may raise.
    def render(
        self,
        images: tuple[tuple[bytes, int], ...],
        seed: int,
        epoch: int,
        address: int,
        check: Callable[[], None] = ...,
        /,
    ) -> list[str]: ...

def augmentation_seeds(
    for_batch: bool, seed: int, epoch: int, position: int, /
) -> tuple[int, int, int]: ...
def check_field(alternatives: bytes, /) -> None: ...
def is_field_of(key: bytes, name: bytes, /) -> bool: ...
def check_settings(**as_for_feed: Any) -> None: ...
def create_memfd(name: str, /) -> int: ...
def detect_rank() -> tuple[int, int]: ...
def exit_with(parent_pid: int, /) -> None: ...
def keep_freed_memory() -> None: ...
def parse_size(text: str, /) -> int: ...
def redact(url: bytes, /) -> str: ...
