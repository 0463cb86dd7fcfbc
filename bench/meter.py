"""Runs one reader, and prints as JSON what it and all the processes that it starts have taken.

usage: python -m bench.meter READER < WORK_JSON
"""

import contextlib
import ctypes
import json
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Iterator
from typing import Any

import psutil

from bench import readers
from bench.usage import usage

PR_SET_CHILD_SUBREAPER = 36
MOST_SECONDS_A_READING = 2  # one of large mappings takes tens of milliseconds


def read(sizes: Iterator[int], report: Any) -> None:
    os.dup2(2, 1)  # some peers chatter
    began = time.monotonic()
    samples, first = next(sizes), time.monotonic() - began
    samples += sum(sizes)
    report.send({"samples": samples, "seconds": time.monotonic() - began, "first_seconds": first})


def memory_of_all() -> int:
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(OSError):
            total += usage([process.pid])["bytes"]
    return total


def main(name: str, work: readers.Work) -> dict[str, Any]:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that detached servers count
    sizes = getattr(readers, name)(work)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    inbox, outbox = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=read, args=(sizes, outbox))
    child.start()
    peak, seconds = 0, 0.25
    while not inbox.poll(seconds):
        seconds = min(2 * seconds, MOST_SECONDS_A_READING)
        if not child.is_alive():
            raise SystemExit(f"{name} has failed")
        peak = max(peak, memory_of_all())
    child.join()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {**inbox.recv(), "cpu_seconds": cpu, "peak_bytes": peak}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], readers.Work(**json.load(sys.stdin)))))
