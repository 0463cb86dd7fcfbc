"""What turns a fork of the trainer into a worker like those of torch's DataLoader."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from shardfeed._feed.connection import disconnect_all
from shardfeed._native import Error, exit_with
from shardfeed._pipeline.generators import seed_global_generators

# A process causes these signals itself, as with a time-out around a transform, so a worker keeps
# their handlers. Other signals come from outside, often to the whole job, and the trainer handles
# them.
_OWN_SIGNALS = {
    signal.SIGALRM,
    signal.SIGVTALRM,
    signal.SIGPROF,
    signal.SIGCHLD,
    signal.SIGPIPE,
    signal.SIGXFSZ,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGILL,
    signal.SIGSEGV,
}

_fork_lock = threading.Lock()
_own_info: object = None  # what get_worker_info() returns, if this process is a Loader's worker


def _renew_lock() -> None:
    global _fork_lock
    _fork_lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


@dataclass(frozen=True)
class WorkerSettings:
    """The Loader's arguments that concern its workers."""

    count: int
    prefetch_factor: int
    persistent: bool
    init_fn: Callable[[int], object] | None
    timeout_seconds: float
    dataset: Any
    seed: int


@dataclass(frozen=True)
class Identity:
    """One worker's part of get_worker_info()."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


@contextlib.contextmanager
def ready_to_fork() -> Iterator[Iterable[int]]:
    """Yields the signal mask, which the child restores once the trainer's handlers are gone.

    multiprocessing forbids children of a daemonic process because they could be orphaned. Workers
    exit with their trainer, so the ban is lifted for them.
    """
    trainer = multiprocessing.current_process()
    with _fork_lock:
        is_daemon = trainer.daemon
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            trainer.daemon = False
            yield mask
        finally:
            trainer.daemon = is_daemon
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def detach_from_trainer(trainer_pid: int, signal_mask: Iterable[int]) -> None:
    gc.freeze()  # a worker must not free the trainer's garbage, such as GPU tensors
    exit_with(trainer_pid)  # its thread starts with all signals blocked, and so takes none
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - _OWN_SIGNALS:
        if callable(signal.getsignal(number)):  # Ctrl-C, or a handler that saves a checkpoint
            signal.signal(number, lambda number, frame: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # multiprocessing ends its children with this
    signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
    disconnect_all()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its thread pool does not survive a fork


def adopt_identity(identity: Identity) -> None:
    """Seed the generators and fill in get_worker_info(), as worker_init_fn expects."""
    global _own_info
    seed_global_generators(identity.seed)
    if module := sys.modules.get("torch.utils.data._utils.worker"):
        # torch has no public way to set this.
        _own_info = module.WorkerInfo(**vars(identity))
        vars(module)["_worker_info"] = _own_info


def refuse_dataloader_worker() -> None:
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    if info is not None and info is not _own_info:
        raise Error(
            "a Loader cannot be used inside a DataLoader worker, where each worker would deliver "
            "the same batches; iterate over the Loader itself"
        )
