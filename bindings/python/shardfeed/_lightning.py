"""What a loader has to know of Lightning's fit loop, which tells it none of this.

The loop reads a loader without a length one batch ahead, begins to read before it sets the epoch,
loads no state from the end of an epoch, and can miscount epochs after a resume. Each would cost
data without a word, so the loader looks for the loop among its callers.
"""

import sys
from types import FrameType
from typing import Any, NamedTuple

_LOOP_MODULES = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


MISCOUNT = (
    "Lightning is in epoch %d but the data is in epoch %d, as after a resume with a larger global "
    "batch, so max_epochs will end the run early; use max_steps"
)


class FitLoop(NamedTuple):
    epoch: int
    reads_ahead: bool
    limits_epochs: bool
    runs_whole_epochs: bool
    unloaded_state: Any


def loop_that_trains_on(loader: object) -> FitLoop | None:
    frame: FrameType | None = sys._getframe()
    while frame and not (
        frame.f_globals.get("__name__") in _LOOP_MODULES and "self" in frame.f_code.co_varnames
    ):
        frame = frame.f_back
    loop = frame.f_locals["self"] if frame else None
    loaders = loop._combined_loader.flattened if loop and loop._combined_loader is not None else []
    if not loop or not any(each is loader for each in loaders):
        return None
    limit = loop.trainer.limit_train_batches
    stateful = [each for each in loaders if hasattr(each, "load_state_dict")]
    states = zip(stateful, loop._combined_loader_states_to_load, strict=False)
    return FitLoop(
        epoch=loop.epoch_progress.current.processed,
        reads_ahead=hasattr(loop._data_fetcher, "batches") and loop._data_fetcher.length is None,
        limits_epochs=loop.max_epochs not in (None, -1),
        runs_whole_epochs=len(loaders) == 1 and isinstance(limit, float) and limit == 1,
        unloaded_state=next((state for each, state in states if each is loader), None),
    )
