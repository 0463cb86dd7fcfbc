"""Submitting work to a thread pool, also while the interpreter is shutting down."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def run_soon(
    threads: ThreadPoolExecutor, call: Callable[..., _Result], *args: Any
) -> "Future[_Result]":
    """Executors refuse work once the main thread has ended, but the trainer may run in another
    thread. The call is then made directly."""
    try:
        return threads.submit(call, *args)
    except RuntimeError:
        future: Future[_Result] = Future()
    try:
        future.set_result(call(*args))
    except Exception as error:
        future.set_exception(error)
    return future
