"""The Loader: checks its arguments, opens the feed, and iterates over its batches."""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NoReturn

from shardfeed._base import programs
from shardfeed._base.arguments import (
    check_bool,
    check_int,
    choice,
    function,
    milliseconds,
    size,
)
from shardfeed._codecs.decoders import Decode
from shardfeed._feed.connection import Connection, ResumePoint
from shardfeed._feed.ranks import gathered, has_process_group, resolve_rank
from shardfeed._image.settings import Image
from shardfeed._integrations.lightning import loop_that_trains_on
from shardfeed._loader.reader import BatchReader
from shardfeed._loader.stages import Stages
from shardfeed._loader.tracker import PositionTracker, Sampler
from shardfeed._native import Error, Feed
from shardfeed._pipeline.batch_builder import CollateFn, Transform
from shardfeed._pipeline.collate import Collator
from shardfeed._sources.buckets import Buckets
from shardfeed._sources.curriculum import Curriculum
from shardfeed._sources.dataset import Dataset, Urls
from shardfeed._sources.mix import Mix
from shardfeed._tokens.settings import Tokens
from shardfeed._workers.setup import WorkerSettings, refuse_dataloader_worker

_TAILS = ("pad", "drop", "exact")


class Loader:
    """One rank's batches of a globally shuffled dataset.

    Without decode, image, transform or collate_fn, a batch maps "__key__" to a list of str,
    "__pad__" to a list of bool, and each field to a list of a tar's bytes or of a row's values,
    with None where a sample lacks it. Batches stay valid for as long as they are referenced.

    Args:
        source: A Dataset or the URLs for one, a Mix, or a Curriculum.
        batch_size: Samples for this rank in each step.
        seed: The seed of the shuffle. All ranks need the same.
        shuffle: True mixes pieces of all shards, "shards" whole shards, and "samples" single
            samples, which needs an index. False is storage order.
        order: The version of the order, 1 or 2. By default that of a loaded state, or else 2.
        lanes: How many pieces are mixed at once; a power of two. "auto" takes a loaded state's, or
            else fits them to the data.
        piece_size: Bytes in a piece.
        epoch_size: Samples of all ranks in an epoch. By default an epoch is one pass.
        tail: What becomes of a short last batch. "pad" evens it out over the ranks with repeats
            marked in "__pad__", "drop" leaves it out, and "exact" may give some ranks one step
            fewer.
        drop_last: The same as tail="drop".
        rank: The data-parallel rank. By default from torch.distributed, torchrun or srun.
        world_size: The number of data-parallel ranks. By default it is found in the same way.
        decode: True decodes text, classes, JSON and arrays by their extensions. "pil", "rgb8",
            "torchrgb8" and WebDataset's other names decode images too. A dict is as True, and
            gives some fields a decoder of their own, as in {"photo": "pil", "meta": "json"}.
        allow_pickle: Also decode formats that can run code: pickle and torch.load.
        image: An Image or a list of them, to decode, crop and resize fields natively.
        transform: Takes one sample's dict. It may return anything, or None to drop the sample. The
            random generators of Python, NumPy and torch are seeded for each sample.
        collate_fn: Takes the list of a batch's samples. By default as in torch.
        tokens: Pack the documents into sequences of tokens. It needs epoch_size.
        buckets: Give each global batch the samples of one shape or length.
        num_workers: Processes for decode, transform, collate_fn and a tokenizer. With 0 they run in
            this one. With an image and neither function, they are threads.
        persistent_workers: Keep the processes between iterations. By default each iteration forks
            its own, which see what the trainer has changed in the transform since the last one.
        worker_init_fn: Runs first in each process, with its number.
        prefetch_factor: Batches under way in each process.
        pin_memory: Put the batch's tensors in pinned memory.
        device: Collate the batches, and deliver their tensors on this device.
        copy: With False, raw fields are read-only memoryviews of shared memory, not bytes.
        on_error: "skip" leaves out the samples at damage in a shard. A sample on which decode or
            transform raises gives its slot to a repeat that is marked in "__pad__".
        worker_timeout: Seconds until a worker that stays at one sample is an error.
        max_requests: The most requests in flight to one host from this machine.
        memory: The memory for shard bytes, shared by all ranks on this machine.
        cache_size: The local disk space for shard bytes, shared by all jobs on this machine.
        stall_timeout: Seconds until a silent request is retried.
        retry_timeout: Seconds until a request that keeps failing is an error.
    """

    batch_sampler = None  # Lightning reads this from anything that has a sampler

    def __init__(
        self,
        source: Dataset | Mix | Curriculum | Urls,
        batch_size: int,
        *,
        seed: int = 0,
        shuffle: bool | Literal["shards", "samples"] = True,
        order: Literal[1, 2] | None = None,
        lanes: int | Literal["auto"] = "auto",
        piece_size: int | str = "auto",
        epoch_size: int | None = None,
        tail: Literal["pad", "drop", "exact"] = "pad",
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        decode: Decode | None = None,
        allow_pickle: bool = False,
        image: Image | Sequence[Image] | None = None,
        transform: Transform | None = None,
        collate_fn: CollateFn | None = None,
        tokens: Tokens | None = None,
        buckets: Buckets | None = None,
        num_workers: int = 0,
        persistent_workers: bool = False,
        worker_init_fn: Callable[[int], object] | None = None,
        prefetch_factor: int | None = 2,
        pin_memory: bool = False,
        device: Any = None,
        copy: bool = True,
        on_error: Literal["raise", "skip"] = "raise",
        worker_timeout: float = 600,
        max_requests: int = 32,
        memory: int | str = "auto",
        cache_size: int | str = 0,
        stall_timeout: float = 30,
        retry_timeout: float = 600,
    ) -> None:
        refuse_dataloader_worker()
        if not isinstance(source, Dataset | Mix | Curriculum):
            source = Dataset(source)
        tail_index = choice("tail", tail, _TAILS)
        drop_last = check_bool("drop_last", drop_last)
        if drop_last and tail == "exact":
            raise Error('drop_last=True contradicts tail="exact"')
        self._tail = "drop" if drop_last else _TAILS[tail_index]
        self._batch_size = check_int("batch_size", batch_size, minimum=1)
        seed = check_int("seed", seed, minimum=0, bits=64)
        num_workers = check_int("num_workers", num_workers, minimum=0)
        skips = bool(choice("on_error", on_error, ("raise", "skip")))
        self._source, self._collate_fn, self._num_workers = source, collate_fn, num_workers
        if prefetch_factor is None:  # DataLoader's default, which frameworks pass on
            prefetch_factor = 2
        workers = WorkerSettings(
            count=num_workers,
            prefetch_factor=check_int("prefetch_factor", prefetch_factor, minimum=1),
            persistent=check_bool("persistent_workers", persistent_workers),
            init_fn=function("worker_init_fn", worker_init_fn),
            timeout_seconds=milliseconds("worker_timeout", worker_timeout) / 1000,
            dataset=source,
            seed=seed,
        )
        self._stages = Stages(
            workers,
            decode=decode,
            allow_pickle=allow_pickle,
            image=image,
            transform=transform,
            collate_fn=collate_fn,
            tokens=tokens,
            buckets=buckets,
            pin_memory=pin_memory,
            device=device,
            copy=copy,
            skips=skips,
        )
        self._make_feed = functools.partial(
            Feed,
            **self._stages.feed_settings(source),
            batch_size=self._batch_size,
            tail=_TAILS.index(self._tail),
            seed=seed,
            shuffle=choice("shuffle", shuffle, (True, "shards", False, "samples")),
            order=0 if order is None else check_int("order", order, minimum=1),
            lanes=0 if lanes == "auto" else check_int("lanes", lanes, minimum=1),
            piece_bytes=size("piece_size", piece_size),
            epoch_size=0
            if epoch_size is None
            else check_int("epoch_size", epoch_size, minimum=1, bits=64),
            memory_bytes=size("memory", memory),
            max_requests=check_int("max_requests", max_requests, minimum=1),
            stall_timeout_ms=milliseconds("stall_timeout", stall_timeout),
            retry_timeout_ms=milliseconds("retry_timeout", retry_timeout, may_be_zero=True),
            cache_bytes=size("cache_size", cache_size, minimum=0),
            on_error=skips,
            **programs.feed_settings(),
        )
        self._given_ranks = (rank, world_size)
        self._awaits_process_group = None in self._given_ranks and not has_process_group()
        self._loaded_state: str | None = None
        self._open(resolve_rank(rank, world_size))
        if isinstance(source, Mix):
            source._log_shares(self._reader.connection.feed)
        is_endless = epoch_size is not None or isinstance(source, Curriculum)
        self._tracker = PositionTracker(
            ResumePoint(*self._reader.connection.feed.point()), is_endless=is_endless
        )
        self._shown = {"seed": seed, "shuffle": shuffle, "epoch_size": epoch_size}
        self._skipped = 0

    def _open(self, ranks: tuple[int, int]) -> None:
        feed = self._make_feed(rank=ranks[0], world_size=ranks[1])
        if self._loaded_state:
            feed = feed.reopen_for(self._loaded_state)
        self._reader, self._ranks = self._reader_of(feed, ranks[0]), ranks

    def _reader_of(self, feed: Feed, rank: int) -> BatchReader:
        connection = Connection(feed)
        return BatchReader(connection, self._stages.batches_of(connection, rank))

    def _current_ranks(self) -> tuple[int, int]:
        """Frameworks often start the process group after the program has made its loaders."""
        if self._awaits_process_group and has_process_group():
            ranks = resolve_rank(*self._given_ranks)
            self._awaits_process_group = False
            if ranks != self._ranks and not self._reader.connection.closed:
                self._reader.close()
                self._open(ranks)
        return self._ranks

    def _set_default_ranks(self, rank: int, world_size: int) -> None:
        """For a framework whose data-parallel ranks differ from those of its process group. A rank
        or world_size that the program passed to the Loader takes precedence."""
        if self._given_ranks == (None, None):
            self._given_ranks = (rank, world_size)
            self._awaits_process_group = True
            self._current_ranks()

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @property
    def dataset(self) -> Dataset | Mix | Curriculum:
        return self._source

    @property
    def collate_fn(self) -> CollateFn:
        """The one that was given, or else the default collation."""
        return Collator() if self._collate_fn is None else self._collate_fn

    @property
    def num_workers(self) -> int:
        return self._num_workers

    @property
    def drop_last(self) -> bool:
        return self._tail == "drop"

    @property
    def rank(self) -> int:
        return self._current_ranks()[0]

    @property
    def world_size(self) -> int:
        return self._current_ranks()[1]

    @property
    def epoch(self) -> int:
        """The current epoch. It advances when its last batch is handed over."""
        return self._tracker.point.epoch

    @property
    def sampler(self) -> Sampler:
        """For code that calls loader.sampler.set_epoch(), as Lightning does."""
        return self._tracker.sampler

    def set_epoch(self, epoch: int) -> None:
        """Make the next iteration deliver `epoch` from its beginning. If that is the epoch of a
        state that has just been loaded, the iteration still continues from the state."""
        self._tracker.set_epoch(
            self._reader.connection.feed, check_int("epoch", epoch, minimum=0, bits=64)
        )

    def seek(self, samples: int) -> None:
        """Make the next iteration continue after `samples` of all ranks together, pads aside.

        They count from the start of the current epoch, and on into later ones. Without an index,
        the samples before that position have to be read first, which load_state_dict() avoids.
        A count does not say which order it is of, so pass `order` to the Loader.
        """
        samples = check_int("samples", samples, minimum=0, bits=62)
        self._current_ranks()
        with self._reader as connection:
            self._reader.return_batches()
            connection.feed.go(self._tracker.point)
            connection.wait(connection.feed.seek_count, self.epoch, samples)
            self._tracker.jump(ResumePoint(*connection.feed.point()), resuming=True)

    def state_dict(self, gather: bool = False) -> dict[str, Any]:
        """The position after the batches handed over, as a JSON-ready dict. Any rank's fits all.

        With tokens it knows only this rank's lanes, and in order 1 with epoch_size only this
        machine's. The others have to be read again. `gather` collects them through
        torch.distributed; every process must then make this call, at the same step.
        """
        feed = self._reader.discovered_feed()
        text = feed.write_state(self._tracker.trained_point(loop_that_trains_on(self)))
        if check_bool("gather", gather):
            text = feed.write_state(feed.read_state(f"[{','.join(gathered(text))}]", False))
        state: dict[str, Any] = json.loads(text)
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Make the next iteration continue from a state, of any world size and batch size, or from
        a list of several ranks' states. The loader takes the state's `order` and `lanes`, unless it
        was given its own."""
        states = state_dict if isinstance(state_dict, Sequence) else [state_dict]
        try:
            text = json.dumps([{**state} for state in states])
        except (TypeError, ValueError) as error:
            raise Error(f"a state must be the dict that state_dict() returned: {error}") from None
        if self._reader.connection.feed.has_order_of(text):
            self._continue_from(text, self._reader)
            return
        old = self._reader
        with old as connection:
            new = self._reader_of(connection.feed.reopen_for(text), self._ranks[0])
            try:
                new.discovered_feed()
                connection.check_open()  # another thread may have closed the loader meanwhile
                self._continue_from(text, new)
            finally:
                (old if self._reader is new else new).close()

    def _continue_from(self, state: str, reader: BatchReader) -> None:
        point = ResumePoint(*reader.discovered_feed().read_state(state, True))
        self._reader, self._loaded_state = reader, state
        self._tracker.jump(point, resuming=True)

    def __iter__(self) -> Iterator[Any]:
        """Start the current epoch, or go on from where load_state_dict() or seek() has put it.

        If the last iteration was left after a single batch, that batch comes again. If it was left
        after more, the next epoch starts, or with epoch_size the same one goes on. Earlier
        iterators must not be used again.
        """
        refuse_dataloader_worker()
        loop = loop_that_trains_on(self)
        if loop and self._tracker.adopts_state_of(loop):
            with contextlib.suppress(Error):  # the state only saves reading, and may not fit
                self.load_state_dict(loop.unloaded_state)
        if loop and loop.resumed_at and not self._tracker.resuming:
            epoch, batches = loop.resumed_at
            self.set_epoch(epoch)
            self.seek(batches * self._batch_size * self.world_size)
        with self._reader as connection:
            self._reader.begin_iteration()
            self._tracker.iteration = object()
            self._tracker.go_to_start(connection.feed, loop)
        return _Batches(self)

    def _next(self, batches: "_Batches") -> Any:
        tracker = self._tracker
        if batches.iteration is not tracker.iteration:
            raise Error("this iterator was replaced by a later iter(), or the loader was moved")
        if batches.epoch is None:
            self._current_ranks()
            loop = loop_that_trains_on(self)
            tracker.go_to_start(self._reader.connection.feed, loop)
            batches.epoch = self.epoch
            batches.is_read_ahead = bool(loop and loop.reads_ahead)
        step = self._reader.next(tracker.point)
        batches.ended = step.point.epoch != batches.epoch
        self._skipped += step.skipped
        tracker.advance(step, is_read_ahead=batches.is_read_ahead)
        if not step.samples:
            raise StopIteration
        return step.batch

    def __len__(self) -> int:
        """This rank's steps in an epoch. This may index the shards first."""
        self._current_ranks()
        return self._reader.connection.feed.steps(self._reader.epoch_samples())

    def __getitem__(self, index: object) -> NoReturn:
        """A DataLoader takes whatever it is given for a dataset, and calls this."""
        raise Error(
            "a Loader cannot be indexed, or wrapped in a DataLoader: it takes the DataLoader's "
            "place, so pass it batch_size, num_workers and collate_fn, and iterate over it. "
            "loader.dataset[id] gives a single sample"
        )

    def __repr__(self) -> str:
        shown = {
            "batch_size": self._batch_size,
            **self._shown,
            "tail": self._tail,
            "num_workers": self._num_workers,
            "rank": self._ranks[0],
            "world_size": self._ranks[1],
        }
        settings = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        point = self._tracker.point
        where = f"in epoch {point.epoch} after {point.position} samples"
        state = "closed" if self._reader.connection.closed else where
        return f"<Loader of {self._source!r}, {settings}; {state}>"

    def __bool__(self) -> bool:
        return True

    def stats(self) -> dict[str, Any]:
        """Rates, traffic, memory, and this rank's position and waiting times. "bottleneck" and
        "verdict" say whether the network, the workers or the trainer limits the job. Any thread
        may call this."""
        point = self._tracker.point
        own = {"rank": self._ranks[0], "epoch": point.epoch, "position": point.position}
        return {**self._reader.stats(), **own, "skipped": self._skipped}

    def close(self) -> None:
        self._reader.close()

    def __del__(self) -> None:
        # weakref.finalize() would keep the transform alive, and so a loader that it refers to.
        if hasattr(self, "_reader") and not sys.is_finalizing():
            self._reader.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Loader cannot be pickled or copied; make it in the process that uses it, and save "
            "its state_dict()"
        )

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Batches(Iterator[Any]):
    """A generator would not do: once it has raised, it looks like a finished epoch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.iteration = loader._tracker.iteration
        self.epoch: int | None = None
        self.ended = self.is_read_ahead = False

    def __next__(self) -> Any:
        if self.ended:
            self._loader._tracker.latest_is_untrained = False
            raise StopIteration
        return self._loader._next(self)
