"""Trainers that a test drives step by step, each in a process of its own.

Importing torch takes seconds, so one process does that and forks the trainers. They end as a
program does, with its exit handlers.
"""

import contextlib
import itertools
import logging
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Client, Listener

from shardfeed import Loader
from tests.support import processes


def keys_without_pads(batch):
    return [key for key, pad in zip(batch["__key__"], batch["__pad__"], strict=True) if not pad]


class Trainer:
    """What a test can call in a trainer's process."""

    def start(self, variables, stderr_path):
        os.environ.clear()
        os.environ.update(variables)
        os.dup2(os.open(stderr_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        logging.basicConfig(format="%(message)s", force=True)
        self.loaders, self.batches = {}, {}
        return os.getpid()

    def start_group(self, rank, world_size, init_method="env://", prefix=None):
        distributed = sys.modules["torch.distributed"]
        where = {"init_method": init_method}
        if prefix:
            store, _, _ = next(distributed.rendezvous(init_method, rank, world_size))
            where = {"store": distributed.PrefixStore(prefix, store)}
        distributed.init_process_group("gloo", rank=rank, world_size=world_size, **where)

    def destroy_group(self):
        sys.modules["torch.distributed"].destroy_process_group()

    def open(self, *arguments, name="train", **settings):
        self.loaders[name] = Loader(*arguments, **settings)

    def read(self, steps=None, name="train"):
        """The keys of the next batches, without pads. Without `steps`, up to the epoch's end."""
        if name not in self.batches:
            self.batches[name] = iter(self.loaders[name])
        batches = itertools.islice(self.batches[name], steps)
        if steps is None:
            del self.batches[name]
        return list(map(keys_without_pads, batches))

    def close(self, name="train"):
        self.batches.pop(name, None)
        self.loaders.pop(name).close()

    def server_pid(self, name="train"):
        return self.loaders[name].stats()["server_pid"]

    def count_relays(self):
        return sum(thread.name == "shardfeed-relay" for thread in threading.enumerate())


class Remote:
    """The test's end of a Trainer. `send` starts a call, and `result` waits for it."""

    def __init__(self, address, variables, stderr_path):
        self._connection = Client(address)
        self.variables, self._stderr_path = variables, stderr_path
        self.pid = self.call("start", variables, stderr_path)

    def send(self, method, *arguments, **options):
        self._connection.send((method, arguments, options))

    def result(self):
        assert self._connection.poll(120), "the trainer hangs"
        result, failure = self._connection.recv()
        assert not failure, failure
        return result

    def call(self, method, *arguments, **options):
        self.send(method, *arguments, **options)
        return self.result()

    def printed(self):
        return self._stderr_path.read_text()

    def exit(self):
        self._connection.close()
        processes.wait_until(lambda: not processes.status(self.pid))

    def kill(self):
        if not self._connection.closed:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.exit()


def fork_trainers(address):
    """Returns in each child, with its connection to the test."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = Listener(address)
    print("ready", flush=True)
    while True:
        connection = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()


def main():
    import torch.distributed  # noqa: F401

    processes.use_test_server()
    connection, trainer = fork_trainers(sys.argv[1]), Trainer()
    with contextlib.suppress(EOFError):
        while True:
            method, arguments, options = connection.recv()
            try:
                connection.send((getattr(trainer, method)(*arguments, **options), None))
            except Exception:
                connection.send((None, traceback.format_exc()))


if __name__ == "__main__":
    main()
