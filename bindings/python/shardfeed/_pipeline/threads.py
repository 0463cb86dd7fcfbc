from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def run_soon(
    threads: ThreadPoolExecutor, call: Callable[..., _Result], *args: Any
) -> "Future[_Result]":
    """Executors refuse work after the main thread's end, which a trainer's may outlive."""
    try:
        return threads.submit(call, *args)
    except RuntimeError:
        future: Future[_Result] = Future()
    future.set_result(call(*args))
    return future
