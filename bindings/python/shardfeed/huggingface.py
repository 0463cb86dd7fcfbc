"""Loaders in the Trainer of Hugging Face's transformers."""

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shardfeed._loader.loader import Loader
from shardfeed._native import Error

__all__ = ["TrainerMixin"]

_STATE_FILE = "shardfeed_state.json"
_NO_INPUTS = ("__key__", "__pad__", "__bucket__")


class _Inputs:
    """A loader's batches as arguments for a model."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.rank = loader.rank
        self.batch_size = loader.batch_size
        self.pads: Any = None  # of the latest batch, if it has them

    def __len__(self) -> int:
        return len(self._loader)

    def _batches(self) -> Iterator[Any]:
        self._loader.set_epoch(0)  # every evaluation sees the same samples
        return iter(self._loader)

    def __iter__(self) -> Iterator[Any]:
        for batch in self._batches():
            if isinstance(batch, Mapping):
                self.pads = batch.get("__pad__")
                yield {key: batch[key] for key in batch if key not in _NO_INPUTS}
            else:
                yield batch


class _TrainingInputs(_Inputs):
    """The loader counts the epochs itself, because Trainer's count is wrong after a resume without
    a length or with another batch size. So this class has no set_epoch(), and a new iteration goes
    on with an epoch that Trainer left early."""

    _running: tuple[int, Iterator[Any]] | None = None

    def _batches(self) -> Iterator[Any]:
        if not self._running or self._running[0] != self._loader.epoch:
            self._running = (self._loader.epoch, iter(self._loader))
        return self._running[1]


def _rows(value: Any, kept: Any) -> Any:
    """Keep the marked rows of each tensor in nested containers. A tensor that does not have one
    row for each sample stays whole."""
    if isinstance(value, Mapping):
        return {key: _rows(item, kept) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)([_rows(item, kept) for item in value])
    return value[kept.to(value.device)] if getattr(value, "shape", ())[:1] == kept.shape else value


class TrainerMixin:
    """Lets a Trainer take Loaders as train_dataset and eval_dataset, and keeps the state of the
    training loader in each checkpoint.

        class MyTrainer(TrainerMixin, transformers.Trainer): ...
    """

    accelerator: Any
    args: Any
    gather_function: Callable[[Any], Any]
    state: Any
    train_dataset: Any
    eval_dataset: Any

    def _trainer(self) -> Any:
        return super()

    def _for_this_replica(self, loader: Loader) -> Loader:
        """Tensor-, context- and sequence-parallel peers need the same batches. They have
        consecutive ranks."""
        peers = 1
        for method in ("get_tp_size", "get_cp_size", "get_sp_size"):  # old versions lack these
            peers *= getattr(self, method, lambda: 1)()
        if peers > 1:
            loader._set_default_ranks(
                self.args.process_index // peers, self.args.world_size // peers
            )
        return loader

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Loader):
            return self._trainer().get_train_dataloader()
        if not hasattr(self._trainer(), "get_resumed_dataloader"):
            self.args.ignore_data_skip = True  # older versions have no other way not to skip
        return _TrainingInputs(self._for_this_replica(self.train_dataset))

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Inputs):
            return dataloader
        return self._trainer().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(chosen, str):
            chosen = self.eval_dataset[chosen]
        if isinstance(chosen, Loader):
            return _Inputs(self._for_this_replica(chosen))
        return self._trainer().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return _Inputs(self._for_this_replica(test_dataset))
        return self._trainer().get_test_dataloader(test_dataset)

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        gather = self.gather_function
        if isinstance(dataloader, _Inputs):
            self.gather_function = functools.partial(self._gather_each_once, gather, dataloader)
        try:
            return self._trainer().evaluation_loop(dataloader, *arguments, **options)
        finally:
            self.gather_function = gather

    def _gather_each_once(self, gather: Callable[[Any], Any], inputs: _Inputs, value: Any) -> Any:
        """Gather a batch's results from all processes, without those of pads and of peers."""
        import torch

        if inputs.pads is None:
            return gather(value)
        # Trainer repeats the batch's loss by its own batch size, which need not be this batch's.
        samples = len(inputs.pads)
        if getattr(value, "shape", None) == (self.args.eval_batch_size,) != (samples,):
            value = value[:1].repeat(samples)
        own = torch.tensor([[inputs.rank, *map(int, inputs.pads)]], device=self.args.device)
        rows = self.accelerator.gather(own).cpu()
        ranks = rows[:, 0].tolist()
        is_first = torch.tensor([[ranks.index(rank) == i] for i, rank in enumerate(ranks)])
        return _rows(gather(value), (is_first & (rows[:, 1:] == 0)).flatten())

    # Trainer calls these two to write and read a checkpoint. Its public callbacks come too late:
    # after older checkpoints are deleted, and without the checkpoint's folder.

    def _save_checkpoint(self, model: Any, trial: Any, **options: Any) -> None:
        if isinstance(self.train_dataset, Loader):
            state = self.train_dataset.state_dict(gather=True)
            if self.args.should_save:
                run = self._trainer()._get_output_dir(trial=trial)
                folder = Path(run, f"checkpoint-{self.state.global_step}")
                folder.mkdir(parents=True, exist_ok=True)
                (folder / _STATE_FILE).write_text(json.dumps(state))
        self._trainer()._save_checkpoint(model, trial, **options)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        self._trainer()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is None or not isinstance(self.train_dataset, Loader):
            return
        path = Path(checkpoint, _STATE_FILE)
        try:
            state = json.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise Error(f"cannot read the loader's state from {path}: {error}") from error
        self.train_dataset.load_state_dict(state)
