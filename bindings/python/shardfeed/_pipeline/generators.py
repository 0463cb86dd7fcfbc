"""The global random generators of Python, NumPy and torch, as transforms see them."""

import contextlib
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

from shardfeed._base.optional import installed
from shardfeed._integrations.albumentations import on_global_generators
from shardfeed._native import augmentation_seeds

# Loaders without workers take turns, since all threads share the generators.
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def seed_global_generators(seed: int) -> None:
    """Seed Python's generator, and those of NumPy and torch if they are imported."""
    random.seed(seed)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(divmod(seed, 2**32))
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


class Generators:
    def __init__(self, seed: int, functions: Sequence[Callable[..., object]]) -> None:
        self._seed, self._functions = seed, functions
        # Imported now: if a transform were the first to import one, it would find it unseeded.
        self._numpy = installed("numpy.random")
        torch = installed("torch")
        # torch.manual_seed() would also seed the trainer's GPUs, so only this generator is used.
        self._torch = torch.default_generator if torch else None

    def seed(self, epoch: int, position: int, *, for_batch: bool = False) -> None:
        for_python, for_numpy, for_torch = augmentation_seeds(
            for_batch, self._seed, epoch, position
        )
        random.seed(for_python)
        if self._numpy:
            # torch uses only 32 bits too. Seeding with 64 would add 3% to the time for a JPEG.
            self._numpy.seed(for_numpy & 0xFFFFFFFF)
        if self._torch:
            self._torch.manual_seed(for_torch)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Lend the generators to the work on one batch, and restore their states afterwards."""
        with _lock, contextlib.ExitStack() as restore:
            restore.callback(random.setstate, random.getstate())
            if self._numpy:
                restore.callback(self._numpy.set_state, self._numpy.get_state(legacy=False))
            if self._torch:
                restore.callback(self._torch.set_state, self._torch.get_state())
            restore.enter_context(on_global_generators(self._functions))
            yield
