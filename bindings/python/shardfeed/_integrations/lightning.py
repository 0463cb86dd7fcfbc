"""The one adapter that reads Lightning's private state.

Lightning's public hooks for a loader are state_dict(), load_state_dict() and sampler.set_epoch(),
and Loader has them. They are not enough, because the fit loop

- reads a loader that has no length one batch ahead,
- begins to read before it sets the epoch,
- loads no state that was saved at the end of an epoch, and
- can miscount epochs after a resume.

Each of these would silently skip or repeat data, and a loader is given no reference to the trainer.
So the loader looks for the fit loop among its callers. If a private attribute is gone, that is an
error which says that the version is not supported.
"""

import sys
from types import FrameType
from typing import Any, NamedTuple

from shardfeed._native import Error

_LOOP_MODULES = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


MISCOUNT = (
    "Lightning is in epoch %d but the data is in epoch %d, as after a resume with a larger global "
    "batch, so max_epochs will end the run early; use max_steps"
)


class FitLoop(NamedTuple):
    epoch: int
    reads_ahead: bool
    limits_epochs: bool  # max_epochs ends the run
    runs_whole_epochs: bool  # neither limit_train_batches nor another loader cuts an epoch short
    unloaded_state: Any  # the loader's state in the checkpoint, if Lightning has not loaded it
    resumed_at: tuple[int, int] | None  # epoch and batches, in versions that save no loader's state


def loop_that_trains_on(loader: object) -> FitLoop | None:
    frame: FrameType | None = sys._getframe()
    while frame and not (
        frame.f_globals.get("__name__") in _LOOP_MODULES and "self" in frame.f_code.co_varnames
    ):
        frame = frame.f_back
    if not frame:
        return None
    try:
        return _read(frame.f_locals["self"], loader)
    except AttributeError as error:
        raise Error(
            "this version of Lightning is not supported, as 2.1 to 2.6 are: its fit loop has "
            f"changed ({error})"
        ) from error


def _read(loop: Any, loader: object) -> FitLoop | None:
    """Returns None if the loop does not train on this loader."""
    loaders = [] if loop._combined_loader is None else loop._combined_loader.flattened
    if not any(each is loader for each in loaders):
        return None
    limit = loop.trainer.limit_train_batches
    stateful = [each for each in loaders if hasattr(each, "load_state_dict")]
    saved = getattr(loop, "_combined_loader_states_to_load", None)  # from version 2.2 on
    states = zip(stateful, saved or (), strict=False)
    return FitLoop(
        epoch=loop.epoch_progress.current.processed,
        reads_ahead=hasattr(loop._data_fetcher, "batches") and loop._data_fetcher.length is None,
        limits_epochs=loop.trainer.max_epochs not in (None, -1),
        runs_whole_epochs=len(loaders) == 1 and isinstance(limit, float) and limit == 1,
        unloaded_state=next((state for each, state in states if each is loader), None),
        resumed_at=_resumed_at(loop) if saved is None else None,
    )


def _resumed_at(loop: Any) -> tuple[int, int] | None:
    epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    if not loop.restarting or epochs.started == epochs.processed:  # the epoch was finished
        return None
    if batches.is_last_batch:
        return epochs.processed + 1, 0
    return epochs.processed, batches.current.processed
