"""Puts a batch's tensors into pinned memory or onto a device, while the trainer computes.

Pinned memory comes from torch's allocator, because only that one knows not to reuse it during a
non_blocking copy.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor
from types import ModuleType
from typing import Any, NamedTuple

from shardfeed._feed.connection import log
from shardfeed._native import Error
from shardfeed._pipeline.threads import run_soon


def mapped(value: Any, is_leaf: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """A copy of nested containers, in which the leaves are converted."""

    def walk(item: Any) -> Any:
        return mapped(item, is_leaf, convert)

    if is_leaf(value):
        return convert(value)
    if isinstance(value, Mapping):
        clone = copy.copy(value) if isinstance(value, MutableMapping) else {}
        clone.update({key: walk(item) for key, item in value.items()})
        return clone
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(walk, value))
    if type(value) in (list, tuple):
        return type(value)(map(walk, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        instance = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(instance, field.name, walk(getattr(value, field.name)))
        return instance
    return value


def pinned(batch: Any) -> Any:
    return mapped(batch, lambda value: hasattr(value, "pin_memory"), lambda leaf: leaf.pin_memory())


def check_device(torch: ModuleType, device: Any) -> Any:
    """Returns the torch.device. It asks for no more than that, so that no GPU is opened yet."""
    try:
        parsed = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise Error(f"device must be a torch.device or its name, not {device!r}") from error
    api = getattr(torch, parsed.type, None)
    if hasattr(api, "is_available") and not api.is_available():  # type: ignore[union-attr]
        raise Error(f"device is {device!r}, but torch finds no such device")
    return parsed


class Destination(NamedTuple):
    """Where batches go. Without a device, they are only pinned."""

    torch: ModuleType
    device: Any = None
    finish: Callable[[Any], Any] | None = None  # runs on a batch that has arrived there


class Delivery:
    def __init__(self, destination: Destination) -> None:
        torch, device, self._finish = destination
        self._torch, self._device = torch, device
        self._stream: Any = None
        self._thread = None
        self.prepare_thread: Callable[[], None] | None = None  # each pinning thread runs it first
        kinds = [device.type] if device else ["cuda", "xpu"]
        apis = [getattr(torch, kind, None) for kind in kinds if kind != "cpu"]
        api: Any = next((a for a in apis if hasattr(a, "Stream") and a.is_available()), None)  # type: ignore[union-attr]
        self._api = api
        if api is None and not device:
            log.warning("pin_memory=True has no effect, because torch finds no GPU")
        if api is None:
            return
        # Each thread has its own current device. With the default, every rank would open GPU 0.
        index = device.index if device and device.index is not None else api.current_device()
        if device:
            self._device, self._stream = torch.device(device.type, index), api.Stream(index)

        def prepare() -> None:
            api.set_device(index)
            torch.set_num_threads(1)  # for this thread alone

        self.prepare_thread = prepare
        self._thread = ThreadPoolExecutor(1, "shardfeed-delivery", initializer=prepare)

    def start(self, batch: Any) -> "Future[Any] | None":
        """Returns None if there is nothing to do before hand_over()."""
        return run_soon(self._thread, self._send, batch) if self._thread else None

    def hand_over(self, batch: Any, sending: "Future[Any] | None") -> Any:
        """Call this on the trainer's thread, whose current stream then waits for the copies."""
        batch, copied = sending.result() if sending else self._send(batch)
        if not self._device:
            return batch
        stream = self._api.current_stream(self._device) if copied else None
        if stream:
            stream.wait_event(copied)

        def arrive(leaf: Any) -> Any:
            if not self._is_tensor(leaf):
                # Its tensors are out of reach of record_stream(), so they move on this stream.
                return leaf.to(self._device)
            if stream:  # otherwise the memory could be reused while the trainer still reads it
                leaf.record_stream(stream)
            return leaf

        return mapped(batch, self._moves_itself, arrive)

    def _is_tensor(self, value: Any) -> bool:
        return isinstance(value, self._torch.Tensor)

    def _moves_itself(self, value: Any) -> bool:
        is_container = isinstance(value, Mapping | tuple) or dataclasses.is_dataclass(value)
        return callable(getattr(value, "to", None)) and not is_container

    def _send(self, batch: Any) -> tuple[Any, Any]:
        """Returns the batch, and the event after its copies if they are on the side stream."""
        if not self._device:
            return pinned(batch) if self._api else batch, None

        def send(tensor: Any) -> Any:
            if self._stream and tensor.device.type == "cpu":
                tensor = tensor.pin_memory()
            return tensor.to(self._device, non_blocking=bool(self._stream))

        with self._api.stream(self._stream) if self._stream else contextlib.nullcontext():
            batch = mapped(batch, self._is_tensor, send)
            batch = self._finish(batch) if self._finish else batch
        return batch, self._stream.record_event() if self._stream else None

    def stop(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False, cancel_futures=True)
