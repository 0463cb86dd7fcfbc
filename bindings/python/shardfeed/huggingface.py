"""Loaders in the Trainer of Hugging Face's transformers."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shardfeed._loader import Loader
from shardfeed._native import Error

__all__ = ["TrainerMixin"]

_STATE_FILE = "shardfeed_state.json"


class _Inputs:
    """A loader's batches as arguments for a model."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.batch_size = loader.batch_size

    def __len__(self) -> int:
        return len(self._loader)

    def _batches(self) -> Iterator[Any]:
        self._loader.set_epoch(0)  # every evaluation sees the same samples
        return iter(self._loader)

    def __iter__(self) -> Iterator[Any]:
        for batch in self._batches():
            if isinstance(batch, Mapping):
                yield {key: batch[key] for key in batch if key not in ("__key__", "__pad__")}
            else:
                yield batch


class _TrainingInputs(_Inputs):
    """The loader counts the epochs. Trainer's own count is wrong after a resume without a length
    or with another batch size, so this has no set_epoch(), and finishes what was cut short."""

    _running: tuple[int, Iterator[Any]] | None = None

    def _batches(self) -> Iterator[Any]:
        if not self._running or self._running[0] != self._loader.epoch:
            self._running = (self._loader.epoch, iter(self._loader))
        return self._running[1]


class TrainerMixin:
    """Lets a Trainer take Loaders as train_dataset and eval_dataset, and keeps the state of the
    training loader in each checkpoint.

        class MyTrainer(TrainerMixin, transformers.Trainer): ...
    """

    args: Any
    train_dataset: Any
    eval_dataset: Any

    def _trainer(self) -> Any:
        return super()

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Loader):
            return self._trainer().get_train_dataloader()
        if not hasattr(self._trainer(), "get_resumed_dataloader"):
            self.args.ignore_data_skip = True  # the only way in older versions
        return _TrainingInputs(self.train_dataset)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Inputs):
            return dataloader
        return self._trainer().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(chosen, str):
            chosen = self.eval_dataset[chosen]
        if isinstance(chosen, Loader):
            return _Inputs(chosen)
        return self._trainer().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return _Inputs(test_dataset)
        return self._trainer().get_test_dataloader(test_dataset)

    # Trainer calls these two while a checkpoint is being written and read. Its public callbacks
    # come too late: after older checkpoints are deleted, and without the checkpoint's folder.

    def _save_rng_state(self, output_dir: str) -> None:
        self._trainer()._save_rng_state(output_dir)
        if isinstance(self.train_dataset, Loader):
            state = self.train_dataset.state_dict(gather=True)
            if self.args.should_save:
                Path(output_dir, _STATE_FILE).write_text(json.dumps(state))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        self._trainer()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is None or not isinstance(self.train_dataset, Loader):
            return
        path = Path(checkpoint, _STATE_FILE)
        try:
            state = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise Error(f"cannot read the loader's state from {path}: {error}") from error
        self.train_dataset.load_state_dict(state)
