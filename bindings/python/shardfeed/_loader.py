import logging
import os
from collections.abc import Iterator
from typing import Any, Literal

from shardfeed import _settings
from shardfeed._dataset import Dataset, Urls
from shardfeed._native import Error, Feed
from shardfeed._ranks import refuse_dataloader_worker, resolve_rank
from shardfeed._settings import choice, milliseconds, size, whole

Batch = dict[str, list[Any]]

_log = logging.getLogger("shardfeed")

# A signal that another thread receives does not end the wait, so Ctrl-C may take this long.
_WAIT_MS = 200
_TAILS = ("pad", "drop", "exact")


class Loader:
    """One rank's batches of a globally shuffled dataset.

    A batch maps "__key__" to a list of str, "__pad__" to a list of bool, and each field to a list
    of bytes, with None where a sample lacks it. Batches own their memory.

    Args:
        source: A Dataset, or the URLs for one.
        batch_size: Samples for this rank in each step.
        seed: Of the shuffle. All ranks need the same.
        shuffle: True mixes pieces of all shards, "shards" whole shards; False is storage order.
        lanes: How many pieces are mixed at once; a power of two.
        piece_size: Bytes in a piece.
        epoch_size: Samples of all ranks in an epoch. By default an epoch is one pass.
        tail: For a short last batch. "pad" evens it out over the ranks with repeats marked in
            "__pad__", "drop" leaves it out, and "exact" may give some ranks one step fewer.
        drop_last: The same as tail="drop".
        rank: The data-parallel rank. By default from torch.distributed, torchrun or srun.
        world_size: The number of data-parallel ranks, likewise.
        max_requests: In flight to one host from this machine.
        memory: For shard bytes, shared by all ranks on this machine.
        stall_timeout: Seconds until a silent request is retried.
        retry_timeout: Seconds until a request that keeps failing is an error.
    """

    def __init__(
        self,
        source: Dataset | Urls,
        batch_size: int,
        *,
        seed: int = 0,
        shuffle: bool | Literal["shards"] = True,
        lanes: int = 256,
        piece_size: int | str = "auto",
        epoch_size: int | None = None,
        tail: Literal["pad", "drop", "exact"] = "pad",
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        max_requests: int = 32,
        memory: int | str = "auto",
        stall_timeout: float = 30,
        retry_timeout: float = 600,
    ) -> None:
        refuse_dataloader_worker()
        dataset = source if isinstance(source, Dataset) else Dataset(source)
        tail_index = choice("tail", tail, _TAILS)
        if drop_last and tail == "exact":
            raise Error('drop_last=True contradicts tail="exact"')
        self._tail = "drop" if drop_last else _TAILS[tail_index]
        self._batch_size = whole("batch_size", batch_size, least=1)
        self._rank, self._world_size = resolve_rank(rank, world_size)
        self._epoch_size = (
            0 if epoch_size is None else whole("epoch_size", epoch_size, least=1, bits=64)
        )
        self._iteration = object()
        self._feed = Feed(
            urls=dataset._urls,
            headers=dataset._headers,
            batch_size=self._batch_size,
            rank=self._rank,
            world_size=self._world_size,
            tail=_TAILS.index(self._tail),
            seed=whole("seed", seed, least=0, bits=64),
            shuffle=choice("shuffle", shuffle, (True, "shards", False)),
            lanes=whole("lanes", lanes, least=1),
            piece_bytes=size("piece_size", piece_size),
            epoch_size=self._epoch_size,
            memory_bytes=size("memory", memory),
            max_requests=whole("max_requests", max_requests, least=1),
            stall_timeout_ms=milliseconds("stall_timeout", stall_timeout),
            retry_timeout_ms=milliseconds("retry_timeout", retry_timeout, may_be_zero=True),
            server_program=os.fsencode(_settings.PROGRAM),
        )

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def world_size(self) -> int:
        return self._world_size

    @property
    def epoch(self) -> int:
        """The current epoch. It advances when its last batch is handed over."""
        return self._feed.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration deliver `epoch`. Setting the current one does nothing."""
        if whole("epoch", epoch, least=0, bits=64) != self.epoch:
            self._feed.seek(epoch, 0)
            self._iteration = object()

    def __iter__(self) -> Iterator[Batch]:
        """Start the current epoch from its beginning. Earlier iterators must not be used again."""
        refuse_dataloader_worker()
        epoch = self.epoch
        self._feed.seek(epoch, 0)
        self._iteration = object()
        return self._batches(epoch, self._iteration)

    def _batches(self, epoch: int, iteration: object) -> Iterator[Batch]:
        ended = False
        while not ended:
            if iteration is not self._iteration:
                raise Error("this iterator was replaced by a later iter() or set_epoch()")
            batch = self._feed.next(_WAIT_MS)
            while warning := self._feed.warning():
                _log.warning("%s", warning)
            ended = self._feed.epoch() != epoch
            if batch is not None:
                yield batch

    def __len__(self) -> int:
        """This rank's steps in an epoch."""
        if not self._epoch_size:
            raise TypeError("the number of batches is unknown; set epoch_size to fix it")
        steps, rest = divmod(self._epoch_size, self._batch_size * self._world_size)
        last_step = {"pad": rest > 0, "drop": False, "exact": rest > self._rank}[self._tail]
        return steps + last_step

    def __bool__(self) -> bool:
        return True

    def stats(self) -> dict[str, Any]:
        """The server's pid and reactor, and counters of all loaders that share these reads."""
        return self._feed.stats()

    def close(self) -> None:
        self._feed.close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
