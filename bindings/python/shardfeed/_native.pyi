from collections.abc import Callable
from typing import Any

VERSION: str
MOST_BORROWED: int
SHUFFLE_LOOKUP: int  # storage order, in which a seek fetches one sample

# The epoch, the position in it, and the lanes' marks.
_Place = tuple[int, int, bytes]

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
        self, place: _Place, timeout_ms: int, /
    ) -> tuple[dict[str, list[Any]] | None, _Place, int] | None: ...
    # The same with descriptors, their count and the arena's file, all valid until release().
    def borrow(
        self, place: _Place, timeout_ms: int, /
    ) -> tuple[tuple[bytes, int, int] | None, _Place, int] | None: ...
    def release(self, oldest_batches: int, /) -> None: ...
    def has_batch(self) -> bool: ...
    def go(self, place: _Place, /) -> None: ...
    def seek_count(self, epoch: int, samples: int, timeout_ms: int, /) -> bool: ...
    def survey(self, timeout_ms: int, /) -> bool: ...
    # The samples of an epoch; or None, and why they cannot be counted.
    def count(self, timeout_ms: int, /) -> tuple[int | None, str] | None: ...
    def place(self) -> _Place: ...
    def warning(self) -> str | None: ...
    def note_doing(self, doing: int, /) -> None: ...
    def note_batch(self, samples: int, epoch: int, position: int, /) -> None: ...
    def disconnect(self) -> None: ...
    # Any thread may call these. States need the survey.
    def stats(self) -> dict[str, Any]: ...
    def is_surveyed(self) -> bool: ...
    def moved(self, place: _Place, to_start_of_epoch: int, /) -> _Place: ...
    def write_state(self, place: _Place, /) -> str: ...
    def read_state(self, json: str, /) -> _Place: ...
    def share(self, step: int, dataset: int, /) -> float: ...
    def shard(self, index: int, /) -> str: ...

class Arena:
    def __init__(self, feed: Feed, fd: int, /) -> None: ...
    # Key, pad, position, shard, and (name, extension, data) of each field.
    def sample(
        self, descriptors: bytes, index: int, /
    ) -> tuple[str, bool, int, int, list[tuple[str, str, bytes]]]: ...

class Studio:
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
