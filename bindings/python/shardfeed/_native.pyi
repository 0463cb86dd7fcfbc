from typing import Any

VERSION: str

class Error(Exception): ...

class Feed:
    def __init__(
        self,
        *,
        urls: tuple[bytes, ...],
        headers: tuple[bytes, ...],
        batch_size: int,
        rank: int,
        world_size: int,
        tail: int,
        seed: int,
        shuffle: int,
        lanes: int,
        piece_bytes: int,
        epoch_size: int,
        memory_bytes: int,
        max_requests: int,
        stall_timeout_ms: int,
        retry_timeout_ms: int,
        server_program: bytes,
    ) -> None: ...
    # None after the time-out or a signal, and at the end of an epoch.
    def next(self, timeout_ms: int, /) -> dict[str, list[Any]] | None: ...
    def seek(self, epoch: int, position: int, /) -> None: ...
    def epoch(self) -> int: ...
    def warning(self) -> str | None: ...
    def stats(self) -> dict[str, Any]: ...
    def close(self) -> None: ...

def detect_rank() -> tuple[int, int]: ...
def parse_size(text: str, /) -> int: ...
