"""Looking at, starting and waiting for the processes of a test."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from shardfeed._base import programs

ROOT = Path(__file__).parents[2]
TORCHRUN = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node"
TRAINER = ["-m", "tests.support.trainer"]


def use_test_server():
    """scripts/test runs most tests against a server built with sanitizers."""
    programs.PROGRAM = os.environ.get("TEST_SERVER_PROGRAM", programs.PROGRAM)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def status(pid):
    """/proc/PID/status as a dict, or None if the process has ended."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}
    return None if fields["State"].startswith("Z") else fields


def servers_at(folder):
    """The servers that a test's loaders started, known by their sockets in the test's folder."""
    pids = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = os.fsdecode((entry / "cmdline").read_bytes()).split("\0")
            if words[1:2] == ["serve"] and any(word.startswith(f"{folder}/") for word in words):
                pids.append(int(entry.name))
    return pids


IO_URING_SETUP = 425  # the same on every architecture


def io_uring_is_allowed():
    fd = ctypes.CDLL(None).syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def peak_memory_bytes(pid):
    return int(status(pid)["VmHWM"].split()[0]) * 1024


def start_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, **options)


def start_trainer(url, **settings):
    return start_python(*TRAINER, url, json.dumps(settings))


def reports(process):
    """What the trainers in a process printed, once it has ended well."""
    output, _ = process.communicate()
    assert process.returncode == 0
    return [json.loads(line) for line in output.splitlines()]


COMMAND = os.environ.get("TEST_SERVER_PROGRAM") or str(Path(sys.executable).with_name("shardfeed"))


def run(*arguments, status=0, env=None):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, cwd="/", env=env)
    assert result.returncode == status, result.stderr
    return result.stdout if status == 0 else result.stderr.decode()
