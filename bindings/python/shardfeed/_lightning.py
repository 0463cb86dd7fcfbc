"""Two habits of Lightning's fit loop that would otherwise cost data without a word.

It reads a loader without a length one batch ahead, and it begins to read before it sets the epoch.
It tells the loader of neither, so the loader looks for the loop among its callers.
"""

import sys
from types import FrameType
from typing import Any

_LOOP_MODULES = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def _calling_loop() -> Any:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") in _LOOP_MODULES and "self" in frame.f_code.co_varnames:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def holds_a_batch() -> bool:
    """Whether a checkpoint is being saved with a batch that was read but not trained on."""
    loop = _calling_loop()
    return bool(loop and getattr(loop._data_fetcher, "batches", None))


def current_epoch() -> int | None:
    """The epoch that a calling loop is about to run."""
    loop = _calling_loop()
    return loop.epoch_progress.current.processed if loop else None
