"""Copies of batches in pinned memory, made while the trainer computes.

The memory comes from torch's allocator, because only that one knows not to reuse it during a
non_blocking copy.
"""

import copy
from collections.abc import Callable, Mapping, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import Any

from shardfeed._feed.connection import log
from shardfeed._pipeline.threads import run_soon


def pinned(value: Any) -> Any:
    if hasattr(value, "pin_memory"):
        return value.pin_memory()
    if isinstance(value, Mapping):
        clone = copy.copy(value) if isinstance(value, MutableMapping) else {}
        clone.update({key: pinned(item) for key, item in value.items()})
        return clone
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(pinned, value))
    if type(value) in (list, tuple):
        return type(value)(map(pinned, value))
    return value


class Pinner:
    def __init__(self, torch: ModuleType) -> None:
        # Each thread has its own current device. With the default, every rank would open GPU 0.
        devices = [api for api in (torch.cuda, getattr(torch, "xpu", None)) if api]
        api = next((api for api in devices if api.is_available()), None)
        self._thread = None
        self.prepare_thread: Callable[[], None] | None = None  # each pinning thread runs it first
        if api is None:
            log.warning("pin_memory=True has no effect, because torch finds no GPU")
            return
        device = api.current_device()

        def prepare() -> None:
            api.set_device(device)
            torch.set_num_threads(1)  # for this thread alone

        self.prepare_thread = prepare
        self._thread = ThreadPoolExecutor(1, "shardfeed-pinning", initializer=prepare)

    def start(self, batch: Any) -> "Future[Any] | None":
        return run_soon(self._thread, pinned, batch) if self._thread else None

    def stop(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False, cancel_futures=True)
